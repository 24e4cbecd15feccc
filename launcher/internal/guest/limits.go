//go:build linux

package guest

import (
	"io"
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/lowcache/mcp-box/launcher/internal/core/wire"
)

// reportLimits tells the launcher, once each, of the limits that were hit. The
// kernel tells no one else when it kills a child for memory.
func (g *guest) reportLimits() {
	var tmp unix.Statfs_t
	for limit, hit := range map[wire.Limit]bool{
		wire.LimitMemory: counter("oom_kill", "memory.events", "memory/memory.oom_control") > 0,
		wire.LimitPids:   counter("max", "pids.events", "pids/pids.events") > 0,
		wire.LimitTmp:    unix.Statfs("/tmp", &tmp) == nil && tmp.Blocks > 0 && tmp.Bavail == 0,
	} {
		if !hit {
			continue
		}
		if _, seen := g.reported.LoadOrStore(limit, true); !seen {
			g.send(wire.Event{Limit: limit})
		}
	}
}

// cgroup returns the words of the first file that exists. Callers name the
// cgroup v2 file, then the v1 file.
func cgroup(files ...string) []string {
	for _, file := range files {
		if data, err := os.ReadFile("/sys/fs/cgroup/" + file); err == nil {
			return strings.Fields(string(data))
		}
	}
	return nil
}

// number returns words[i], or -1 if it is absent or stands for "no limit".
func number(words []string, i int) int64 {
	if i < len(words) {
		if n, err := strconv.ParseInt(words[i], 10, 64); err == nil && n < 1<<62 {
			return n
		}
	}
	return -1
}

func counter(name string, files ...string) int64 {
	words := cgroup(files...)
	for i, word := range words {
		if word == name {
			return number(words, i+1)
		}
	}
	return -1
}

func readLimits(f *wire.Findings) {
	f.Memory = number(cgroup("memory.max", "memory/memory.limit_in_bytes"), 0)
	f.Pids = number(cgroup("pids.max", "pids/pids.max"), 0)

	f.Swap = number(cgroup("memory.swap.max"), 0)
	if both := number(cgroup("memory/memory.memsw.limit_in_bytes"), 0); both >= 0 {
		f.Swap = both - f.Memory
	}
	var system unix.Sysinfo_t
	if f.Swap < 0 && unix.Sysinfo(&system) == nil && system.Totalswap == 0 {
		f.Swap = 0
	}

	cpu := append(cgroup("cpu.max", "cpu/cpu.cfs_quota_us"), cgroup("cpu/cpu.cfs_period_us")...)
	f.CPUs = -1
	if quota, period := number(cpu, 0), number(cpu, 1); quota > 0 && period > 0 {
		f.CPUs = float64(quota) / float64(period)
	}
}

func openOOMScore() *os.File {
	file, _ := os.OpenFile("/proc/self/oom_score_adj", os.O_RDWR, 0)
	return file // whose methods just fail if it is nil
}

// comeFirstForTheOOMKiller lasts until restore, and for a child that is started meanwhile.
// By size alone, the kernel would take us before a shell and its small helpers.
func (g *guest) comeFirstForTheOOMKiller() (restore func()) {
	before, _ := io.ReadAll(g.standing)
	_, _ = g.standing.WriteString("1000")
	return func() {
		_, _ = g.standing.Write(before)
		_ = g.standing.Close()
	}
}
