package kube

import (
	"bufio"
	"bytes"
	"cmp"
	"io"
	"net"
	"net/http"
	"time"

	"github.com/tidwall/gjson"
)

// firstBytes keeps the start of what it reads, since package websocket does not say why a handshake was refused.
type firstBytes struct {
	net.Conn
	kept []byte
}

func (f *firstBytes) Read(p []byte) (int, error) {
	n, err := f.Conn.Read(p)
	f.kept = append(f.kept, p[:min(n, 16<<10-len(f.kept))]...)
	return n, err
}

func (f *firstBytes) refusal() error {
	_ = f.SetReadDeadline(time.Now().Add(time.Second))
	response, err := http.ReadResponse(bufio.NewReader(io.MultiReader(bytes.NewReader(f.kept), f.Conn)), nil)
	if err != nil {
		return err
	}
	body, _ := io.ReadAll(io.LimitReader(response.Body, 2<<10))
	return refusal{response.StatusCode, cmp.Or(gjson.GetBytes(body, "message").Str, string(bytes.TrimSpace(body)), response.Status)}
}
