// Package audit writes an audit log: JSON Lines, appended to one file for
// each session. docs/audit.md describes the format, which is public.
package audit

import (
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/lowcache/mcp-box/launcher/internal/core/mask"
)

// Format is the "v" of every record written. Readers must keep opening every earlier one.
const Format = 1

// The events.
const (
	Start    = "start"
	Call     = "call"
	Result   = "result"
	Changes  = "changes"
	Connect  = "connect"
	Request  = "request"
	Response = "response"
	Denied   = "denied"
	Grant    = "grant"
	Warning  = "warning"
	Sleep    = "sleep"
	End      = "end"
)

// Fields are the parts of a record that depend on its event.
type Fields = logrus.Fields

// Recorder is what the filter and the gate need of a Log. When Record fails,
// the caller must refuse whatever it was about to record.
type Recorder interface {
	Record(event string, fields Fields) error
}

// Warner tells the user of something that they may want to act on.
type Warner func(format string, args ...any)

// A Subject is what each record of a log is about.
type Subject struct {
	ID, Server string
	Token      string // the name of the token that the client showed, if it showed one
}

// Log is the open log of one session.
type Log struct {
	subject Subject

	mu   sync.Mutex
	file io.Writer
	seq  int64
	torn bool // the last write stopped in mid-line
}

// New returns the log of a session that has just begun.
func New(file io.Writer, subject Subject) *Log { return &Log{subject: subject, file: file} }

// Resume returns a log that goes on after the record seq. torn says that the file ends in mid-line.
func Resume(file io.Writer, subject Subject, seq int64, torn bool) *Log {
	return &Log{subject: subject, file: file, seq: seq, torn: torn}
}

var formatter = &logrus.JSONFormatter{
	TimestampFormat:   "2006-01-02T15:04:05.000000Z07:00",
	DisableHTMLEscape: true,
	FieldMap:          logrus.FieldMap{logrus.FieldKeyMsg: "event"},
}

// Record appends one record, without the passwords in its URLs, and has handed it to the kernel when it returns.
func (l *Log) Record(event string, fields Fields) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.seq++ // also if the write fails: the gap shows that a record was lost
	fields["v"], fields["seq"], fields["id"], fields["server"] = Format, l.seq, l.subject.ID, l.subject.Server
	if l.subject.Token != "" {
		fields["token"] = l.subject.Token
	}
	entry := logrus.Entry{Data: fields, Time: time.Now().UTC(), Level: logrus.InfoLevel, Message: event}
	if event == Denied || event == Warning {
		entry.Level = logrus.WarnLevel
	}
	line, err := formatter.Format(&entry)
	if err != nil {
		return err
	}
	line = []byte(mask.Passwords(string(line)))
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
