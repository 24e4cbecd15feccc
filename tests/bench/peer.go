//go:build linux

package main

import (
	"bufio"
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"
)

func output(command ...string) string {
	var stderr bytes.Buffer
	cmd := exec.Command(command[0], command[1:]...)
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		panic(fmt.Sprint(command, ": ", err, ": ", stderr.String()))
	}
	return strings.TrimSpace(string(out))
}

func boxed(words ...string) []string { return append([]string{launcher, "run"}, words...) }

// baseline is docker run of the same image with the same hardening, as --dry-run prints it.
func baseline(words ...string) (line []string) {
	for _, word := range gjson.Get(output(slices.Concat(boxed("--dry-run", "--json"), words)...), "docker_run").Array() {
		line = append(line, word.Str)
	}
	return line
}

// A peer is a client that does no more than read lines.
type peer struct {
	cmd     *exec.Cmd
	in      io.WriteCloser
	out     *bufio.Reader
	id      int
	startMs float64 // from process start to the initialize reply
}

func connect(command []string) *peer {
	p := &peer{cmd: exec.Command(command[0], command[1:]...)}
	p.in, p.out = must(p.cmd.StdinPipe()), bufio.NewReaderSize(must(p.cmd.StdoutPipe()), 1<<20)
	p.startMs = millis(func() {
		check(p.cmd.Start())
		p.request("initialize", `{"protocolVersion":"2025-06-18","capabilities":{},"clientInfo":{"name":"bench","version":"1"}}`)
	})
	must(fmt.Fprintln(p.in, `{"jsonrpc":"2.0","method":"notifications/initialized"}`))
	return p
}

func (p *peer) request(method, params string) []byte {
	p.id++
	must(fmt.Fprintf(p.in, `{"jsonrpc":"2.0","id":%d,"method":%q,"params":%s}`+"\n", p.id, method, params))
	return must(p.out.ReadBytes('\n'))
}

type object = map[string]any

// timer returns a function that times one call, whose reply must hold want.
func (p *peer) timer(tool string, arguments object, want string) func() float64 {
	params := string(must(json.Marshal(object{"name": tool, "arguments": arguments})))
	return func() float64 {
		var reply []byte
		ms := millis(func() { reply = p.request("tools/call", params) })
		if !bytes.Contains(reply, []byte(want)) || bytes.Contains(reply, []byte(`"isError":true`)) {
			panic(fmt.Sprintf("%s answered %.300s", tool, reply))
		}
		return ms
	}
}

func (p *peer) close() {
	_ = p.in.Close()
	_ = p.cmd.Wait()
}

// memory returns a field of a process's status, in MiB.
func memory(pid any, field string) float64 {
	_, rest, _ := strings.Cut(string(must(os.ReadFile(fmt.Sprint("/proc/", pid, "/status")))), field+":")
	return must(strconv.ParseFloat(strings.Fields(rest)[0], 64)) / 1024
}

// containerMemory adds up the processes of the newest container, the guest among them.
func containerMemory() (total float64) {
	for _, pid := range strings.Fields(output("docker", "top", output("docker", "ps", "-lq"), "-o", "pid"))[1:] {
		total += memory(pid, "VmRSS")
	}
	return total
}
