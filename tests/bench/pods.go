//go:build linux

package main

import (
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"
)

// pods runs under scripts/test-kube.sh, in a cluster's network.
func pods() {
	ours := boxed("shell", "-H", "kube://")
	// The baseline is the same pod, whose sandbox runs the server itself on its attached streams.
	preview := gjson.Parse(output(append(slices.Clone(ours), "--dry-run", "--json")...))
	var pod struct {
		APIVersion string         `json:"apiVersion"`
		Spec       map[string]any `json:"spec"`
	}
	check(json.Unmarshal([]byte(preview.Get("pod").Raw), &pod))
	container := pod.Spec["containers"].([]any)[0].(object)
	container["command"], container["stdin"], container["stdinOnce"] = preview.Get("command").Value(), true, true
	quiet := func() {
		for output("kubectl", "get", "pods", "-o", "name") != "" {
			time.Sleep(200 * time.Millisecond)
		}
	}
	timed := func(command ...string) func() float64 {
		return func() float64 { defer quiet(); return starter(command, func(*peer) {})() }
	}
	contenders := []func() float64{timed(ours...), timed("kubectl", "run", "sandbox", "-i", "-q", "--rm", "--restart=Never",
		"--image", container["image"].(string), "--overrides", string(must(json.Marshal(pod))))}
	contenders[0]() // which has the node pull the images
	s := interleave(15, contenders...)
	row("a pod: start to the first reply, against `kubectl run -i`", "ms", s[0], s[1], 1.1)

	const n = 50
	spec := "version: 1\nservers:\n"
	for i := range n {
		spec += fmt.Sprintf("  s%d: {server: shell}\n", i)
	}
	check(os.MkdirAll(scratch+"/config/mcp-box", 0o700))
	check(os.WriteFile(scratch+"/config/mcp-box/mcp-box.yaml", []byte(spec), 0o600))
	p := connect([]string{launcher, "serve", "-H", "kube://"})
	var answers series
	began := time.Now()
	for i := range n {
		must(fmt.Fprintf(p.in, `{"jsonrpc":"2.0","id":"c%d","method":"tools/call","params":{"name":"s%[1]d__run_command","arguments":{"command":"echo ran"}}}`+"\n", i))
	}
	for len(answers) < n {
		if line := must(p.out.ReadString('\n')); gjson.Get(line, "id").Exists() {
			if !strings.Contains(gjson.Get(line, "result").Raw, "ran") {
				panic(line)
			}
			answers = append(answers, time.Since(began).Seconds())
		}
	}
	fmt.Printf("| 50 pods at once through `serve`: each one's first result, and the last | %s; %.1f s | | | |\n", answers.format("s"), answers.quantile(1))
	call := p.timer("s0__run_command", object{"command": "echo ran"}, "ran")
	fmt.Printf("| then a call that runs `echo` | %s | | | |\n", interleave(200, call)[0].format("ms"))
	fmt.Printf("| the launcher's peak memory; its PSS with that of kubectl | %.1f MiB; %.1f MiB | | | |\n",
		memory(p.cmd.Process.Pid, "VmHWM"), treePSS(fmt.Sprint(p.cmd.Process.Pid)))
	p.close()
	quiet()
}
