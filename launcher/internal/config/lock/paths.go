package lock

import (
	"encoding/json"
	"regexp"
	"slices"
	"strings"

	"github.com/lowcache/mcp-box/launcher/internal/core/filter"
)

// A Path is a folder that a server sees where this machine has it. A tool's definition may
// mention it, and a lock then has ${mcp-box:NAME} in its place, which holds on any machine.
type Path struct{ Name, Here string }

// Paths are those of one server. Of two that are the same folder, the first gives it its name.
type Paths []Path

func (p Path) placeholder() string { return "${mcp-box:" + p.Name + "}" }

// inJSON spells the path as a canonical definition does.
func (p Path) inJSON() string {
	quoted, _ := json.Marshal(p.Here)
	text, _ := filter.Canonical(string(quoted)) // it is a string
	return text[1 : len(text)-1]
}

// hide puts placeholders for the paths in a canonical definition.
func (p Paths) hide(definition string) string {
	innerFirst := func(a, b Path) int { return len(b.Here) - len(a.Here) }
	for _, path := range slices.SortedStableFunc(slices.Values(p), innerFirst) {
		// The match takes in the rest of a name on either side, so that /work is not found in /workspace or /my/work.
		mention := regexp.MustCompile(`(\\.|[\w.-]*)` + regexp.QuoteMeta(path.inJSON()) + `([\w.-]*)`)
		definition = mention.ReplaceAllStringFunc(definition, func(match string) string {
			parts := mention.FindStringSubmatch(match)
			before, after := parts[1], parts[2]
			if before != "" && before[0] != '\\' || strings.Trim(after, ".") != "" {
				return match
			}
			return before + path.placeholder() + after
		})
	}
	return definition
}

// fill is the reverse of hide.
func (p Paths) fill(definition string) string {
	var pairs []string
	for _, path := range p {
		pairs = append(pairs, path.placeholder(), path.inJSON())
	}
	return strings.NewReplacer(pairs...).Replace(definition)
}
