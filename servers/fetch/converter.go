package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/url"
	"os"
	"os/exec"
	"runtime/debug"
	"runtime/metrics"
	"strings"
	"time"

	"golang.org/x/sync/semaphore"
)

// The libraries that parse and convert HTML cannot be interrupted, and a small
// page can make them use any amount of memory (a huge rowspan is enough). So
// the server runs them in a copy of itself, which it can kill.
const (
	convertEnv     = "MCP_BOX_FETCH_CONVERT" // holds the page's URL, in that copy
	convertTimeout = 15 * time.Second
	convertMemory  = 256 << 20
)

var errNotConverted = errors.New("the page could not be converted to Markdown")

type converter struct {
	timeout time.Duration
	turn    *semaphore.Weighted // one at a time, so that convertMemory is the total
}

func newConverter() *converter {
	return &converter{timeout: convertTimeout, turn: semaphore.NewWeighted(1)}
}

// markdown converts a page. Its error is ctx's, or wraps errNotConverted.
func (c *converter) markdown(ctx context.Context, source string, pageURL *url.URL) (string, error) {
	if err := c.turn.Acquire(ctx, 1); err != nil {
		return "", err
	}
	defer c.turn.Release(1)
	self, err := os.Executable()
	if err != nil {
		return "", fmt.Errorf("%w (%w)", errNotConverted, err)
	}
	limited, cancel := context.WithTimeout(ctx, c.timeout)
	defer cancel()
	base := *pageURL
	base.User = nil // or every link would show the password
	cmd := exec.CommandContext(limited, self)
	cmd.Env = append(os.Environ(), convertEnv+"="+base.String())
	cmd.Stdin = strings.NewReader(source)
	out, err := cmd.Output()
	switch exit, exited := errors.AsType[*exec.ExitError](err); {
	case err == nil:
		return strings.ToValidUTF8(string(out), "\uFFFD"), nil
	case ctx.Err() != nil:
		return "", ctx.Err()
	case limited.Err() != nil:
		return "", fmt.Errorf("%w (it took over %v)", errNotConverted, c.timeout)
	case exited && len(exit.Stderr) > 0:
		why, _, _ := strings.Cut(string(exit.Stderr), "\n")
		return "", fmt.Errorf("%w (%.200s)", errNotConverted, why)
	}
	return "", fmt.Errorf("%w (%w)", errNotConverted, err)
}

func isConverter() bool { return os.Getenv(convertEnv) != "" }

// converterMain turns HTML on stdin into Markdown on stdout.
func converterMain() {
	exitOn := func(err error) {
		if err != nil {
			fmt.Fprintln(os.Stderr, err)
			os.Exit(1)
		}
	}
	debug.SetMemoryLimit(convertMemory * 3 / 4) // collect garbage before it counts
	go func() { exitOn(watchLimits()) }()
	base, err := url.Parse(os.Getenv(convertEnv))
	exitOn(err)
	text, err := toMarkdown(os.Stdin, base)
	exitOn(err)
	if len(text) > 2*maxBody {
		exitOn(errors.New("the result is too long"))
	}
	_, err = io.WriteString(os.Stdout, text)
	exitOn(err)
}

// watchLimits returns when the process is over its memory, or has been left
// running by a server that was killed.
func watchLimits() error {
	heap := []metrics.Sample{{Name: "/memory/classes/heap/objects:bytes"}}
	for start := time.Now(); time.Since(start) < 2*convertTimeout; time.Sleep(5 * time.Millisecond) {
		if metrics.Read(heap); heap[0].Value.Uint64() > convertMemory {
			return fmt.Errorf("it needs over %d MiB of memory", convertMemory>>20)
		}
	}
	return errors.New("it took too long")
}
