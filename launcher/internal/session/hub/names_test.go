package hub

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/tidwall/gjson"

	"github.com/lowcache/mcp-box/launcher/internal/config/spec"
	"github.com/lowcache/mcp-box/launcher/internal/core/rpc"
	"github.com/lowcache/mcp-box/launcher/internal/session/protocol"
	"github.com/lowcache/mcp-box/launcher/internal/state"
)

func FuzzEachNameHasOneOwner(f *testing.F) {
	f.Add("a", "a__b", "b__c")
	f.Add("a_", "a", "_c")
	f.Add("a.b", "a-b", "é ../x")
	f.Add(strings.Repeat("x", 64), strings.Repeat("x", 63), strings.Repeat("y", 200))
	f.Fuzz(func(t *testing.T, server, other, tool string) {
		if !spec.ValidName(server) || !spec.ValidName(other) || server == other {
			return
		}
		name := shownName(prefixOf(server), tool)
		if owner, _, _ := strings.Cut(name, separator); owner != prefixOf(server) || owner == prefixOf(other) || len(name) > maxName || state.Slug(name) != name {
			t.Errorf("%q of %s is called %q, beside %s", tool, server, name, prefixOf(other))
		}
	})
}

// Whatever a server lists, the official client can read what is left of it, and under that server's name.
func FuzzListedItem(f *testing.F) {
	f.Add(`{"name":"a","title":"b","inputSchema":{"type":"object","properties":{"x":true}},"annotations":{"title":"c"},"uri":"d"}`)
	f.Add(`{"name":"a","Name":"other__b","description":null,"inputSchema":{"type":"object"},"icons":[1],"arguments":[{}]}`)
	f.Add(`{"name":"a","uri":"b","URI":"mcp-box://other/c","size":1.5,"annotations":{"Priority":"high"}}`)
	f.Fuzz(func(t *testing.T, item string) {
		if _, _, err := rpc.Split(item); err != nil || !json.Valid([]byte(item)) {
			return
		}
		m := &member{hub: &Hub{}, name: "s", prefix: "s", names: map[string]string{}}
		var tool mcp.Tool
		var prompt mcp.Prompt
		var resource mcp.Resource
		for i, into := range []any{&tool, &prompt, &resource} {
			if _, shown := m.show(protocol.Lists[i], gjson.Parse(item), caller{}); shown != "" {
				err := json.Unmarshal([]byte(shown), into)
				name := []string{tool.Name, prompt.Name, resource.URI}[i]
				if err != nil || !strings.HasPrefix(name, []string{"s__", "s__", "mcp-box://s/"}[i]) {
					t.Errorf("%s became %s: %v", item, shown, err)
				}
			}
		}
	})
}
