// Package logs keeps the audit logs in the state folder, and finds and reads them.
package logs

import (
	"cmp"
	"context"
	"os"
	"slices"
	"time"

	"github.com/lowcache/mcp-box/launcher/internal/core/audit"
	"github.com/lowcache/mcp-box/launcher/internal/state"
)

// Create makes the file of a new log. Logs are spread over 256 folders, and named
// ID-SERVER.jsonl, so that finding one never means reading the others.
func Create(id, server string) (*os.File, error) {
	path := state.Path(state.Audit, id[:2], id+"-"+state.Slug(server)+".jsonl")
	return state.Open(path, os.O_WRONLY|os.O_APPEND|os.O_EXCL)
}

const (
	pulse = time.Second
	// goneAfter is how long after its last pulse a killed launcher's sandbox has surely ended.
	goneAfter = pulse + 2*time.Second
	// dying is how long it may yet run when we find its launcher dead.
	dying = 500 * time.Millisecond
)

// KeepFresh keeps a log's time current until stop is called, so that it shows when a launcher was killed.
func KeepFresh(log *os.File) (stop func()) {
	ctx, stop := context.WithCancel(context.Background())
	go func() {
		for tick := time.Tick(pulse); ; {
			select {
			case <-tick:
				_ = os.Chtimes(log.Name(), time.Time{}, time.Now())
			case <-ctx.Done():
				return
			}
		}
	}()
	return stop
}

// CloseAbandoned ends the logs, and drops the claims, of launchers that died.
func CloseAbandoned() {
	for _, claim := range state.Abandoned() {
		for _, f := range Files(claim.ID) {
			_ = f.finish("the launcher was killed") // a log with no end says as much
		}
		claim.Release()
	}
}

// finish writes the end record that a launcher which died could not.
// The log keeps, as its time, the latest moment at which the sandbox can have been running.
func (f File) finish(cause string) error {
	var last Record
	offset, err := f.Read(0, func(r Record) { last = r })
	if err != nil || last.Event() == audit.End {
		return err
	}
	file, err := os.OpenFile(f.Path, os.O_WRONLY|os.O_APPEND, 0)
	if err != nil {
		return err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return err
	}
	subject := audit.Subject{ID: f.ID, Server: cmp.Or(last.Get("server").Str, f.Slug), Token: last.Get("token").Str}
	log := audit.Resume(file, subject, last.Get("seq").Int(), info.Size() > offset)
	err = log.Record(audit.End, audit.Fields{"cause": cause})
	gone := slices.MinFunc([]time.Time{info.ModTime().Add(goneAfter), time.Now().Add(dying)}, time.Time.Compare)
	_ = os.Chtimes(f.Path, time.Time{}, gone)
	return err
}
