package kube

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/lowcache/mcp-box/launcher/internal/core/safetext"
)

const (
	requestTimeout = 30 * time.Second
	maxAnswer      = 64 << 20
)

type object = map[string]any

// An api is a way to the API server on which requests are authenticated.
type api struct {
	dial  func(ctx context.Context) (net.Conn, error)
	token func() string // empty if kubectl adds it
	// complaint returns kubectl's last words, and hold says whether this launcher has pods. Neither is nil.
	complaint func() string
	hold      func(namespace string, hasPods bool)
	client    http.Client
}

func (a *api) ready() *api {
	a.client.Transport = &http.Transport{
		DialContext:         func(ctx context.Context, _, _ string) (net.Conn, error) { return a.dial(ctx) },
		MaxIdleConnsPerHost: 8, IdleConnTimeout: 30 * time.Second,
	}
	return a
}

func (a *api) header() http.Header {
	h := http.Header{"User-Agent": {"mcp-box"}}
	if token := a.token(); token != "" {
		h.Set("Authorization", "Bearer "+token)
	}
	return h
}

// A refusal is the API server's answer to a request that failed.
type refusal struct {
	code    int
	message string
}

func (r refusal) Error() string { return r.message }

func hasCode(err error, code int) bool {
	r, ok := errors.AsType[refusal](err)
	return ok && r.code == code
}

// open returns the body of an answer that says yes.
func (a *api) open(ctx context.Context, method, path string, body object) (io.ReadCloser, error) {
	var text []byte
	if body != nil {
		text, _ = json.Marshal(body)
	}
	request, err := http.NewRequestWithContext(ctx, method, "http://localhost"+path, bytes.NewReader(text))
	if err != nil {
		return nil, err
	}
	request.Header = a.header()
	request.Header.Set("Content-Type", "application/json")
	response, err := a.client.Do(request)
	if u, ok := errors.AsType[*url.Error](err); ok {
		return nil, u.Err
	} else if response.StatusCode < 300 {
		return response.Body, nil
	}
	defer response.Body.Close()
	text, _ = io.ReadAll(io.LimitReader(response.Body, 64<<10))
	message := cmp.Or(gjson.GetBytes(text, "message").Str, strings.TrimSpace(string(text)), a.complaint(), response.Status)
	return nil, refusal{response.StatusCode, safetext.Cut(message, 2<<10)}
}

func (a *api) do(ctx context.Context, method, path string, body object) (gjson.Result, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, requestTimeout, fmt.Errorf("no answer came in %v", requestTimeout))
	defer cancel()
	answer, err := a.open(ctx, method, path, body)
	if err != nil {
		return gjson.Result{}, err
	}
	defer answer.Close()
	text, err := io.ReadAll(io.LimitReader(answer, maxAnswer))
	return gjson.ParseBytes(text), err
}

func (a *api) get(ctx context.Context, path string) (gjson.Result, error) {
	return a.do(ctx, http.MethodGet, path, nil)
}
