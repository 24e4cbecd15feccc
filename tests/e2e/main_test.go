// Package e2e runs the built launcher against a real engine.
//
// The suite compiles to one static binary, which is also the server in its own
// test images, so it runs on a machine with no Go and no checkout.
//
//	MCP_BOX_TEST_E2E=1     run; without this or STRICT everything is skipped
//	MCP_BOX_TEST_STRICT=1  run, and fail what would be skipped
//	MCP_BOX_TEST_BIN       the launcher; built from the checkout if unset
//	MCP_BOX_TEST_ENGINE    podman or rootless, if it is not rootful Docker
//	MCP_BOX_TEST_NETNS     the engine's network namespace, if it has its own
//	MCP_BOX_TEST_IMAGES    the bundled images that the chosen tests need, if not the usual six
//	MCP_BOX_STRESS=full    the long form of the stress tests
package e2e

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/docker/docker/client"
)

var (
	strict     = os.Getenv("MCP_BOX_TEST_STRICT") == "1"
	enabled    = strict || os.Getenv("MCP_BOX_TEST_E2E") == "1"
	engineKind = os.Getenv("MCP_BOX_TEST_ENGINE")

	scratch    string // removed at the end; anyone may enter it
	launcher   string
	checkout   string // empty if the suite runs without one
	engineHost string
	docker     *client.Client
	imageIDs   = map[string]string{}
	caller     *syscall.Credential // who the launcher runs as; nil for ourselves
)

func TestMain(m *testing.M) {
	if filepath.Base(os.Args[0]) == "fixture" {
		fixtureMain(os.Args[1:])
		return
	}
	if !enabled {
		saySkipped()
		os.Exit(m.Run())
	}
	code := 1
	if err := setUp(); err != nil {
		fmt.Println("set-up failed:", err)
	} else {
		code = m.Run()
	}
	removeTestImages()
	_ = os.RemoveAll(scratch)
	os.Exit(code)
}

// saySkipped writes to go test's own stderr if it can, since that hides the output of a package that passes.
func saySkipped() {
	out := os.Stdout
	if theirs, err := os.OpenFile(fmt.Sprintf("/proc/%d/fd/2", os.Getppid()), os.O_WRONLY|os.O_APPEND, 0); err == nil {
		defer theirs.Close()
		out = theirs
	}
	fmt.Fprintln(out, "skipped: the tests that need an engine, Nix or npm; make test runs them, and go test -v lists them")
}

func setUp() (err error) {
	if scratch, err = os.MkdirTemp("", "e2e"); err != nil {
		return err
	}
	scratch, _ = filepath.EvalSymlinks(scratch)
	if err := os.Chmod(scratch, 0o755); err != nil {
		return err
	}
	if _, err := os.Stat("../../flake.nix"); err == nil {
		checkout, _ = filepath.Abs("../..")
	}
	if launcher = os.Getenv("MCP_BOX_TEST_BIN"); launcher == "" {
		launcher = filepath.Join(scratch, "bin", "mcp-box")
		if out, err := exec.Command("go", "build", "-o", launcher, "../../launcher/cmd/mcp-box").CombinedOutput(); err != nil {
			return fmt.Errorf("%w: %s", err, out)
		}
	}
	ask := func(value any, args ...string) error {
		cmd := asSuite(append(args, "--json")...)
		cmd.Stderr = os.Stderr
		out, err := cmd.Output()
		if err != nil {
			return fmt.Errorf("%v: %w: %s", args, err, out)
		}
		return json.Unmarshal(out, value)
	}
	var report []struct{ Detail string }
	if err := ask(&report, "doctor"); err != nil {
		return err
	}
	engineHost, _, _ = strings.Cut(report[0].Detail, ", from ")
	if docker, err = client.NewClientWithOpts(client.WithHost(engineHost), client.WithAPIVersionNegotiation()); err != nil {
		return err
	}
	for _, name := range strings.Fields(cmp.Or(os.Getenv("MCP_BOX_TEST_IMAGES"), "guest shell sqlite filesystem fetch node")) {
		var built []struct{ Image string }
		if err := ask(&built, "build", "--missing", name); err != nil {
			return err
		}
		imageIDs[name] = built[0].Image
	}
	return chooseCaller()
}

// chooseCaller makes root's tests call as an ordinary user, as people do.
func chooseCaller() error {
	if os.Getuid() != 0 {
		return nil
	}
	info, err := os.Stat(strings.TrimPrefix(engineHost, "unix://"))
	if err != nil {
		return err
	}
	socket := info.Sys().(*syscall.Stat_t)
	caller = &syscall.Credential{Uid: 4242, Gid: 4343, Groups: []uint32{socket.Gid}}
	if socket.Uid != 0 {
		caller.Uid = socket.Uid // a rootless engine serves its own user
	}
	_, err = docker.Ping(context.Background())
	return err
}

// need skips a test whose condition is not met, which in CI is a failure.
func need(t *testing.T, met bool, what string) {
	t.Helper()
	if !met && strict {
		t.Fatal("this test needs " + what)
	} else if !met {
		t.Skip("needs " + what)
	}
}

func needProgram(t *testing.T, name string) string {
	t.Helper()
	path, err := exec.LookPath(name)
	need(t, err == nil, name+" on PATH")
	return path
}

// onlyOnDocker is for tests that bring their own engine, or test what no other engine has.
func onlyOnDocker(t *testing.T) {
	t.Helper()
	if engineKind != "" {
		t.Skip("runs in the pass on rootful Docker")
	}
}

// needLimits passes over engines that say they cannot enforce limits, such as a rootless one on cgroup v1.
func needLimits(t *testing.T) {
	t.Helper()
	if !enforcesLimits() {
		t.Skip("this rootless engine has no cgroups")
	}
}

func enforcesLimits() bool {
	info, err := docker.Info(context.Background())
	return engineKind != "rootless" || err != nil || info.MemoryLimit
}

var builtImages sync.Map

// needImage builds a bundled image that only some tests use.
func needImage(t *testing.T, name string) {
	t.Helper()
	build, _ := builtImages.LoadOrStore(name, sync.OnceValues(func() ([]byte, error) {
		return asSuite("build", "--missing", name).CombinedOutput()
	}))
	out, err := build.(func() ([]byte, error))()
	need(t, err == nil, fmt.Sprintf("the %s image: %v: %s", name, err, out))
}

// asSuite is the launcher with this process's own environment, and so its Nix.
func asSuite(args ...string) *exec.Cmd {
	cmd := exec.Command(launcher, args...)
	cmd.Env = append(os.Environ(), "XDG_STATE_HOME="+scratch+"/state", "XDG_CONFIG_HOME="+scratch)
	return cmd
}
