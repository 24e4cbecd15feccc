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
	"strconv"
	"strings"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/lowcache/mcp-box/servers/fetch/markdown"
)

// The HTML parser cannot be interrupted, and a small page can need any amount of memory (cells that span a huge
// table are enough). So the server converts in a copy of itself, which it can kill.
const (
	convertEnv     = "MCP_BOX_FETCH_CONVERT"   // holds the page's URL, in that copy
	fullPageEnv    = "MCP_BOX_FETCH_FULL_PAGE" // "true" or "false"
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
func (c *converter) markdown(ctx context.Context, doc *document, fullPage bool) (markdown.Page, error) {
	out, err := c.run(ctx, doc, fullPage)
	notes, text, _ := strings.Cut(out, "\x00")
	return markdown.Page{Text: text, Notes: strings.FieldsFunc(notes, func(r rune) bool { return r == '\n' })}, err
}

func (c *converter) run(ctx context.Context, doc *document, fullPage bool) (string, error) {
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
	base := *doc.url
	base.User = nil // or every link would show the password
	cmd := exec.CommandContext(limited, self)
	cmd.Env = append(os.Environ(), convertEnv+"="+base.String(), fullPageEnv+"="+strconv.FormatBool(fullPage))
	cmd.Stdin = strings.NewReader(doc.html())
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

// converterMain turns HTML on stdin into lines of notes, a NUL and Markdown on stdout.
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
	var source strings.Builder
	_, err = io.Copy(&source, os.Stdin)
	exitOn(err)
	page, err := markdown.Convert(source.String(), base, os.Getenv(fullPageEnv) == "true")
	exitOn(err)
	if len(page.Text) > 2*maxBody {
		exitOn(errors.New("the result is too long"))
	}
	_, err = io.WriteString(os.Stdout, strings.Join(page.Notes, "\n")+"\x00"+page.Text)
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
