package lazy

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/lowcache/mcp-box/launcher/internal/core/audit"
	"github.com/lowcache/mcp-box/launcher/internal/core/box"
	"github.com/lowcache/mcp-box/launcher/internal/core/rpc"
	"github.com/lowcache/mcp-box/launcher/internal/session"
	"github.com/lowcache/mcp-box/launcher/internal/session/protocol"
)

// The pause after the second death in a row, which doubles with each one more. A request
// waits through a pause of up to patience, and is refused during a longer one.
var backoff = struct{ first, longest, patience time.Duration }{500 * time.Millisecond, time.Minute, 4 * time.Second}

// A life is one sandbox, from before its start to its end. The server's lock guards it.
type life struct {
	server  *Server
	number  int
	ctx     context.Context
	cancel  context.CancelCauseFunc
	pipe    *protocol.Pipe
	session *session.Session // nil until it has started
	shelf   Shelf

	ready, over bool
	pending     map[string]*request              // the client's, by rpc.IDKey
	own         map[string]func(protocol.Answer) // ours
	asked       map[string]string                // the server's ids, by the key of those that the client sees
	worked      bool                             // it was sent more than listings
	// renewed forgets a list that differed from the record, by the notification that it has changed
	renewed map[string]func()
	opened  func() // tells the slots that it has done its opening

	idle     time.Duration
	lastUsed time.Time
	timer    *time.Timer
}

func (l *life) alive() bool { return l.session != nil && l.ctx.Err() == nil && l.session.Alive() }

func (l *life) retire(why string) { l.cancel(session.Retired(why)) }

func (l *life) busy() bool { return !l.ready || len(l.pending) > 0 }

// wanted reports whether any request waits for it, and whether one is work. Another session may have made a record meanwhile.
func (l *life) wanted() (any, work bool) {
	s := l.server
	s.locked(func() {
		s.answerAsleep()
		any = !s.waiting.empty()
		work = slices.ContainsFunc(s.waiting.lines,
			func(sent line) bool { return sent.members[0].IsRequest() && isWork(sent.members[0].Method) })
	})
	return any, work
}

// dispensable reports whether ending it would cut off no call, and nothing else that is likely to be answered.
func (l *life) dispensable() bool {
	for _, q := range l.pending {
		if isWork(q.method) || time.Since(l.lastUsed) < stuckAfter {
			return false
		}
	}
	return l.ready
}

// touch starts the idle time again.
func (l *life) touch() {
	l.lastUsed = time.Now()
	if !l.busy() && !l.worked && l.server.Slots != nil {
		time.AfterFunc(settleTimeout, func() { // in which a client that has more to list does so
			l.server.locked(func() {
				if !l.busy() {
					l.opened()
				}
			})
		})
	}
	if l.timer != nil {
		l.timer.Reset(l.idle)
	}
}

func (l *life) retireIfIdle() {
	switch left := l.idle - time.Since(l.lastUsed); {
	case l.over:
	case l.busy():
		l.timer.Reset(l.idle)
	case left > 0:
		l.timer.Reset(left)
	default:
		l.retire(fmt.Sprintf("it was idle for %v", l.idle))
	}
}

// retireIfExposed keeps a request from a sandbox that can write a protected file. It cuts off no call for that.
func (l *life) retireIfExposed() bool {
	if l.busy() || l.server.waiting.empty() {
		return false
	}
	path := l.session.Replaced()
	if path != "" {
		l.retire(path + " was replaced on the host, and had to be protected again")
	}
	return path != ""
}

// wake starts a life for the waiting lines, or refuses them.
func (s *Server) wake() {
	pause := time.Until(s.notBefore)
	if pause > backoff.patience {
		s.failWaiting(fmt.Errorf("the server has died %d times in a row, and is not started again for %v; the last time, %s",
			s.deaths, pause.Round(time.Second), s.last.Cause))
		return
	}
	s.lives++
	l := &life{
		server: s, number: s.lives, pending: map[string]*request{}, own: map[string]func(protocol.Answer){},
		asked: map[string]string{}, renewed: map[string]func(){}, opened: func() {},
	}
	l.ctx, l.cancel = context.WithCancelCause(s.ctx)
	l.pipe = protocol.NewPipe(l.receive)
	s.life = l
	s.running.Go(func() {
		o, err := l.run(pause)
		s.locked(func() {
			s.bury(l, o, err)
			s.advance()
		})
	})
}

