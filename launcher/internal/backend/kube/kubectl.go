package kube

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/lowcache/mcp-box/launcher/internal/core/admit"
	"github.com/lowcache/mcp-box/launcher/internal/history"
	"github.com/lowcache/mcp-box/launcher/internal/state"
)

// keeper runs kubectl proxy until its input ends, as that does however the launcher dies.
// It then deletes the pods that the launcher had, if it had any.
const keeper = `dir=$1 selector=$2; shift 2
"$@" proxy --unix-socket "$dir/api" --disable-filter </dev/null 2>>"$dir/log" &
exec >/dev/null 2>&1
read -r _
kill $!
if read -r namespace <"$dir/pods"; then "$@" delete pods -n "$namespace" -l "$selector" --wait=false --request-timeout 1m; fi
PATH=$PATH:/usr/bin:/bin:/run/current-system/sw/bin rm -rf "$dir"`

// findKubectl also returns the PATH for its plugins. Neither comes from where a sandbox could write, such as a project's .venv.
func findKubectl() (program, path string, err error) {
	past := admit.Host{History: &history.Store{}}
	isSafe := func(p string) bool {
		real, err := filepath.EvalSymlinks(p)
		if err != nil || !filepath.IsAbs(p) {
			return false
		}
		given, givenErr := past.Exposed(filepath.Clean(p))
		exposed, err := past.Exposed(real)
		return cmp.Or(givenErr, err) == nil && !given && !exposed
	}
	folders := slices.DeleteFunc(filepath.SplitList(os.Getenv("PATH")), func(dir string) bool { return !isSafe(dir) })
	for _, dir := range folders {
		if program, err = exec.LookPath(dir + "/kubectl"); err == nil && isSafe(program) {
			return program, strings.Join(folders, ":"), nil
		}
	}
	return "", "", errors.New("kube:// needs kubectl, on PATH and in no folder that a sandbox could write; install it")
}

// socketFolder is where no sandbox can have it mounted, since the socket is as good as the user's login.
func socketFolder() (string, error) {
	const longest = 100 - len("/0123456789/api") // for a socket's path
	for _, parent := range []string{state.Path(state.Kube), os.Getenv("XDG_RUNTIME_DIR")} {
		if filepath.IsAbs(parent) && len(parent) <= longest && os.MkdirAll(parent, 0o700) == nil {
			return os.MkdirTemp(parent, "")
		}
	}
	return "", fmt.Errorf("%s cannot hold kubectl's socket; set XDG_STATE_HOME to a shorter path that you can write", state.Dir())
}

// throughKubectl also returns the context's namespace, if it has one.
func throughKubectl(ctx context.Context, contextName, launcher string) (a *api, namespace string, stop func(), err error) {
	program, path, err := findKubectl()
	if err != nil {
		return nil, "", nil, err
	}
	kubectl := []string{program}
	if contextName != "" {
		kubectl = append(kubectl, "--context="+contextName)
	}
	dir, err := socketFolder()
	if err != nil {
		return nil, "", nil, err
	}
	cmd := exec.Command("/bin/sh", append([]string{"-c", keeper, "mcp-box-kube", dir, labelLauncher + "=" + launcher}, kubectl...)...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true} // so that it outlives a signal to our group
	cmd.Env = append(os.Environ(), "PATH="+path)
	life, _ := cmd.StdinPipe()
	said, _ := cmd.StdoutPipe()
	if err := cmd.Start(); err != nil {
		return nil, "", nil, errors.Join(err, os.Remove(dir))
	}
	stop = func() { _ = life.Close() }
	defer context.AfterFunc(ctx, func() { _ = said.Close() })()
	a = &api{
		dial: func(ctx context.Context) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, "unix", dir+"/api")
		},
		token:     func() string { return "" },
		complaint: func() string { log, _ := os.ReadFile(dir + "/log"); return lastLine(log) },
		hold: func(namespace string, hasPods bool) {
			_ = os.WriteFile(dir+"/pods", []byte(map[bool]string{true: namespace + "\n"}[hasPods]), 0o600)
		},
	}

	// This also finds that there is no such context, where the proxy would try localhost:8080.
	var complaint bytes.Buffer
	view := exec.CommandContext(ctx, program, append(kubectl[1:], "config", "view", "--minify", "-o", "jsonpath={..namespace}")...)
	view.Stderr, view.Env = &complaint, cmd.Env
	name, err := view.Output()
	if err == nil {
		_, err = bufio.NewReader(said).ReadString('\n') // once it listens
	}
	if err != nil {
		err = fmt.Errorf("kubectl cannot reach the cluster: %s; see kubectl config get-contexts, "+
			"and for only a namespace write kube:///NAMESPACE",
			cmp.Or(lastLine(complaint.Bytes()), a.complaint(), err.Error()))
		stop()
	}
	go func() { _, _ = io.Copy(io.Discard, said); _ = cmd.Wait() }()
	return a.ready(), string(name), stop, err
}

func lastLine(text []byte) string {
	lines := strings.Split(strings.TrimSpace(string(text)), "\n")
	last := lines[len(lines)-1]
	if _, message, isLog := strings.Cut(last, "] "); isLog {
		if last = message; strings.Contains(message, "Request filter disabled") {
			return ""
		}
	}
	return strings.TrimPrefix(last, "error: ")
}
