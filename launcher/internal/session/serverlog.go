package session

import (
	"bytes"
	"fmt"
	"io"
	"path"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/lowcache/mcp-box/launcher/internal/core/box"
	"github.com/lowcache/mcp-box/launcher/internal/core/policy"
	"github.com/lowcache/mcp-box/launcher/internal/core/safetext"
)

// Clients write our stderr to disk, so a server's share of it is rationed.
const (
	logBurst     = 1 << 20
	logPerSecond = 64 << 10
	maxLogLine   = 16 << 10
	keptLines    = 25
)

// serverLog passes on what a server writes besides the protocol, cleaned for a
// terminal, and keeps the last lines to explain its death.
type serverLog struct {
	out   io.Writer
	label Label
	done  <-chan struct{}

	mu      sync.Mutex
	ration  *rate.Limiter
	flooded bool
	last    []string
}

// followLog reads the server's stderr from now on.
func (s *Session) followLog(out io.Writer) *serverLog {
	l := &serverLog{out: out, label: s.config.Label, ration: rate.NewLimiter(logPerSecond, logBurst)}
	l.done = Background(func() {
		w := &lineWriter{log: l}
		_ = s.mask.Copy(w, s.box.Stderr())
		w.flush()
	})
	return l
}

// stray takes text that is already masked.
func (l *serverLog) stray() io.Writer { return &lineWriter{log: l} }

type lineWriter struct {
	log  *serverLog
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

func (l *serverLog) add(line string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	line = strings.ReplaceAll(safetext.Cut(line, maxLogLine), "\t", "    ")
	if line != "" {
		l.last = append(l.last[max(0, len(l.last)-keptLines+1):], safetext.Cut(line, 300))
	}
	if l.ration.AllowN(time.Now(), min(len(line), maxLogLine)+100) { // a short line is not free
		fmt.Fprintln(l.out, string(l.label)+safetext.Clean(line))
	} else if !l.flooded {
		l.flooded = true
		l.label.Warnf("the server is flooding its log; lines beyond %d KiB a second are dropped", logPerSecond>>10)
	}
}

// diagnose explains a sandbox that has been killed: the cause, the server's last
// words, and the grant that it most likely lacked.
func (s *Session) diagnose(l *serverLog, o box.Outcome) string {
	<-l.done
	l.mu.Lock()
	defer l.mu.Unlock()
	lines := []string{"the server ended: " + o.Cause}
	for _, line := range l.last {
		lines = append(lines, "| "+line)
	}
	lastWords := o.Cause + "\n" + strings.Join(l.last, "\n")
	s.notePorts("", lastWords)
	var wanted []string
	for _, grant := range s.wantedHosts(time.Time{}) {
		wanted = append(wanted, policy.HostFlag(grant))
	}
	for _, hint := range hints(lastWords, wanted, s.config.Plan.Image().User) {
		lines = append(lines, "it may need "+hint)
	}
	p := s.config.Plan.Policy()
	isEnvFile := func(m policy.Mount) bool { return m.Emptied && path.Base(m.Target) == ".env" }
	if i := slices.IndexFunc(p.Mounts, isEnvFile); i >= 0 && len(p.EnvFiles) == 0 {
		lines = append(lines, "it may need the values in a file that is hidden from it: --env-file "+p.Mounts[i].Hides)
	}
	return strings.Join(lines, "\n")
}
