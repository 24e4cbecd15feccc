// Package audit writes and reads the audit logs: JSON Lines, one append-only
// file for each sandbox. docs/audit.md describes the format, which is public.
package audit

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/lowcache/mcp-box/launcher/internal/state"
)

// Format is the "v" of every record written. Readers must keep opening every earlier one.
const Format = 1

// The events.
const (
	Start   = "start"
	Call    = "call"
	Result  = "result"
	Connect = "connect"
	Denied  = "denied"
	Warning = "warning"
	End     = "end"
)

// Fields are the parts of a record that depend on its event.
type Fields = logrus.Fields

// Recorder is what the relay and the gate need of a Log. When Record fails,
// the caller must refuse whatever it was about to record.
type Recorder interface {
	Record(event string, fields Fields) error
}

// Log is the open log of one sandbox.
type Log struct {
	id, server string

	mu   sync.Mutex
	file *os.File
	seq  int64
	torn bool // the last write stopped in mid-line
}

// Logs are spread over 256 folders, and named ID-SERVER.jsonl, so that finding
// one never means reading the others.
func path(id, server string) string {
	return filepath.Join(state.Path(state.Audit), id[:2], id+"-"+state.Slug(server)+".jsonl")
}

// Create starts a sandbox's log.
func Create(id, server string) (*Log, error) {
	file, err := state.Open(path(id, server), os.O_WRONLY|os.O_APPEND|os.O_EXCL)
	return &Log{id: id, server: server, file: file}, err
}

var formatter = &logrus.JSONFormatter{
	TimestampFormat:   "2006-01-02T15:04:05.000000Z07:00",
	DisableHTMLEscape: true,
	FieldMap:          logrus.FieldMap{logrus.FieldKeyMsg: "event"},
}

// Record appends one record, and has handed it to the kernel when it returns.
func (l *Log) Record(event string, fields Fields) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.seq++ // also if the write fails: the gap shows that a record was lost
	fields["v"], fields["seq"], fields["id"], fields["server"] = Format, l.seq, l.id, l.server
	entry := logrus.Entry{Data: fields, Time: time.Now().UTC(), Level: logrus.InfoLevel, Message: event}
	if event == Denied || event == Warning {
		entry.Level = logrus.WarnLevel
	}
	line, err := formatter.Format(&entry)
	if err != nil {
		return err
	}
	if l.torn {
		line = append([]byte{'\n'}, line...)
	}
	n, err := l.file.Write(line)
	if n > 0 {
		l.torn = line[n-1] != '\n'
	}
	if err != nil {
		return fmt.Errorf("the audit log cannot be written: %w; make room in the state folder", err)
	}
	return nil
}

// Close closes the file; later records fail.
func (l *Log) Close() error { return l.file.Close() }

// finish writes the end record that a launcher which died could not.
func (f File) finish(cause string) error {
	var last Record
	offset, err := f.Read(0, func(r Record) { last = r })
	if err != nil || last.Event() == End {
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
	l := &Log{id: f.ID, server: cmp.Or(last.Get("server").Str, f.Slug), file: file, seq: last.Get("seq").Int(), torn: info.Size() > offset}
	return l.Record(End, Fields{"cause": cause})
}
