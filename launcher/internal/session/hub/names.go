package hub

import (
	"fmt"
	"regexp"
	"strings"
	"sync"

	"github.com/tidwall/gjson"

	"github.com/lowcache/mcp-box/launcher/internal/core/rpc"
	"github.com/lowcache/mcp-box/launcher/internal/session/protocol"
	"github.com/lowcache/mcp-box/launcher/internal/state"
)

const (
	separator = "__"
	uriScheme = "mcp-box://"
	// maxName leaves room for Claude Code's mcp__mcp-box__ within 64 characters, and for Cursor's limit of 60.
	maxName   = 50
	maxPrefix = 24
)

var (
	// A prefix has no separator in it, and does not end with part of one. So each name has just one owner.
	plainPrefix = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^[A-Za-z0-9]+([-_][A-Za-z0-9]+)*$`) })
	notPlain    = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`[^A-Za-z0-9]+`) })
	hashed      = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`--[0-9a-f]{6}$`) })
)

// withHash fits text in so many characters, and ends it in a way that no plain prefix does.
func withHash(text, original string, length int) string {
	return fmt.Sprintf("%.*s--%.6s", length-len("--123456"), text, state.Hash(original))
}

// prefixOf returns what stands for a server in names and URIs.
func prefixOf(server string) string {
	if len(server) <= maxPrefix && plainPrefix().MatchString(server) {
		return server
	}
	return withHash(notPlain().ReplaceAllString(server, "-"), server, maxPrefix)
}

// shownName returns what the client calls a tool or a prompt.
func shownName(prefix, own string) string {
	name := prefix + separator + state.Slug(own)
	if len(name) <= maxName && state.Slug(own) == own {
		return name
	}
	return withHash(name, own, maxName)
}

func splitURI(shown string) (prefix, own string) {
	if rest, ours := strings.CutPrefix(shown, uriScheme); ours {
		prefix, own, _ = strings.Cut(rest, "/")
	}
	return prefix, own
}

// claimURI puts the member's name in the URI that an object has at key.
func (m *member) claimURI(object, key string) string {
	return protocol.Set(object, protocol.Quote(uriScheme+m.prefix+"/"+protocol.Get(object, key).Str), key)
}

// claimText puts it before text that a user will read.
func (m *member) claimText(object string, keys ...string) string {
	return protocol.Change(object, func(text gjson.Result) string { return protocol.Quote(m.name + ": " + text.Str) },
		keys...)
}

// claimResult puts it in each resource and question of a result.
func (m *member) claimResult(method, result string) string {
	each := func(key string, change func(gjson.Result) string) {
		result = protocol.Change(result, func(array gjson.Result) string { return rpc.EditArray(array, change) }, key)
	}
	switch method {
	case rpc.MethodCall:
		each("content", m.claimBlock)
	case "resources/read":
		each("contents", func(resource gjson.Result) string { return m.claimURI(resource.Raw, "uri") })
	case "prompts/get":
		each("messages", func(message gjson.Result) string { return protocol.Change(message.Raw, m.claimBlock, "content") })
	}
	return protocol.Change(result, func(questions gjson.Result) (claimed string) {
		n := 0
		questions.ForEach(func(name, question gjson.Result) bool {
			method := question.Get("method").Str
			claimed = protocol.Set(claimed, `{"method":`+protocol.Quote(method)+`,"params":`+
				m.claimQuestion(method, question.Get("params").Raw)+"}", name.String())
			n++
			return n < maxQuestions
		})
		return claimed
	}, "inputRequests")
}

// claimError does that for the error that sends the user to a web page.
func (m *member) claimError(failure string) string {
	return protocol.Change(failure, func(all gjson.Result) string {
		return rpc.EditArray(all, func(one gjson.Result) string { return m.claimQuestion(methodElicit, one.Raw) })
	}, "data", "elicitations")
}

func (m *member) claimBlock(block gjson.Result) string {
	raw := block.Raw
	if _, err := rpc.ReadObject(block, "type", "uri", "resource"); err != nil {
		return `{"type":"text","text":"mcp-box: a block was left out, since its keys are ambiguous"}`
	}
	switch uri := block.Get("uri").Str; block.Get("type").Str {
	case "resource":
		return protocol.Change(raw, func(resource gjson.Result) string { return m.claimURI(resource.Raw, "uri") },
			"resource")
	case "resource_link":
		if !strings.HasPrefix(uri, "https://") && !strings.HasPrefix(uri, "http://") { // which a client opens itself
			return m.claimURI(raw, "uri")
		}
	}
	return raw
}

// claimQuestion returns the params of a request of the member's as the client is to see them.
func (m *member) claimQuestion(method, params string) string {
	for _, key := range []string{"_meta", "task", "includeContext"} { // to the client, all of them are "this server"
		params = protocol.Set(params, "", key)
	}
	if method == methodElicit {
		params = protocol.Set(params, protocol.Quote(m.name+": "+protocol.Get(params, "message").Str), "message")
		return protocol.Change(params, m.claimID, "elicitationId")
	}
	return params
}

func (m *member) claimID(id gjson.Result) string {
	return protocol.Quote(m.prefix + separator + id.String())
}
