package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"pgregory.net/rapid"

	"github.com/lowcache/mcp-box/servers/internal/serve"
	"github.com/lowcache/mcp-box/servers/internal/servetest"
)

type args = servetest.Args

// TestMain lets the test binary stand in for the server's.
func TestMain(m *testing.M) {
	if os.Getenv("SHELL_TEST_MAIN") != "" {
		main()
		return
	}
	os.Exit(m.Run())
}

func start(t testing.TB, revision string) (c *servetest.Client, dir string) {
	dir = t.TempDir()
	sh := &shell{dir: dir, timeout: 20, workspace: dir, hostPaths: []string{"/home/user/my project"}}
	return servetest.Connect(t, sh.server(), revision), dir
}

func program(t *testing.T, argv ...string) *exec.Cmd {
	cmd := exec.CommandContext(t.Context(), os.Args[0], argv...)
	cmd.Env = append(os.Environ(), "SHELL_TEST_MAIN=1")
	return cmd
}

func eventually(t *testing.T, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(10 * time.Second); !done(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}

// pidIn waits for a command to write a PID to the file "pid" in dir.
func pidIn(t *testing.T, dir string) (pid int) {
	t.Helper()
	eventually(t, "the command to start", func() bool {
		b, _ := os.ReadFile(filepath.Join(dir, "pid"))
		pid, _ = strconv.Atoi(strings.TrimSpace(string(b)))
		return pid > 0
	})
	return pid
}

func running(pid int) bool { return syscall.Kill(pid, 0) == nil && !isZombie(pid) }

func wantGone(t *testing.T, pid int) {
	t.Helper()
	eventually(t, fmt.Sprint("the end of process ", pid), func() bool { return !running(pid) })
}

func TestResults(t *testing.T) {
	servetest.EachRevision(t, func(t *testing.T, revision string) {
		c, _ := start(t, revision)
		for _, tt := range []struct {
			args args
			want string
		}{
			{args{"command": "true"}, "Exit Code: 0"},
			{args{"command": "echo out; printf err >&2; exit 3"}, "STDOUT:\nout\nSTDERR:\nerr\nExit Code: 3"},
			{args{"command": "cat"}, "Exit Code: 0"},
			{args{"command": "cat", "stdin": "é $HOME\r\n"}, "STDOUT:\né $HOME\r\nExit Code: 0"},
			{args{"command": "wc -c | tr -d ' '", "stdin": strings.Repeat("x", 1<<20)}, "STDOUT:\n1048576\nExit Code: 0"},
			{args{"command": "true", "stdin": strings.Repeat("x", 1<<20)}, "Exit Code: 0"},
			{args{"command": "true", "cwd": nil, "stdin": nil, "timeout_seconds": nil}, "Exit Code: 0"},
			{args{"command": `printf 'a\xff\xfeb é'`}, "STDOUT:\na\uFFFDb é\nExit Code: 0"},
			{args{"command": "yes | head -1"}, "STDOUT:\ny\nExit Code: 0"},
			{args{"command": "--version 2>/dev/null"}, "Exit Code: 127"},
			{args{"command": "kill -TERM $$"}, "[Ended by a signal: terminated.]\nExit Code: 143"},
			{args{"command": "kill -KILL 0"}, "[Killed, perhaps for running out of memory.]\nExit Code: 137"},
			{args{"command": "wc -c <<EOF | tr -d ' '\n" + strings.Repeat("x", 300_000) + "\nEOF"}, "STDOUT:\n300001\nExit Code: 0"},
		} {
			if got := c.OK("run_command", tt.args); got != tt.want {
				t.Errorf("%.60q\n got %q\nwant %q", tt.args["command"], got, tt.want)
			}
		}
	})
}

func TestBadArguments(t *testing.T) {
	c, dir := start(t, servetest.Modern)
	c.OK("run_command", args{"command": "touch file"})
	for want, a := range map[string]args{
		"command is empty":          {"command": " "},
		"NUL":                       {"command": "a\x00b"},
		"does not exist":            {"command": "true", "cwd": "missing"},
		"starts at " + dir:          {"command": "true", "cwd": "/home/user/my project-old"},
		"not a folder":              {"command": "true", "cwd": "file"},
		"timeout_seconds: minimum":  {"command": "true", "timeout_seconds": -1},
		"timeout_seconds: maximum":  {"command": "true", "timeout_seconds": 3601},
		`unknown argument "folder"`: {"command": "true", "folder": "."},
	} {
		servetest.Contains(t, c.Fail("run_command", a), want)
	}
	t.Setenv("PATH", dir)
	servetest.Contains(t, c.Fail("run_command", args{"command": "true"}), "cannot start", "bash")
}

func TestCwd(t *testing.T) {
	c, dir := start(t, servetest.Modern)
	t.Setenv("HOME", dir)
	c.OK("run_command", args{"command": "mkdir 'é $x'; cd /"})
	servetest.Contains(t, c.OK("run_command", args{"command": "pwd"}), dir+"\n")
	for _, cwd := range []string{"é $x", dir + "/é $x", "~/é $x", "/home/user/my project/é $x"} {
		servetest.Contains(t, c.OK("run_command", args{"command": "pwd", "cwd": cwd}), dir+"/é $x\n")
	}
}

func TestBackgroundJobsEndWithTheCall(t *testing.T) {
	for name, command := range map[string]string{
		"holding the output": "sleep 999 & echo $! >pid",
		"redirected":         "sleep 999 >/dev/null 2>&1 & echo $! >pid",
		"ignoring SIGTERM":   "trap '' TERM; sleep 999 & echo $! >pid",
		"in another group":   "set -m; sleep 999 & echo $! >pid",
	} {
		t.Run(name, func(t *testing.T) {
			if _, err := processes(); err != nil && name == "in another group" {
				t.Skip("needs /proc")
			}
			t.Parallel()
			c, dir := start(t, servetest.Modern)
			got := c.OK("run_command", args{"command": command + "; echo started"})
			servetest.Contains(t, got, "started\n", "Background jobs", "Exit Code: 0")
			wantGone(t, pidIn(t, dir))
		})
	}
	t.Run("unless waited for", func(t *testing.T) {
		t.Parallel()
		c, _ := start(t, servetest.Modern)
		if got := c.OK("run_command", args{"command": "(sleep 0.4; echo late) & wait"}); got != "STDOUT:\nlate\nExit Code: 0" {
			t.Errorf("got %q", got)
		}
	})
}

func TestDaemonDoesNotHoldTheCall(t *testing.T) {
	if _, err := exec.LookPath("setsid"); err != nil {
		t.Skip("needs setsid")
	}
	t.Parallel()
	c, dir := start(t, servetest.Modern)
	got := c.OK("run_command", args{"command": `setsid sh -c 'echo $$ >pid; exec sleep 30' & until [ -s pid ]; do sleep 0.01; done; echo up`})
	pid := pidIn(t, dir)
	if !running(pid) {
		t.Fatal("the call waited for the daemon, or killed it")
	}
	_ = syscall.Kill(pid, syscall.SIGKILL)
	servetest.Contains(t, got, "up\n")
}

func TestTimeout(t *testing.T) {
	t.Parallel()
	c, dir := start(t, servetest.Legacy)
	got := c.Fail("run_command", args{
		"command":         "trap '' TERM; sleep 999 & echo $! >pid; echo so far; echo warning >&2; wait",
		"timeout_seconds": 1,
	})
	servetest.Contains(t, got, "STDOUT:\nso far\n", "STDERR:\nwarning\n", "Timed out after 1 s", "timeout_seconds", "Exit Code: 137")
	wantGone(t, pidIn(t, dir))
}

func TestCancelAndConcurrency(t *testing.T) {
	servetest.EachRevision(t, func(t *testing.T, revision string) {
		c, dir := start(t, revision)
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		go c.CallTool(ctx, &mcp.CallToolParams{Name: "run_command", Arguments: args{ //nolint:errcheck // cancelled below
			"command": "sleep 999 & echo $! >pid; wait", "timeout_seconds": 999,
		}})
		pid := pidIn(t, dir)
		servetest.Contains(t, c.OK("run_command", args{"command": "echo meanwhile"}), "meanwhile")
		if !running(pid) {
			t.Fatal("the slow command ended before it was cancelled")
		}
		cancel()
		wantGone(t, pid)
	})
}

func TestCancelKeepsOutputAndAllowsCleanUp(t *testing.T) {
	dir := t.TempDir()
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	var res *mcp.CallToolResult
	var err error
	done := whenDone(func() {
		res, err = (&shell{dir: dir}).runCommand(ctx, runArgs{
			Command: "trap 'echo cleaned; exit 1' TERM; echo so far; sleep 999 & echo $! >pid; wait", Timeout: 999,
		})
	})
	pidIn(t, dir)
	cancel()
	<-done
	if err != nil || !res.IsError {
		t.Fatalf("got %v, %v", res, err)
	}
	servetest.Contains(t, servetest.Text(res), "so far\ncleaned\n", "Cancelled")
}

func TestOutputIsCapped(t *testing.T) {
	t.Parallel()
	c, _ := start(t, servetest.Modern)
	for command, wants := range map[string][]string{
		"seq 1000000; echo oops >&2":            {"STDOUT:\n1\n2\n", "of 6888896 bytes left out", "999999\n1000000\nSTDERR:\noops\n"},
		"seq 100000; seq 100000 >&2":            {"100000\nSTDERR:\n1\n", "100000\nExit Code: 0"},
		`yes $'\xff' | head -c 40000; echo end`: {"left out", "end\n"},
	} {
		got := c.OK("run_command", args{"command": command})
		servetest.Contains(t, got, wants...)
		if len(got) > serve.MaxText+500 {
			t.Errorf("%s: %d bytes", command, len(got))
		}
	}
	got := c.Fail("run_command", args{"command": "yes", "timeout_seconds": 0.5})
	servetest.Contains(t, got, "y\ny\n", "left out", "Timed out")
}

func TestCapture(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		unit := rapid.StringOfN(rapid.SampledFrom([]rune("aé語😀\n")), 1, 9, -1).Draw(t, "unit")
		all := strings.Repeat(unit, rapid.IntRange(0, 40_000).Draw(t, "times"))
		chunk := rapid.IntRange(100, 70_000).Draw(t, "chunk")
		var c capture
		for i := 0; i < len(all); i += chunk {
			_, _ = c.Write([]byte(all[i:min(i+chunk, len(all))]))
		}
		if len(c.head)+len(c.tail) > 5*serve.MaxText {
			t.Fatalf("holds %d bytes", len(c.head)+len(c.tail))
		}
		got := c.text(serve.MaxText)
		if len(all) <= serve.MaxText {
			if got != all {
				t.Fatal("short output was changed")
			}
			return
		}
		head, rest, _ := strings.Cut(got, "\n[... ")
		note, tail, _ := strings.Cut(rest, " ...]\n")
		if !utf8.ValidString(got) || !strings.HasPrefix(all, head) || !strings.HasSuffix(all, tail) ||
			!strings.HasPrefix(note, fmt.Sprintf("%d of %d ", len(all)-len(head)-len(tail), len(all))) {
			t.Fatalf("kept %d and %d bytes, with the note %q", len(head), len(tail), note)
		}
	})
}

