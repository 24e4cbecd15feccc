package session

import (
	"os"

	"github.com/lowcache/mcp-box/launcher/internal/core/audit"
	"github.com/lowcache/mcp-box/launcher/internal/logs"
	"github.com/lowcache/mcp-box/launcher/internal/state"
)

// A Journal is an ID and its audit log. Sandboxes that follow one another can share one.
type Journal struct {
	*audit.Log
	*state.Claim
	file *os.File
}

// OpenJournal starts a log. token names the bearer of the token that the server runs for, if there is one.
func OpenJournal(server, token string) (*Journal, error) {
	claim, err := state.NewClaim()
	if err != nil {
		return nil, err
	}
	file, err := logs.Create(claim.ID, server)
	if err != nil {
		claim.Release()
		return nil, err
	}
	return &Journal{audit.New(file, audit.Subject{ID: claim.ID, Server: server, Token: token}), claim, file}, nil
}

// Close writes the last record. Call it once the sandbox is gone, when nothing else will be recorded.
func (j *Journal) Close(last audit.Fields) {
	_ = j.Record(audit.End, last)
	_ = j.file.Close()
	j.Release()
}
