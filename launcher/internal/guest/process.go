//go:build linux

package guest

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"os/signal"
	"sync"
	"syscall"
	"time"

	"github.com/creack/pty"
	"golang.org/x/sys/unix"

	"github.com/lowcache/mcp-box/launcher/internal/core/wire"
)

// child is the command, with our ends of its standard streams.
type child struct {
	pid                   int
	stdin, stdout, stderr *os.File // on a terminal, stdin is stdout and stderr is nil
}

// supervise runs the command to its end and delivers all of its output.
func (g *guest) supervise(start wire.Start) wire.Exit {
	children, stops := make(chan os.Signal, 1), make(chan os.Signal, 4)
	signal.Notify(children, unix.SIGCHLD)
	signal.Notify(stops, unix.SIGTERM, unix.SIGINT, unix.SIGHUP, unix.SIGQUIT)
	restore := g.comeFirstForTheOOMKiller()
	c, err := spawn(start)
	restore()
	if errors.Is(err, exec.ErrNotFound) || errors.Is(err, fs.ErrNotExist) {
		return wire.Exit{Status: 127, Error: whyNotFound(start.Command[0])}
	} else if err != nil {
		return wire.Exit{Status: 126, Error: err.Error()}
	}

	var output sync.WaitGroup
	output.Go(func() { pump(g.stdio, c.stdout) })
	if c.stderr != nil {
		output.Go(func() { pump(g.stderr, c.stderr) })
	}
	go func() {
		pump(c.stdin, g.stdio)
		if c.stderr != nil {
			_ = c.stdin.Close()
		}
		pump(io.Discard, g.stdio) // the command may have closed its input first
	}()
	go g.obey(c)

	var exit wire.Exit
	for tick := time.Tick(time.Second); ; {
		select {
		case <-tick:
			g.reportLimits()
		case s := <-stops:
			if g.pod != nil { // so that a call in flight fails with the cluster's reason, and no other is sent here
				os.Exit(128 + int(s.(syscall.Signal)))
			}
			exit.Stopped = true
			_ = unix.Kill(-c.pid, s.(syscall.Signal))
		case <-children:
			if status, ended := reap(c.pid); ended {
				exit.Status = status
				g.pod.killOthers() // what it left behind holds the pipes open
				g.reportLimits()
				output.Wait()
				return exit
			}
		}
	}
}

// pump copies in pieces as large as a pipe holds.
func pump(dst io.Writer, src io.Reader) {
	_, _ = io.CopyBuffer(struct{ io.Writer }{dst}, struct{ io.Reader }{src}, make([]byte, 64<<10))
}

func spawn(start wire.Start) (*child, error) {
	cmd := exec.Command(start.Command[0], start.Command[1:]...)
	if size := start.Terminal; size != nil {
		terminal, err := pty.StartWithSize(cmd, &pty.Winsize{Rows: size.Rows, Cols: size.Cols})
		if err != nil {
			return nil, err
		}
		return &child{pid: cmd.Process.Pid, stdin: terminal, stdout: terminal}, nil
	}
	var read, write [3]*os.File
	for i := range read {
		var err error
		if read[i], write[i], err = os.Pipe(); err != nil {
			return nil, fmt.Errorf("making a pipe: %w", err)
		}
	}
	cmd.Stdin, cmd.Stdout, cmd.Stderr = read[0], write[1], write[2]
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	err := cmd.Start()
	_, _, _ = read[0].Close(), write[1].Close(), write[2].Close()
	if err != nil {
		return nil, err
	}
	return &child{pid: cmd.Process.Pid, stdin: write[0], stdout: read[1], stderr: read[2]}, nil
}

func (g *guest) obey(c *child) {
	for {
		var order wire.Order
		if wire.Receive(g.control, wire.MaxRequest, &order) != nil {
			return
		}
		if s := unix.SignalNum(order.Signal); s != 0 {
			_ = unix.Kill(-c.pid, s)
		}
		for _, port := range order.Local {
			if g.network != nil {
				_, _ = g.network.listen("localhost", localhost(), port) // it may have a listener already
			}
		}
		if size := order.Resize; size != nil {
			_ = pty.Setsize(c.stdin, &pty.Winsize{Rows: size.Rows, Cols: size.Cols})
		}
	}
}

// reap collects every child that has ended, orphans included, until it meets pid.
func reap(pid int) (status int, ended bool) {
	for {
		var ws unix.WaitStatus
		got, err := unix.Wait4(-1, &ws, unix.WNOHANG, nil)
		switch {
		case errors.Is(err, unix.EINTR):
		case got <= 0:
			return 0, false
		case got == pid && ws.Signaled():
			return 128 + int(ws.Signal()), true
		case got == pid:
			return ws.ExitStatus(), true
		}
	}
}
