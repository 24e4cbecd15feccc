//go:build linux

package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/tidwall/gjson"
)

// tenfold runs the same work at two sizes, and compares time and peak memory.
func tenfold(name string, small int, prepare func(n int) (timer, peak func() float64, done func())) {
	smallTime, smallPeak, smallDone := prepare(small)
	defer smallDone()
	largeTime, largePeak, largeDone := prepare(10 * small)
	defer largeDone()
	s := interleave(15, largeTime, smallTime)
	row(name+": time", "ms", s[0], s[1], 10)
	large, little := largePeak(), smallPeak()
	fmt.Printf("| peak memory | %.1f MiB | %.1f MiB | %.2f | |\n", large, little, large/little)
}

// served measures one call; the peak is the server's own.
func served(command []string, tool string, arguments object, want string) (timer, peak func() float64, done func()) {
	p := connect(command)
	pids := strings.Fields(output("docker", "top", output("docker", "ps", "-lq"), "-o", "pid"))
	return p.timer(tool, arguments, want), func() float64 { return memory(pids[len(pids)-1], "VmHWM") }, p.close
}

func scale() {
	server, remove := serverImage()
	defer remove()
	tenfold("a result of 10 MB, and 1 MB", 1_000_000, func(n int) (_, _ func() float64, _ func()) {
		p := connect(boxed(server))
		return p.timer("text", object{"bytes": n}, "end"), func() float64 { return memory(p.cmd.Process.Pid, "VmHWM") }, p.close
	})
	tenfold("`search_files` in 50,000 files, and 5,000", 5000, func(n int) (_, _ func() float64, _ func()) {
		return served(boxed("filesystem", "-w", tree(n)), "search_files", search, "needle.md")
	})
	tenfold("a query over 1,000,000 rows, and 100,000", 100_000, func(n int) (_, _ func() float64, _ func()) {
		db := boxed("sqlite", "-w", fmt.Sprint(scratch, "/db", n))
		p := connect(db)
		p.timer("write_query", object{"query": fmt.Sprintf("create table t(n); with recursive c(i) as (select 1 union all select i+1 from c limit %d) insert into t select i from c", n)}, "affected_rows")()
		p.close()
		return served(db, "read_query", object{"query": "select count(*) from t where n % 2"}, fmt.Sprint(n/2))
	})
	timers := [2]func() float64{}
	for i, n := range []int{500, 50} {
		text := "version: 1\nservers:\n"
		for j := range n {
			text += fmt.Sprintf("  s%d:\n    server: sqlite\n    workspace: ./d%[1]d\n    allow-hosts: [a.test]\n", j)
		}
		path := fmt.Sprint(scratch, "/spec", n, ".yaml")
		check(os.WriteFile(path, []byte(text), 0o644))
		timers[i] = whole(scratch+"/state", "config", "-f", path)
	}
	s := interleave(15, timers[0], timers[1])
	row("`config` for a spec of 500 servers, and 50", "ms", s[0], s[1], 10)
}

// whole times a run of the launcher with a state folder.
func whole(state string, args ...string) func() float64 {
	return func() float64 {
		cmd := exec.Command(launcher, args...)
		cmd.Env = append(os.Environ(), "XDG_STATE_HOME="+state)
		return millis(func() { check(cmd.Run()) })
	}
}

// history compares a state folder with 10,000 past sandboxes to one with a single one.
func history() {
	run := []string{"run", "shell", "--", "true"}
	long, short := scratch+"/long", scratch+"/short"
	ids := map[string]string{}
	var log []byte
	for _, state := range []string{long, short} {
		whole(state, run...)()
		log = must(os.ReadFile(must(filepath.Glob(state + "/mcp-box/audit/*/*"))[0]))
		ids[state] = gjson.GetBytes(log, "id").Str
	}
	for i := range 10_000 {
		dir := fmt.Sprintf("%s/mcp-box/audit/%02x", long, i%256)
		check(os.MkdirAll(dir, 0o700))
		check(os.WriteFile(fmt.Sprintf("%s/%02x%010d-shell.jsonl", dir, i%256, i), log, 0o600))
	}
	s := interleave(41, whole(long, "ps"), whole(short, "ps"))
	row("`ps` after 10,000 sandboxes, and 1", "ms", s[0], s[1], 1.1)
	s = interleave(41, whole(long, "logs", ids[long]), whole(short, "logs", ids[short]))
	row("`logs ID`", "ms", s[0], s[1], 1.1)
	s = interleave(21, whole(long, run...), whole(short, run...))
	row("`run shell -- true`", "ms", s[0], s[1], 1.1)
}
