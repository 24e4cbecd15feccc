package session

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/tidwall/gjson"
	"golang.org/x/sys/unix"

	"github.com/lowcache/mcp-box/launcher/internal/backend/fake"
	"github.com/lowcache/mcp-box/launcher/internal/core/admit"
	"github.com/lowcache/mcp-box/launcher/internal/core/box"
	"github.com/lowcache/mcp-box/launcher/internal/core/policy"
	"github.com/lowcache/mcp-box/launcher/internal/core/rpc"
	"github.com/lowcache/mcp-box/launcher/internal/logs"
	"github.com/lowcache/mcp-box/launcher/internal/state"
	"github.com/lowcache/mcp-box/launcher/internal/ui"
)

func TestMain(m *testing.M) {
	ui.SetOutput(io.Discard)
	os.Exit(m.Run())
}

// A rig is a session on the fake backend, whose client is the test.
type rig struct {
	t       *testing.T
	backend *fake.Backend
	session *Session
	input   *io.PipeWriter
	output  *io.PipeReader
	lines   *bufio.Reader
	signal  func(syscall.Signal)
	status  chan int
}

// shorten makes the limits that a test means to reach short, and all others too long to matter.
func shorten(t *testing.T, reached ...*time.Duration) {
	before := limits
	t.Cleanup(func() { limits = before })
	for _, limit := range []*time.Duration{&limits.drain, &limits.input, &limits.signal, &limits.hurried, &limits.delivery} {
		*limit = time.Hour
	}
	for _, limit := range reached {
		*limit = 50 * time.Millisecond
	}
}

func serve(t *testing.T, grants policy.Grants, main func(fake.Process) int) *rig {
	t.Setenv("XDG_STATE_HOME", t.TempDir())
	r := &rig{t: t, backend: &fake.Backend{Main: main}, status: make(chan int, 1)}
	plan, err := fake.Plan(t.TempDir(), admit.Request{Server: "s", Flags: grants})
	r.must(err)
	ctx, cancel := context.WithCancelCause(t.Context())
	r.signal = func(s syscall.Signal) { cancel(Interrupted{s}) }
	r.session, err = Start(ctx, Config{Plan: plan, Backend: r.backend})
	r.must(err)
	in, input := io.Pipe()
	output, out := io.Pipe()
	r.input, r.output, r.lines = input, output, bufio.NewReader(output)
	t.Cleanup(func() { _, _ = input.Close(), output.Close() })
	go func() { r.status <- r.session.Serve(ctx, Client{Conn: rpc.NewConn(in, out), Log: io.Discard}) }()
	return r
}

