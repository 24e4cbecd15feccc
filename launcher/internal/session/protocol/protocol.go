// Package protocol makes and edits MCP messages, for what stands in front of a filter. Values are JSON text.
package protocol

import (
	"cmp"
	"errors"
	"strings"
	"unicode/utf8"

	"github.com/tidwall/gjson"

	"github.com/lowcache/mcp-box/launcher/internal/core/filter"
	"github.com/lowcache/mcp-box/launcher/internal/core/mask"
	"github.com/lowcache/mcp-box/launcher/internal/core/rpc"
)

// Methods that more than one package acts on.
const (
	Initialize   = "initialize"
	Initialized  = "notifications/initialized"
	Discover     = "server/discover"
	Ping         = "ping"
	SetLevel     = "logging/setLevel"
	Subscribe    = "resources/subscribe"
	Unsubscribe  = "resources/unsubscribe"
	Listen       = "subscriptions/listen"
	Acknowledged = "notifications/subscriptions/acknowledged"
	Progress     = "notifications/progress"
)

// Keys of _meta in the modern era, which has no handshake.
const (
	MetaVersion      = "io.modelcontextprotocol/protocolVersion"
	MetaCapabilities = "io.modelcontextprotocol/clientCapabilities"
	MetaClient       = "io.modelcontextprotocol/clientInfo"
	MetaServer       = "io.modelcontextprotocol/serverInfo"
	MetaLevel        = "io.modelcontextprotocol/logLevel"
	MetaSubscription = "io.modelcontextprotocol/subscriptionId"
)

// CodeVersion is the error for a modern revision that the server does not speak.
const CodeVersion = -32022

// Modern is the revision that has no handshake.
const Modern = "2026-07-28"

// WithHandshake are the earlier revisions, the newest first.
var WithHandshake = []string{"2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05"}

// A List is one of the four kinds of thing that a server lists.
type List struct {
	Method, Key string // of the request, and of the array in its result
	Capability  string
}

// Lists are all of them.
var Lists = []List{
	{"tools/list", "tools", "tools"},
	{"prompts/list", "prompts", "prompts"},
	{"resources/list", "resources", "resources"},
	{"resources/templates/list", "resourceTemplates", "resources"},
}

// ListOf returns the list that a method asks for.
func ListOf(method string) (List, bool) {
	for _, l := range Lists {
		if l.Method == method {
			return l, true
		}
	}
	return List{}, false
}

// Changed is the notification that the list is no longer what it was.
func (l List) Changed() string { return "notifications/" + l.Capability + "/list_changed" }

// Topic is how a modern client asks for that notification.
func (l List) Topic() string { return l.Capability + "ListChanged" }

// Quote returns a string as JSON.
func Quote(s string) string { return mask.Quote(s) }

// Request returns one; with no id it is a notification.
func Request(id, method, params string) string {
	if id != "" {
		id = `"id":` + id + ","
	}
	return `{"jsonrpc":"2.0",` + id + `"method":` + Quote(method) + `,"params":` + cmp.Or(params, "{}") + "}"
}

// An Answer is a response without its id. One of its members is empty.
type Answer struct{ Result, Error string }

// AnswerIn returns the answer in a response.
func AnswerIn(m rpc.Envelope) Answer {
	if failure := m.Members.Get("error"); failure.Type != gjson.Null || !m.Members.Get("result").Exists() {
		return Answer{Error: failure.Raw}
	}
	return Answer{Result: m.Members.Get("result").Raw}
}

// ours starts the message of each error that the launcher makes.
const ours = "mcp-box: "

// Failure returns an error of the launcher's own.
func Failure(code int, text string) Answer {
	return Answer{Error: gjson.Get(rpc.ErrorReply("", code, text), "error").Raw}
}

// WithoutEngine marks an error as one that will pass when the engine is up.
func (a Answer) WithoutEngine() Answer {
	return Answer{Error: Set(a.Error, `{"engine":"down"}`, "data")}
}

// LacksEngine reports whether it has that mark.
func (a Answer) LacksEngine() bool {
	return !a.Refused() && Get(a.Error, "data", "engine").Str == "down"
}

// CodeLogin is the error code of a bridge whose server wants a login.
const CodeLogin = 401

// WantsLogin reports whether it has that code.
func (a Answer) WantsLogin() bool { return gjson.Get(a.Error, "code").Int() == CodeLogin }

// Complaint is the message of an error.
func (a Answer) Complaint() string {
	return strings.TrimPrefix(gjson.Get(a.Error, "message").Str, ours)
}

