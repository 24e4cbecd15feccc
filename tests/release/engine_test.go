package release_test

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"os/user"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"
)

// engine is a throw-away Docker in a network namespace of its own.
type engine struct {
	t   *testing.T
	dir string
}

func startEngine(t *testing.T) engine {
	_, noRegistry := exec.LookPath("docker-registry")
	if os.Getenv("MCP_BOX_FLAKE") == "" || noRegistry != nil {
		const why = "this needs Nix, an engine and docker-registry; run make test"
		if os.Getenv("MCP_BOX_TEST_STRICT") == "1" {
			t.Fatal(why)
		}
		t.Skip(why)
	}
	dir, err := os.MkdirTemp("/tmp", "mcp-box-release-") // short enough for a socket
	noError(t, err)
	t.Cleanup(func() {
		output(t, exec.Command("../../scripts/engine.sh", "stop", dir))
		output(t, asRoot("rm", "-rf", "--one-file-system", dir))
	})
	output(t, exec.Command("../../scripts/engine.sh", "start", dir))
	return engine{t, dir}
}

func asRoot(args ...string) *exec.Cmd {
	if os.Geteuid() != 0 {
		args = append([]string{"sudo"}, args...)
	}
	return exec.Command(args[0], args[1:]...)
}

// inside runs a program as the caller, in the engine's network namespace, with no credentials.
func (e engine) inside(args ...string) *exec.Cmd {
	return asRoot(append([]string{
		"nsenter", "--net=" + e.dir + "/netns", "--setuid", strconv.Itoa(os.Getuid()), "--setgid", strconv.Itoa(os.Getgid()),
		"env", "-i", "PATH=" + os.Getenv("PATH"), "HOME=" + e.dir,
	}, args...)...)
}

func (e engine) startRegistry() {
	config := e.dir + "/registry.json"
	address, _, _ := strings.Cut(registry, "/")
	noError(e.t, os.WriteFile(config, fmt.Appendf(nil,
		`{"version": "0.1", "storage": {"filesystem": {"rootdirectory": %q}}, "http": {"addr": %q}}`, e.dir+"/registry", address), 0o644))

	// It ends with its input, so it cannot outlive the test.
	cmd := e.inside("sh", "-c", `docker-registry serve "$0" & read -r _; kill $!`, config)
	input, err := cmd.StdinPipe()
	noError(e.t, err)
	noError(e.t, cmd.Start())
	e.t.Cleanup(func() {
		input.Close()
		noError(e.t, cmd.Wait())
	})
	for deadline := time.Now().Add(30 * time.Second); e.inside("curl", "-fs", "http://"+address+"/v2/").Run() != nil; {
		if time.Now().After(deadline) {
			e.t.Fatal("the registry did not start")
		}
		time.Sleep(50 * time.Millisecond)
	}
}

func (e engine) removeImages() {
	api := func(args ...string) string {
		return output(e.t, exec.Command("curl", append([]string{"-fsSg", "--noproxy", "*", "--unix-socket", e.dir + "/docker.sock"}, args...)...))
	}
	api("-X", "POST", "http://engine/containers/prune")
	api("-X", "POST", "http://engine/volumes/prune")
	api("-X", "POST", `http://engine/images/prune?filters={"dangling":["false"]}`)
	if left := api("http://engine/images/json"); left != "[]" {
		e.t.Fatalf("the engine still has %s", left)
	}
}

// launch has a launcher call a tool, away from the checkout and with nothing on PATH.
func (e engine) launch(launcher string) error {
	cmd := exec.Command(launcher, "run", "shell")
	cmd.Dir = e.t.TempDir()
	cmd.Env = []string{"PATH=" + cmd.Dir, "HOME=" + e.t.TempDir(), "DOCKER_HOST=unix://" + e.dir + "/docker.sock"}
	cmd.Stdin = strings.NewReader(`{"jsonrpc":"2.0","id":1,"method":"initialize","params":{"protocolVersion":"2025-06-18","capabilities":{},"clientInfo":{"name":"test","version":"1"}}}
{"jsonrpc":"2.0","method":"notifications/initialized"}
{"jsonrpc":"2.0","id":2,"method":"tools/call","params":{"name":"run_command","arguments":{"command":"printf hel; printf lo"}}}
`)
	out, err := run(cmd)
	if err == nil && !strings.Contains(out, "hello") {
		err = fmt.Errorf("the tool did not answer: %s", out)
	}
	return err
}

// run returns a program's trimmed stdout. Its stderr is in the error.
func run(cmd *exec.Cmd) (string, error) {
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		err = fmt.Errorf("%s: %w\n%s", cmd, err, &stderr)
	}
	return strings.TrimSpace(string(out)), err
}

func output(t *testing.T, cmd *exec.Cmd) string {
	t.Helper()
	out, err := run(cmd)
	noError(t, err)
	return out
}

func noError(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestAPrivateEngineIsClosedToOtherUsers(t *testing.T) {
	e := startEngine(t)
	noError(t, os.Chmod(e.dir, 0o755))
	socket := e.dir + "/docker.sock"
	info, err := os.Stat(socket)
	noError(t, err)
	group := strconv.Itoa(int(info.Sys().(*syscall.Stat_t).Gid))
	if known, err := user.LookupGroupId(group); err == nil {
		t.Errorf("the socket belongs to the group %s, which may have members", known.Name)
	}

	ping := []string{"curl", "-fsS", "--noproxy", "*", "--unix-socket", socket, "http://engine/_ping"}
	asStranger := func(groups string) *exec.Cmd {
		return asRoot(append([]string{"setpriv", "--reuid=4242", "--regid=4343", groups}, ping...)...)
	}
	output(t, exec.Command(ping[0], ping[1:]...))
	output(t, asStranger("--groups="+group))
	if out, err := run(asStranger("--clear-groups")); err == nil {
		t.Errorf("the engine answered another user: %s", out)
	}
}
