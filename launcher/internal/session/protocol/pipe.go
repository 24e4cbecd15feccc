package protocol

import (
	"io"
	"sync"

	"github.com/lowcache/mcp-box/launcher/internal/core/rpc"
)

// A Pipe is the rpc.Conn that a server has to a client in this process.
type Pipe struct {
	deliver func(rpc.Message) error

	mu      sync.Mutex
	changed sync.Cond
	lines   []rpc.Message
	bytes   int
	closed  bool
}

// NewPipe returns a pipe that hands the server's messages to deliver, on the server's own goroutines.
func NewPipe(deliver func(rpc.Message) error) *Pipe {
	p := &Pipe{deliver: deliver}
	p.changed.L = &p.mu
	return p
}

// Put queues a message of the client's. It never waits.
func (p *Pipe) Put(m rpc.Message) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.closed {
		p.lines, p.bytes = append(p.lines, m), p.bytes+len(m.Text)
		p.changed.Broadcast()
	}
}

// Unread is how many bytes the server has yet to take.
func (p *Pipe) Unread() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.bytes
}

// AwaitUnread waits until that is at most limit, or the pipe is closed.
func (p *Pipe) AwaitUnread(limit int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for p.bytes > limit && !p.closed {
		p.changed.Wait()
	}
}

// Close ends the server's input, after what is queued.
func (p *Pipe) Close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.closed = true
	p.changed.Broadcast()
}

// Receive implements rpc.Conn.
func (p *Pipe) Receive() (rpc.Message, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for len(p.lines) == 0 {
		if p.closed {
			return rpc.Message{}, io.EOF
		}
		p.changed.Wait()
	}
	m := p.lines[0]
	p.lines[0], p.bytes = rpc.Message{}, p.bytes-len(m.Text)
	p.lines = p.lines[1:]
	p.changed.Broadcast()
	return m, nil
}

// Send implements rpc.Conn.
func (p *Pipe) Send(m rpc.Message) error { return p.deliver(m) }

// CloseSend implements rpc.Conn.
func (p *Pipe) CloseSend() error { return nil }
