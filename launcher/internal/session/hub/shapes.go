package hub

import (
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/tidwall/gjson"

	"github.com/lowcache/mcp-box/launcher/internal/core/rpc"
	"github.com/lowcache/mcp-box/launcher/internal/session/protocol"
)

// Clients refuse a whole list for one item of the wrong shape, which would let one server hide all.
// In these examples a key that ends with ! is required, * is any key, 0 is a whole number, 0.5 a fraction,
// and a string lists its values unless it is empty.
const (
	commonShape = `"name!":"","title":"","description":"","_meta":{},` +
		`"icons":[{"src!":"","mimeType":"","sizes":[""],"theme":"light dark"}]`
	schemaShape   = `{"type!":"object","properties":{"*":{}},"required":[""]}`
	resourceShape = commonShape + `,"mimeType":"","annotations":{"audience":["user assistant"],"priority":0.5,"lastModified":""}`
)

var shapes = map[string]string{
	"tools": `{` + commonShape + `,"inputSchema!":` + schemaShape + `,"outputSchema":` + schemaShape + `,"annotations":` +
		`{"title":"","readOnlyHint":true,"destructiveHint":true,"idempotentHint":true,"openWorldHint":true}}`,
	"prompts":           `{` + commonShape + `,"arguments":[{"name!":"","title":"","description":"","required":true}]}`,
	"resources":         `{` + resourceShape + `,"uri!":"","size":0}`,
	"resourceTemplates": `{` + resourceShape + `,"uriTemplate!":""}`,
}

// conform returns an item without the optional parts that do not fit, or "" if a required one does not.
func conform(list protocol.List, item gjson.Result, modern bool) string {
	raw := protocol.Set(item.Raw, "", "execution") // which is about tasks
	for _, schema := range []string{"inputSchema", "outputSchema"} {
		raw = protocol.Change(raw, func(properties gjson.Result) string {
			o, _ := rpc.ReadObject(properties)
			return o.Edit(properties.Raw, func(_ string, property gjson.Result) string {
				if property.Type == gjson.True {
					return "{}" // which means the same, and is all that some clients take
				}
				return property.Raw
			})
		}, schema, "properties")
	}
	gjson.Parse(shapes[list.Key]).ForEach(func(key, example gjson.Result) bool {
		name, required := strings.CutSuffix(key.Str, "!")
		value := protocol.Get(raw, name)
		switch {
		case fits(value, example), modern && name == "outputSchema" && value.IsObject():
			raw = protocol.Set(raw, value.Raw, name)
		case required:
			raw = ""
		default:
			raw = protocol.Set(raw, "", name)
		}
		return raw != ""
	})
	return raw
}

func known(example gjson.Result) (keys []string) {
	for key := range example.Map() {
		if key != "*" {
			keys = append(keys, strings.TrimSuffix(key, "!"))
		}
	}
	return keys
}

func fits(value, example gjson.Result) bool {
	ok := true
	switch {
	case example.IsBool():
		return value.IsBool()
	case example.IsArray():
		ok = value.IsArray()
		value.ForEach(func(_, element gjson.Result) bool { ok = ok && fits(element, example.Get("0")); return ok })
	case example.IsObject():
		_, ambiguous := rpc.ReadObject(value, known(example)...)
		ok = value.IsObject() && (ambiguous == nil || len(known(example)) == 0)
		example.ForEach(func(key, inner gjson.Result) bool {
			name, required := strings.CutSuffix(key.Str, "!")
			if name == "*" {
				value.ForEach(func(_, member gjson.Result) bool { ok = ok && fits(member, inner); return ok })
			} else if member := protocol.Get(value.Raw, name); required || member.Exists() {
				ok = ok && fits(member, inner)
			}
			return ok
		})
	case example.Str != "":
		return value.Type == gjson.String && slices.Contains(strings.Fields(example.Str), value.Str)
	case example.Raw == "0":
		_, err := strconv.ParseInt(value.Raw, 10, 64)
		return err == nil
	case example.Type == gjson.Number:
		return value.Type == gjson.Number && value.Num >= 0 && value.Num <= 1
	default:
		return value.Type == example.Type
	}
	return ok
}

// validText replaces bad bytes and halves of surrogate pairs, at which some clients end the connection.
func validText(message string) string {
	message = strings.ToValidUTF8(message, "\ufffd")
	if !strings.Contains(message, `\ud`) && !strings.Contains(message, `\uD`) {
		return message
	}
	return surrogates().ReplaceAllStringFunc(message, func(escape string) string {
		if len(escape) == len(`\ud800`) {
			return `\ufffd`
		}
		return escape
	})
}

// surrogates matches an escaped backslash, a pair, or else a half.
var surrogates = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`\\\\|\\u[dD][89abAB]..\\u[dD][c-fC-F]..|\\u[dD][89a-fA-F]..`)
})
