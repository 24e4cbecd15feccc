package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"sync/atomic"

	"github.com/tidwall/gjson"
)

// A session is what a server with a handshake knows us by.
type session struct {
	id       string
	revision atomic.Value // a string, once the handshake has settled it
	postTo   *url.URL     // set only on the older SSE transport

	ctx context.Context // ends when the session is lost
	end context.CancelFunc
}

func newSession(id string) *session {
	s := &session{id: id}
	s.ctx, s.end = context.WithCancel(context.Background())
	return s
}

func (s *session) header() http.Header {
	header := http.Header{}
	if s.id != "" {
		header.Set("Mcp-Session-Id", s.id)
	}
	if revision, _ := s.revision.Load().(string); revision != "" {
		header.Set("Mcp-Protocol-Version", revision)
	}
	return header
}

// await waits for answers that come on the session's own stream.
func (s *session) await(m *message) error {
	for _, c := range m.calls {
		select {
		case <-c.done:
		case <-m.ctx.Done():
			return errDropped
		case <-s.ctx.Done():
			return errDropped
		}
	}
	return nil
}

// setup is what the client has told the server, and a new session must be told again. Each is a request's params.
type setup struct {
	initialize, logLevel string
	subscriptions        map[string]string // by URI
}

// learn keeps what later requests need from an answer.
func (b *bridge) learn(c *call) {
	m := c.message
	if m.method == "tools/list" && m.modern != "" {
		b.learnSchemas(c.answer)
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	switch uri := m.params.Get("uri").Str; {
	case m.method == "logging/setLevel" && c.answer.Get("result").Exists():
		b.setup.logLevel = m.params.Raw
	case m.method == "resources/subscribe" && c.answer.Get("result").Exists() && b.setup.subscriptions != nil:
		b.setup.subscriptions[uri] = m.params.Raw
	case m.method == "resources/unsubscribe":
		delete(b.setup.subscriptions, uri)
	}
}

// adopt makes s the session, in place of any other.
func (b *bridge) adopt(s *session) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.session != nil {
		b.session.end()
	}
	b.session = s
}

// begin sends the client's own initialize.
func (b *bridge) begin(m *message) error {
	b.opening.Lock()
	defer b.opening.Unlock()
	b.mu.Lock()
	b.setup = setup{initialize: m.params.Raw, subscriptions: map[string]string{}}
	b.mu.Unlock()
	_, err := b.handshake(m)
	return err
}

// handshake sends an initialize, on whichever transport the server has.
func (b *bridge) handshake(m *message) (s *session, err error) {
	response, err := b.post(m, b.endpoint, http.Header{})
	if err == nil {
		s = newSession(response.Header.Get("Mcp-Session-Id"))
		b.adopt(s)
		err = b.receive(m, response, s)
	}
	if mayBeOldTransport(err) {
		if old, oldErr := b.openOld(m.ctx); oldErr == nil {
			s = old
			b.adopt(s)
			err = b.send(m, s)
		} else if !isFinal(oldErr) || isLoginWanted(oldErr) {
			err = oldErr
		}
	}
	revision := ""
	if err == nil && len(m.calls) == 1 && m.isAnswered() {
		revision = m.calls[0].answer.Get("result.protocolVersion").Str
	}
	if revision != "" {
		s.revision.Store(revision)
		return s, nil
	} else if s != nil {
		s.end()
	}
	return nil, cmp.Or(err, errors.New("it did not accept the handshake"))
}

func (b *bridge) send(m *message, s *session) error {
	response, err := b.post(m, cmp.Or(s.postTo, b.endpoint), s.header())
	if err != nil {
		return err
	}
	if m.method == "notifications/initialized" && s.postTo == nil {
		go b.keepListening(s)
	}
	return b.receive(m, response, s)
}

// carryInSession sends a request again only if the server turned it away for want of a session, and so has not run it.
func (b *bridge) carryInSession(m *message) error {
	if len(m.calls) == 0 { // which means nothing in another session
		b.mu.Lock()
		s := b.session
		b.mu.Unlock()
		return b.send(m, cmp.Or(s, newSession("")))
	}
	for retried := false; ; retried = true {
		s, err := b.current(m.ctx)
		if err != nil {
			return err
		}
		if err = b.send(m, s); retried || !s.isLostBy(err) {
			return err
		}
		s.end()
	}
}

// current returns the session, or a new one that is set up as the lost one was.
func (b *bridge) current(ctx context.Context) (*session, error) {
	b.opening.Lock()
	defer b.opening.Unlock()
	b.mu.Lock()
	s, told := b.session, b.setup
	subscriptions := slices.Collect(maps.Values(told.subscriptions))
	b.mu.Unlock()
	if told.initialize == "" {
		return newSession(""), nil // the server will say what it thinks of that
	} else if s != nil && s.ctx.Err() == nil {
		return s, nil
	}
	ctx, cancel := context.WithTimeout(ctx, 2*noticeTimeout)
	defer cancel()
	s, err := b.tell(ctx, b.ownRequest("initialize", told.initialize), nil)
	if err != nil {
		return nil, fmt.Errorf("its session ended, and no new one could be had: %w", err)
	}
	log.Printf("%s lost its session, and a new one has taken its place", b.endpoint.Host)
	_, _ = b.tell(ctx, b.track(`{"jsonrpc":"2.0","method":"notifications/initialized"}`, true), s)
	if told.logLevel != "" {
		_, _ = b.tell(ctx, b.ownRequest("logging/setLevel", told.logLevel), s)
	}
	for _, params := range subscriptions {
		_, _ = b.tell(ctx, b.ownRequest("resources/subscribe", params), s)
	}
	return s, nil
}

// tell sends a message of the bridge's own, and waits for its answer. With no session it is the handshake.
func (b *bridge) tell(ctx context.Context, m *message, s *session) (_ *session, err error) {
	defer context.AfterFunc(ctx, m.cancel)()
	if s == nil {
		s, err = b.handshake(m)
	} else {
		err = b.send(m, s)
	}
	for _, c := range m.calls {
		b.settle(c.id, gjson.Result{})
	}
	return s, err
}

// keepListening delivers what the server sends unasked, for as long as the session lasts.
func (b *bridge) keepListening(s *session) {
	at, worked := new(cursor), false
	for failures := 0; ; failures++ {
		body, err := b.listen(s.ctx, s.header(), at.id)
		switch {
		case err == nil:
			worked = true
			for e := range events(body, at) {
				failures = 0
				if e.name == "message" {
					b.deliver(e.data)
				}
			}
			_ = body.Close()
		case worked && s.isLostBy(err):
			s.end()
			_, _ = b.current(context.Background()) // if that fails, the next request tries again
			return
		case isFinal(err) && at.id != "":
			at.id = "" // it no longer has what came after that
		case isFinal(err) && !isLoginWanted(err):
			return // it has no such stream
		}
		if !at.wait(s.ctx, failures) {
			return
		}
	}
}

// endSession lets the server forget us.
func (b *bridge) endSession(ctx context.Context) {
	b.mu.Lock()
	s := b.session
	b.mu.Unlock()
	if s == nil || s.ctx.Err() != nil {
		return
	}
	s.end()
	if s.id == "" {
		return
	}
	if response, err := b.request(ctx, http.MethodDelete, b.endpoint, s.header(), ""); err == nil {
		_ = response.Body.Close()
	}
}
