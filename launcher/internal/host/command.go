package host

import (
	"context"
	"errors"
	"io"
	"os/exec"
	"time"
)

const (
	commandTimeout = 2 * time.Minute // a password manager may be asking its user
	maxOutput      = 128 << 10
)

// run runs a secret's command. It gets no stdin, which carries the protocol,
// and its stderr is dropped, which could show the value.
func run(ctx context.Context, command string) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, commandTimeout)
	defer cancel()
	var out cappedBuffer
	cmd := exec.CommandContext(ctx, "/bin/sh", "-c", command)
	cmd.Stdout, cmd.WaitDelay = &out, time.Second
	// ErrWaitDelay only means that it left an agent running.
	if err := cmd.Run(); err != nil && !errors.Is(err, exec.ErrWaitDelay) {
		return nil, err
	}
	return out.data, nil
}

type cappedBuffer struct{ data []byte }

func (b *cappedBuffer) Write(p []byte) (int, error) {
	if len(b.data) > maxOutput {
		return 0, io.ErrShortBuffer
	}
	b.data = append(b.data, p...)
	return len(p), nil
}
