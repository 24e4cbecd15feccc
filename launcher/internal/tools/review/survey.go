package review

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/lowcache/mcp-box/launcher/internal/config/lock"
	"github.com/lowcache/mcp-box/launcher/internal/config/spec"
	"github.com/lowcache/mcp-box/launcher/internal/core/filter"
	"github.com/lowcache/mcp-box/launcher/internal/launch"
	"github.com/lowcache/mcp-box/launcher/internal/session"
	"github.com/lowcache/mcp-box/launcher/internal/ui"
)

// Survey starts each server of the spec, and returns the lock that describes
// them now. With update, tags and version ranges are looked up again; without,
// a package keeps its tree and a tag its digest, so that a second machine agrees.
// Unless strict, a remote server that does not answer keeps the pin that it has.
func Survey(ctx context.Context, scope launch.Scope, update, strict bool) (*lock.File, error) {
	next := lock.New()
	for _, name := range scope.Spec.Names() {
		err := surveyInto(ctx, next, scope, name, update)
		if err == nil {
			continue
		}
		// This fails unless the pin still fits the spec.
		t, unfit := scope.Lookup(launch.Request{Server: name})
		if strict || ctx.Err() != nil || scope.Lock == nil || unfit != nil || t.Policy.Remote.URL == "" {
			return nil, err
		}
		ui.Warnf("%s keeps the pin that it has: %v", name, errors.Unwrap(err))
		next.Servers[name] = scope.Lock.Servers[name]
	}
	return next, nil
}

// LockAlso pins the servers that were just added to a spec, if it has a lock.
func LockAlso(ctx context.Context, engineHost string, f *spec.File, names ...string) error {
	if f.Lock == nil {
		return nil
	}
	scope := launch.NewScope(engineHost)
	scope.Spec = f
	locked, err := lock.Parse(f.LockPath(), f.Lock)
	for _, name := range names {
		if err == nil && locked.Servers[name].Source == "" {
			err = surveyInto(ctx, locked, scope, name, false)
		}
	}
	if err != nil {
		return fmt.Errorf("the spec was changed, but not its lock; run mcp-box lock: %w", err)
	}
	return f.WriteLock(locked.Bytes())
}

func surveyInto(ctx context.Context, next *lock.File, scope launch.Scope, name string, update bool) error {
	old := cmp.Or(scope.Lock, lock.New())
	scope.Lock = nil
	project, remove, err := scope.ProjectForListing()
	if err != nil {
		return err
	}
	defer remove()
	t, err := scope.Target(launch.Request{Server: name, ProjectDir: project})
	if err == nil && update {
		_, err = t.Fetch(ctx, true)
	} else if err == nil && old.Servers[name].IsOf(t.AsLocked()) {
		t.Relock(old.Kept(name))
	}
	if err == nil {
		next.Version = lock.Format
		next.Servers[name], err = survey(ctx, t)
	}
	if err != nil {
		return fmt.Errorf("cannot lock %s: %w", name, err)
	}
	return nil
}

func survey(ctx context.Context, t *launch.Target) (lock.Server, error) {
	p, err := t.Prepare(ctx)
	if err != nil {
		return lock.Server{}, err
	}
	defer p.Close()
	pin, err := p.Resolved.Pin()
	if err != nil {
		return lock.Server{}, err
	}
	locked := t.AsLocked()
	locked.SetPin(pin)
	ui.Infof("listing the tools of %s", t.Server)
	tools, modern, err := surveyEras(ctx, p.Config)
	locked.SetTools(tools, modern, t.Paths())
	return locked, err
}

// surveyEras starts the server for each era, since a connection stays in the one that it began with.
func surveyEras(ctx context.Context, c session.Config) (tools, modern map[string]string, err error) {
	began := time.Now()
	tools, err = session.Survey(ctx, c, filter.Handshake)
	if errors.Is(err, filter.ErrOtherEra) {
		tools, err = session.Survey(ctx, c, filter.Modern)
		return tools, nil, err
	} else if err != nil {
		return nil, nil, err
	}
	// An older server may meet a request with no handshake by silence, or by exiting.
	patience, cancel := context.WithTimeout(ctx, 3*time.Since(began)+5*time.Second)
	defer cancel()
	if modern, err = session.Survey(patience, c, filter.Modern); err != nil && !errors.Is(err, filter.ErrOtherEra) {
		ui.Infof("%s listed no tools without a handshake, so it is locked as it is with one", c.Plan.Server())
	}
	return tools, modern, context.Cause(ctx)
}
