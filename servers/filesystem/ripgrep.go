//go:build linux

package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"strings"
	"time"
)

const ripgrepGrace = 2 * time.Second

// A ripgrep is a running rg.
type ripgrep struct {
	input  io.WriteCloser
	output *bufio.Reader

	cmd        *exec.Cmd
	complaints headWriter
}

func startRipgrep(ctx context.Context, dir string, flags ...string) (*ripgrep, error) {
	rg := &ripgrep{complaints: headWriter{room: 500}}
	rg.cmd = exec.CommandContext(ctx, "rg", append([]string{"--no-config"}, flags...)...)
	rg.cmd.Dir, rg.cmd.Stderr = dir, &rg.complaints
	output, err := rg.cmd.StdoutPipe()
	if err == nil {
		rg.input, err = rg.cmd.StdinPipe()
	}
	if err == nil {
		err = rg.cmd.Start()
	}
	if err != nil {
		return nil, fmt.Errorf("search_content could not start ripgrep: %w", err)
	}
	rg.output = bufio.NewReaderSize(output, 64<<10)
	return rg, nil
}

// wait does not count finding nothing, which is status 1, as a failure.
func (rg *ripgrep) wait() error {
	err := rg.cmd.Wait()
	complaint := strings.TrimSpace(strings.TrimPrefix(rg.complaints.text, "rg: "))
	switch {
	case err == nil || rg.cmd.ProcessState.ExitCode() == 1:
		return nil
	case strings.Contains(complaint, "is not allowed in a regex"):
		return errors.New("a pattern is matched within one line, so it cannot hold a line end; " +
			"search for one of the lines, and pass contextLines to see those around it")
	case complaint != "":
		complaint, _, _ = strings.Cut(complaint, "\n\nConsider enabling") // flags that the tool does not offer
		return errors.New(complaint)
	}
	return fmt.Errorf("ripgrep: %w", err)
}

// A headWriter keeps the start of what is written to it.
type headWriter struct {
	text string
	room int
}

func (w *headWriter) Write(p []byte) (int, error) {
	w.text += string(p[:min(len(p), w.room-len(w.text))])
	return len(p), nil
}
