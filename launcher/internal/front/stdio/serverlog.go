package stdio

import (
	"bytes"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/lowcache/mcp-box/launcher/internal/core/box"
	"github.com/lowcache/mcp-box/launcher/internal/core/safetext"
	"github.com/lowcache/mcp-box/launcher/internal/session"
	"github.com/lowcache/mcp-box/launcher/internal/ui"
)

// Clients write our stderr to disk, so a server's share of it is rationed.
const (
	logBurst     = 1 << 20
	logPerSecond = 64 << 10
	maxLogLine   = 16 << 10
	keptLines    = 25
)

// ServerLog passes on what a server writes besides the protocol, cleaned for a
// terminal, and keeps the last lines to explain its death.
type ServerLog struct {
	out  io.Writer
	done <-chan struct{}

	mu      sync.Mutex
	ration  *rate.Limiter
	flooded bool
	last    []string
}

// NewServerLog returns a log that writes to out.
func NewServerLog(out io.Writer) *ServerLog {
	return &ServerLog{out: out, ration: rate.NewLimiter(logPerSecond, logBurst)}
}

// Follow reads the server's stderr from now on.
func (l *ServerLog) Follow(s *session.Session) {
	l.done = background(func() {
		w := &lineWriter{log: l}
		_ = s.Mask.Copy(w, s.Stderr())
		w.flush()
	})
}

// Stray takes text that is already masked.
func (l *ServerLog) Stray() io.Writer { return &lineWriter{log: l} }

type lineWriter struct {
	log  *ServerLog
	line []byte
}

func (w *lineWriter) Write(p []byte) (int, error) {
	for piece := range bytes.Lines(p) {
		w.line = append(w.line, piece[:min(len(piece), maxLogLine+1-len(w.line))]...)
		if piece[len(piece)-1] == '\n' {
			w.flush()
		}
	}
	return len(p), nil
}

func (w *lineWriter) flush() {
	if len(w.line) > 0 {
		w.log.add(string(bytes.TrimRight(w.line, "\r\n")))
		w.line = w.line[:0]
	}
}

func (l *ServerLog) add(line string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	line = strings.ReplaceAll(safetext.Cut(line, maxLogLine), "\t", "    ")
	if line != "" {
		l.last = append(l.last[max(0, len(l.last)-keptLines+1):], safetext.Cut(line, 300))
	}
	if l.ration.AllowN(time.Now(), min(len(line), maxLogLine)+100) { // a short line is not free
		fmt.Fprintln(l.out, safetext.Clean(line))
	} else if !l.flooded {
		l.flooded = true
		ui.Warnf("the server is flooding its log; lines beyond %d KiB a second are dropped", logPerSecond>>10)
	}
}

// Diagnose explains a sandbox that has been killed: the cause, the server's last
// words, and the grant that it most likely lacked.
func (l *ServerLog) Diagnose(s *session.Session, o box.Outcome) string {
	<-l.done
	l.mu.Lock()
	defer l.mu.Unlock()
	lines := []string{"the server ended: " + o.Cause}
	for _, line := range l.last {
		lines = append(lines, "| "+line)
	}
	wanted := s.Wanted()
	for _, hint := range hints(o.Cause+"\n"+strings.Join(l.last, "\n"), wanted[:min(len(wanted), 5)], s.Plan.Image().User) {
		lines = append(lines, "it may need "+hint)
	}
	return strings.Join(lines, "\n")
}

// hints guesses missing grants from a dead server's text. They are only ever shown.
func hints(text string, deniedHosts []string, imageUser string) (found []string) {
	mentions := func(phrases ...string) bool {
		return slices.ContainsFunc(phrases, func(p string) bool { return strings.Contains(strings.ToLower(text), p) })
	}
	if len(deniedHosts) > 0 {
		found = append(found, "a host that it was denied: "+strings.Join(deniedHosts, " "))
	} else if mentions("network is unreachable", "enetunreach", "econnrefused", "connection refused") {
		found = append(found, "a host, by name: --allow-host HOST:PORT")
	}
	variable := regexp.MustCompile(`\b[A-Z][A-Z0-9]*(_[A-Z0-9]+)+\b`)
	missing := regexp.MustCompile(`(?i)not set|unset|must be set|required|missing|not defined|keyerror|please set`)
	for line := range strings.Lines(text) {
		if name := variable.FindString(line); name != "" && missing.MatchString(line) && !strings.HasPrefix(name, "ERR_") {
			found = append(found, fmt.Sprintf("a variable: --secret %s=file:PATH, or --env %[1]s=VALUE", name))
			break
		}
	}
	switch {
	case mentions("read-only file system", "erofs"):
		found = append(found, "a place to write: --state for its HOME, --workspace DIR, or --mount HOST:PATH:rw")
	case mentions("permission denied", "eacces") && imageUser != "":
		found = append(found, fmt.Sprintf("the user that its image was made for (%s): --user UID:GID", imageUser))
	case mentions("permission denied", "eacces"):
		found = append(found, "another user (--user UID:GID), or to run programs from /tmp (--profile dev)")
	case mentions("exec format error"):
		found = append(found, "an image for this machine's architecture")
	case mentions("no such file", "enoent", "does not exist", "not accessible", "cannot access"):
		found = append(found, "a folder of yours: --workspace DIR or --mount HOST:PATH")
	}
	return found
}
