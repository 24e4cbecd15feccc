package web

import (
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"mime"
	"net/http"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/tidwall/gjson"

	"github.com/lowcache/mcp-box/launcher/internal/core/rpc"
	"github.com/lowcache/mcp-box/launcher/internal/session/protocol"
	"github.com/lowcache/mcp-box/launcher/internal/state"
)

const (
	versionHeader = "Mcp-Protocol-Version"
	codeHeaders   = -32020   // they do not match the body
	maxUnread     = 64 << 20 // bytes that a session has not taken yet
)

// A body is the messages of one POST.
type body struct {
	line    rpc.Message
	members []protocol.Member
	batch   bool
}

// parseBody makes one line of JSON that may have several.
func parseBody(text string) (b body, err error) {
	text = strings.TrimPrefix(text, "\ufeff")
	b.line = protocol.Line(strings.NewReplacer("\r", " ", "\n", " ").Replace(text))
	b.members, b.batch = protocol.Read(b.line)
	for _, m := range b.members {
		if m.Malformed != nil {
			return b, m.Malformed
		}
	}
	if !gjson.Valid(text) || !utf8.ValidString(text) { // a line ending may have been inside a string
		return b, errors.New("it is not one JSON value in UTF-8")
	}
	return b, nil
}

func (s *Server) post(w http.ResponseWriter, r *http.Request, key linkKey) {
	if kind, _, _ := mime.ParseMediaType(r.Header.Get("Content-Type")); kind != "application/json" {
		refuse(w, http.StatusUnsupportedMediaType, "the body is not JSON; send Content-Type: application/json")
		return
	}
	data, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxBody))
	if errors.As(err, new(*http.MaxBytesError)) {
		refuse(w, http.StatusRequestEntityTooLarge,
			fmt.Sprintf("the body is over the limit of %d MiB; send less at once", maxBody>>20))
		return
	} else if errors.Is(err, errBusy) {
		refuseBusy(w)
		return
	}
	b, malformed := parseBody(string(data))
	if err = errors.Join(err, malformed); err != nil {
		respond(w, http.StatusBadRequest,
			rpc.ErrorReply("", rpc.CodeParse, "the body is ambiguous or malformed: "+err.Error()))
		return
	}
	l := s.linkFor(w, r, key, b)
	if l == nil {
		return
	}
	defer l.release()
	if l.pipe.Unread() > maxUnread {
		refuse(w, http.StatusTooManyRequests, "too much is waiting for this session's server; let it answer first")
		return
	}
	out, err := l.put(b, acceptsEvents(r))
	switch {
	case err != nil:
		refuse(w, http.StatusBadRequest, err.Error())
	case out == nil:
		w.WriteHeader(http.StatusAccepted)
	default:
		l.stream(w, r, out)
	}
}

func acceptsEvents(r *http.Request) bool {
	return strings.Contains(strings.Join(r.Header.Values("Accept"), ","), "text/event-stream")
}

// linkFor returns the session that a POST belongs to, or answers it.
func (s *Server) linkFor(w http.ResponseWriter, r *http.Request, key linkKey, b body) *link {
	first, version := b.members[0], r.Header.Get(versionHeader)
	identity := protocol.Identity(first.Params())
	opens := first.Method == protocol.Initialize && first.IsRequest() && !b.batch
	switch {
	case opens:
		key.id = ""
	case key.id != "" && version != "" && !slices.Contains(protocol.WithHandshake, version):
		refuse(w, http.StatusBadRequest, "a session has one of the versions "+strings.Join(protocol.WithHandshake, ", "))
		return nil
	case key.id != "":
		return s.find(w, key)
	case version == protocol.Modern && !b.batch && !first.IsRequest():
		w.WriteHeader(http.StatusAccepted) // in this era only the end of its stream cancels a request
		return nil
	case identity == "" || b.batch || !first.IsRequest():
		refuse(w, http.StatusBadRequest, "the request has no session; send initialize first, and then its "+sessionHeader)
		return nil
	default:
		if err := checkHeaders(r.Header, first); err != nil {
			respond(w, http.StatusBadRequest, rpc.ErrorReply(first.ID.Raw, codeHeaders, err.Error()))
			return nil
		}
		key.identity = state.Hash(protocol.Normal(identity))
	}
	l, err := s.open(key)
	if err != nil {
		w.Header().Set("Retry-After", fmt.Sprint(int(evictAfter/time.Second)))
		refuse(w, http.StatusTooManyRequests, err.Error())
	} else if opens {
		w.Header().Set(sessionHeader, l.id)
	}
	return l
}

// checkHeaders holds a modern request to what a proxy in front of us may have judged it by.
func checkHeaders(header http.Header, m protocol.Member) error {
	want := [][2]string{{versionHeader, protocol.Get(m.Params(), "_meta", protocol.MetaVersion).Str},
		{"Mcp-Method", m.Method}}
	named := map[string]string{rpc.MethodCall: "name", "prompts/get": "name", "resources/read": "uri"}
	if key := named[m.Method]; key != "" {
		if _, err := rpc.ReadObject(m.Members.Get("params"), key); err != nil {
			return err
		}
		want = append(want, [2]string{"Mcp-Name", protocol.Get(m.Params(), key).Str})
	}
	for _, pair := range want {
		got := header.Get(pair[0])
		if encoded, ok := strings.CutPrefix(got, "=?base64?"); ok {
			decoded, _ := base64.StdEncoding.DecodeString(strings.TrimSuffix(encoded, "?="))
			got = string(decoded)
		}
		if got != pair[1] || len(header.Values(pair[0])) != 1 {
			return fmt.Errorf("the header %s is missing, or does not match the body", pair[0])
		}
	}
	return nil
}
