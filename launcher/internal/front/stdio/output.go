package stdio

import (
	"errors"
	"fmt"
	"io"
	"sync"
	"syscall"

	"github.com/lowcache/mcp-box/launcher/internal/core/box"
)

// output is our stdout. It remembers the first write that failed.
type output struct {
	w      io.Writer
	broken chan struct{} // closed once err is set
	once   sync.Once
	err    error
}

func newOutput(w io.Writer) *output { return &output{w: w, broken: make(chan struct{})} }

func (o *output) Write(p []byte) (int, error) {
	n, err := o.w.Write(p)
	if err != nil {
		o.once.Do(func() { o.err = err; close(o.broken) })
	}
	return n, err
}

// judge makes lost output a failure, unless its reader simply left, as head does.
func (o *output) judge(outcome box.Outcome) box.Outcome {
	select {
	case <-o.broken:
		if !errors.Is(o.err, syscall.EPIPE) && !errors.Is(o.err, syscall.ECONNRESET) {
			return box.Outcome{Status: box.StatusFailure, Failed: true, Cause: fmt.Sprintf("output was lost: %v; send it somewhere with room", o.err)}
		}
	default:
	}
	return outcome
}
