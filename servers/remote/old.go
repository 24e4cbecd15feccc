package main

import (
	"context"
	"errors"
	"net/http"
	"time"
)

// The transport of 2024-11-05: one stream carries all that the server says, and its first event names where to post.

var errOldTransport = errors.New("it answered with the older SSE transport's first event, and then offered no such stream")

const endpointTimeout = 10 * time.Second

func mayBeOldTransport(err error) bool {
	r, refused := errors.AsType[*refusal](err)
	return errors.Is(err, errOldTransport) ||
		refused && !r.isModern() && (r.status == 400 || r.status == 404 || r.status == 405)
}

// openOld returns a session that lasts as long as its stream.
func (b *bridge) openOld(ctx context.Context) (*session, error) {
	s, opened := newSession(""), make(chan error, 1)
	ctx, cancel := context.WithTimeout(ctx, endpointTimeout)
	defer cancel()
	defer context.AfterFunc(ctx, s.end)()
	go func() {
		defer s.end()
		defer close(opened)
		b.readOld(s, opened)
	}()
	err, told := <-opened
	if !told {
		return nil, &refusal{status: http.StatusMethodNotAllowed}
	}
	return s, err
}

func (b *bridge) readOld(s *session, opened chan<- error) {
	body, err := b.listen(s.ctx, http.Header{}, "")
	if err != nil {
		opened <- err
		return
	}
	defer body.Close()
	for e := range events(body, new(cursor)) {
		switch {
		case s.postTo != nil && e.name == "message":
			b.deliver(e.data)
		case s.postTo == nil && e.name == "endpoint":
			to, err := b.endpoint.Parse(e.data)
			if err != nil || !b.isOwn(to) {
				opened <- errors.New("it asks for messages to be sent to another host, which this sandbox does not reach")
				return
			}
			s.postTo = b.onOwnHost(to)
			opened <- nil
		}
	}
}
