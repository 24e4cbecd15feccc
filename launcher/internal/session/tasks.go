package session

import (
	"bytes"
	"context"
	"errors"
	"io"
	"strings"
	"time"

	"github.com/lowcache/mcp-box/launcher/internal/core/safetext"
)

const maxOutput = 64 << 10

// Capture runs a command that needs no input to its end, and returns the start of
// its output. If it fails, the error has the start of its stderr.
func Capture(ctx context.Context, c Config) (string, error) {
	s, err := Start(ctx, c)
	if err != nil {
		return "", err
	}
	defer context.AfterFunc(ctx, func() { s.Kill("", time.Second) })()
	_ = s.Stdio().Close()
	head := func(r io.Reader) string {
		var kept bytes.Buffer
		_, _ = io.CopyN(&kept, r, maxOutput)
		_, _ = io.Copy(io.Discard, r)
		return strings.TrimSpace(s.Mask.String(kept.String()))
	}
	complaints := make(chan string, 1)
	go func() { complaints <- head(s.Stderr()) }()
	output, stderr := head(s.Stdio()), <-complaints
	<-s.Ended()
	o := s.Kill("", time.Second)
	s.Finish(o)
	if ctx.Err() != nil {
		return "", context.Cause(ctx)
	} else if o.Status != 0 {
		return "", errors.New(strings.TrimSpace(o.Cause + "\n" + safetext.Cut(stderr, 2<<10)))
	}
	return output, nil
}
