// Package wire is the protocol between the launcher and the guest: yamux
// streams over the container's standard input and output.
//
// The guest opens every stream. The first three are control, stdio and stderr,
// in that order; each later one starts with a Request to the gate. The launcher
// trusts nothing that arrives, so every size and count here has a bound.
package wire

import (
	"encoding/binary"
	"errors"
	"io"
	"math"

	"github.com/hashicorp/yamux"
)

// MaxConnections is how many granted connections a sandbox may have open.
const MaxConnections = 512

// MaxStreams leaves room beside the connections for name look-ups and for
// streams that are closing. A guest that holds more is cut off.
const MaxStreams = MaxConnections + 256

// ErrProtocol reports a peer that does not speak this protocol.
var ErrProtocol = errors.New("the sandbox broke the stream protocol")

// Launcher returns the launcher's end of a session. Closing conn must unblock its reads.
func Launcher(conn io.ReadWriteCloser) (*yamux.Session, error) {
	return yamux.Server(&framed{ReadWriteCloser: conn}, config())
}

// Guest returns the guest's end of a session.
func Guest(conn io.ReadWriteCloser) (*yamux.Session, error) {
	return yamux.Client(&framed{ReadWriteCloser: conn}, config())
}

// config turns off every timer: a suspended laptop or a paused container must
// not end a session, and a dead peer shows as a closed pipe.
func config() *yamux.Config {
	c := yamux.DefaultConfig()
	c.EnableKeepAlive = false
	c.ConnectionWriteTimeout = math.MaxInt64
	c.StreamOpenTimeout = 0
	c.StreamCloseTimeout = 0
	c.LogOutput = io.Discard
	return c
}

// A yamux frame header is version, type, flags (2), stream (4) and length (4).
const (
	headerSize = 12
	typeData   = 0
	typePing   = 2
)

// FirstByte starts every frame, and so the guest's output. No text starts with it.
const FirstByte = 0

func bodySize(header []byte) int {
	if header[1] != typeData {
		return 0
	}
	return int(binary.BigEndian.Uint32(header[8:]))
}

// framed follows the frames that pass through a connection, for two reasons.
// It refuses pings, since yamux starts a goroutine for each without limit. And
// it joins each header to its body, since every write wakes three processes.
type framed struct {
	io.ReadWriteCloser
	header  []byte // of the frame being read
	unread  int    // bytes left in its body
	pending []byte // a header that waits for its body
}

func (f *framed) Read(p []byte) (int, error) {
	n, err := f.ReadWriteCloser.Read(p)
	for rest := p[:n]; len(rest) > 0; {
		if f.unread > 0 {
			skip := min(f.unread, len(rest))
			f.unread, rest = f.unread-skip, rest[skip:]
			continue
		}
		take := min(headerSize-len(f.header), len(rest))
		f.header, rest = append(f.header, rest[:take]...), rest[take:]
		if len(f.header) == headerSize {
			if f.header[1] == typePing {
				return 0, ErrProtocol
			}
			f.unread, f.header = bodySize(f.header), f.header[:0]
		}
	}
	return n, err
}

func (f *framed) Write(p []byte) (int, error) {
	if len(f.pending) == 0 {
		if len(p) == headerSize && bodySize(p) > 0 {
			f.pending = append(f.pending, p...)
			return len(p), nil
		}
		return f.ReadWriteCloser.Write(p)
	}
	frame := append(f.pending, p...)
	f.pending = frame[:0]
	if _, err := f.ReadWriteCloser.Write(frame); err != nil {
		return 0, err
	}
	return len(p), nil
}
