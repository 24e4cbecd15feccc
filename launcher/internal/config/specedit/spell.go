package specedit

import (
	"cmp"
	"reflect"
	"slices"
	"strings"

	"github.com/lowcache/mcp-box/launcher/internal/core/policy"
	"github.com/lowcache/mcp-box/launcher/internal/ui"
)

// A setting is one key of a server in the spec, with one of the three kinds of value.
type setting struct {
	key    string
	scalar string   // already spelt
	list   []string // to be quoted
	pairs  []string // KEY=VALUE, or KEY for null
}

// settings lists the keys that the entry has a value for, in the order of policy.Grants.
func (e Entry) settings() []setting {
	all := slices.Concat([]setting{scalar("server", e.Server), scalar("exec", e.Exec), {key: "args", list: e.Args}},
		settingsOf(e.Grants))
	return slices.DeleteFunc(all, setting.isEmpty)
}

func (s setting) isEmpty() bool { return s.scalar == "" && len(s.list)+len(s.pairs) == 0 }

func scalar(key string, value any) setting {
	if text, isText := value.(string); isText && text != "" {
		return setting{key: key, scalar: quote(text)}
	} else if value == true {
		return setting{key: key, scalar: "true"}
	}
	return setting{key: key}
}

// settingsOf has one setting for each field, empty or not.
func settingsOf(g policy.Grants) (all []setting) {
	for field, value := range reflect.ValueOf(g).Fields() {
		key := field.Tag.Get("key")
		switch list, isList := value.Interface().([]string); {
		case key == "env" || key == "secrets":
			all = append(all, setting{key: key, pairs: list})
		case isList:
			all = append(all, setting{key: key, list: list})
		default:
			all = append(all, scalar(key, value.Interface()))
		}
	}
	return all
}

// quote writes a JSON string, which YAML reads too, with nothing hidden in it.
func quote(text string) string {
	var b strings.Builder
	_ = ui.JSON(&b, text)
	return strings.TrimSuffix(b.String(), "\n")
}

// yamlKey quotes a key that YAML might not read as that text.
func yamlKey(key string) string {
	special := []string{"true", "false", "null", "yes", "no", "on", "off", "y", "n"}
	if policy.MadeOf(key, "_.-") && !strings.Contains("0123456789.-", key[:1]) && !slices.Contains(special, strings.ToLower(key)) {
		return key
	}
	return quote(key)
}

func (s setting) members(key func(string) string) (members []string) {
	for _, item := range s.list {
		members = append(members, quote(item))
	}
	for _, pair := range s.pairs {
		if name, value, assigned := strings.Cut(pair, "="); assigned {
			members = append(members, key(name)+": "+quote(value))
		} else {
			members = append(members, key(name)+": null")
		}
	}
	return members
}

// block spells the setting as lines, the first of which starts with indent.
func (s setting) block(indent, step string) []string {
	line, members := indent+s.key+":", s.members(yamlKey)
	switch {
	case s.scalar != "":
		return []string{line + " " + s.scalar}
	case s.key == "args":
		return []string{line + " [" + strings.Join(members, ", ") + "]"}
	}
	lines := []string{line}
	for _, member := range members {
		if s.list != nil {
			member = "- " + member
		}
		lines = append(lines, indent+step+member)
	}
	return lines
}

// flow spells the setting as a member of a JSON object.
func (s setting) flow() string {
	value := strings.Join(s.members(quote), ", ")
	if s.list != nil {
		return quote(s.key) + ": [" + value + "]"
	}
	return quote(s.key) + ": " + cmp.Or(s.scalar, "{"+value+"}")
}

// block spells servers as lines below "servers:", indented by step.
func block(servers []Entry, step string) (lines []string) {
	for _, server := range servers {
		lines = append(lines, step+yamlKey(server.Name)+":")
		for _, s := range server.settings() {
			lines = append(lines, s.block(step+step, step)...)
		}
	}
	return lines
}

// flow spells servers as members of a JSON object.
func flow(servers []Entry) string {
	var spelt []string
	for _, server := range servers {
		var keys []string
		for _, s := range server.settings() {
			keys = append(keys, s.flow())
		}
		spelt = append(spelt, quote(server.Name)+": {"+strings.Join(keys, ", ")+"}")
	}
	return strings.Join(spelt, ", ")
}

// Text returns a whole spec that has only these servers.
func Text(servers ...Entry) string {
	return "version: 1\nservers:\n" + strings.Join(block(servers, "  "), "\n") + "\n"
}
