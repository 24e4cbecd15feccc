package admit

import (
	"context"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/lowcache/mcp-box/launcher/internal/core/policy"
)

func TestMain(m *testing.M) {
	_, _ = flag.Set("rapid.seed", "1"), flag.Set("rapid.checks", "400") // the command line overrides these
	os.Exit(m.Run())
}

type failer interface {
	Helper()
	Fatalf(format string, args ...any)
}

// A world is a machine in a temporary folder. Paths in it are written from its root, as @/home/.ssh.
type world struct {
	t       failer
	root    string
	env     map[string]string
	history []Exposure
	ran     []string // secrets' commands
}

func newWorld(t *testing.T) *world { return worldIn(t, t.TempDir()) }

func worldIn(t failer, dir string) *world {
	w := &world{t: t, env: map[string]string{"CLOUD_KEY": "the launcher's own"}}
	var err error
	w.root, err = filepath.EvalSymlinks(dir)
	w.must(err)
	return w
}

func (w *world) must(err error) {
	w.t.Helper()
	if err != nil {
		w.t.Fatalf("%v", err)
	}
}

func (w *world) path(text string) string { return strings.ReplaceAll(text, "@", w.root) }

func (w *world) short(value any) string { return strings.ReplaceAll(fmt.Sprint(value), w.root, "@") }

// make creates "PATH/", "PATH -> TARGET", "PATH=TEXT", or a file that holds its own path.
func (w *world) make(entries ...string) {
	w.t.Helper()
	for _, entry := range entries {
		name, text, hasText := strings.Cut(entry, "=")
		name, target, isLink := strings.Cut(name, " -> ")
		path := w.root + "/" + name
		w.must(os.MkdirAll(filepath.Dir(path), 0o755))
		switch {
		case isLink:
			w.must(os.RemoveAll(path))
			w.must(os.Symlink(w.path(target), path))
		case hasText:
			w.must(os.WriteFile(path, []byte(w.path(text)), 0o644))
		case !strings.HasSuffix(name, "/"):
			w.must(os.WriteFile(path, []byte("K="+name), 0o644))
		}
	}
}

func (w *world) Exposures(path string) ([]Exposure, error) {
	return slices.DeleteFunc(slices.Clone(w.history), func(e Exposure) bool { return e.Folder != path }), nil
}

func (w *world) host() *Host {
	return &Host{
		Caller: policy.User{UID: os.Getuid(), GID: os.Getgid()}, Homes: []string{w.root + "/home"},
		WorkDir: w.root, StateDir: w.root + "/state", History: w,
		LookupEnv: func(name string) (string, bool) { value, set := w.env[name]; return w.path(value), set },
		Run: func(_ context.Context, command string) ([]byte, error) {
			w.ran = append(w.ran, command)
			return []byte("from the command\n"), nil
		},
	}
}

// request reads grants written as KEY=VALUE, with the keys of a spec.
func (w *world) request(grants ...string) Request {
	var g policy.Grants
	for _, grant := range grants {
		key, text, _ := strings.Cut(w.path(grant), "=")
		for field, value := range reflect.ValueOf(&g).Elem().Fields() {
			switch target := value.Addr().Interface(); {
			case field.Tag.Get("name") != key:
			case field.Type.Kind() == reflect.Bool:
				*target.(*bool) = true
			case field.Type.Kind() == reflect.String:
				*target.(*string) = text
			default:
				value.Set(reflect.Append(value, reflect.ValueOf(text)))
			}
		}
	}
	return Request{Server: "s", Flags: g, StateHome: w.root + "/state/servers/s"}
}

func (w *world) admitRequest(r Request) (*Plan, error) {
	draft, err := Check(w.host(), r)
	if err != nil {
		return nil, err
	}
	values, err := draft.ReadValues(context.Background())
	if err != nil {
		return nil, err
	}
	return draft.Admit(Program{}, Traits{}, values)
}

func (w *world) admit(grants ...string) *Plan {
	w.t.Helper()
	plan, err := w.admitRequest(w.request(grants...))
	w.must(err)
	return plan
}

func (w *world) refuses(want string, grants ...string) {
	w.t.Helper()
	if _, err := w.admitRequest(w.request(grants...)); !strings.Contains(w.short(err), want) || err == nil {
		w.t.Fatalf("%v: want an error with %q, got %v", grants, want, err)
	}
}

// covers checks the mounts on top of the user's, written as "ROLE TARGET" without /workspace/.
func (w *world) covers(plan *Plan, want ...string) {
	w.t.Helper()
	var got []string
	for _, folder := range plan.Pinned() {
		got = append(got, "pinned "+strings.TrimPrefix(folder, "/workspace/"))
	}
	for _, m := range plan.Policy().Mounts {
		if m.Role == policy.RoleHidden || m.Role == policy.RoleProtected {
			got = append(got, string(m.Role)+" "+strings.TrimPrefix(m.Target, "/workspace/"))
		}
	}
	if !slices.Equal(slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(want))) {
		w.t.Fatalf("the covers are %q, want %q", got, want)
	}
}

func (w *world) says(texts []string, want string) {
	w.t.Helper()
	if got := w.short(texts); want == "" && len(texts) > 0 || !strings.Contains(got, want) {
		w.t.Fatalf("got %s, want %q", got, want)
	}
}

// tick returns a time that is after every change so far, and before every later one.
func (w *world) tick() time.Time {
	stamp := func() time.Time {
		w.must(os.WriteFile(w.root+"/clock", []byte("x"), 0o644))
		return changeTime(w.root + "/clock")
	}
	after := func(t time.Time) time.Time {
		for {
			if now := stamp(); now.After(t) {
				return now
			}
		}
	}
	between := after(stamp())
	after(between)
	return between
}

// during runs server as if in a sandbox with that plan.
func (w *world) during(plan *Plan, server func()) {
	run := Run{ID: "earlier", From: w.tick()}
	server()
	run.To = w.tick()
	w.record(plan, run)
}

func (w *world) record(plan *Plan, run Run) {
	for _, e := range plan.Exposures() {
		e.Runs = []Run{run}
		w.history = append(w.history, e)
	}
}

func (w *world) touch(name string) { w.must(os.Chtimes(w.root+"/"+name, time.Now(), time.Now())) }

func (w *world) rename(from, to string) { w.must(os.Rename(w.root+"/"+from, w.root+"/"+to)) }
