package wire

import (
	"encoding/binary"
	"io"
	"net"
	"sync"
	"sync/atomic"
)

// A connection's buffers start small and grow once it proves busy, so that
// hundreds of idle ones cost little.
const (
	smallChunk = 4 << 10
	largeChunk = 64 << 10
)

// Splice carries conn over stream until both directions end, and closes both.
//
// yamux can close a stream but not reset it, and TCP needs two endings. So data
// travels in chunks that start with their length: an empty chunk is a
// half-close, and closing the stream ends the connection, with a reset if no
// half-close came first.
func Splice(stream io.ReadWriteCloser, conn net.Conn) {
	var halves atomic.Int32
	endHalf := func() {
		if halves.Add(1) == 2 {
			_ = stream.Close()
		}
	}
	var sending sync.WaitGroup
	sending.Go(func() {
		if !sendChunks(stream, conn) {
			_ = stream.Close()
		}
		endHalf()
	})
	if !receiveChunks(stream, conn, sync.OnceFunc(endHalf)) {
		Reset(conn)
	}
	_ = conn.Close()
	_ = stream.Close()
	sending.Wait()
}

// Reset closes conn so that its peer sees a failure, not a complete answer.
func Reset(conn net.Conn) {
	if tcp, ok := conn.(*net.TCPConn); ok {
		_ = tcp.SetLinger(0)
	}
	_ = conn.Close()
}

// sendChunks reports whether conn ended with a half-close.
func sendChunks(stream io.Writer, conn io.Reader) bool {
	buf := make([]byte, smallChunk)
	send := func(n int) bool {
		binary.BigEndian.PutUint32(buf, uint32(n))
		_, err := stream.Write(buf[:4+n])
		return err == nil
	}
	for {
		n, err := conn.Read(buf[4:])
		if n > 0 && !send(n) {
			return false
		}
		if err != nil {
			return err == io.EOF && send(0)
		}
		if 4+n == len(buf) && len(buf) < largeChunk {
			buf = make([]byte, largeChunk)
		}
	}
}

// receiveChunks reads stream to its end, and reports whether it saw a
// half-close. It calls done once nothing more can be delivered.
func receiveChunks(stream io.Reader, conn net.Conn, done func()) (clean bool) {
	buf := make([]byte, smallChunk)
	for {
		if _, err := io.ReadFull(stream, buf[:4]); err != nil {
			return clean
		}
		n := int(binary.BigEndian.Uint32(buf))
		switch {
		case n > largeChunk:
			return false
		case n > len(buf):
			buf = make([]byte, largeChunk)
		case n == 0:
			if half, ok := conn.(interface{ CloseWrite() error }); ok {
				_ = half.CloseWrite()
			}
			clean = true
			done()
			continue
		}
		if _, err := io.ReadFull(stream, buf[:n]); err != nil {
			return false
		}
		if _, err := conn.Write(buf[:n]); err != nil {
			done()
		}
	}
}
