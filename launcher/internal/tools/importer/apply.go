package importer

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"

	"github.com/lowcache/mcp-box/launcher/internal/config/spec"
	"github.com/lowcache/mcp-box/launcher/internal/host"
	"github.com/lowcache/mcp-box/launcher/internal/launch"
	"github.com/lowcache/mcp-box/launcher/internal/tools/clients"
	"github.com/lowcache/mcp-box/launcher/internal/tools/entry"
	"github.com/lowcache/mcp-box/launcher/internal/tools/review"
	"github.com/lowcache/mcp-box/launcher/internal/tools/setup"
	tryclient "github.com/lowcache/mcp-box/launcher/internal/tools/try"
	"github.com/lowcache/mcp-box/launcher/internal/ui"
)

// Result is what Apply did.
type Result struct {
	Backup string // of the client's file
	Failed int    // how many servers moved to Skipped
}

// A trial starts a server, and returns how many tools it lists.
type trial func(spec.Server) (tools int, err error)

// Apply carries out the plan. A server that does not start and list its tools moves to
// Skipped, and its entry is left alone. The client's file is written last, so that an
// interruption leaves every entry working, and a second run finishes the job.
func (p *Plan) Apply(ctx context.Context) (Result, error) {
	return p.apply(ctx, func(s spec.Server) (int, error) {
		ui.Infof("starting %s", s.Name)
		return setup.Try(ctx, p.Host, p.Spec, s, p.Project)
	})
}

func (p *Plan) apply(ctx context.Context, try trial) (r Result, err error) {
	if len(p.Servers) == 0 {
		return r, nil
	}
	// What would stop this half-way is looked for before anything is fetched.
	if _, err := p.edit(); err != nil {
		return r, err
	}
	if entries, err := p.clientEntries(); err != nil {
		return r, err
	} else if err := p.Client.Check(p.Path, entries); err != nil {
		return r, err
	}
	removeSecrets := p.tryAll(ctx, try, &r)
	if len(p.Servers) == 0 || ctx.Err() != nil {
		removeSecrets()
		return r, ctx.Err()
	}
	saved, err := p.save()
	if err != nil {
		removeSecrets()
		return r, err
	}
	var names []string
	for i, s := range p.Servers {
		if s.needsLogin {
			p.Servers[i].Login = setup.LoginAdvice(saved, s.Name)
			ui.Warnf("%s works only once you have logged in; run %s", s.Name, p.Servers[i].Login)
		} else if s.tools == nil {
			setup.WarnUntried(saved, s.Name)
		} else {
			names = append(names, s.Name)
		}
	}
	if err := review.LockAlso(ctx, p.Host, saved, names...); err != nil {
		return r, err
	}
	entries, err := p.clientEntries()
	if err == nil {
		r.Backup, err = p.Client.Write(p.Path, entries)
	}
	return r, err
}

// tryAll keeps the servers that work, with their secrets in their files.
func (p *Plan) tryAll(ctx context.Context, try trial, r *Result) (removeSecrets func()) {
	var working []Server
	var undos []func()
	for _, s := range p.Servers {
		parsed, _ := p.parse(s) // name has checked it
		undo, err := s.secrets.Write(s.Name)
		if s.tools = new(0); err == nil && ctx.Err() == nil {
			*s.tools, err = try(parsed)
		}
		s.needsLogin = errors.Is(err, tryclient.ErrLogin)
		if s.needsLogin || errors.Is(err, setup.ErrUntried) {
			s.tools = nil
		} else if err != nil {
			undo()
			r.Failed++
			p.Skipped = append(p.Skipped, Skipped{s.Entry, "it did not start in a sandbox: " + err.Error()})
			continue
		}
		working, undos = append(working, s), append(undos, undo)
	}
	p.Servers = working
	return func() {
		for _, undo := range undos {
			undo()
		}
	}
}

func (p *Plan) save() (*spec.File, error) {
	if now, err := p.Client.Read(p.Path); err != nil || !reflect.DeepEqual(now, p.entries) {
		return nil, fmt.Errorf("%s changed during the import; try again", p.Path)
	}
	edit, err := p.edit()
	if err != nil || !slices.ContainsFunc(p.Servers, func(s Server) bool { return !s.present }) {
		return p.file, err
	}
	return edit.Save(host.Describe(p.Host))
}

// clientEntries returns what config would write for the servers, once they are in the spec.
func (p *Plan) clientEntries() (entries []clients.Entry, err error) {
	scope := launch.NewScope(p.Host)
	for _, s := range p.Servers {
		parsed, _ := p.parse(s) // name has checked it
		// The variables are left out, or there would be a warning about each one that the client passes on.
		parsed.Grants.Env, parsed.Grants.Secrets = nil, nil
		for _, key := range s.policy().Needed() {
			parsed.Grants.Secrets = append(parsed.Grants.Secrets, key+"=file:"+setup.SecretFile(s.Name, key))
		}
		scope.Spec = &spec.File{Path: p.Spec, Servers: []spec.Server{parsed}}
		t, err := scope.Lookup(launch.Request{Server: s.Name})
		if err != nil {
			return nil, err
		}
		e, err := entry.For(t, p.Client, map[bool]string{true: p.Project}[p.shared()])
		if err != nil {
			return nil, err
		}
		e.Name, e.KeepEnv, e.Filled = s.Entry, s.KeepEnv, s.Filled
		for _, key := range s.KeepEnv {
			delete(e.Env, key)
		}
		entries = append(entries, e)
	}
	return entries, nil
}
