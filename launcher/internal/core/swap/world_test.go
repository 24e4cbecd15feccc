package swap

import (
	"bufio"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/lowcache/mcp-box/launcher/internal/core/audit"
	"github.com/lowcache/mcp-box/launcher/internal/core/mask"
	"github.com/lowcache/mcp-box/launcher/internal/core/policy"
)

const (
	secretPart = "Zq7/Rk2+Wm9xTb4Lc8Hd"
	secret     = "ghp_" + secretPart
)

// A world is a swapper between a test, which plays the sandbox, and one host on loopback that every name leads to.
type world struct {
	testing.TB
	*Swapper
	host    *httptest.Server
	policy  atomic.Pointer[policy.Policy]
	diverts map[string]func(net.Conn)
	standIn string
	full    atomic.Bool // the audit log's disk

	mu      sync.Mutex
	records string
}

// newWorld's host has a certificate for example.com, unless it is plain.
func newWorld(t testing.TB, request policy.Request, plain bool, handler http.HandlerFunc, change ...func(*Config)) *world {
	w := &world{TB: t, host: httptest.NewUnstartedServer(handler), diverts: map[string]func(net.Conn){}}
	w.host.EnableHTTP2, w.host.Config.ErrorLog = true, silent
	p, _, err := policy.Resolve(request)
	if err != nil {
		t.Fatal(err)
	}
	w.policy.Store(&p)
	config := Config{
		Policy: p, Values: map[string]string{"KEY": secret}, Gate: w, Audit: w, Mask: &mask.Masker{}, Warnf: func(string, ...any) {},
	}
	if plain {
		w.host.Start()
	} else {
		w.host.TLS = &tls.Config{NextProtos: []string{"h2", "http/1.1"}}
		w.host.StartTLS()
		config.Roots = pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: w.host.Certificate().Raw})
	}
	for _, f := range change {
		f(&config)
	}
	if w.Swapper, err = New(config); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { w.Close(); w.host.CloseClientConnections(); w.host.Close() })
	w.standIn = w.Swapper.standIn("KEY")
	return w
}

func forExample(place string) policy.Request {
	return policy.Request{Flags: policy.Grants{AllowHosts: []string{"example.com"}, SecretsFor: []string{"KEY=example.com" + place}}}
}

func (w *world) Divert(name string, port uint16, serve func(net.Conn)) {
	w.diverts[fmt.Sprint(name, ":", port)] = serve
}

func (w *world) Named(name string, port uint16) (policy.Host, bool) {
	return w.policy.Load().Named(name, port)
}

func (w *world) Dial(context.Context, string, uint16) (net.Conn, error) {
	return net.Dial("tcp", w.host.Listener.Addr().String())
}

func (w *world) Record(event string, fields audit.Fields) error {
	if w.full.Load() {
		return errors.New("the disk is full")
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.records += fmt.Sprintln(event, fields)
	return nil
}

func (w *world) recorded() string {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.records
}

// connect is a connection of the sandbox's.
func (w *world) connect(address string) *net.TCPConn {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		w.Fatal(err)
	}
	defer l.Close()
	ours, _ := net.Dial("tcp", l.Addr().String())
	theirs, err := l.Accept()
	if err != nil {
		w.Fatal(err)
	}
	go w.diverts[address](theirs)
	return ours.(*net.TCPConn)
}

func (w *world) trust(name string) *tls.Config {
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(w.Issuer())
	return &tls.Config{RootCAs: roots, ServerName: name}
}

func (w *world) client(http2 bool) *http.Transport {
	transport := &http.Transport{
		TLSClientConfig: w.trust(""), ForceAttemptHTTP2: http2, DisableCompression: true,
		DialContext: func(_ context.Context, _, address string) (net.Conn, error) { return w.connect(address), nil },
	}
	w.Cleanup(transport.CloseIdleConnections)
	return transport
}

// raw sends text, in which <key> is the stand-in, and returns the whole of one response.
func (w *world) raw(conn net.Conn, text string) string {
	text = strings.NewReplacer("\n", "\r\n", "<key>", w.standIn).Replace(text)
	if _, err := io.WriteString(conn, text); err != nil {
		return err.Error()
	}
	var all strings.Builder
	response, err := http.ReadResponse(bufio.NewReader(io.TeeReader(conn, &all)), nil)
	if err == nil {
		_, err = io.Copy(io.Discard, response.Body)
	}
	return fmt.Sprint(all.String(), err)
}

func (w *world) overTLS(text string) string {
	conn := tls.Client(w.connect("example.com:443"), w.trust("example.com"))
	defer conn.Close()
	return w.raw(conn, text)
}

// places names each part of a request that holds the real value.
func places(r *http.Request) (found []string) {
	body, _ := io.ReadAll(r.Body)
	user, password, _ := r.BasicAuth()
	parts := map[string]string{"path": r.URL.Path, "body": string(body), "basic": user + password, "trailer": fmt.Sprint(r.Trailer)}
	for name, values := range r.Header {
		parts[name] = strings.Join(values, "")
	}
	for name, values := range r.URL.Query() {
		parts["?"+name] = strings.Join(values, "")
	}
	for name, text := range parts {
		if strings.Contains(text, secretPart) {
			found = append(found, name)
		}
	}
	return found
}

func tellPlaces(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, "real in ", places(r)) }

func want(t testing.TB, got string, phrases ...string) {
	t.Helper()
	for _, phrase := range phrases {
		if !strings.Contains(got, phrase) {
			t.Errorf("want %q in: %.2000s", phrase, got)
		}
	}
	if strings.Contains(got, secretPart[:6]) {
		t.Errorf("the real value came back: %.2000s", got)
	}
}
