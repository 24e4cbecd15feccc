package session

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync/atomic"
	"time"

	"github.com/lowcache/mcp-box/launcher/internal/core/box"
	"github.com/lowcache/mcp-box/launcher/internal/core/filter"
	"github.com/lowcache/mcp-box/launcher/internal/core/rpc"
	"github.com/lowcache/mcp-box/launcher/internal/session/snapshot"
)

// Client is the MCP client of a session.
type Client struct {
	Conn rpc.Conn
	// HungUp is closed when the client closes its end, even if its last lines have not been read yet.
	HungUp <-chan struct{}
	Log    io.Writer // gets the server's stderr, and must not block
	Quiet  bool      // it shows the errors that it is sent, so they need not go to stderr too
	Stays  bool      // it outlives the sandbox, and answers for it from then on
}

// A link carries messages between a client and a filter.
type link struct {
	filter     *filter.Filter
	snapshots  *snapshot.Recorder // may be nil
	output     *sink
	inputEnded atomic.Bool
	writing    atomic.Bool // to the client
	// drained is closed when the client has closed its end, and has its answers or has waited long enough.
	drained   chan struct{}
	drainTook time.Duration
	gaveUp    bool // on an answer
}

func connect(client Client, f *filter.Filter, snapshots *snapshot.Recorder) *link {
	l := &link{filter: f, snapshots: snapshots, output: newSink(), drained: make(chan struct{})}
	go func() {
		for m, err := f.Receive(); err == nil; m, err = f.Receive() {
			l.writing.Store(true)
			l.output.note(client.Conn.Send(m))
			l.writing.Store(false)
		}
	}()
	input := Background(func() {
		for m, err := client.Conn.Receive(); err == nil; m, err = client.Conn.Receive() {
			_ = f.Send(m)
		}
		l.inputEnded.Store(true)
	})
	forAnswer, forReader := limits.drain, limits.delivery
	go func() {
		defer close(l.drained)
		select {
		case <-input:
		case <-client.HungUp:
		}
		began := time.Now()
		l.gaveUp = !l.drain(forAnswer, forReader) && !l.writing.Load() && f.OwesAnswers()
		l.drainTook = time.Since(began)
	}()
	return l
}

// drain waits until the client's input is used up and every request has its
// answer, or until nothing has moved for patience, or for forReader while the client is not reading.
// It reports whether it was the former.
func (l *link) drain(patience, forReader time.Duration) bool {
	seen, moved, began := l.filter.Progress(), time.Now(), time.Now()
	for !l.inputEnded.Load() || l.filter.OwesAnswers() || l.snapshots.Busy() {
		// While the client is slow to read, the server's next answer cannot be seen.
		if idle := time.Since(moved); idle > patience && (!l.writing.Load() || idle > forReader) {
			return false
		}
		time.Sleep(5 * time.Millisecond)
		if now := l.filter.Progress(); (now != seen || l.snapshots.Busy()) && time.Since(began) < limits.wholeDrain {
			seen, moved = now, time.Now()
		}
	}
	return true
}

// Serve connects the client to the server until either is done, ends the
// session, and returns the exit status.
func (s *Session) Serve(ctx context.Context, client Client) int { return s.Run(ctx, client).Status }

// Run is Serve with the whole outcome.
func (s *Session) Run(ctx context.Context, client Client) box.Outcome {
	log := s.followLog(client.Log)
	server := s.box.Connect(log.stray(), s.explainCall, s.tracker())
	defer server.Close()
	l, delivered := connect(client, server, s.snapshots), Background(server.Flush)

	how, cutOff := endedByItself, false
	select {
	case <-s.box.Ended():
		select { // its last answers may still be on their way to a slow client
		case <-delivered:
		case <-l.drained:
		case <-ctx.Done():
		}
	case <-l.drained:
		how, cutOff = clientClosed(l.drainTook), l.gaveUp
	case <-l.output.broken:
		how = clientDeaf
	case <-ctx.Done():
		how = interrupted(ctx)
	}
	o := l.output.failIfLost(s.shutDown(ctx, how, delivered))
	if cutOff && !o.Failed {
		o = box.Failure(fmt.Sprintf("it was stopped with a request unfinished, since the client closed its end and "+
			"no answer or progress came for %v; keep the input open until the answers are in", limits.drain))
	}

	if client.Stays && o.Uncovered {
		o.Cause = strings.Replace(o.Cause, "start the server again", "call again, for a new one", 1)
	}
	cause := errors.New(o.Cause)
	failedAtStart := !server.Answered() && o.Status < 128
	failed := o.Failed || o.Status != 0 && (how == endedByItself || failedAtStart)
	if !o.Uncovered && (failed || client.Quiet) {
		cause = errors.New(s.diagnose(log, o))
	}
	if (o.Uncovered || failed) && !client.Quiet {
		s.config.Label.Error(cause)
	}
	tell := server.Fail(cause)
	if o.Uncovered && how == endedByItself && !client.Stays {
		// The user did this, perhaps long before the next call, whose error is the one place where they will see why.
		go tell()
		select {
		case <-l.drained:
		case <-l.output.broken:
		case <-ctx.Done():
		}
		tell = server.Flush
	}
	s.finish(o)
	if how == endedByItself && !server.Answered() && !o.Uncovered && !client.Stays {
		Within(limits.signal, Background(tell))
		Within(limits.firstRequest, l.drained) // the request that is to hear of this may not have been sent yet
		tell = server.Flush
	}
	Within(limits.signal, Background(tell))
	return o
}

// Refuse stands in for a sandbox that could not start. It answers the client's
// requests with cause, since many clients never show stderr.
func Refuse(client Client, cause error) {
	refusing := filter.Refusing(cause)
	defer refusing.Close()
	l := connect(client, refusing, nil)
	Within(4*limits.firstRequest, Background(func() { // even if the client keeps asking
		l.drain(limits.firstRequest, 0)
		refusing.Flush()
	}))
}
