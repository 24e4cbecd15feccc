package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"mime"
	"net/http"
	"net/url"
	"strings"
	"time"
)

const (
	maxRedirects = 5
	maxResumes   = 5 // that fail in a row
)

// errDropped is for a request that the server took, and so is never sent again.
var errDropped = errors.New("the connection dropped before the answer; the request may have run, and was not repeated")

// request makes one HTTP request. Any status but 2xx is a *refusal.
func (b *bridge) request(ctx context.Context, method string, to *url.URL, header http.Header, body string) (*http.Response, error) {
	for redirects, retried := 0, false; ; {
		request, err := http.NewRequestWithContext(ctx, method, to.String(), strings.NewReader(body))
		if err != nil {
			return nil, err
		}
		request.Header = header.Clone()
		request.Header.Set("User-Agent", "mcp-box")
		response, err := b.transport.RoundTrip(request)
		if err != nil || response.StatusCode/100 == 2 {
			return response, err
		}
		refused := readRefusal(response)
		location, noLocation := response.Location()
		switch {
		case refused.status == http.StatusUnauthorized && !retried && b.login != "":
			retried = true // the gate now knows that its token is stale, and gets another
		case refused.status/100 != 3 || noLocation != nil || redirects == maxRedirects:
			return nil, refused
		case !b.isOwn(location) || method == http.MethodPost && !refused.keepsMethod():
			return nil, fmt.Errorf("it redirects to %.200s://%.200s%.200s, which is not followed; "+
				"if you trust that address, make it the server's URL", location.Scheme, location.Host, location.EscapedPath())
		default:
			to, redirects = b.onOwnHost(location), redirects+1
		}
	}
}

// isOwn lets the scheme differ, as it does when a server behind a proxy names itself. The gate keeps to the URL's.
func (b *bridge) isOwn(u *url.URL) bool {
	port := func(u *url.URL) string {
		if u.Port() == "80" || u.Port() == "443" {
			return ""
		}
		return u.Port()
	}
	isThisMachine := func(u *url.URL) bool { return u.Hostname() == "localhost" || u.Hostname() == "127.0.0.1" }
	return port(u) == port(b.endpoint) &&
		(strings.EqualFold(u.Hostname(), b.endpoint.Hostname()) || isThisMachine(u) && isThisMachine(b.endpoint))
}

func (b *bridge) onOwnHost(u *url.URL) *url.URL {
	return &url.URL{Scheme: b.endpoint.Scheme, Host: b.endpoint.Host, Path: u.Path, RawPath: u.RawPath, RawQuery: u.RawQuery}
}

func (b *bridge) post(m *message, to *url.URL, header http.Header) (*http.Response, error) {
	header.Set("Content-Type", "application/json")
	header.Set("Accept", "application/json, text/event-stream")
	return b.request(m.ctx, http.MethodPost, to, header, m.text)
}

// listen opens a stream of events, after the last one seen if there is any.
func (b *bridge) listen(ctx context.Context, header http.Header, lastID string) (io.ReadCloser, error) {
	header.Set("Accept", "text/event-stream")
	if lastID != "" {
		header.Set("Last-Event-ID", lastID)
	}
	response, err := b.request(ctx, http.MethodGet, b.endpoint, header, "")
	if err != nil {
		return nil, err
	} else if mediaType(response) != "text/event-stream" {
		_ = response.Body.Close()
		return nil, &refusal{status: http.StatusMethodNotAllowed}
	}
	return response.Body, nil
}

func mediaType(response *http.Response) string {
	name, _, _ := mime.ParseMediaType(response.Header.Get("Content-Type"))
	return name
}

// receive delivers what a POST was answered with. s is nil for a modern request.
func (b *bridge) receive(m *message, response *http.Response, s *session) error {
	switch kind := mediaType(response); {
	case len(m.calls) == 0:
		release(response.Body)
		return nil
	case s != nil && (s.postTo != nil || response.StatusCode == http.StatusAccepted):
		release(response.Body)
		return s.await(m)
	case kind == "text/event-stream":
		return b.follow(m, response.Body, s)
	case kind == "text/html":
		_ = response.Body.Close()
		return errors.New("it answered with a web page; check the URL, which often ends in /mcp")
	}
	defer response.Body.Close()
	text, err := io.ReadAll(io.LimitReader(response.Body, maxMessage+1))
	if err != nil {
		return errDropped
	} else if len(text) > maxMessage {
		return errTooLarge
	}
	b.deliver(string(text))
	return nil
}

// release reads a body to its end if that comes soon, so that its connection can be used again.
func release(body io.ReadCloser) {
	go func() {
		defer time.AfterFunc(time.Second, func() { _ = body.Close() }).Stop()
		_, _ = io.Copy(io.Discard, body)
		_ = body.Close()
	}()
}

// follow delivers a stream's messages until m is answered, and takes it up again where it drops.
func (b *bridge) follow(m *message, body io.ReadCloser, s *session) error {
	for at := new(cursor); ; {
		for e, err := range events(body, at) {
			if err == nil && e.name == "endpoint" && m.method == "initialize" {
				err = errOldTransport
			}
			if err != nil {
				_ = body.Close()
				return err
			}
			if e.name == "message" {
				b.deliver(e.data)
			}
			if m.isAnswered() {
				release(body)
				return nil
			}
		}
		_ = body.Close()
		if s == nil || at.id == "" || m.isAnswered() {
			return errDropped
		}
		if body = b.resume(m.ctx, s, at); body == nil {
			return errDropped
		}
	}
}

// resume returns nil if the rest of a stream is not to be had.
func (b *bridge) resume(ctx context.Context, s *session, at *cursor) io.ReadCloser {
	for failures := 0; failures < maxResumes && at.wait(ctx, failures); failures++ {
		body, err := b.listen(ctx, s.header(), at.id)
		if err == nil || isFinal(err) {
			return body
		}
	}
	return nil
}
