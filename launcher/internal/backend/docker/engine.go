// Package docker is the only package that talks to Docker or Podman. It speaks
// the Engine API itself, so the docker program is never needed.
package docker

import (
	"context"
	"errors"
	"net/http"
	"strings"
	"time"

	"github.com/docker/docker/client"
)

const (
	pingTimeout = 10 * time.Second
	oldestAPI   = "1.40" // the first with non-recursive binds
)

// Engine is a connection to one engine.
type Engine struct {
	Endpoint
	Podman bool
	api    *client.Client
	known  Info // empty for an engine that is root's, which is not asked

	// These serve the few requests that api cannot make.
	transport *http.Transport
	baseURL   string
}

// Close drops the connections that are not in use. The engine can still be used.
func (e *Engine) Close() { e.transport.CloseIdleConnections() }

// alive reports whether the engine still answers.
func (e *Engine) alive() bool {
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	_, err := e.api.Ping(ctx)
	return err == nil
}

// cause is the engine's own words, without the client's preamble.
func cause(err error) error {
	if err == nil || errors.Is(err, context.Canceled) {
		return err
	}
	return errors.New(strings.TrimPrefix(err.Error(), "Error response from daemon: "))
}
