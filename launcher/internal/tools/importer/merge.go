package importer

import (
	"cmp"
	"errors"
	"slices"
	"strings"

	"github.com/goccy/go-yaml/ast"
	"github.com/goccy/go-yaml/parser"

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

func (s Server) settings() []setting {
	g := s.Grants
	text := func(value string) string {
		if value == "" {
			return ""
		}
		return quote(value)
	}
	flag := map[bool]string{true: "true"}
	return slices.DeleteFunc([]setting{
		{key: "server", scalar: text(s.Server)},
		{key: "exec", scalar: flag[s.Exec]},
		{key: "args", list: s.Args},
		{key: "workspace", scalar: text(g.Workspace)},
		{key: "mounts", list: g.Mounts},
		{key: "state", scalar: flag[g.State]},
		{key: "network", scalar: text(g.Network)},
		{key: "ca-file", scalar: text(g.CAFile)},
		{key: "env", pairs: g.Env},
		{key: "secrets", pairs: g.Secrets},
		{key: "env-files", list: g.EnvFiles},
		{key: "memory", scalar: text(g.Memory)},
		{key: "cpus", scalar: text(g.CPUs)},
		{key: "pids", scalar: text(g.Pids)},
		{key: "user", scalar: text(g.User)},
		{key: "runtime", scalar: text(g.Runtime)},
	}, func(s setting) bool { return s.scalar == "" && len(s.list)+len(s.pairs) == 0 })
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

// block spells servers as lines below "servers:", indented by step.
func block(servers []Server, step string) (lines []string) {
	for _, server := range servers {
		lines = append(lines, step+yamlKey(server.Name)+":")
		for _, s := range server.settings() {
			line, members := step+step+s.key+":", s.members(yamlKey)
			switch {
			case s.scalar != "":
				lines = append(lines, line+" "+s.scalar)
			case s.key == "args":
				lines = append(lines, line+" ["+strings.Join(members, ", ")+"]")
			default:
				lines = append(lines, line)
				for _, member := range members {
					if s.list != nil {
						member = "- " + member
					}
					lines = append(lines, step+step+step+member)
				}
			}
		}
	}
	return lines
}

// flow spells servers as members of a JSON object.
func flow(servers []Server) string {
	var spelt []string
	for _, server := range servers {
		var keys []string
		for _, s := range server.settings() {
			value := strings.Join(s.members(quote), ", ")
			if s.list != nil {
				value = "[" + value + "]"
			} else {
				value = cmp.Or(s.scalar, "{"+value+"}")
			}
			keys = append(keys, quote(s.key)+": "+value)
		}
		spelt = append(spelt, quote(server.Name)+": {"+strings.Join(keys, ", ")+"}")
	}
	return strings.Join(spelt, ", ")
}

var errLayout = errors.New("its layout cannot be edited safely; add the servers by hand, or name a new spec with -f")

// merge adds servers to the text of a spec, which has LF line endings, and
// leaves every other line alone. The caller parses the result to check it.
func merge(text string, servers []Server) (string, error) {
	file, err := parser.ParseBytes([]byte(text), 0)
	if err != nil {
		return "", errLayout
	}
	var top *ast.MappingNode
	for _, doc := range file.Docs {
		if mapping, ok := doc.Body.(*ast.MappingNode); ok {
			top = mapping
		}
	}
	var lines []string
	if text != "" {
		lines = strings.Split(strings.TrimSuffix(text, "\n"), "\n")
	}
	insert := func(at int, added ...string) (string, error) {
		return strings.Join(slices.Insert(lines, at, added...), "\n") + "\n", nil
	}
	if top == nil {
		return insert(len(lines), append([]string{"version: 1", "servers:"}, block(servers, "  ")...)...)
	}
	i := slices.IndexFunc(top.Values, func(pair *ast.MappingValueNode) bool { return pair.Key.GetToken().Value == "servers" })
	if i < 0 && top.IsFlowStyle {
		at := strings.LastIndex(text, "}")
		return strings.TrimRight(text[:at], " \n") + `, "servers": {` + flow(servers) + "}" + text[at:], nil
	} else if i < 0 {
		return insert(len(lines), append([]string{"servers:"}, block(servers, "  ")...)...)
	}

	keyLine := top.Values[i].Key.GetToken().Position.Line - 1
	if keyLine >= len(lines) {
		return "", errLayout
	}
	present, _ := top.Values[i].Value.(*ast.MappingNode)
	empty := present == nil || len(present.Values) == 0
	switch {
	case empty && !top.IsFlowStyle:
		// What follows the colon is nothing, null or {}, and perhaps a comment.
		key, rest, _ := strings.Cut(lines[keyLine], ":")
		lines[keyLine] = key + ":"
		if _, comment, found := strings.Cut(rest, " #"); found {
			lines[keyLine] += " #" + comment
		}
		return insert(keyLine+1, block(servers, "  ")...)
	case present == nil:
		return "", errLayout
	case present.IsFlowStyle:
		at := len(strings.Join(lines[:keyLine], "\n"))
		at += max(0, strings.Index(text[at:], "servers"))
		at += strings.Index(text[at:], "{") + 1
		return text[:at] + flow(servers) + map[bool]string{false: ", "}[empty] + text[at:], nil
	}
	end := len(lines)
	if i+1 < len(top.Values) {
		end = min(end, top.Values[i+1].Key.GetToken().Position.Line-1)
	}
	// Blank lines and unindented comments belong to what follows.
	for end > keyLine+1 && (strings.TrimSpace(lines[end-1]) == "" || lines[end-1][0] == '#' || lines[end-1] == "...") {
		end--
	}
	return insert(end, block(servers, strings.Repeat(" ", max(1, present.Values[0].Key.GetToken().Position.Column-1)))...)
}