func requests(commands ...string) string {
	lines := `{"jsonrpc":"2.0","id":0,"method":"initialize","params":{"protocolVersion":"2025-06-18","capabilities":{},"clientInfo":{"name":"t","version":"0"}}}` + "\n"
	for i, command := range commands {
		lines += fmt.Sprintf(`{"jsonrpc":"2.0","id":%d,"method":"tools/call","params":{"name":"run_command","arguments":{"command":%q}}}`+"\n", i+1, command)
	}
	return lines
}

func TestProgramAnswersPipedRequests(t *testing.T) {
	cmd := program(t, t.TempDir())
	cmd.Stdin = strings.NewReader(requests("cat; [ /dev/stdin -ef /dev/null ] && echo null", "sleep 0.1; echo second"))
	out, err := cmd.Output()
	if err != nil {
		t.Fatal(err)
	}
	servetest.Contains(t, string(out), `STDOUT:\nnull\nExit Code: 0`, `STDOUT:\nsecond\n`)
}

func TestProgramKillsCommandsOnSIGTERM(t *testing.T) {
	dir := t.TempDir()
	cmd := program(t, dir)
	stdin, err := cmd.StdinPipe()
	if err != nil {
		t.Fatal(err)
	}
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	fmt.Fprint(stdin, requests("sleep 999 & echo $! >pid; wait"))
	pid := pidIn(t, dir)
	_ = cmd.Process.Signal(syscall.SIGTERM)
	if err := cmd.Wait(); err != nil {
		t.Error(err)
	}
	wantGone(t, pid)
}

