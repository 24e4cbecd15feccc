package e2e

import (
	"bytes"
	"context"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/docker/docker/api/types/container"
	"github.com/tidwall/gjson"
)

// A box is one user's machine: a home, a project folder, and an environment as
// bare as a client's, with no docker and no nix on its PATH.
type box struct {
	t         *testing.T
	home, dir string
	env       []string
	as        *syscall.Credential
}

// newBox starts a test that runs beside the others.
func newBox(t *testing.T) *box {
	t.Helper()
	t.Parallel()
	return serialBox(t)
}

func serialBox(t *testing.T) *box {
	t.Helper()
	need(t, enabled, "an engine: run make test")
	root, err := os.MkdirTemp(scratch, "")
	must(t, err)
	must(t, os.Chmod(root, 0o755))
	b := &box{t: t, home: root + "/home", dir: root + "/project", as: caller}
	b.env = []string{"HOME=" + b.home, "PATH=" + root + "/empty", "DOCKER_HOST=" + engineHost}
	for _, name := range []string{"MCP_BOX_REGISTRY", "GORACE"} {
		b.env = append(b.env, name+"="+os.Getenv(name))
	}
	b.mkdir(b.home)
	b.mkdir(b.dir)
	return b
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// with returns the same box with more variables.
func (b *box) with(env ...string) *box {
	c := *b
	c.env = slices.Concat(b.env, env)
	return &c
}

// asOurselves returns the box as the user who runs the tests, with their Nix and their PATH.
func (b *box) asOurselves() *box {
	c := *b
	c.as, c.env = nil, append(os.Environ(), "DOCKER_HOST="+engineHost, "XDG_STATE_HOME="+b.home+"/.local/state", "XDG_CONFIG_HOME="+b.home+"/.config")
	return &c
}

func (b *box) ids() (uid, gid int) {
	if b.as == nil {
		return os.Getuid(), os.Getgid()
	}
	return int(b.as.Uid), int(b.as.Gid)
}

func (b *box) path(name string) string {
	if filepath.IsAbs(name) {
		return name
	}
	return filepath.Join(b.dir, name)
}

func (b *box) own(path string) {
	b.t.Helper()
	if b.as != nil {
		must(b.t, os.Lchown(path, int(b.as.Uid), int(b.as.Gid)))
	}
}

func (b *box) mkdir(name string) string {
	b.t.Helper()
	path := b.path(name)
	if _, err := os.Stat(path); err != nil {
		b.mkdir(filepath.Dir(path))
		must(b.t, os.Mkdir(path, 0o755))
		b.own(path)
	}
	return path
}

func (b *box) write(name, text string) string {
	b.t.Helper()
	path := b.path(name)
	b.mkdir(filepath.Dir(path))
	must(b.t, os.WriteFile(path, []byte(text), 0o644))
	b.own(path)
	return path
}

func (b *box) read(name string) string {
	b.t.Helper()
	data, err := os.ReadFile(b.path(name))
	must(b.t, err)
	return string(data)
}

func (b *box) exists(name string) bool {
	_, err := os.Lstat(b.path(name))
	return err == nil
}

func (b *box) state(elem ...string) string {
	return filepath.Join(b.home, ".local/state/mcp-box", filepath.Join(elem...))
}

// timeLeft is what remains of a wait that began at start. An install takes as long as the
// machine's load makes it, so the limit is counted afresh from each write that one makes.
func (b *box) timeLeft(start time.Time, limit time.Duration) time.Duration {
	if left := limit - time.Since(start); left > 0 {
		return left
	}
	var last time.Time
	for _, store := range []string{"npm", "pypi", "portable"} {
		_ = filepath.WalkDir(b.state(store), func(path string, _ fs.DirEntry, _ error) error {
			// A package may bring a date in the future.
			if info, err := os.Lstat(path); err == nil && info.ModTime().After(last) && time.Since(info.ModTime()) >= 0 {
				last = info.ModTime()
			}
			return nil
		})
	}
	return limit - time.Since(last)
}

// patience returns a context that ends with the test, or when no time is left of limit.
func (b *box) patience(limit time.Duration) context.Context {
	ctx, cancel := context.WithCancel(context.Background())
	b.t.Cleanup(cancel)
	go func(start time.Time) {
		defer cancel()
		for left := limit; left > 0; left = b.timeLeft(start, limit) {
			select {
			case <-ctx.Done():
				return
			case <-time.After(left):
			}
		}
	}(time.Now())
	return ctx
}

// program prepares any program to run as this box's user. It is killed after three minutes with no install going on.
func (b *box) program(path string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(b.patience(3*time.Minute), path, args...)
	cmd.Dir, cmd.Env, cmd.SysProcAttr, cmd.WaitDelay = b.dir, b.env, &syscall.SysProcAttr{Credential: b.as}, 5*time.Second
	return cmd
}

func (b *box) command(args ...string) *exec.Cmd { return b.program(launcher, args...) }

type result struct {
	t              *testing.T
	args           []string
	stdout, stderr string
	code           int
}

func (b *box) finish(cmd *exec.Cmd) result {
	b.t.Helper()
	var stdout, stderr bytes.Buffer
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	if err := cmd.Run(); cmd.ProcessState == nil {
		b.t.Error(err)
	}
	return result{b.t, cmd.Args[1:], stdout.String(), stderr.String(), cmd.ProcessState.ExitCode()}
}

// run runs the launcher with no input.
func (b *box) run(args ...string) result { b.t.Helper(); return b.finish(b.command(args...)) }

func (b *box) feed(input string, args ...string) result {
	b.t.Helper()
	cmd := b.command(args...)
	cmd.Stdin = strings.NewReader(input)
	return b.finish(cmd)
}

// sh runs a script in the shell image.
func (b *box) sh(script string, grants ...string) result {
	b.t.Helper()
	return b.run(slices.Concat([]string{"run", "shell"}, grants, []string{"--", "bash", "-c", script})...)
}

func (r result) String() string {
	return fmt.Sprintf("%q exited with %d\nstdout: %.3000s\nstderr: %.3000s", r.args, r.code, r.stdout, r.stderr)
}

// exits checks the status, and that each phrase is in one of the outputs.
func (r result) exits(code int, phrases ...string) result {
	r.t.Helper()
	if r.code != code {
		r.t.Errorf("want status %d: %v", code, r)
		return r
	}
	for _, phrase := range phrases {
		if !strings.Contains(r.stdout+r.stderr, phrase) {
			r.t.Errorf("want %q: %v", phrase, r)
		}
	}
	return r
}

func (r result) ok(phrases ...string) result { r.t.Helper(); return r.exits(0, phrases...) }

// fails checks for exactly one error, and nothing on stdout.
func (r result) fails(code int, phrases ...string) {
	r.t.Helper()
	if r.exits(code, phrases...); r.stdout != "" || strings.Count(r.stderr, "mcp-box: error:") != 1 {
		r.t.Errorf("want one error and no output: %v", r)
	}
}

func (r result) prints(want string) result {
	r.t.Helper()
	if r.ok(); r.code == 0 && strings.TrimSpace(r.stdout) != want {
		r.t.Errorf("want stdout %q: %v", want, r)
	}
	return r
}

func (r result) lacks(phrase string) result {
	r.t.Helper()
	if strings.Contains(r.stdout+r.stderr, phrase) {
		r.t.Errorf("want no %q: %v", phrase, r)
	}
	return r
}

func (r result) json() gjson.Result {
	r.t.Helper()
	if !gjson.Valid(r.stdout) {
		r.t.Fatalf("want only JSON on stdout: %v", r)
	}
	return gjson.Parse(r.stdout)
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s is %.2000v, want %.2000v", what, fmt.Sprint(got), fmt.Sprint(want))
	}
}

