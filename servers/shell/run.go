package main

import (
	"context"
	"errors"
	"io"
	"os"
	"os/exec"
	"sync"
	"syscall"
	"time"
)

const (
	// maxInline is the longest command passed as an argument. Linux refuses
	// one of 128 KiB, which a here-document soon reaches.
	maxInline = 100 << 10
	// settle is how long output may trail the shell's exit, as that of a
	// process substitution does.
	settle = 250 * time.Millisecond
	// termGrace is the time between SIGTERM and SIGKILL, in which git and the
	// like remove their lock files.
	termGrace = 500 * time.Millisecond
	// abandon is how long to go on reading when everything has been killed.
	// Only a process that left the session can still hold the pipes.
	abandon = 500 * time.Millisecond
)

// An outcome is what became of a command that started.
type outcome struct {
	stdout, stderr capture
	status         syscall.WaitStatus
	stopped        error  // why the context ended, if it did before the shell
	leftovers      bool   // background jobs outlived the shell
	temporary      string // a note on files that the command made, and that will not last
}

// run runs command in a new session until it exits or ctx ends, and then kills
// whatever is left of the session.
func run(ctx context.Context, command, dir, stdin string) (*outcome, error) {
	if err := context.Cause(ctx); err != nil {
		return nil, err
	}
	args := []string{"-c", "--", command}
	if len(command) > maxInline {
		script, err := writeScript(command)
		if err != nil {
			return nil, err
		}
		defer os.Remove(script)
		args = []string{script}
	}
	cmd := exec.Command("bash", args...)
	cmd.Dir = dir
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}

	o := new(outcome)
	var p pipes
	defer p.close()
	err := errors.Join(p.collect(&cmd.Stdout, &o.stdout), p.collect(&cmd.Stderr, &o.stderr))
	if err == nil && stdin != "" { // or else the command gets /dev/null
		err = p.feed(&cmd.Stdin, stdin)
	}
	if err == nil {
		err = cmd.Start()
	}
	closeAll(p.theirs)
	if err != nil {
		return nil, err
	}

	s := session(cmd.Process.Pid)
	drained := whenDone(p.readers.Wait)
	exited := whenDone(func() { err = cmd.Wait() })
	select {
	case <-exited:
		waitAtMost(drained, settle)
		o.leftovers = s.signal(syscall.SIGTERM)
	case <-ctx.Done():
		o.stopped = context.Cause(ctx)
		s.signal(syscall.SIGTERM)
	}
	if o.leftovers || o.stopped != nil {
		s.killAfter(termGrace)
	}
	<-exited
	waitAtMost(drained, abandon)
	if cmd.ProcessState == nil {
		return nil, err
	}
	o.status = cmd.ProcessState.Sys().(syscall.WaitStatus)
	return o, nil
}

func writeScript(command string) (path string, err error) {
	f, err := os.CreateTemp("", "command-*.sh")
	if err != nil {
		return "", err
	}
	_, err = f.WriteString(command)
	if err = errors.Join(err, f.Close()); err != nil {
		os.Remove(f.Name())
	}
	return f.Name(), err
}

// pipes connects a command's streams. With the pipes that os/exec makes,
// waiting for the shell would also wait for every job that inherited them.
type pipes struct {
	ours, theirs []*os.File
	readers      sync.WaitGroup
}

func (p *pipes) collect(stream *io.Writer, into *capture) error {
	r, w, err := os.Pipe()
	if err != nil {
		return err
	}
	p.ours, p.theirs, *stream = append(p.ours, r), append(p.theirs, w), w
	p.readers.Go(func() {
		s := &screen{out: into}
		_, _ = io.Copy(s, r) // fails only when r is closed
		s.flush()
		into.redrawn = s.changed
	})
	return nil
}

func (p *pipes) feed(stream *io.Reader, text string) error {
	r, w, err := os.Pipe()
	if err != nil {
		return err
	}
	p.ours, p.theirs, *stream = append(p.ours, w), append(p.theirs, r), r
	go func() {
		_, _ = w.WriteString(text) // a command need not read all its input
		w.Close()
	}()
	return nil
}

// close returns once nothing more will be written to the captures.
func (p *pipes) close() {
	closeAll(p.ours)
	p.readers.Wait()
}

func closeAll(files []*os.File) {
	for _, f := range files {
		f.Close()
	}
}

func whenDone(f func()) <-chan struct{} {
	done := make(chan struct{})
	go func() {
		defer close(done)
		f()
	}()
	return done
}

func waitAtMost(done <-chan struct{}, limit time.Duration) {
	select {
	case <-done:
	case <-time.After(limit):
	}
}
