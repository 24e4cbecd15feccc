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
	"strings"
	"syscall"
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

// throughKubectl also returns the context's namespace, if it has one.
func throughKubectl(ctx context.Context, contextName, launcher string) (a *api, namespace string, stop func(), err error) {
	program, err := exec.LookPath("kubectl")
	if err != nil {
		return nil, "", nil, errors.New("kube:// needs kubectl, which is not on PATH; install it")
	}
	kubectl := []string{program}
	if contextName != "" {
		kubectl = append(kubectl, "--context="+contextName)
	}
	// The socket is as good as the user's login, so it lies where no sandbox can have it mounted.
	dir, err := os.MkdirTemp(cmp.Or(os.Getenv("XDG_RUNTIME_DIR"), "/tmp"), "mcp-box-kube-")
	if err != nil {
		if dir, err = os.MkdirTemp("/tmp", "mcp-box-kube-"); err != nil {
			return nil, "", nil, err
		}
	}
	cmd := exec.Command("/bin/sh", append([]string{"-c", keeper, "mcp-box-kube", dir, labelLauncher + "=" + launcher}, kubectl...)...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true} // so that it outlives a signal to our group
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
	view.Stderr = &complaint
	name, err := view.Output()
	if err == nil {
		_, err = bufio.NewReader(said).ReadString('\n') // once it listens
	}
	if err != nil {
		err = fmt.Errorf("kubectl cannot reach the cluster: %s; check KUBECONFIG, and kubectl config get-contexts",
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
