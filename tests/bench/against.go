//go:build linux

package main

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"

	"github.com/lowcache/mcp-box/tests/npm"
)

// starter times a start, and calls look while the server is up.
func starter(command []string, look func(*peer)) func() float64 {
	return func() float64 {
		p := connect(command)
		defer p.close()
		look(p)
		return p.startMs
	}
}

func starts() {
	var resident, private [3]series
	var contenders []func() float64
	for i, command := range [][]string{baseline("shell"), boxed("shell"), boxed("shell", "--allow-host", "api.example.com")} {
		contenders = append(contenders, starter(command, func(p *peer) {
			p.timer("run_command", object{"command": "sleep 0.1; echo up"}, "up")()
			resident[i], private[i] = append(resident[i], memory(p.cmd.Process.Pid, "VmRSS")), append(private[i], memory(p.cmd.Process.Pid, "RssAnon"))
		}))
	}
	s := interleave(31, contenders...)
	row("process start to the `initialize` reply", "ms", s[1], s[0], 0.60)
	row("the same with a host allow-list", "ms", s[2], s[0], 0.65)
	row("resident memory of the launcher, against the docker CLI", "MiB", resident[1], resident[0], 0.6)
	row("the part of that which is not shared program text", "MiB", private[1], private[0], 0)
}

func calls() {
	server, remove := serverImage()
	defer remove()
	ours, theirs := connect(boxed(server)), connect(baseline(server))
	defer ours.close()
	defer theirs.close()
	s := interleave(5000, ours.timer("text", object{"bytes": 80}, "end"), theirs.timer("text", object{"bytes": 80}, "end"))
	row("a small tool call's round trip", "ms", s[0], s[1], 1.5)
	s = interleave(41, ours.timer("text", object{"bytes": 10_000_000}, "end"), theirs.timer("text", object{"bytes": 10_000_000}, "end"))
	row("a 10 MB result", "ms", s[0], s[1], 1.3)
}

// tree makes n empty files, 50 to a folder and 20 folders to a parent. One is needle.md.
func tree(n int) string {
	root := fmt.Sprint(scratch, "/tree", n)
	if _, err := os.Stat(root); err == nil {
		return root
	}
	for i := range n {
		dir, name := fmt.Sprintf("%s/p%d/d%d", root, i/1000, i/50%20), fmt.Sprint("file", i, ".txt")
		if i == n-1 {
			name = "needle.md"
		}
		check(os.MkdirAll(dir, 0o755))
		check(os.WriteFile(dir+"/"+name, nil, 0o644))
	}
	return root
}

var (
	search    = object{"path": "/workspace", "pattern": "**/*.md"}
	wholeTree = object{"path": "/workspace"}
)

func filesystem() {
	dir := tree(50_000)
	node := "image:" + strings.Fields(output(launcher, "build", "--missing", "node"))[1]
	reference := baseline(node, "-w", dir, "--mount", must(npm.Install())+":/node_modules", "--",
		"/node_modules/@modelcontextprotocol/server-filesystem/dist/index.js", "/workspace")
	var ourMemory, theirMemory series
	into := func(s *series) func(*peer) { return func(*peer) { *s = append(*s, containerMemory()) } }
	s := interleave(15, starter(boxed("filesystem", "-w", dir), into(&ourMemory)), starter(reference, into(&theirMemory)))
	row("filesystem server: first reply", "ms", s[0], s[1], 0.30)
	row("filesystem server: memory, with the guest", "MiB", ourMemory, theirMemory, 0.35)

	ours, uncapped, theirs := connect(boxed("filesystem", "-w", dir)), connect(boxed("filesystem", "-w", dir, "--", "--max-result=4000000")), connect(reference)
	defer ours.close()
	defer uncapped.close()
	defer theirs.close()
	s = interleave(7, ours.timer("search_files", search, "needle.md"), theirs.timer("search_files", search, "needle.md"))
	row("`search_files`, 50,000 files", "ms", s[0], s[1], 0.25)
	s = interleave(9, ours.timer("directory_tree", wholeTree, "p49"), uncapped.timer("directory_tree", wholeTree, "p49"), theirs.timer("directory_tree", wholeTree, "needle.md"))
	row("`directory_tree`, 50,000 files, cut to the default cap", "ms", s[0], s[2], 0.25)
	row("the same with the largest cap, which reads every folder", "ms", s[1], s[2], 0.25)
}

func download() {
	const megabytes = 1000
	source := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		for i, chunk := 0, make([]byte, 1e6); i < megabytes; i++ {
			_, _ = w.Write(chunk)
		}
	}))
	defer source.Close()
	host := strings.Replace(source.Listener.Addr().String(), "127.0.0.1", "localhost", 1)
	p := connect(boxed("shell", "--allow-host", host))
	defer p.close()
	before := memory(p.cmd.Process.Pid, "VmHWM")
	get := p.timer("run_command", object{"command": "curl -so /dev/null -w %{size_download} " + host}, fmt.Sprint(megabytes*1_000_000))
	speed := interleave(5, func() float64 { return megabytes * 1000 / get() })[0]
	fmt.Printf("| 1 GB through the gate, on loopback | %s | | | 100 MB/s, %s |\n", speed.format("MB/s"), verdict(speed.quantile(0.5) >= 100))
	fmt.Printf("| the launcher's peak memory, before and after 5 GB | %.1f, %.1f MiB | | | |\n", before, memory(p.cmd.Process.Pid, "VmHWM"))
}
