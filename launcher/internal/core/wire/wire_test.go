package wire

import (
	"bytes"
	"errors"
	"io"
	"net"
	"syscall"
	"testing"
	"testing/iotest"
)

type stream struct {
	io.Reader
	io.Writer
}

func (stream) Close() error { return nil }

func TestPingsAreRefusedButNotDataThatLooksLikeOne(t *testing.T) {
	ping := []byte{0, typePing, 0, 1, 0, 0, 0, 0, 0, 0, 0, 0}
	data := append([]byte{0, typeData, 0, 0, 0, 0, 0, 1, 0, 0, 0, headerSize}, ping...)
	read := func(said []byte) error {
		_, err := io.ReadAll(&framed{ReadWriteCloser: stream{Reader: iotest.HalfReader(iotest.OneByteReader(bytes.NewReader(said)))}})
		return err
	}
	if err := read(data); err != nil {
		t.Error(err)
	}
	if err := read(append(data, ping...)); !errors.Is(err, ErrProtocol) {
		t.Errorf("got %v", err)
	}
}

func tcpPair(t *testing.T) (a, b *net.TCPConn) {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer l.Close()
	dialled, _ := net.Dial("tcp", l.Addr().String())
	accepted, err := l.Accept()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _, _ = dialled.Close(), accepted.Close() })
	return dialled.(*net.TCPConn), accepted.(*net.TCPConn)
}

// spliced joins a client and a server as the guest and the gate do.
func spliced(t *testing.T) (client, server *net.TCPConn) {
	inside, outside := net.Pipe()
	guest, _ := Guest(inside)
	launcher, _ := Launcher(outside)
	t.Cleanup(func() { _, _ = guest.Close(), launcher.Close() })
	opened, _ := guest.OpenStream()
	accepted, _ := launcher.AcceptStream()
	client, near := tcpPair(t)
	far, server := tcpPair(t)
	go Splice(opened, near)
	go Splice(accepted, far)
	return client, server
}

func TestSpliceKeepsBothEndings(t *testing.T) {
	client, server := spliced(t)
	_, _ = server.Write([]byte("whole"))
	_ = server.CloseWrite()
	if got, err := io.ReadAll(client); string(got) != "whole" || err != nil {
		t.Errorf("after a half-close: %q, %v", got, err)
	}
	_, _ = client.Write([]byte("still open"))
	_ = client.Close()
	if got, err := io.ReadAll(server); string(got) != "still open" || err != nil {
		t.Errorf("the other way: %q, %v", got, err)
	}

	client, server = spliced(t)
	Reset(server)
	if _, err := io.ReadAll(client); !errors.Is(err, syscall.ECONNRESET) {
		t.Errorf("after a reset: %v", err)
	}
}

func FuzzReceive(f *testing.F) {
	for _, message := range []any{Hello{Mounts: []Mount{{Path: "/"}}}, Event{Exit: &Exit{Status: 1}}, Event{Findings: &Findings{}}} {
		var buf bytes.Buffer
		_ = Send(&buf, message)
		f.Add(buf.Bytes())
	}
	f.Add([]byte{0, 0, 0, 2, 'h', 'i', 0, 0, 0, 0, 255, 255, 255, 255})
	f.Fuzz(func(t *testing.T, said []byte) {
		for _, message := range []any{&Hello{}, &Event{}, &Request{}} {
			r := bytes.NewReader(said)
			if _ = Receive(r, 100, message); len(said)-r.Len() > 104 {
				t.Fatal("read past the limit")
			}
		}
		ours, theirs := net.Pipe()
		go Splice(stream{bytes.NewReader(said), io.Discard}, theirs)
		if got, _ := io.ReadAll(ours); len(got) > len(said) {
			t.Fatalf("%d bytes became %d", len(said), len(got))
		}
	})
}

func FuzzFingerprint(f *testing.F) {
	f.Add("a secret", []byte("holds a secret"))
	f.Add("a secret", []byte("a secre"))
	f.Fuzz(func(t *testing.T, value string, text []byte) {
		if value != "" && FingerprintOf("KEY", value).IsIn(text) != bytes.Contains(text, []byte(value)) {
			t.Errorf("%q in %q", value, text)
		}
	})
}
