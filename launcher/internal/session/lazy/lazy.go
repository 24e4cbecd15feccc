// Package lazy is a server that outlives its sandboxes. It answers what it can from a record of the server's
// earlier answers, starts a sandbox when a request needs one, and starts another after that has ended.
//
// It enforces nothing. It is the client of an ordinary session, so all that it sends passes that session's filter.
package lazy

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"syscall"
	"time"

	mcpbox "github.com/lowcache/mcp-box"
	"github.com/lowcache/mcp-box/launcher/internal/core/audit"
	"github.com/lowcache/mcp-box/launcher/internal/core/box"
	"github.com/lowcache/mcp-box/launcher/internal/core/rpc"
	"github.com/lowcache/mcp-box/launcher/internal/session"
	"github.com/lowcache/mcp-box/launcher/internal/session/protocol"
)

// A Source admits the sandboxes of one server.
type Source interface {
	// Shelf starts nothing, and needs no engine.
	Shelf(ctx context.Context) Shelf
	Admit(ctx context.Context) (Admitted, error)
}

// Admitted is a sandbox that is ready to start.
type Admitted struct {
	session.Config
	Shelf   Shelf
	Release func() // once it has ended
}

// Config is a server to keep.
type Config struct {
	Name, Token string
	Source      Source
	Label       session.Label
	Idle        time.Duration // for a policy that has none
	// Slots, if set, bounds the sandboxes of many servers. Since those may be thousands, each
	// then has no audit log and no sandbox until a request needs one.
	Slots *Slots
}

// A Server serves one client.
type Server struct {
	Config
	client  session.Client
	ctx     context.Context
	stop    context.CancelCauseFunc
	hungUp  chan struct{} // closed when the client has closed its end, even if lines are left to read
	over    chan struct{}
	running sync.WaitGroup

	mu      sync.Mutex
	outbox  []string // for the client, once mu is unlocked
	journal *session.Journal
	shelf   Shelf
	setup   setup
	told    map[question]string // a hash of each listing that the client has
	waiting backlog
	life    *life // nil while it sleeps

	lives      int
	last       box.Outcome // of the last life
	deaths     int         // in a row
	notBefore  time.Time
	lost       string // the note for the next result, if the server's memory was lost
	inputEnded bool
	isOver     bool
}

// New returns a server that has not started anything.
func New(ctx context.Context, c Config, client session.Client) *Server {
	s := &Server{
		Config: c, client: client, hungUp: make(chan struct{}), over: make(chan struct{}), told: map[question]string{},
		setup: setup{subscribed: map[string]string{}, listens: map[string]*listen{}},
	}
	s.ctx, s.stop = context.WithCancelCause(ctx)
	return s
}

const stopped = session.Retired("it was stopped with mcp-box stop")

// Serve returns the exit status once the client has left, or the server was stopped.
func (s *Server) Serve() int {
	defer s.stop(nil)
	shelf := s.Source.Shelf(s.ctx)
	s.locked(func() {
		s.shelf = shelf
		if s.Slots == nil && (shelf.empty() || s.openJournal(true) != nil) {
			s.wake()
		}
	})
	input := session.Background(s.readClient)
	go func() {
		select {
		case <-input:
		case <-s.client.HungUp:
		}
		close(s.hungUp)
	}()
	defer context.AfterFunc(s.ctx, func() { s.locked(s.advance) })()
	<-s.over
	session.Within(time.Second, session.Background(s.running.Wait)) // for its last errors to be read

	s.mu.Lock()
	defer s.mu.Unlock()
	o := s.outcome()
	if s.journal != nil {
		s.journal.Close(audit.Fields{"cause": o.Cause, "status": o.Status})
	}
	return o.Status
}

func (s *Server) outcome() box.Outcome {
	cause := context.Cause(s.ctx)
	if signal, ok := errors.AsType[session.Interrupted](cause); ok {
		return box.Outcome{Status: signal.Status(), Cause: cause.Error()}
	} else if errors.Is(cause, stopped) {
		return box.Outcome{Status: 128 + int(syscall.SIGTERM), Cause: cause.Error()}
	} else if errors.As(cause, new(session.Retired)) {
		return box.Outcome{Cause: cause.Error()}
	} else if cause != nil {
		return box.Failure(cause.Error())
	} else if s.last.Cause == "" {
		return box.Outcome{Cause: "the client closed its end"}
	}
	return s.last
}

// openJournal does nothing the second time. A session that starts asleep says so, since no start record will.
func (s *Server) openJournal(asleep bool) (err error) {
	if s.journal != nil {
		return nil
	}
	if s.journal, err = session.OpenJournal(s.Name, s.Token); err != nil {
		return err
	}
	if asleep {
		_ = s.journal.Record(audit.Sleep,
			audit.Fields{"launcher": mcpbox.Version(), "cause": "no request has needed a sandbox yet"})
	}
	if err := s.journal.OnStop(func() { s.stop(stopped) }, s.makeWayForUndo); err != nil {
		s.Label.Warnf("ps and stop cannot see this session while it sleeps: %v", err)
	}
	return nil
}

func (s *Server) makeWayForUndo() {
	s.locked(func() {
		if s.life != nil && s.life.dispensable() {
			s.life.retire("the user took changes to its files back, with mcp-box undo")
		}
	})
}

// Refresh takes up a change to the server's entry in the spec. It ends the sandbox, and has the client list again.
func (s *Server) Refresh() {
	s.locked(func() {
		s.shelf = Shelf{}
		if s.life != nil {
			s.life.retire("its entry in the spec changed")
		}
	})
	shelf := s.Source.Shelf(s.ctx)
	s.locked(func() {
		s.shelf, s.deaths, s.notBefore = shelf, 0, time.Time{}
		clear(s.told)
		for _, list := range protocol.Lists[:3] { // templates share the notification of resources
			s.announce(list)
		}
	})
}

// locked runs f alone, and then gives the client what f left for it.
func (s *Server) locked(f func()) {
	s.mu.Lock()
	f()
	messages := s.outbox
	s.outbox = nil
	s.mu.Unlock()
	for _, message := range messages {
		_ = s.send(protocol.Line(message))
	}
}

func (s *Server) tell(message string) { s.outbox = append(s.outbox, message) }

func (s *Server) send(line rpc.Message) error {
	err := s.client.Conn.Send(line)
	if errors.Is(err, syscall.EPIPE) || errors.Is(err, syscall.ECONNRESET) {
		s.stop(session.Retired("the client stopped listening"))
	} else if err != nil {
		s.stop(fmt.Errorf("output was lost: %w; send it somewhere with room", err))
	}
	return err
}

// advance takes the waiting lines as far as they can go now. It is called after every change.
func (s *Server) advance() {
	switch l := s.life; {
	case l == nil && s.ctx.Err() != nil:
		s.failWaiting(context.Cause(s.ctx))
	case l == nil:
		s.answerAsleep()
		if !s.waiting.empty() {
			s.wake()
		}
	case l.ready && l.alive() && !l.retireIfExposed():
		s.forwardWaiting(l)
	}
	if s.life == nil && !s.isOver && (s.inputEnded || s.ctx.Err() != nil) {
		s.isOver = true
		close(s.over)
	}
}
