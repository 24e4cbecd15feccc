// Package serve runs an MCP server on the official Go SDK over stdio, for
// every protocol revision, in a way that survives what real clients send.
//
// Make a server with [New], give it tools with [AddTool], and call [Main]:
//
//	type greetArgs struct {
//		Name  string `json:"name" jsonschema:"Who to greet"`
//		Times int    `json:"times,omitempty" jsonschema:"How often" min:"1" max:"9" default:"1"`
//	}
//
//	s := serve.New("greeter", "")
//	serve.AddTool(s, serve.Tool{Name: "greet", Description: "Greet someone.", ReadOnly: true},
//		func(ctx context.Context, in greetArgs) (*mcp.CallToolResult, error) {
//			return serve.Text(strings.Repeat("Hello, "+in.Name+"\n", in.Times)), nil
//		})
//	serve.Main(s)
//
// Calls run concurrently as far as their order allows; see [Tool]. A handler must return soon after its context ends,
// and keeps its text within [MaxText]. Package servetest connects a client.
//
// On top of the SDK, this package makes sure that:
//   - initialize still works after server/discover;
//   - a bad or oversize line gets an error and the server lives;
//   - batches are answered, whatever the revision;
//   - calls pending at the end of input get [DrainTimeout] to answer;
//   - a long call sends progress, if the client asked for that;
//   - a panic fails one call, not the process;
//   - integers above 2^53 stay exact in ids and arguments.
package serve

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/signal"
	"runtime/debug"
	"syscall"
	"time"
	_ "time/tzdata" // for TZ on a base that has no time zones

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// Version is the version that servers report. The linker may set it:
// -X github.com/lowcache/mcp-box/servers/internal/serve.Version=1.2.3
var Version = "dev"

const (
	// DrainTimeout is how long pending calls may run after the end of input.
	DrainTimeout = 10 * time.Second
	// cancelGrace is how long cancelled calls get to clean up at shutdown.
	cancelGrace = 2 * time.Second
	// heartbeat is how often a running call sends progress. The launcher takes 3.5 s of silence for a hang.
	heartbeat = time.Second
	// softMemoryLimit makes the collector work harder well before a sandbox's
	// default 512 MiB, which the copies of one large message could reach.
	softMemoryLimit = 256 << 20
)

// A Server is a set of tools, prompts and resources, all added before it runs.
type Server struct {
	sdk          *mcp.Server
	name         string
	instructions string
	capabilities *mcp.ServerCapabilities // shared with sdk
	access       map[string]access       // by tool
	drain        time.Duration
	heartbeat    time.Duration
}

// New returns an empty server. instructions, which may be empty, is shown to
// the model by clients that support it.
func New(name, instructions string) *Server {
	s := &Server{
		name: name, instructions: instructions, capabilities: &mcp.ServerCapabilities{},
		access: map[string]access{}, drain: DrainTimeout, heartbeat: heartbeat,
	}
	s.sdk = mcp.NewServer(&mcp.Implementation{Name: name, Version: Version},
		&mcp.ServerOptions{Instructions: instructions, Capabilities: s.capabilities})
	s.sdk.AddReceivingMiddleware(s.recoverPanics, s.answerDiscover)
	return s
}

// AddPrompt offers a prompt.
func (s *Server) AddPrompt(p *mcp.Prompt, h mcp.PromptHandler) {
	s.capabilities.Prompts = &mcp.PromptCapabilities{}
	s.sdk.AddPrompt(p, h)
}

// AddResource offers a resource.
func (s *Server) AddResource(r *mcp.Resource, h mcp.ResourceHandler) {
	s.capabilities.Resources = &mcp.ResourceCapabilities{}
	s.sdk.AddResource(r, h)
}

// Main runs s on stdin and stdout. It returns after the end of input, SIGINT,
// SIGTERM or SIGHUP. If a stream fails, it exits with status 1.
func Main(s *Server) {
	if os.Getenv("GOMEMLIMIT") == "" {
		debug.SetMemoryLimit(softMemoryLimit)
	}
	// With SIGPIPE caught, a vanished client is a write error, and handlers
	// get to clean up. Ignoring the signal instead would pass on to children.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	err := s.Run(ctx, os.Stdin, os.Stdout)
	stop()
	if err != nil {
		fmt.Fprintf(os.Stderr, "%s: %v\n", s.name, err)
		os.Exit(1)
	}
}

// Run serves one client until in ends, ctx ends or a stream fails; only the
// last is an error. It then cancels the calls that are still running, and waits
// briefly for them. A read of in may still be outstanding when it returns.
func (s *Server) Run(ctx context.Context, in io.Reader, out io.Writer) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	c := newConn(s, out, stop)
	defer c.Close()
	if _, err := s.sdk.Connect(context.WithoutCancel(ctx), c, nil); err != nil {
		return err
	}
	read := make(chan error, 1)
	go func() { read <- c.readLines(ctx, in) }()
	var err error
	select {
	case err = <-read:
		c.waitIdle(ctx, s.drain)
	case <-ctx.Done():
	}
	go c.cancelAll()
	c.waitIdle(context.Background(), cancelGrace)
	if err != nil {
		return fmt.Errorf("reading requests: %w", err)
	}
	return c.failure()
}

// answerDiscover keeps server/discover from the SDK, which would count it as
// the handshake and refuse the initialize that a client sends when its probe
// has timed out during a slow start.
func (s *Server) answerDiscover(next mcp.MethodHandler) mcp.MethodHandler {
	return func(ctx context.Context, method string, req mcp.Request) (mcp.Result, error) {
		if method != "server/discover" {
			return next(ctx, method, req)
		}
		return &mcp.DiscoverResult{
			Cacheable:         mcp.Cacheable{CacheScope: "public"},
			SupportedVersions: mcp.SupportedProtocolVersions(),
			Capabilities:      s.capabilities,
			Instructions:      s.instructions,
		}, nil
	}
}

func (s *Server) recoverPanics(next mcp.MethodHandler) mcp.MethodHandler {
	return func(ctx context.Context, method string, req mcp.Request) (res mcp.Result, err error) {
		defer func() {
			p := recover()
			if p == nil {
				return
			}
			fmt.Fprintf(os.Stderr, "%s: panic in %s: %v\n%s", s.name, method, p, debug.Stack())
			msg := fmt.Sprintf("internal error in the %s server: %v", s.name, p)
			if method == "tools/call" {
				res, err = failure(msg), nil
			} else {
				res, err = nil, &jsonrpc.Error{Code: jsonrpc.CodeInternalError, Message: msg}
			}
		}()
		return next(ctx, method, req)
	}
}
