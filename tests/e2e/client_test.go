package e2e

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/gjson"
)

const (
	initialize  = `{"jsonrpc":"2.0","id":0,"method":"initialize","params":{"protocolVersion":"2025-06-18","capabilities":{},"clientInfo":{"name":"test","version":"1"}}}` + "\n"
	initialized = `{"jsonrpc":"2.0","method":"notifications/initialized"}` + "\n"
	modernMeta  = `"_meta":{"io.modelcontextprotocol/protocolVersion":"2026-07-28","io.modelcontextprotocol/clientCapabilities":{}}`
)

// A peer is a client that controls every byte that it sends.
type peer struct {
	t      *testing.T
	box    *box
	cmd    *exec.Cmd
	in     io.WriteCloser
	out    *os.File
	lines  *bufio.Reader
	stderr *syncBuffer
	meta   string // added to each request's params
	id     int
}

// open starts the launcher and says nothing yet.
func (b *box) open(args ...string) *peer { b.t.Helper(); return b.attach(b.command(args...)) }

func (b *box) attach(cmd *exec.Cmd) *peer {
	b.t.Helper()
	p := &peer{t: b.t, box: b, cmd: cmd, stderr: &syncBuffer{}}
	out, theirs, err := os.Pipe()
	must(b.t, err)
	if cmd.Stdout = theirs; cmd.Stderr == nil {
		cmd.Stderr = p.stderr
	}
	p.in, err = cmd.StdinPipe()
	must(b.t, err)
	must(b.t, cmd.Start())
	must(b.t, theirs.Close())
	p.out, p.lines = out, bufio.NewReader(out)
	b.t.Cleanup(func() { _, _ = p.in.Close(), out.Close(); _ = cmd.Wait() })
	return p
}

// connect starts the launcher and shakes hands.
func (b *box) connect(args ...string) *peer { b.t.Helper(); return b.open(args...).handshake() }

func (p *peer) handshake() *peer {
	p.t.Helper()
	if reply := p.exchange(initialize); !reply.Get("result").Exists() {
		p.t.Fatalf("initialize: %s\n%s", reply.Raw, p.stderr)
	}
	p.send(initialized)
	return p
}

// eachEra runs f with a handshake, and then on the revision that has none.
func (b *box) eachEra(args []string, f func(p *peer)) {
	b.t.Helper()
	for _, modern := range []bool{false, true} {
		p := b.open(args...)
		if modern {
			p.meta = modernMeta
		} else {
			p.handshake()
		}
		f(p)
		p.close()
	}
}

func (p *peer) send(line string) {
	p.t.Helper()
	if _, err := io.WriteString(p.in, strings.TrimSuffix(line, "\n")+"\n"); err != nil {
		p.t.Fatalf("%v\n%s", err, p.stderr)
	}
}

func (p *peer) line() string {
	p.t.Helper()
	var line string
	for start := time.Now(); ; {
		left := p.box.timeLeft(start, 2*time.Minute)
		must(p.t, p.out.SetReadDeadline(time.Now().Add(left)))
		part, err := p.lines.ReadString('\n')
		line += part
		if err == nil {
			return line
		}
		if left <= 0 || !errors.Is(err, os.ErrDeadlineExceeded) {
			p.t.Fatalf("no line: %v\n%s", err, p.stderr)
		}
	}
}

func (p *peer) exchange(line string) gjson.Result {
	p.t.Helper()
	p.send(line)
	return gjson.Parse(p.line())
}

// post sends a request; members are those of its params.
func (p *peer) post(method string, members ...string) {
	p.t.Helper()
	if p.id++; p.meta != "" {
		members = append(members, p.meta)
	}
	p.send(fmt.Sprintf(`{"jsonrpc":"2.0","id":%d,"method":%q,"params":{%s}}`, p.id, method, strings.Join(members, ",")))
}

func (p *peer) request(method string, members ...string) gjson.Result {
	p.t.Helper()
	p.post(method, members...)
	for {
		if reply := gjson.Parse(p.line()); !reply.Get("method").Exists() {
			return reply
		}
	}
}

type object = map[string]any

func marshal(value any) string {
	data, _ := json.Marshal(value)
	return string(data)
}

func callParams(tool string, arguments object) []string {
	if arguments == nil {
		arguments = object{}
	}
	return []string{`"name":` + marshal(tool), `"arguments":` + marshal(arguments)}
}

func (p *peer) call(tool string, arguments object) gjson.Result {
	p.t.Helper()
	return p.request("tools/call", callParams(tool, arguments)...)
}

// text calls a tool that must succeed.
func (p *peer) text(tool string, arguments object) string {
	p.t.Helper()
	reply := p.call(tool, arguments)
	if !reply.Get("result").Exists() || reply.Get("result.isError").Bool() {
		p.t.Fatalf("%s: %.2000s\n%s", tool, reply.Raw, p.stderr)
	}
	return reply.Get("result.content.0.text").Str
}

// tools returns the names on every page.
func (p *peer) tools() string {
	p.t.Helper()
	var all []gjson.Result
	for cursor := []string{}; ; {
		page := p.request("tools/list", cursor...).Get("result")
		all = append(all, page.Get("tools").Array()...)
		if !page.Get("nextCursor").Exists() {
			return column(all, "name")
		}
		cursor = []string{`"cursor":` + page.Get("nextCursor").Raw}
	}
}

func (p *peer) awaitStderr(phrase string) {
	p.t.Helper()
	for start := time.Now(); !strings.Contains(p.stderr.String(), phrase); time.Sleep(10 * time.Millisecond) {
		if p.box.timeLeft(start, 30*time.Second) <= 0 {
			p.t.Fatalf("want %q on stderr: %.3000s", phrase, p.stderr)
		}
	}
}

func (p *peer) wait() int {
	_ = p.cmd.Wait()
	return p.cmd.ProcessState.ExitCode()
}

// close ends the input, and returns the exit status.
func (p *peer) close() int { _ = p.in.Close(); return p.wait() }

// peakMiB is the most memory that the launcher has held.
func (p *peer) peakMiB() int {
	p.t.Helper()
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.cmd.Process.Pid))
	must(p.t, err)
	_, rest, _ := strings.Cut(string(status), "VmHWM:")
	kib, err := strconv.Atoi(strings.Fields(rest)[0])
	must(p.t, err)
	return kib >> 10
}

// staysFlat runs work, and fails if the launcher grows by more than a few buffers.
func (p *peer) staysFlat(work func()) {
	p.t.Helper()
	before := p.peakMiB()
	work()
	limit := 24
	if os.Getenv("GORACE") != "" { // the race detector's shadow memory
		limit *= 10
	}
	if after := p.peakMiB(); after-before > limit {
		p.t.Errorf("the launcher grew from %d to %d MiB", before, after)
	}
}
