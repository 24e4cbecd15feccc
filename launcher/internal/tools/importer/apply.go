package importer

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"slices"

	"github.com/lowcache/mcp-box/launcher/internal/atomicfile"
	"github.com/lowcache/mcp-box/launcher/internal/config/spec"
	"github.com/lowcache/mcp-box/launcher/internal/host"
	"github.com/lowcache/mcp-box/launcher/internal/launch"
	"github.com/lowcache/mcp-box/launcher/internal/tools/clients"
	"github.com/lowcache/mcp-box/launcher/internal/tools/entry"
)

// Result is what Apply did.
type Result struct {
	Backup    string // of the client's file
	Unfetched int    // how many servers moved to Skipped
}

// Apply carries out the plan. A server that cannot be fetched moves to Skipped,
// and its entry is left alone. The client's file is written last, so that an
// interruption leaves every entry working, and a second run finishes the job.
func (p *Plan) Apply(ctx context.Context) (Result, error) {
	return p.apply(ctx, func(t *launch.Target) error {
		_, err := t.Fetch(ctx, false)
		return err
	})
}

func (p *Plan) apply(ctx context.Context, fetch func(*launch.Target) error) (r Result, err error) {
	if len(p.Servers) == 0 {
		return r, nil
	}
	entries, err := p.clientEntries()
	if err != nil {
		return r, err
	} else if err := p.check(entries); err != nil {
		return r, err
	}
	p.Servers = slices.DeleteFunc(p.Servers, func(s Server) bool {
		t, err := launch.NewScope(p.Host).Target(launch.Request{Server: s.Server, Grants: s.Grants})
		if err == nil && ctx.Err() == nil {
			err = fetch(t)
		}
		if err != nil {
			r.Unfetched++
			entries = slices.DeleteFunc(entries, func(e clients.Entry) bool { return e.Name == s.Entry })
			p.Skipped = append(p.Skipped, Skipped{s.Entry, err.Error()})
		}
		return err != nil
	})
	if len(p.Servers) == 0 || ctx.Err() != nil {
		return r, ctx.Err()
	}
	if now, err := p.Client.Read(p.Path); err != nil || !reflect.DeepEqual(now, p.entries) {
		return r, fmt.Errorf("%s changed during the import; try again", p.Path)
	}
	if err := p.writeSpec(); err != nil {
		return r, err
	}
	r.Backup, err = p.Client.Write(p.Path, entries)
	return r, err
}

// check finds what would stop Apply half-way, before anything is fetched.
func (p *Plan) check(entries []clients.Entry) error {
	if _, err := p.merged(); err != nil {
		return fmt.Errorf("cannot add to the spec %s: %w", p.Spec, err)
	}
	// Approving the result must approve nothing that the user has not seen.
	if err := p.file.Approved(); err != nil {
		return err
	}
	if f := (&spec.File{Path: p.Spec}); p.file == nil && !f.Trusted() && exists(f.LockPath()) {
		return fmt.Errorf("a new spec there would take on the lock %s; choose another folder", f.LockPath())
	}
	return p.Client.Check(p.Path, entries)
}

// clientEntries returns what config would write for the servers, once they are in the spec.
func (p *Plan) clientEntries() (entries []clients.Entry, err error) {
	for _, s := range p.Servers {
		parsed, _ := p.parse(s) // name has checked it
		// The variables are left out, or there would be a warning about each one that the client passes on.
		parsed.Grants.Env, parsed.Grants.Secrets = nil, nil
		scope := launch.NewScope(p.Host)
		scope.Spec = &spec.File{Path: p.Spec, Servers: []spec.Server{parsed}}
		t, err := scope.Target(launch.Request{Server: s.Name})
		if err != nil {
			return nil, err
		}
		e, err := entry.For(t)
		if err != nil {
			return nil, err
		}
		e.Name, e.KeepEnv = s.Entry, s.KeepEnv
		for _, key := range s.KeepEnv {
			delete(e.Env, key)
		}
		entries = append(entries, e)
	}
	return entries, nil
}

func (p *Plan) writeSpec() error {
	text, err := p.merged()
	if err != nil {
		return fmt.Errorf("cannot add to the spec %s: %w", p.Spec, err)
	}
	if err := os.MkdirAll(filepath.Dir(p.Spec), 0o700); err != nil {
		return err
	}
	defer atomicfile.Lock(p.Spec)()
	errChanged := fmt.Errorf("%s changed during the import; try again", p.Spec)
	if now, _ := os.ReadFile(p.Spec); !bytes.Equal(now, p.data) || slices.ContainsFunc(p.Servers, Server.otherSecrets) {
		return errChanged
	}
	for _, s := range p.Servers {
		for key, value := range s.secrets {
			if exists(s.secretFile(key)) {
				err = os.Chmod(s.secretFile(key), 0o600)
			} else {
				err = atomicfile.Write(s.secretFile(key), []byte(value), 0o600)
			}
			if err != nil {
				return err
			}
		}
	}
	if bytes.Equal(text, p.data) {
		return nil
	}
	if err := atomicfile.Write(p.Spec, text, 0o600); err != nil {
		return err
	}
	// Approve what was written, and not what a sandbox may have put there since.
	written, err := spec.Load(host.Describe(p.Host), p.Spec)
	if err != nil {
		return err
	}
	if !p.matches(written, text) {
		return errChanged
	}
	return written.Approve()
}

// matches reports whether f holds the servers of text, and the lock that the plan saw.
func (p *Plan) matches(f *spec.File, text []byte) bool {
	var lock []byte
	if p.file != nil {
		lock = p.file.Lock
	}
	servers, err := spec.Parse(p.Spec, text)
	return err == nil && slices.EqualFunc(f.Servers, servers, sameServer) && (f.Trusted() || bytes.Equal(f.Lock, lock))
}