// Refused reports whether the server itself gave an error, which it would give again.
func (a Answer) Refused() bool {
	return a.Error != "" && !strings.HasPrefix(gjson.Get(a.Error, "message").Str, ours)
}

// To returns the response to a request.
func (a Answer) To(id string) string {
	if a.Error != "" {
		return `{"jsonrpc":"2.0","id":` + id + `,"error":` + a.Error + "}"
	}
	return `{"jsonrpc":"2.0","id":` + id + `,"result":` + a.Result + "}"
}

// Get follows keys through objects.
func Get(object string, keys ...string) gjson.Result {
	value := gjson.Parse(object)
	for _, key := range keys {
		if !value.IsObject() {
			return gjson.Result{}
		}
		value = value.Get(gjson.Escape(key))
	}
	return value
}

// Set returns object with a value at the end of keys, or without one there if value is empty. On the way it drops
// each key that some parser would take for the one that it sets. What is not an object counts as an empty one.
func Set(object, value string, keys ...string) string {
	if len(keys) > 1 {
		inner := Get(object, keys[0])
		if value == "" && !inner.IsObject() {
			return object
		}
		value = Set(inner.Raw, value, keys[1:]...)
	}
	var members []string
	if parsed := gjson.Parse(object); parsed.IsObject() {
		parsed.ForEach(func(key, old gjson.Result) bool {
			if name, _, _ := strings.Cut(key.Str, "\x00"); rpc.Fold(name) != rpc.Fold(keys[0]) {
				members = append(members, key.Raw+":"+old.Raw)
			} else if value != "" {
				members, value = append(members, Quote(keys[0])+":"+value), ""
			}
			return true
		})
	}
	if value != "" {
		members = append(members, Quote(keys[0])+":"+value)
	}
	return "{" + strings.Join(members, ",") + "}"
}

// Change replaces the value at the end of keys, if there is one.
func Change(object string, change func(gjson.Result) string, keys ...string) string {
	if old := Get(object, keys...); old.Exists() {
		return Set(object, change(old), keys...)
	}
	return object
}

// Normal is the same for two spellings of one value, unless that is huge or ambiguous.
func Normal(value string) string {
	if normal, err := filter.Canonical(value); err == nil {
		return normal
	}
	return value
}

// Identity returns the part of a modern request's _meta that says who asks. It is empty in the other era.
func Identity(params string) (meta string) {
	all := Get(params, "_meta").Raw
	if !Get(all, MetaVersion).Exists() {
		return ""
	}
	for _, key := range []string{MetaVersion, MetaCapabilities, MetaClient} {
		meta = Set(meta, Get(all, key).Raw, key)
	}
	return meta
}

// Line makes a message of one request, notification or response.
func Line(message string) rpc.Message { return rpc.Message{Text: rpc.AsLine(message)} }

// A Member is one message of a line, with what is wrong with it, if anything.
type Member struct {
	rpc.Envelope
	Malformed error
}

// Params returns those of a request or a notification.
func (m Member) Params() string { return m.Members.Get("params").Raw }

// IsRequest reports whether the sender waits for an answer.
func (m Member) IsRequest() bool { return m.ID.Exists() && !m.Response }

// Read returns the members of a line. One that cannot be read has a single member, which is malformed.
func Read(line rpc.Message) (members []Member, batch bool) {
	if line.TooLong() {
		return []Member{{line.Remains(), rpc.ErrTooLong}}, false
	}
	values, batch, err := rpc.Split(line.Text)
	if err != nil {
		return []Member{{Malformed: err}}, false
	}
	for _, value := range values {
		m, err := rpc.Read(value)
		members = append(members, Member{m, err})
	}
	return members, batch
}

// ErrNotUTF8 is what ReadClient finds that Read does not.
var ErrNotUTF8 = errors.New("the line is not UTF-8")

// ReadClient is Read for a client's line. The filter would refuse one that is not UTF-8 without saying which request that was.
func ReadClient(line rpc.Message) (members []Member, batch bool) {
	members, batch = Read(line)
	if !utf8.ValidString(line.Text) {
		for i := range members {
			members[i].Malformed = ErrNotUTF8
		}
	}
	return members, batch
}

// Edit returns a line with what change makes of each member, which it drops by returning "".
// A line in which nothing changes keeps its bytes.
func Edit(line rpc.Message, change func(Member) string) (edited rpc.Message, any bool) {
	members, batch := Read(line)
	var kept []string
	changed := false
	for _, m := range members {
		raw := change(m)
		changed = changed || raw != m.Raw
		if raw != "" {
			kept = append(kept, raw)
		}
	}
	if !changed {
		return line, true
	}
	return rpc.Message{Text: rpc.Join(kept, batch)}, len(kept) > 0
}
