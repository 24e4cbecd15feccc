//go:build linux

package main

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"
)

const thinking = "@modelcontextprotocol/server-sequential-thinking@2026.8.31"

var thought = object{"thought": "one", "thoughtNumber": 1, "totalThoughts": 1, "nextThoughtNeeded": false}

// listed starts a server and lists its tools.
func listed(command []string, want string) *peer {
	p := connect(command)
	if reply := p.request("tools/list", "{}"); !bytes.Contains(reply, []byte(want)) {
		panic(string(reply))
	}
	return p
}

// timed returns what times start, and then closes what that started.
func timed(start func() *peer) func() float64 {
	return func() float64 {
		var p *peer
		defer func() { p.close() }()
		return millis(func() { p = start() })
	}
}

// lazyStarts compares with npx -y of a package that is in npm's cache, as it is from a client's second start on.
func lazyStarts() {
	npx, eager, lazy := []string{"npx", "-y", thinking}, boxed("npm:"+thinking), boxed("npm:"+thinking, "--lazy")
	toList := func(command []string) func() float64 {
		return timed(func() *peer { return listed(command, "sequentialthinking") })
	}
	toResult := func(command []string) func() float64 {
		return timed(func() *peer {
			p := listed(command, "sequentialthinking")
			p.timer("sequentialthinking", thought, "thoughtNumber")()
			return p
		})
	}
	toList(npx)()
	toList(lazy)()
	starts := interleave(21, toList(lazy), toList(eager), toList(npx))
	row("`--lazy`: start to the tool list, against `npx -y`", "ms", starts[0], starts[2], 0.02)
	row("the same without `--lazy`", "ms", starts[1], starts[2], 0)

	shell := starter(boxed("shell", "--lazy"), func(*peer) {})
	shell()
	s := interleave(21, shell, starter(baseline("shell"), func(*peer) {}))
	row("`--lazy`: start to the first reply, against `docker run`", "ms", s[0], s[1], 0.10)
	s = interleave(21, toResult(lazy), toResult(eager))
	row("start to the first tool result, with `--lazy` and without", "ms", s[0], s[1], 1.1)

	idle := interleave(3, tenIdle(lazy), tenIdle(npx))
	row("`--lazy`: ten idle servers, summed PSS, against `npx -y`", "MiB", idle[0], idle[1], 0.10)
	check(os.WriteFile("docs/lazy.svg", chart([]panel{
		{"Start to the tool list", "ms", []bar{{"npx -y", starts[2]}, {"mcp-box", starts[1]}, {"mcp-box --lazy", starts[0]}}},
		{"Memory of ten idle servers", "MiB", []bar{{"npx -y", idle[1]}, {"mcp-box --lazy", idle[0]}}},
	}), 0o644))
}

func tenIdle(command []string) func() float64 {
	return func() (total float64) {
		var peers []*peer
		for range 10 {
			peers = append(peers, listed(command, "sequentialthinking"))
		}
		time.Sleep(2 * time.Second)
		for _, p := range peers {
			total += treePSS(strconv.Itoa(p.cmd.Process.Pid))
		}
		for _, p := range slices.Backward(peers) {
			p.close()
		}
		return total
	}
}

// treePSS adds up a process and all below it, in MiB. A page that several share counts in parts.
func treePSS(pid string) float64 {
	_, rest, _ := strings.Cut(string(must(os.ReadFile(fmt.Sprint("/proc/", pid, "/smaps_rollup")))), "\nPss:")
	total := must(strconv.ParseFloat(strings.Fields(rest)[0], 64)) / 1024
	for _, status := range must(filepath.Glob("/proc/[0-9]*/status")) {
		if text, _ := os.ReadFile(status); bytes.Contains(text, []byte("\nPPid:\t"+pid+"\n")) {
			total += treePSS(filepath.Base(filepath.Dir(status)))
		}
	}
	return total
}