// errUnneeded means that no request was left for a sandbox by the time that it could start.
var errUnneeded = errors.New("no sandbox is needed")

// run returns an error if the waiting requests never reached the server.
func (l *life) run(pause time.Duration) (o box.Outcome, err error) {
	s := l.server
	select {
	case <-time.After(pause):
	case <-l.ctx.Done():
	}
	if s.Slots != nil {
		release, err := s.Slots.take(l)
		if err != nil {
			return o, err
		}
		defer release()
	}
	s.locked(func() { err = s.openJournal(false) })
	if err != nil {
		return o, err
	}
	admitted, err := s.Source.Admit(l.ctx)
	if err != nil {
		return o, err
	}
	defer admitted.Release()
	admitted.Journal, admitted.Label = s.journal, s.Label
	_, admitted.SaveFirst = l.wanted()
	started, err := session.Start(l.ctx, admitted.Config)
	if err != nil {
		return o, err
	}
	s.locked(func() {
		l.session, l.shelf, l.lastUsed = started, admitted.Shelf, time.Now()
		if l.ctx.Err() == nil {
			s.shelf = admitted.Shelf
		}
		l.idle = cmp.Or(admitted.Plan.Policy().IdleTime(), s.Idle)
		if l.idle > 0 {
			l.timer = time.AfterFunc(l.idle, func() { s.locked(l.retireIfIdle) })
		}
	})

	replayed := session.Background(func() {
		if err = s.replay(l); err != nil {
			l.cancel(errReplay)
		}
	})
	o = started.Run(l.ctx, session.Client{Conn: l.pipe, HungUp: s.hungUp, Log: s.client.Log, Stays: true})
	l.cancel(errEnded)
	<-replayed
	return o, err
}

var (
	errReplay = errors.New("the handshake failed")
	errEnded  = errors.New("the sandbox ended")
)

// bury answers for a life that has ended, and decides when the next may start.
func (s *Server) bury(l *life, o box.Outcome, neverReady error) {
	l.cancel(errEnded)
	l.pipe.Close()
	l.over, s.life = true, nil
	if l.timer != nil {
		l.timer.Stop()
	}
	why, retired := errors.AsType[session.Retired](context.Cause(l.ctx))
	if l.session == nil {
		if !retired && s.ctx.Err() == nil && !errors.Is(neverReady, errUnneeded) {
			s.failWaiting(neverReady)
			o = box.Failure("it could not start: " + neverReady.Error())
			if o.Cause != s.last.Cause {
				s.Label.Error(neverReady)
				s.sleep(o, true)
			}
			s.last = o
		}
		return
	}

	for _, q := range l.pending {
		s.tell(rpc.ErrorReply(q.id, rpc.CodeInternal, o.Cause))
	}
	for key := range l.asked {
		s.tell(protocol.Request("", rpc.MethodCancel, `{"requestId":`+l.asked[key]+`,"reason":"the server ended"}`))
	}
	if neverReady != nil && !retired {
		s.failWaiting(neverReady)
	}
	s.sleep(o, !retired && !o.Uncovered)
	s.last = o
	if retired {
		s.last, o.Cause = box.Outcome{}, string(why)
	} else if !o.Uncovered { // which was the user's doing
		s.deaths++
	}
	if s.deaths > 1 && !retired {
		s.notBefore = time.Now().Add(min(backoff.first<<min(s.deaths-2, 16), backoff.longest))
	}
	if cause, _, _ := strings.Cut(o.Cause, ";"); l.ready && (l.worked || !retired) {
		s.lost = "mcp-box: the server was restarted, so its in-memory state and its /tmp were lost. Cause: " + cause + "."
	}
}

// sleep records the end of a sandbox, unless the session's own last record is about to.
func (s *Server) sleep(o box.Outcome, failed bool) {
	if s.journal != nil && s.ctx.Err() == nil && (!s.inputEnded || !s.waiting.empty()) {
		_ = s.journal.Record(audit.Sleep, audit.Fields{"cause": o.Cause, "status": o.Status, "failed": failed})
	}
}
