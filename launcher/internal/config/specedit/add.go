package specedit

import (
	"errors"
	"slices"
	"strings"

	"github.com/goccy/go-yaml/ast"
	"github.com/goccy/go-yaml/parser"

	"github.com/lowcache/mcp-box/launcher/internal/config/spec"
)

var errLayout = errors.New("its layout cannot be edited safely; make the change by hand, or name a new spec with -f")

// addTo adds servers to the text of a spec, which has LF line endings, and
// leaves every other line alone. The caller parses the result to check it.
func addTo(text string, servers []Entry) (string, error) {
	file, err := parser.ParseBytes([]byte(spec.WithoutJSONComments(text)), 0)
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