func (r *rig) must(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

func (r *rig) call(tool string) {
	_, err := fmt.Fprintf(r.input, `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":%q}}`+"\n", tool)
	r.must(err)
}

func (r *rig) hears(want string) {
	r.t.Helper()
	if line, _ := r.lines.ReadString('\n'); !strings.Contains(line, want) {
		r.t.Fatalf("the client got %q, want %q", line, want)
	}
}

// ends checks the exit status, the log's last record, and that nothing is left.
func (r *rig) ends(status int, cause string) {
	r.t.Helper()
	select {
	case got := <-r.status:
		var last logs.Record
		_, err := logs.Files(r.session.journal.ID)[0].Read(0, func(record logs.Record) { last = record })
		r.must(err)
		if got != status || !strings.Contains(last.Get("cause").Str, cause) || r.backend.Running() != 0 || state.Claimed(r.session.journal.ID) {
			r.t.Fatalf("status %d, %d sandboxes left, last record %s", got, r.backend.Running(), last.Raw)
		}
	case <-time.After(time.Minute):
		r.t.Fatal("the session did not end")
	}
}

// answer answers every request until its input ends, except a call to "hang".
func answer(p fake.Process) int {
	for lines := bufio.NewScanner(p.Stdin); lines.Scan(); {
		switch gjson.Get(lines.Text(), "params.name").Str {
		case "die":
			fmt.Fprintln(p.Stderr, "my last words")
			return 9
		case "hang":
		default:
			fmt.Fprintf(p.Stdout, `{"jsonrpc":"2.0","id":%s,"result":{}}`+"\n", gjson.Get(lines.Text(), "id").Raw)
		}
	}
	return 0
}

// awaitSignal ignores the end of its input, and exits with the number of the first signal.
func awaitSignal(p fake.Process) int {
	go answer(p)
	return 128 + int(unix.SignalNum((<-p.Orders).Signal))
}

func ignoreAll(p fake.Process) int {
	for range p.Orders {
	}
	return 0
}

func TestEndOfInputGoesOnlyAsFarAsItMust(t *testing.T) {
	for name, c := range map[string]struct {
		main    func(fake.Process) int
		reached []*time.Duration
		status  int
		cause   string
	}{
		"it exits":          {answer, nil, 0, "the client closed its end, and the command exited"},
		"it needs a signal": {awaitSignal, []*time.Duration{&limits.input}, 143, "exited with status 143"},
		"it needs killing":  {ignoreAll, []*time.Duration{&limits.input, &limits.signal}, 137, "the command was killed"},
	} {
		t.Run(name, func(t *testing.T) {
			shorten(t, c.reached...)
			r := serve(t, policy.Grants{}, c.main)
			r.must(r.input.Close())
			r.ends(c.status, c.cause)
		})
	}
}

func TestRequestsSentBeforeTheEndOfInputAreAnswered(t *testing.T) {
	shorten(t)
	r := serve(t, policy.Grants{}, answer)
	r.call("echo")
	r.must(r.input.Close())
	r.hears(`"result"`)
	r.ends(0, "the client closed its end")
}

func TestACallThatHangsGetsAnErrorAfterTheEndOfInput(t *testing.T) {
	shorten(t, &limits.drain)
	r := serve(t, policy.Grants{}, answer)
	r.call("hang")
	r.must(r.input.Close())
	r.hears("the client closed its end")
	r.ends(box.StatusFailure, "a request unfinished")
}

func TestProgressCountsAsLifeAfterTheEndOfInput(t *testing.T) {
	shorten(t, &limits.drain)
	limits.drain *= 10
	every := limits.drain / 20
	r := serve(t, policy.Grants{}, func(p fake.Process) int {
		for range 30 {
			time.Sleep(every)
			fmt.Fprintln(p.Stdout, `{"jsonrpc":"2.0","method":"notifications/progress","params":{}}`)
		}
		return answer(p)
	})
	r.call("slow")
	r.must(r.input.Close())
	for range 30 {
		r.hears("progress")
	}
	r.hears(`"result"`)
	r.ends(0, "the client closed its end")
}

func TestASignalIsPassedOn(t *testing.T) {
	shorten(t)
	r := serve(t, policy.Grants{}, awaitSignal)
	r.signal(syscall.SIGINT)
	r.ends(130, "the launcher got SIGINT")
}

func TestTheClientHearsWhyTheServerDied(t *testing.T) {
	shorten(t)
	r := serve(t, policy.Grants{}, answer)
	r.call("die")
	r.hears(`status 9\n| my last words`)
	r.ends(9, "status 9")
}

func TestAClientThatStopsReadingDoesNotHoldTheSession(t *testing.T) {
	shorten(t, &limits.delivery, &limits.signal)
	r := serve(t, policy.Grants{}, answer)
	r.call("echo")
	r.must(r.input.Close())
	r.ends(125, "the client stopped reading")
}

func TestOutputThatCannotBeWrittenEndsTheSession(t *testing.T) {
	for failure, status := range map[error]int{syscall.EPIPE: 0, syscall.ENOSPC: 125} {
		shorten(t)
		r := serve(t, policy.Grants{}, answer)
		r.must(r.output.CloseWithError(failure))
		r.call("echo")
		r.ends(status, map[int]string{0: "the client stopped listening", 125: "output was lost"}[status])
	}
}

func TestNoCallPassesOnceAHiddenFileIsReplaced(t *testing.T) {
	shorten(t)
	dir := t.TempDir()
	replace := func() error {
		return errors.Join(os.WriteFile(dir+"/new", nil, 0o600), os.Rename(dir+"/new", dir+"/key"))
	}
	if err := replace(); err != nil {
		t.Fatal(err)
	}
	r := serve(t, policy.Grants{Workspace: dir, Hide: []string{"key"}}, answer)
	r.call("echo")
	r.hears(`"result"`)
	r.must(replace())
	for range 3 {
		r.call("echo")
		r.hears("key was replaced or removed on the host")
	}
	<-r.session.box.Ended()
	r.must(r.input.Close())
	r.ends(125, "key was replaced")
}

func TestAFailedStartIsRecordedAndLeavesNoClaim(t *testing.T) {
	t.Setenv("XDG_STATE_HOME", t.TempDir())
	plan, _ := fake.Plan(t.TempDir(), admit.Request{Server: "s"})
	_, err := Start(t.Context(), Config{Plan: plan, Backend: &fake.Backend{StartErr: errors.New("no room")}})
	text, _ := os.ReadFile(logs.Files("")[0].Path)
	if err == nil || !strings.Contains(string(text), "it could not start: no room") || len(state.Claims()) != 0 {
		t.Errorf("%v: %s", err, text)
	}
}

func TestTheLimitsKeepThePromiseOfFiveSeconds(t *testing.T) {
	for name, total := range map[string]time.Duration{
		"a prompt server": limits.input + limits.signal + limits.exit,
		"a slow server":   limits.drain + 2*limits.hurried + limits.exit,
		"a signal":        max(limits.signal+limits.exit, limits.process),
	} {
		if total > 5*time.Second {
			t.Errorf("%s: %v", name, total)
		}
	}
}

func TestASlowReaderLosesNoAnswer(t *testing.T) {
	shorten(t, &limits.drain)
	r := serve(t, policy.Grants{}, answer)
	for range 5 {
		r.call("echo")
	}
	r.must(r.input.Close())
	time.Sleep(4 * limits.drain)
	if r.backend.Running() != 1 {
		t.Fatal("the sandbox was ended while its answers waited to be read")
	}
	for range 5 {
		r.hears(`"result"`)
	}
	r.ends(0, "the client closed its end")
}
