package session

import (
	"io"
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

// Copies says where this process's records go besides their files. Set it before the first journal is opened.
var Copies struct {
	To []io.Writer // each gets a record in one write, and a failure refuses what was to be recorded
	// Only means that the file of a session goes when that ends.
	Only bool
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
	return &Journal{audit.New(io.MultiWriter(append([]io.Writer{file}, Copies.To...)...), audit.Subject{ID: claim.ID, Server: server, Token: token}), claim, file}, nil
}

// Close writes the last record. Call it once the sandbox is gone, when nothing else will be recorded.
func (j *Journal) Close(last audit.Fields) {
	_ = j.Record(audit.End, last)
	if _ = j.file.Close(); Copies.Only {
		_ = os.Remove(j.file.Name())
	}
	j.Release()
}
