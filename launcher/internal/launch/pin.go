package launch

import (
	"context"
	"errors"
	"fmt"

	"github.com/lowcache/mcp-box/launcher/internal/config/lock"
	"github.com/lowcache/mcp-box/launcher/internal/core/filter"
	"github.com/lowcache/mcp-box/launcher/internal/image"
	"github.com/lowcache/mcp-box/launcher/internal/session"
	"github.com/lowcache/mcp-box/launcher/internal/ui"
)

// Survey starts each server of the spec, and returns the lock that describes
// them now. With update, tags and version ranges are looked up again; without,
// a package keeps the tree that it is locked to, so that a second machine agrees.
func (c Catalog) Survey(ctx context.Context, update bool) (*lock.File, error) {
	next, old := lock.New(), c.Lock
	c.Lock = nil
	for _, name := range c.Spec.Names() {
		t, err := c.Target(Request{Server: name})
		if err == nil && old != nil && !update {
			t.keepTree(old.Servers[name])
		}
		if err == nil && update {
			_, err = t.Fetch(ctx, true)
		}
		if err == nil {
			next.Servers[name], err = t.survey(ctx)
		}
		if err != nil {
			return nil, fmt.Errorf("cannot lock %s: %w", name, err)
		}
	}
	return next, nil
}

func (t *Target) keepTree(pin lock.Server) {
	if pin.Source == t.Entry.Written {
		t.tree = pin.Tree
	}
}

func (t *Target) survey(ctx context.Context) (pin lock.Server, err error) {
	p, err := t.Prepare(ctx, ForRun)
	if err != nil {
		return pin, err
	}
	defer p.Close()
	pin = lock.Server{Source: t.Entry.Written, Image: image.PinOf(t.Source, p.Program.Image)}
	if p.Package != nil {
		if pin.Tree, err = p.Package.Tree(); err != nil {
			return pin, err
		}
	}
	ui.Infof("listing the tools of %s", t.Server)
	tools, err := session.Survey(ctx, p.Config, filter.Handshake)
	if errors.Is(err, filter.ErrOtherEra) {
		tools, err = session.Survey(ctx, p.Config, filter.Modern)
	}
	pin.SetTools(tools)
	return pin, err
}

// TargetsOf returns the named server, or with no name every server of the spec.
func (c Catalog) TargetsOf(req Request) (targets []*Target, err error) {
	names := []string{req.Server}
	if req.Server == "" {
		if names = c.Spec.Names(); len(names) == 0 {
			return nil, ui.Usagef("name a server, or a spec with -f; mcp-box list shows the servers")
		}
	}
	for _, req.Server = range names {
		t, err := c.Target(req)
		if err != nil {
			return nil, err
		}
		targets = append(targets, t)
	}
	return targets, nil
}
