package kube

import (
	"context"
	"errors"
	"io"
	"net"
	"net/url"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tidwall/gjson"
	"golang.org/x/net/websocket"

	"github.com/lowcache/mcp-box/launcher/internal/core/wire"
)

// Each message of an exec starts with the number of its channel.
const stdin, stdout, stderr, outcome = 0, 1, 2, 3

// A stream is the guest's input and output. It is that of an exec, since a node logs what a container itself writes.
type stream struct {
	conn   net.Conn
	socket *websocket.Conn
	unread []byte
	// lost means that the far end closed it or fell silent, and silent which.
	lost, silent, closed atomic.Bool

	mu   sync.Mutex
	said []byte // on stderr, or by the cluster
}

// exec returns once the guest has spoken.
func (c *Cluster) exec(ctx context.Context, pod string, command ...string) (*stream, error) {
	query := url.Values{"container": {sandbox}, "command": command, "stdin": {"1"}, "stdout": {"1"}, "stderr": {"1"}}
	config, err := websocket.NewConfig("ws://localhost"+c.path("pods/"+pod+"/exec?"+query.Encode()), "http://localhost")
	if err != nil {
		return nil, err
	}
	config.Protocol, config.Header = []string{"v4.channel.k8s.io"}, c.api.header()
	s := &stream{}
	if s.conn, err = c.api.dial(ctx); err != nil {
		return nil, err
	}
	defer context.AfterFunc(ctx, func() { _ = s.conn.Close() })()
	answer := &firstBytes{Conn: s.conn}
	if s.socket, err = websocket.NewClient(config, answer); err == nil {
		s.socket.MaxPayloadBytes = 1 << 20
		if err = s.fill(); err != nil && s.Stderr() != "" {
			err = errors.New(s.Stderr())
		}
	} else if errors.Is(err, websocket.ErrBadStatus) {
		err = answer.refusal()
	}
	if err != nil {
		_ = s.conn.Close()
		return nil, err
	}
	return s, nil
}

func (s *stream) fill() error {
	for len(s.unread) == 0 {
		var message []byte
		_ = s.conn.SetReadDeadline(time.Now().Add(wire.Silence))
		err := websocket.Message.Receive(s.socket, &message)
		switch {
		case err != nil:
			s.lost.Store(!s.closed.Load())
			s.silent.Store(errors.Is(err, os.ErrDeadlineExceeded))
			return io.EOF
		case len(message) < 2:
		case message[0] == stdout:
			s.unread = message[1:]
		case message[0] == stderr:
			s.note(message[1:])
		case message[0] == outcome:
			s.note([]byte(gjson.GetBytes(message[1:], "message").Str))
		}
	}
	return nil
}

func (s *stream) note(text []byte) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.said = append(s.said, text[:min(len(text), 4<<10-len(s.said))]...)
}

func (s *stream) Stderr() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return string(s.said)
}

func (s *stream) Read(p []byte) (int, error) {
	err := s.fill()
	n := copy(p, s.unread)
	s.unread = s.unread[n:]
	return n, err
}

func (s *stream) Write(p []byte) (int, error) {
	if err := websocket.Message.Send(s.socket, append([]byte{stdin}, p...)); err != nil {
		s.lost.Store(!s.closed.Load())
		return 0, err
	}
	return len(p), nil
}

// Close says no goodbye, which a cut connection would hold up.
func (s *stream) Close() error {
	s.closed.Store(true)
	return s.conn.Close()
}