func contains(t *testing.T, text string, phrases ...string) {
	t.Helper()
	for _, phrase := range phrases {
		if !strings.Contains(text, phrase) {
			t.Errorf("want %q in: %.3000s", phrase, text)
		}
	}
}

func eventually(t *testing.T, limit time.Duration, what string, met func() bool) {
	t.Helper()
	for deadline := time.Now().Add(limit); !met(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("not within %v: %s", limit, what)
		}
	}
}

func (b *box) logFiles() []string {
	files, _ := filepath.Glob(b.state("audit", "*", "*.jsonl"))
	return files
}

// records returns this box's audit records of one event, or of all if event is empty.
func (b *box) records(event string) (found []gjson.Result) {
	for _, file := range b.logFiles() {
		for line := range strings.Lines(b.read(file)) {
			if r := gjson.Parse(line); event == "" || r.Get("event").Str == event {
				found = append(found, r)
			}
		}
	}
	return found
}

// column joins one field of each record.
func column(records []gjson.Result, path string) string {
	var values []string
	for _, r := range records {
		values = append(values, r.Get(path).String())
	}
	return strings.Join(values, " ")
}

// containers asks the engine itself which of this box's sandboxes it has.
func (b *box) containers() (names []string) {
	all, err := docker.ContainerList(context.Background(), container.ListOptions{All: true})
	for tries := 1; err != nil && tries < 5; tries++ { // Podman fails if one ends meanwhile
		all, err = docker.ContainerList(context.Background(), container.ListOptions{All: true})
	}
	must(b.t, err)
	files := strings.Join(b.logFiles(), " ")
	for _, c := range all {
		if id := c.Labels["io.github.lowcache.mcp-box.sandbox"]; id != "" && strings.Contains(files, id) {
			names = append(names, "mcp-box-"+id)
		}
	}
	return names
}

// inspected returns the engine's JSON for this box's one container.
func (b *box) inspected() gjson.Result {
	b.t.Helper()
	names := b.containers()
	if len(names) != 1 {
		b.t.Fatalf("want one container, have %v", names)
	}
	_, raw, err := docker.ContainerInspectWithRaw(context.Background(), names[0], false)
	must(b.t, err)
	return gjson.ParseBytes(raw)
}

// grep returns the files under dir that hold text.
func grep(dir, text string) (files []string) {
	_ = filepath.WalkDir(dir, func(path string, entry fs.DirEntry, _ error) error {
		if entry != nil && entry.Type().IsRegular() {
			if data, _ := os.ReadFile(path); bytes.Contains(data, []byte(text)) {
				files = append(files, path)
			}
		}
		return nil
	})
	return files
}

// together runs n copies of f at once.
func together(n int, f func(i int)) {
	var all sync.WaitGroup
	for i := range n {
		all.Go(func() { f(i) })
	}
	all.Wait()
}

type syncBuffer struct {
	mu sync.Mutex
	b  bytes.Buffer
}

func (s *syncBuffer) Write(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.b.Write(p)
}

func (s *syncBuffer) String() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.b.String()
}
