// Package session is one use of a server, from the user's side: its ID, its audit
// log and its client. It starts a sandbox, and outlives it to tell the client why it ended.
package session

import (
	"context"
	"os"

	"golang.org/x/net/http/httpproxy"

	mcpbox "github.com/lowcache/mcp-box"
	"github.com/lowcache/mcp-box/launcher/internal/core/admit"
	"github.com/lowcache/mcp-box/launcher/internal/core/audit"
	"github.com/lowcache/mcp-box/launcher/internal/core/box"
	"github.com/lowcache/mcp-box/launcher/internal/core/mask"
	"github.com/lowcache/mcp-box/launcher/internal/core/safetext"
	"github.com/lowcache/mcp-box/launcher/internal/core/wire"
	"github.com/lowcache/mcp-box/launcher/internal/logs"
	"github.com/lowcache/mcp-box/launcher/internal/state"
	"github.com/lowcache/mcp-box/launcher/internal/ui"
)

// Config is what a session runs.
type Config struct {
	Plan     *admit.Plan
	Backend  box.Backend
	Terminal *wire.Size  // run the command on a terminal of this size
	Probe    *wire.Probe // test the sandbox, and run no command
}

// Session is an open audit log, and the sandbox that it describes.
type Session struct {
	*box.Box
	Config
	ID      string
	Mask    *mask.Masker
	Audit   *audit.Log
	logFile *os.File
	claim   *state.Claim
}

// Start opens a session and starts its sandbox.
func Start(ctx context.Context, c Config) (*Session, error) {
	s, err := open(c)
	if err != nil {
		return nil, err
	}
	if err := s.startBox(ctx); err != nil {
		s.close(audit.Fields{"cause": "it could not start: " + s.Mask.String(err.Error())})
		return nil, err
	}
	return s, nil
}

func open(c Config) (*Session, error) {
	claim, err := state.NewClaim()
	if err != nil {
		return nil, err
	}
	file, err := logs.Create(claim.ID, c.Plan.Server())
	if err != nil {
		claim.Release()
		return nil, err
	}
	return &Session{
		Config: c, ID: claim.ID, Mask: box.Masker(c.Plan),
		Audit: audit.New(file, claim.ID, c.Plan.Server()), logFile: file, claim: claim,
	}, nil
}

func (s *Session) startBox(ctx context.Context) error {
	command := append([]string{}, s.Plan.Command()...)
	for i, word := range command {
		command[i] = safetext.Cut(s.Mask.String(word), 1<<10)
	}
	image, engine := s.Plan.Image(), s.Backend.Traits()
	err := s.Audit.Record(audit.Start, audit.Fields{
		"launcher": mcpbox.Version(), "engine": engine.Address, "guest": engine.Guest,
		"image": image.ID, "digests": append([]string{}, image.Digests...), "command": command, "policy": s.Plan.Policy(),
	})
	if err != nil {
		return err
	}
	s.Box, err = box.Start(ctx, box.Config{
		ID: s.ID, Plan: s.Plan, Backend: s.Backend, Audit: s.Audit, Warnf: ui.Warnf,
		Proxy: *httpproxy.FromEnvironment(), Terminal: s.Terminal, Probe: s.Probe,
	})
	return err
}

// Finish writes the last record. Call it once the sandbox is gone, when nothing else will be recorded.
func (s *Session) Finish(o box.Outcome) { s.close(audit.Fields{"cause": o.Cause, "status": o.Status}) }

func (s *Session) close(last audit.Fields) {
	_ = s.Audit.Record(audit.End, last)
	_ = s.logFile.Close()
	s.claim.Release()
}
