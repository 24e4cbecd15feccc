package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strings"
	"time"

	"github.com/tidwall/gjson"
)

const (
	codeNoMethod       = -32601
	codeBadParams      = -32602
	codeInternal       = -32603
	codeHeaderMismatch = -32020
	// codeLogin is the bridge's own. The launcher knows it too.
	codeLogin = 401
)

// A refusal is a response whose status is not 2xx.
type refusal struct {
	status    int
	body      string
	challenge string
	fromGate  bool
}

func readRefusal(response *http.Response) *refusal {
	defer time.AfterFunc(noticeTimeout, func() { _ = response.Body.Close() }).Stop()
	defer response.Body.Close()
	body, _ := io.ReadAll(io.LimitReader(response.Body, 64<<10))
	r := &refusal{
		status: response.StatusCode, challenge: strings.Join(response.Header.Values("WWW-Authenticate"), ", "),
		fromGate: response.Header.Get("Mcp-Box-Gate") != "",
	}
	if mediaType(response) != "text/html" {
		r.body = strings.TrimSpace(string(body))
	}
	return r
}

func (r *refusal) Error() string {
	text := fmt.Sprintf("it answered %d %s", r.status, http.StatusText(r.status))
	if r.body != "" {
		text += fmt.Sprintf(": %.300s", strings.Join(strings.Fields(r.body), " "))
	}
	if r.status == http.StatusNotFound || r.status == http.StatusMethodNotAllowed {
		text += "; check the URL"
	}
	return text
}

// rpcError returns the JSON-RPC error in the body, if there is one.
func (r *refusal) rpcError() gjson.Result {
	e := gjson.Get(r.body, "error")
	if e.Get("code").Type != gjson.Number || e.Get("message").Type != gjson.String || !json.Valid([]byte(r.body)) {
		return gjson.Result{}
	}
	return e
}

func (r *refusal) code() int64 { return r.rpcError().Get("code").Int() }

func (r *refusal) isModern() bool { return -32022 <= r.code() && r.code() <= codeHeaderMismatch }

func (r *refusal) wantsScope() bool {
	return r.status == http.StatusForbidden && strings.Contains(r.challenge, "insufficient_scope")
}

func isLoginWanted(err error) bool {
	r, refused := errors.AsType[*refusal](err)
	return refused && (r.status == http.StatusUnauthorized || r.wantsScope())
}

// isFinal reports whether the same request would be refused again.
func isFinal(err error) bool {
	r, refused := errors.AsType[*refusal](err)
	return refused && (r.status < 500 || r.status == http.StatusNotImplemented) &&
		r.status != http.StatusConflict && r.status != http.StatusTooManyRequests
}

// keepsMethod reports whether a redirect says that the request has not been carried out.
func (r *refusal) keepsMethod() bool {
	return r.status == http.StatusTemporaryRedirect || r.status == http.StatusPermanentRedirect
}

// lostPattern has the words of the servers that answer an unknown session with a 400, where the standard has 404.
var lostPattern = regexp.MustCompile(`(?i)session ?id|(invalid|unknown|no valid) session|session (not found|expired)|not initialized`)

// isLostBy reports whether an error means that the server has forgotten the session.
func (s *session) isLostBy(err error) bool {
	r, refused := errors.AsType[*refusal](err)
	if !refused || s.id == "" && s.postTo == nil || r.code() == codeNoMethod || r.code() == codeBadParams {
		return false
	}
	return r.status == http.StatusNotFound || r.status == http.StatusBadRequest && lostPattern.MatchString(r.body)
}

// scopePattern takes only what is safe between single quotes, since the user will run it.
var scopePattern = regexp.MustCompile(`(?:^|[ ,])scope="([\w:./*@+=][\w:./*@+= -]{0,999})"`)

// explain returns the JSON-RPC error for a request that got no answer.
func (b *bridge) explain(m *message, err error) string {
	code, text := codeInternal, fmt.Sprintf("mcp-box: the request to %s failed: %v", b.endpoint.Host, err)
	switch r, refused := errors.AsType[*refusal](err); {
	case !refused:
	case r.fromGate:
		text = r.body
	case isLoginWanted(r) && b.login == "":
		text += "; check the token in its Authorization header"
	case isLoginWanted(r) && b.keyHeader != "" && r.challenge == "":
		text += "; check the key in its " + b.keyHeader + " header"
	case isLoginWanted(r):
		command, wants := b.login, "a login"
		if r.wantsScope() {
			wants = "a login that allows more"
		}
		if scope := scopePattern.FindStringSubmatch(r.challenge); scope != nil && m.method != "initialize" {
			command += " --scope '" + scope[1] + "'"
		}
		code = codeLogin
		text = fmt.Sprintf("mcp-box: %s needs %s. The user can run `%s`, then try again.", b.endpoint.Host, wants, command)
		if r.challenge == "" {
			text += " If it takes a key instead, give that with --header."
		}
	case r.rpcError().Exists():
		return r.rpcError().Raw
	}
	encoded, _ := json.Marshal(map[string]any{"code": code, "message": text})
	return string(encoded)
}
