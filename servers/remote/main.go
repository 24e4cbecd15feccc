// Command mcp-box-remote carries MCP between its standard streams and a remote
// server, over Streamable HTTP of either era or the older SSE transport.
//
// It passes each message as it is. It speaks plain HTTP to the launcher's gate,
// which makes the TLS and adds the user's headers and login, so it holds no token.
package main

import (
	"bufio"
	"context"
	"flag"
	"io"
	"log"
	"net"
	"net/http"
	"net/url"
	"os"
	"os/signal"
	"syscall"
	"time"
)

const (
	maxMessage = 64 << 20 // as the launcher's
	// More calls wait. The other connections are for the client's answers, which a call may be waiting for.
	maxCalls       = 128
	maxConnections = 240
)

func main() {
	log.SetFlags(0)
	gate := flag.String("gate", "", "the HOST:PORT that leads to the server")
	key := flag.String("key", "", "the header in which the gate sends a key of the user's, if it sends one")
	login := flag.String("login", "", "the command that logs the user in, if a login would help")
	flag.Parse()
	endpoint, err := url.Parse(flag.Arg(0))
	if err != nil || flag.NArg() != 1 || *gate == "" {
		log.Fatal("this is the bridge to a remote server; start it with mcp-box run url:URL")
	}
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP)
	defer stop()
	b := newBridge(endpoint, through(*gate), *login, os.Stdout)
	b.keyHeader = *key
	b.serve(ctx, os.Stdin)
}

// through returns a transport that takes every request to one address, without TLS.
func through(address string) http.RoundTripper {
	dial := func(ctx context.Context, _, _ string) (net.Conn, error) {
		return (&net.Dialer{}).DialContext(ctx, "tcp4", address)
	}
	return &http.Transport{
		DialContext: dial, DialTLSContext: dial, MaxConnsPerHost: maxConnections, MaxIdleConnsPerHost: 16,
	}
}

// serve returns once the input has ended and its requests are answered, or ctx ends.
func (b *bridge) serve(ctx context.Context, input io.Reader) {
	finished := make(chan struct{})
	go func() {
		defer close(finished)
		queue := make(chan *message, 1024)
		go b.readClient(input, queue)
		for m := range queue {
			b.dispatch(m)
		}
		b.working.Wait()
	}()
	select {
	case <-finished:
	case <-ctx.Done():
	}
	farewell, cancel := context.WithTimeout(context.Background(), 800*time.Millisecond)
	defer cancel()
	b.endSession(farewell)
}

func (b *bridge) readClient(input io.Reader, queue chan<- *message) {
	defer close(queue)
	lines := bufio.NewScanner(input)
	lines.Buffer(nil, 2*maxMessage)
	for lines.Scan() {
		m := b.expect(lines.Text())
		if m.method == "" && len(m.calls) == 0 {
			// The server may want this answer before it gives one that the queue waits for.
			b.working.Go(func() { b.carry(m) })
		} else {
			queue <- m
		}
	}
}
