package session

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/lowcache/mcp-box/launcher/internal/core/box"
	"github.com/lowcache/mcp-box/launcher/internal/core/filter"
	"github.com/lowcache/mcp-box/launcher/internal/core/rpc"
	"github.com/lowcache/mcp-box/launcher/internal/core/safetext"
	"github.com/lowcache/mcp-box/launcher/internal/core/wire"
)

const (
	maxOutput     = 64 << 10
	surveyTimeout = 2 * time.Minute
)

// Capture runs a command that needs no input to its end, and returns the start of
// its output. If it fails, the error has the start of its stderr.
func Capture(ctx context.Context, c Config) (string, error) {
	s, err := Start(ctx, c)
	if err != nil {
		return "", err
	}
	var stdout, stderr head
	o := s.Attach(ctx, Streams{In: strings.NewReader(""), Out: &stdout, Err: &stderr, Unexplained: true})
	if ctx.Err() != nil {
		return "", context.Cause(ctx)
	} else if o.Status != 0 {
		complaint := safetext.Cut(strings.TrimSpace(string(stderr)), 2<<10)
		return "", errors.New(strings.TrimSpace(o.Cause + "\n" + complaint))
	}
	return strings.TrimSpace(string(stdout)), nil
}

// head keeps the start of what is written to it.
type head []byte

func (h *head) Write(p []byte) (int, error) {
	*h = append(*h, p[:min(len(p), maxOutput-len(*h))]...)
	return len(p), nil
}

// Survey starts a server, and returns its tools as it lists them in one era.
func Survey(ctx context.Context, c Config, era filter.Era) (map[string]string, error) {
	c.survey = true
	s, err := Start(ctx, c)
	if err != nil {
		return nil, err
	}
	log := s.followLog(io.Discard)
	asking, cancel := context.WithTimeout(ctx, surveyTimeout)
	defer cancel()
	tools, err := filter.Survey(asking, rpc.NewConn(s.box.Stdout(), s.box.Stdin()), s.mask, era)
	how := toolsListed
	if ctx.Err() != nil {
		how = interrupted(ctx)
	} else if err != nil {
		how = toolsUnlisted
	}
	o := s.shutDown(ctx, how, nil)
	s.finish(o)
	if err != nil && c.Login == nil { // a bridge's own end says nothing of its server
		return nil, fmt.Errorf("%w\n%s", err, s.diagnose(log, o))
	}
	return tools, err
}

// Probed is what the guest found in a sandbox that ran none of the image's code.
type Probed struct {
	ID       string
	Hello    wire.Hello
	Findings wire.Findings
	box.Mounted
	OwnKernel  bool     // that of a runtime, which hides the limits
	Unenforced []string // the engine's words on limits that it ignores
	InCluster  bool
	Unisolated error // why a pod may have a network
}

// Probe has the guest test a sandbox from inside.
func Probe(ctx context.Context, c Config, probe wire.Probe) (Probed, error) {
	c.probe = &probe
	s, err := Start(ctx, c)
	if err != nil {
		return Probed{}, err
	}
	o := s.Attach(ctx, Streams{In: strings.NewReader(""), Out: io.Discard, Err: io.Discard})
	if o.Findings == nil {
		return Probed{}, cmp.Or(context.Cause(ctx), errors.New("the probes did not finish: "+o.Cause))
	}
	return Probed{
		ID: s.journal.ID, Hello: s.box.Hello(), Findings: *o.Findings, Mounted: s.box.Mounted(),
		OwnKernel: s.box.OwnKernel(), Unenforced: s.box.Unenforced(),
		InCluster: c.Backend.Traits().Cluster, Unisolated: s.box.Unisolated(),
	}, nil
}
