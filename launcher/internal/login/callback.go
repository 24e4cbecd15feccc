package login

import (
	"cmp"
	"context"
	"crypto/subtle"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/lowcache/mcp-box/launcher/internal/ui"
)

// patience is how long the user has to log in.
const patience = 10 * time.Minute

// A callback is where the browser comes back to.
type callback struct {
	address  string
	listener net.Listener
}

// listen takes a free port if it is given no redirect URI.
func listen(redirect string) (*callback, error) {
	u, err := url.Parse(cmp.Or(redirect, "http://127.0.0.1:0/callback"))
	if err != nil || u.Scheme != "http" || !isThisMachine(u.Hostname()) || u.Port() == "" {
		return nil, ui.Usagef("--redirect-uri must lead to this machine; write one such as http://localhost:8765/callback")
	}
	listener, err := net.Listen("tcp", net.JoinHostPort(strings.Replace(u.Hostname(), "localhost", "127.0.0.1", 1), u.Port()))
	if err != nil {
		return nil, fmt.Errorf("cannot wait for the browser: %w; free that port, or choose another with --redirect-uri", err)
	}
	return &callback{cmp.Or(redirect, "http://"+listener.Addr().String()+"/callback"), listener}, nil
}

func (c *callback) close() { _ = c.listener.Close() }

// await returns the first answer that has our nonce. Any page can send the browser here, so all others are passed over.
func (c *callback) await(ctx context.Context, nonce string, pasted <-chan string) (url.Values, error) {
	isOurs := func(query url.Values) bool {
		isAnswer := query.Get("code") != "" || query.Get("error") != ""
		return isAnswer && subtle.ConstantTimeCompare([]byte(query.Get("state")), []byte(nonce)) == 1
	}
	answers := make(chan url.Values, 1)
	server := &http.Server{ReadHeaderTimeout: time.Minute, Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !isOurs(r.URL.Query()) {
			http.Error(w, "This is not the answer that mcp-box is waiting for.", http.StatusBadRequest)
			return
		}
		text := "You can close this tab, and go back to mcp-box.\n"
		if r.URL.Query().Get("error") != "" {
			text = "The login was refused. " + text
		}
		w.Header().Set("Content-Length", fmt.Sprint(len(text)))
		fmt.Fprint(w, text)
		_ = http.NewResponseController(w).Flush()
		select {
		case answers <- r.URL.Query():
		default:
		}
	})}
	go func() { _ = server.Serve(c.listener) }()
	defer server.Close()
	for late := time.After(patience); ; {
		select {
		case answer := <-answers:
			return answer, nil
		case line := <-pasted:
			if u, err := url.Parse(strings.TrimSpace(line)); err == nil && isOurs(u.Query()) {
				return u.Query(), nil
			}
			ui.Warnf("that is not the address that this login ended at; it starts with %s", c.address)
		case <-late:
			return nil, errors.New("the browser did not come back in ten minutes; " +
				"if its page did not know the client, run mcp-box logout, and then try again")
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
	}
}
