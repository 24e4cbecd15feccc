// Package try is the client behind tools and call. It goes through a session like
// any other, so tool rules, the lock and the audit log apply.
package try

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	mcpbox "github.com/lowcache/mcp-box"
	"github.com/lowcache/mcp-box/launcher/internal/core/rpc"
	"github.com/lowcache/mcp-box/launcher/internal/session"
	"github.com/lowcache/mcp-box/launcher/internal/session/protocol"
)

const (
	// startTimeout is as long as the most patient clients wait for a server's first answers.
	startTimeout = time.Minute
	maxPages     = 1000
)

type object = map[string]any

// A Client is connected to one server. Close must be called.
type Client struct {
	in      *io.PipeWriter
	answers chan gjson.Result
	ended   chan struct{}
	stop    context.CancelCauseFunc
	meta    object // for the revisions that have no handshake
	id      int64
	noTools bool
	remote  bool
}

// ErrLogin is among the errors of a remote server that wants a login.
var ErrLogin = errors.New("a login is needed")

type loginError struct{ error }

func (loginError) Is(target error) bool { return target == ErrLogin }

// Connect starts a server and greets it.
func Connect(ctx context.Context, config session.Config) (*Client, error) {
	s, err := session.Start(ctx, config)
	if err != nil {
		return nil, err
	}
	theirIn, in := io.Pipe()
	out, theirOut := io.Pipe()
	serving, stop := context.WithCancelCause(ctx)
	c := &Client{in: in, answers: make(chan gjson.Result, 1), ended: make(chan struct{}), stop: stop}
	c.remote = config.Login != nil
	go func() {
		defer close(c.ended)
		s.Serve(serving, session.Client{Conn: rpc.NewConn(theirIn, theirOut), Log: io.Discard, Quiet: true})
		_, _ = theirOut.Close(), theirIn.Close()
	}()
	go c.read(out)
	if err := c.greet(ctx); err != nil {
		stop(errors.New("its handshake failed"))
		c.Close()
		return nil, err
	}
	return c, nil
}

func (c *Client) greet(ctx context.Context) error {
	ctx, cancel := patience(ctx)
	defer cancel()
	info := object{"name": "mcp-box", "version": mcpbox.Version()}
	hello, err := c.ask(ctx, "initialize",
		object{"protocolVersion": "2025-11-25", "capabilities": object{}, "clientInfo": info})
	if err == nil {
		c.noTools = !hello.Get("capabilities.tools").Exists()
		c.send(object{"method": "notifications/initialized"})
		return nil
	} else if errors.Is(err, ErrLogin) {
		return err
	}
	const prefix = "io.modelcontextprotocol/"
	c.meta = object{prefix + "protocolVersion": "2026-07-28", prefix + "clientCapabilities": object{}, prefix + "clientInfo": info}
	if _, modernErr := c.ask(ctx, "server/discover", object{}); modernErr != nil {
		return err
	}
	return nil
}

func patience(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeoutCause(ctx, startTimeout, errors.New("the server did not answer within a minute; "+
		"check that its arguments make it speak MCP on stdio, and that it waits for no login"))
}

func (c *Client) send(message object) {
	message["jsonrpc"] = "2.0"
	_ = json.NewEncoder(c.in).Encode(message) // a session that has ended is noticed by whoever waits for it
}

// read passes answers on, and turns down the server's own requests.
func (c *Client) read(out io.Reader) {
	defer close(c.answers)
	for reader := bufio.NewReader(out); ; {
		line, err := reader.ReadString('\n')
		if err != nil {
			return
		}
		m := gjson.Parse(line)
		switch id := json.RawMessage(m.Get("id").Raw); {
		case !m.Get("method").Exists():
			select {
			case c.answers <- m:
			default: // nothing waits for it
			}
		case m.Get("method").Str == "ping" && len(id) > 0:
			c.send(object{"id": id, "result": object{}})
		case len(id) > 0:
			c.send(object{"id": id, "error": object{"code": -32601, "message": "this client only calls tools"}})
		}
	}
}

func (c *Client) ask(ctx context.Context, method string, params object) (gjson.Result, error) {
	if c.meta != nil {
		params["_meta"] = c.meta
	}
	c.id++
	go c.send(object{"id": c.id, "method": method, "params": params})
	for {
		select {
		case <-ctx.Done():
			return gjson.Result{}, context.Cause(ctx)
		case answer, open := <-c.answers:
			switch {
			case !open:
				return answer, errors.New("the server ended without an answer; see mcp-box logs")
			case answer.Get("id").Int() != c.id:
			case c.remote && answer.Get("error.code").Int() == protocol.CodeLogin:
				return answer, loginError{errors.New(strings.TrimPrefix(answer.Get("error.message").Str, "mcp-box: "))}
			case answer.Get("error").Exists():
				return answer, errors.New(strings.TrimPrefix(answer.Get("error.message").Str, "mcp-box: "))
			default:
				return answer.Get("result"), nil
			}
		}
	}
}

// Tools returns the definitions on every page.
func (c *Client) Tools(ctx context.Context) (tools []gjson.Result, err error) {
	ctx, cancel := patience(ctx)
	defer cancel()
	params := object{}
	for range maxPages {
		page, err := c.ask(ctx, "tools/list", params)
		if err != nil && c.noTools && page.Get("error.code").Int() == -32601 {
			return nil, nil // it has only prompts or resources
		} else if err != nil {
			return nil, err
		}
		tools = append(tools, page.Get("tools").Array()...)
		if page.Get("nextCursor").Str == "" {
			return tools, nil
		}
		params = object{"cursor": page.Get("nextCursor").Str}
	}
	return nil, fmt.Errorf("the server lists over %d pages of tools", maxPages)
}

// Call returns a tool's result, however long it takes.
func (c *Client) Call(ctx context.Context, tool string, arguments json.RawMessage) (gjson.Result, error) {
	return c.ask(ctx, "tools/call", object{"name": tool, "arguments": arguments})
}

// Close ends the sandbox.
func (c *Client) Close() {
	_ = c.in.Close()
	<-c.ended
	c.stop(nil)
}
