//go:build linux

// Command bench measures mcp-box against docker run, and prints the tables of
// docs/performance.md, and draws docs/lazy.svg.
// Run it with make bench; an argument picks the groups whose name has it.
package main

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"time"
)

var launcher, scratch string

func main() {
	if filepath.Base(os.Args[0]) == "server" {
		serve()
		return
	}
	launcher, scratch = must(filepath.Abs("bin/mcp-box")), must(os.MkdirTemp("", "bench"))
	defer os.RemoveAll(scratch)
	check(os.Chmod(scratch, 0o755))
	check(os.Setenv("XDG_STATE_HOME", scratch+"/state"))
	check(os.Setenv("XDG_CONFIG_HOME", scratch+"/config"))
	_, model, _ := strings.Cut(string(must(os.ReadFile("/proc/cpuinfo"))), "model name\t: ")
	model, _, _ = strings.Cut(model, "\n")
	fmt.Printf("%d cores of %s; %s\n", runtime.NumCPU(), model, output("docker", "version", "-f", "Docker {{.Server.Version}}, CLI {{.Client.Version}}"))

	const against, bySize = "| figure | mcp-box | baseline | ratio | target |", "| work | large | small | ratio | target |"
	head := ""
	for _, group := range []struct {
		name, head string
		measure    func()
	}{
		{"lazy", against, lazyStarts},
		{"start", against, starts}, {"calls", against, calls}, {"filesystem", against, filesystem}, {"gate", against, download},
		{"stand-in", against, standIns}, {"pypi", against, pythonStart},
		{"undo", against, undo}, {"pods", against, pods},
		{"scale", bySize, scale}, {"history", bySize, history},
	} {
		if len(os.Args) > 1 && !strings.Contains(group.name, os.Args[1]) || group.name == "pods" && !slices.Contains(os.Args, "pods") {
			continue
		}
		if group.head != head {
			head = group.head
			fmt.Printf("\n%s\n| --- | --- | --- | --- | --- |\n", head)
		}
		group.measure()
	}
}

// check panics, so that the deferred clean-up runs.
func check(err error) {
	if err != nil {
		panic(err)
	}
}

func must[T any](value T, err error) T { check(err); return value }

// A series is the samples of one figure.
type series []float64

func (s series) quantile(q float64) float64 {
	return slices.Sorted(slices.Values(s))[int(q*float64(len(s)-1)+0.5)]
}

// format gives the median, then the quartiles.
func (s series) format(unit string) string {
	digits := 0
	if median := s.quantile(0.5); median < 1 {
		digits = 2
	} else if median < 100 {
		digits = 1
	}
	return fmt.Sprintf("%.*f %s (%.[1]*[4]f–%.[1]*[5]f)", digits, s.quantile(0.5), unit, s.quantile(0.25), s.quantile(0.75))
}

// interleave samples each contender in turn, and starts with another each round.
func interleave(rounds int, contenders ...func() float64) []series {
	all := make([]series, len(contenders))
	for round := range rounds {
		for i := range contenders {
			i = (i + round) % len(contenders)
			all[i] = append(all[i], contenders[i]())
		}
	}
	return all
}

// row prints a comparison. A target of zero is none.
func row(name, unit string, ours, baseline series, target float64) {
	ratio, judged := ours.quantile(0.5)/baseline.quantile(0.5), ""
	if target > 0 {
		judged = fmt.Sprintf("%g, %s", target, verdict(ratio <= target))
	}
	digits := 2
	if ratio < 0.1 {
		digits = 3
	}
	fmt.Printf("| %s | %s | %s | %.*f | %s |\n", name, ours.format(unit), baseline.format(unit), digits, ratio, judged)
}

func verdict(met bool) string { return map[bool]string{true: "met", false: "**missed**"}[met] }

func millis(f func()) float64 {
	began := time.Now()
	f()
	return float64(time.Since(began)) / float64(time.Millisecond)
}
