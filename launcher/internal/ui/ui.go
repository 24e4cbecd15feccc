// Package ui is the launcher's one voice.
//
// Messages go to stderr, start with "mcp-box:", are lower case and have no full
// stop. An error names its cause, then the fix after a semicolon. Text that came
// from a server, an image or a file passes through safetext.Clean before it is shown.
package ui

import (
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"github.com/agnivade/levenshtein"
	"github.com/sirupsen/logrus"

	"github.com/lowcache/mcp-box/launcher/internal/core/safetext"
)

var log = &logrus.Logger{Out: os.Stderr, Formatter: formatter{}, Level: logrus.InfoLevel}

// SetOutput sends messages to w from now on.
func SetOutput(w io.Writer) { log.SetOutput(w) }

// Infof reports progress.
func Infof(format string, args ...any) { log.Infof(format, args...) }

// Warnf reports something that the user may want to act on.
func Warnf(format string, args ...any) { log.Warnf(format, args...) }

// Error reports the failure that ends a command.
func Error(err error) { log.Error(err) }

type formatter struct{}

func (formatter) Format(e *logrus.Entry) ([]byte, error) {
	prefix := "mcp-box: "
	if e.Level != logrus.InfoLevel {
		prefix += e.Level.String() + ": "
	}
	lines := strings.Split(e.Message, "\n")
	for i := range lines {
		lines[i] = safetext.Clean(lines[i])
	}
	return []byte(prefix + strings.Join(lines, "\n  ") + "\n"), nil
}

// Nearest returns the candidate that is the fewest edits from word.
func Nearest(word string, candidates []string) (nearest string) {
	word, best := strings.ToLower(safetext.Cut(word, 100)), -1
	for _, c := range candidates {
		d := levenshtein.ComputeDistance(word, strings.ToLower(c))
		if word != "" && strings.Contains(c, word) {
			d = min(d, 1)
		}
		if best < 0 || d < best {
			nearest, best = c, d
		}
	}
	return nearest
}

// DidYouMean returns that question and a space if a candidate is near enough to be what was meant, and otherwise nothing.
func DidYouMean(word string, candidates []string) string {
	nearest := Nearest(word, candidates)
	word = strings.ToLower(safetext.Cut(word, 100))
	if nearest == "" || !strings.Contains(nearest, word) && levenshtein.ComputeDistance(word, nearest) > max(2, len(word)/3) {
		return ""
	}
	return fmt.Sprintf("did you mean %q? ", nearest)
}

// UsageError is a mistake on the command line. It ends the program with status 2.
type UsageError struct{ error }

func (e UsageError) Unwrap() error { return e.error }

// Usagef returns a UsageError.
func Usagef(format string, args ...any) error { return UsageError{fmt.Errorf(format, args...)} }

// progressInterval is how long work may go on without a word.
const progressInterval = 5 * time.Second

// Progress says that work is still going on, until stop is called. detail may be nil.
func Progress(work string, detail func() string) (stop func()) {
	began, done := time.Now(), make(chan struct{})
	go func() {
		for wait := progressInterval; ; wait = min(wait+progressInterval, time.Minute) {
			select {
			case <-done:
				return
			case <-time.After(wait):
			}
			text := fmt.Sprintf("still %s: %s", work, time.Since(began).Round(time.Second))
			if detail != nil {
				text += ", " + detail()
			}
			Infof("%s", text)
		}
	}()
	return func() { done <- struct{}{} }
}

// Count spells a number of things, such as "1 tool" or "2 tools".
func Count(n int, thing string) string {
	if n != 1 {
		thing += "s"
	}
	return fmt.Sprint(n, " ", thing)
}
