//go:build linux

package main

import (
	"fmt"
	"os"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// repository is a committed tree of n files, each different, of 4 KB on average.
func repository(n int) string {
	root := fmt.Sprint(scratch, "/repository", n)
	for i := range n {
		dir := fmt.Sprintf("%s/p%d/d%d", root, i/1000, i/20%50)
		check(os.MkdirAll(dir, 0o755))
		check(os.WriteFile(fmt.Sprint(dir, "/file", i, ".txt"), []byte(strings.Repeat(fmt.Sprintf("line of %11d\n", i), 1+i*37%400)), 0o644))
	}
	time.Sleep(time.Second) // or git would not trust the newest times
	git := []string{"git", "-C", root, "--git-dir", root + ".git", "--work-tree", root, "-c", "user.name=bench", "-c", "user.email=bench@example.com", "-c", "gc.auto=0"}
	for _, step := range [][]string{{"init", "-q"}, {"add", "."}, {"commit", "-qm", "all"}} {
		output(append(git, step...)...)
	}
	return root
}

func undo() {
	var peaks []float64
	for _, size := range []struct {
		files, rounds int
		name          string
	}{{10_000, 7, "10,000 files"}, {100_000, 5, "100,000 files"}} {
		dir, store := repository(size.files), scratch+"/state/mcp-box/snapshots"
		plain := boxed("shell", "-w", dir)
		saving := append(plain[:len(plain):len(plain)], "--undo")
		nothing := func(p *peer) float64 { return p.timer("run_command", object{"command": "echo ran"}, "ran")() }

		// Nothing is removed until the end, since ext4 is slow to create files where it has just deleted many.
		copies := 0
		aside := func() string { copies++; unix.Sync(); return fmt.Sprint(dir, "-", copies) }
		var handshakes series
		s := interleave(size.rounds, func() float64 {
			_ = os.Rename(store, aside())
			var p *peer
			defer func() { handshakes = append(handshakes, p.startMs); p.close() }()
			return millis(func() { p = connect(saving); nothing(p) })
		}, func() float64 {
			target := aside()
			return millis(func() { output("cp", "-a", dir, target) })
		}, func() float64 { unix.Sync(); return starter(plain, func(*peer) {})() })
		row(size.name+": start to the first result, with an empty store, against `cp -a`", "ms", s[0], s[1], 1.5)
		row(size.name+": the handshake meanwhile, against one without `--undo`", "ms", handshakes, s[2], 0)

		unix.Sync()
		before := diskUse(store)
		with, without := connect(saving), connect(plain)
		nothing(with)
		fmt.Printf("| %s: the store after a second session, and after the first | %.1f MiB | %.1f MiB | %.2f | |\n",
			size.name, diskUse(store), before, diskUse(store)/before)
		edit := object{"command": "date +%N | tee p0/d0/file0.txt; echo ran"}
		s = interleave(21, func() float64 {
			return with.timer("run_command", edit, "ran")() - without.timer("run_command", edit, "ran")()
		}, func() float64 {
			return millis(func() { output("git", "-C", dir, "--git-dir", dir+".git", "--work-tree", dir, "status", "--porcelain") })
		})
		row(size.name+": the delay of a call that changes a file, against `git status`", "ms", s[0], s[1], 1.5)
		peaks = append(peaks, memory(with.cmd.Process.Pid, "VmHWM"))
		with.close()
		without.close()
	}
	fmt.Printf("| the launcher's peak memory, with 100,000 files and with 10,000 | %.1f MiB | %.1f MiB | %.2f | 10, %s |\n",
		peaks[1], peaks[0], peaks[1]/peaks[0], verdict(peaks[1] <= 10*peaks[0]))
}

func diskUse(dir string) float64 {
	var kibibytes float64
	must(fmt.Sscan(output("du", "-sk", dir), &kibibytes))
	return kibibytes / 1024
}
