package box_test

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/lowcache/mcp-box/launcher/internal/backend/fake"
	"github.com/lowcache/mcp-box/launcher/internal/core/admit"
	"github.com/lowcache/mcp-box/launcher/internal/core/audit"
	"github.com/lowcache/mcp-box/launcher/internal/core/box"
	"github.com/lowcache/mcp-box/launcher/internal/core/policy"
	"github.com/lowcache/mcp-box/launcher/internal/core/wire"
)

type records struct {
	mu   sync.Mutex
	text string
}

func (r *records) Record(event string, fields audit.Fields) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.text += fmt.Sprintln(event, fields)
	return nil
}

func start(t *testing.T, backend *fake.Backend, grants policy.Grants) (*box.Box, error) {
	t.Helper()
	t.Setenv("XDG_STATE_HOME", t.TempDir())
	plan, err := fake.Plan(t.TempDir(), admit.Request{Flags: grants})
	if err != nil {
		t.Fatal(err)
	}
	return box.Start(t.Context(), box.Config{Plan: plan, Backend: backend, Audit: &records{}, Warnf: t.Logf})
}

func mustStart(t *testing.T, backend *fake.Backend, grants policy.Grants) *box.Box {
	t.Helper()
	b, err := start(t, backend, grants)
	if err != nil {
		t.Fatal(err)
	}
	return b
}

func TestNoCommandOrSecretIsSentUnlessTheGreetingIsRight(t *testing.T) {
	bootID, _ := os.ReadFile("/proc/sys/kernel/random/boot_id")
	for want, weaken := range map[string]func(*wire.Hello){
		"":                  func(*wire.Hello) {},
		"speaks protocol 1": func(h *wire.Hello) { h.Version = 1 },
		"seccomp":           func(h *wire.Hello) { h.Seccomp = false },
		"no-new-privileges": func(h *wire.Hello) { h.NoNewPrivs = false },
		"capabilities":      func(h *wire.Hello) { h.Capabilities = 1 },
		"another file":      func(h *wire.Hello) { h.BootID = strings.TrimSpace(string(bootID)) }, // so its files are compared
	} {
		if want == "another file" && len(bootID) == 0 {
			continue
		}
		var ran atomic.Bool
		backend := &fake.Backend{Hello: weaken, Main: func(fake.Process) int { ran.Store(true); return 0 }}
		b, err := start(t, backend, policy.Grants{Workspace: t.TempDir()})
		if err == nil {
			<-b.Ended()
			b.Kill("", time.Second)
		}
		if ran.Load() != (want == "") || !strings.Contains(fmt.Sprint(err), want) || backend.Running() != 0 {
			t.Errorf("%q: it ran: %v, %d are left: %v", want, ran.Load(), backend.Running(), err)
		}
	}
}

func TestKillMayBeCalledAgain(t *testing.T) {
	backend := &fake.Backend{Main: func(p fake.Process) int { <-p.Orders; return 0 }}
	b := mustStart(t, backend, policy.Grants{})
	outcomes := make(chan box.Outcome, 3)
	for range cap(outcomes) {
		go func() { outcomes <- b.Kill("it is time", time.Second) }()
	}
	first, second, third := <-outcomes, <-outcomes, <-outcomes
	if first != second || first != third || !strings.HasPrefix(first.Cause, "it is time") {
		t.Errorf("the outcomes differ from %+v", first)
	}
	b.Signal("SIGTERM")
	if backend.Running() != 0 {
		t.Error("the sandbox is left")
	}
}

func TestOrdersArriveAsTheyWereGiven(t *testing.T) {
	var got, want []uint16
	b := mustStart(t, &fake.Backend{Main: func(p fake.Process) int {
		for order := <-p.Orders; order.Resize != nil; order = <-p.Orders {
			got = append(got, order.Resize.Rows)
		}
		return 0
	}}, policy.Grants{})
	for rows := range uint16(50) {
		b.Resize(wire.Size{Rows: rows})
		want = append(want, rows)
	}
	b.Signal("SIGTERM")
	<-b.Ended()
	b.Kill("", time.Second)
	if !slices.Equal(got, want) {
		t.Errorf("got %v", got)
	}
}

func TestAnEndIsExplained(t *testing.T) {
	t.Setenv("FROM", "hidden-value")
	for want, main := range map[string]func(p fake.Process){
		"3 the command exited with status 3": func(fake.Process) {},
		"3 the sandbox ran out of memory":    func(p fake.Process) { p.Report(wire.Event{Limit: wire.LimitMemory}) },
		"137 the sandbox was killed":         func(p fake.Process) { p.Crash(box.Exit{Status: 137}) },
		"125 the engine stopped":             func(p fake.Process) { p.Crash(box.Exit{EngineDown: true}) },
		"127 no [masked:K]":                  func(p fake.Process) { p.Report(wire.Event{Exit: &wire.Exit{Status: 127, Error: "no hidden-value"}}) },
		"125 the sandbox broke the stream":   func(p fake.Process) { p.Report(wire.Event{Limit: wire.Limit(strings.Repeat("x", wire.MaxEvent))}) },
	} {
		b := mustStart(t, &fake.Backend{Main: func(p fake.Process) int { main(p); return 3 }}, policy.Grants{Secrets: []string{"K=env:FROM"}})
		<-b.Ended()
		if o := b.Kill("", time.Second); !strings.HasPrefix(fmt.Sprint(o.Status, " ", o.Cause), want) {
			t.Errorf("got %+v, want %s", o, want)
		}
	}
}