func TestProgramRefusesBadFlags(t *testing.T) {
	for want, argv := range map[string][]string{
		"--timeout must be":   {"--timeout", "NaN"},
		"does not exist":      {filepath.Join(t.TempDir(), "missing")},
		"unexpected argument": {".", "--timeout"},
	} {
		cmd := program(t, argv...)
		out, _ := cmd.CombinedOutput()
		servetest.Contains(t, string(out), want)
		if code := cmd.ProcessState.ExitCode(); code != 2 {
			t.Errorf("%v: exit status %d", argv, code)
		}
	}
}

func TestDescriptionNamesTheSandbox(t *testing.T) {
	t.Setenv("MCP_BOX_WORKSPACE", "ro")
	t.Setenv("MCP_BOX_NETWORK", "none")
	sh, err := configure(defaultTimeout, nil)
	if err != nil {
		t.Fatal(err)
	}
	list, err := servetest.Connect(t, sh.server(), servetest.Modern).ListTools(t.Context(), nil)
	if err != nil {
		t.Fatal(err)
	}
	servetest.Contains(t, list.Tools[0].Description, "read-only", "no network")
}

func BenchmarkCall(b *testing.B) {
	c, _ := start(b, servetest.Modern)
	for b.Loop() {
		c.OK("run_command", args{"command": "true"})
	}
}
