package undo

import (
	"context"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/lowcache/mcp-box/launcher/internal/core/admit"
	"github.com/lowcache/mcp-box/launcher/internal/core/audit"
	"github.com/lowcache/mcp-box/launcher/internal/session/snapshot"
	"github.com/lowcache/mcp-box/launcher/internal/state"
)

type tester interface {
	Helper()
	Fatalf(string, ...any)
	Cleanup(func())
}

// A world is a folder, a state folder, and a session in which the test itself plays the server.
type world struct {
	t        tester
	dir, id  string
	recorder *snapshot.Recorder
}

type unrecorded struct{}

func (unrecorded) Record(string, audit.Fields) error { return nil }

// asOrdinaryUser makes modes matter when root runs the tests.
func asOrdinaryUser(t *testing.T) {
	t.Setenv("XDG_STATE_HOME", "")
	if os.Geteuid() == 0 && syscall.Setegid(65534) == nil && syscall.Seteuid(65534) == nil {
		t.Cleanup(func() { _, _ = syscall.Seteuid(0), syscall.Setegid(0) })
	}
}

func newWorld(t tester) *world {
	root, err := os.MkdirTemp("", "undo")
	w := &world{t: t, id: state.NewID()}
	w.must(err)
	t.Cleanup(func() { _ = state.RemoveAll(root) })
	root, _ = filepath.EvalSymlinks(root)
	w.dir = root + "/my projét"
	w.must(os.Mkdir(w.dir, 0o755))
	w.must(os.Setenv("XDG_STATE_HOME", root+"/state"))
	return w
}

func (w *world) must(err error) {
	w.t.Helper()
	if err != nil {
		w.t.Fatalf("%v", err)
	}
}

func (w *world) at(name string) string { return filepath.Join(w.dir, name) }

func (w *world) write(name, text string) {
	w.t.Helper()
	w.must(os.MkdirAll(filepath.Dir(w.at(name)), 0o755))
	w.must(os.WriteFile(w.at(name), []byte(text), 0o644))
}

func (w *world) begin() func(bool) audit.Fields {
	w.t.Helper()
	if w.recorder == nil {
		w.recorder = snapshot.Start(snapshot.Config{
			ID: w.id, Server: "test", Folders: []admit.Exposure{{Folder: w.dir}}, Audit: unrecorded{},
			Warnf: func(string, ...any) {}, Mask: strings.Clone,
		})
	}
	w.must(w.recorder.Prepare())
	_, end, err := w.recorder.Begin("tool", "{}")
	w.must(err)
	return end
}

func (w *world) call(server func()) audit.Fields {
	w.t.Helper()
	end := w.begin()
	server()
	return end(true)
}

// sleep ends the sandbox. The next call has a new one.
func (w *world) sleep() {
	if w.recorder != nil {
		w.recorder.Close()
		w.recorder = nil
	}
}

// killedIn leaves the store as a launcher does that is killed at the end of server.
func (w *world) killedIn(server func()) {
	w.begin()
	server()
	journal, mark := state.Path("snapshots", "sessions", w.id+".jsonl"), state.Path("snapshots", "open", w.id)
	text, err := os.ReadFile(journal)
	w.must(err)
	w.sleep()
	w.must(os.WriteFile(journal, text, 0o600))
	w.must(os.WriteFile(mark, nil, 0o600))
	w.must(os.Chtimes(mark, time.Time{}, time.Now().Add(-300*time.Millisecond))) // as if its grace ended now
	time.Sleep(15 * time.Millisecond)
}

func (w *world) plan(r Request) *Plan {
	w.t.Helper()
	w.sleep()
	if r.Words == nil {
		r.Words = []string{w.id}
	}
	s, err := Select(context.Background(), r)
	w.must(err)
	p, err := NewPlan(context.Background(), s)
	w.must(err)
	return p
}

func (w *world) undo(r Request) Result {
	w.t.Helper()
	result, err := w.plan(r).Apply(context.Background())
	w.must(err)
	return result
}

// look describes every path, by other means than the product's.
func (w *world) look() map[string]string {
	all := map[string]string{}
	w.must(filepath.WalkDir(w.dir, func(path string, _ fs.DirEntry, err error) error {
		info, _ := os.Lstat(path)
		text, _ := os.Readlink(path)
		if info.Mode().IsRegular() {
			data, _ := os.ReadFile(path)
			text = string(data)
		}
		name, _ := filepath.Rel(w.dir, path)
		all[name] = fmt.Sprint(info.Mode(), " ", text)
		return err
	}))
	return all
}

func (w *world) is(want map[string]string) {
	w.t.Helper()
	if got := w.look(); fmt.Sprint(got) != fmt.Sprint(want) {
		w.t.Fatalf("the folder has\n%.3000q, want\n%.3000q", fmt.Sprint(got), fmt.Sprint(want))
	}
}

func (w *world) conflicts(r Result, want ...string) {
	w.t.Helper()
	if got := strings.ReplaceAll(fmt.Sprint(r.Conflicts), w.dir+"/", ""); len(r.Conflicts) != len(want) {
		w.t.Fatalf("the conflicts are %s, want %q", got, want)
	}
	for i, c := range r.Conflicts {
		if got := strings.TrimPrefix(c.Path, w.dir+"/") + ": " + c.Reason; !strings.HasPrefix(got, want[i]) {
			w.t.Fatalf("a conflict is %q, want %q", got, want[i])
		}
	}
}
