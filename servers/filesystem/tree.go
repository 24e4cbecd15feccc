//go:build linux

package main

import (
	"context"
	"io/fs"
	"slices"
	"strings"
)

type treeArgs struct {
	Path            string   `json:"path"`
	ExcludePatterns []string `json:"excludePatterns,omitempty" jsonschema:"Globs to leave out. One without * matches at any depth"`
	Offset          int      `json:"offset,omitempty" min:"0" jsonschema:"Where to continue a result that was cut"`
}

func (s *server) tree(ctx context.Context, a treeArgs) (string, error) {
	p, err := s.resolve(a.Path)
	if err != nil {
		return "", err
	}
	patterns := slices.Clone(a.ExcludePatterns)
	for _, pattern := range a.ExcludePatterns {
		if pattern != "" && !strings.Contains(pattern, "*") {
			patterns = append(patterns, "**/"+strings.TrimSuffix(pattern, "/"))
		}
	}
	excluded, err := s.globsIn(p, patterns)
	if err != nil {
		return "", err
	}
	t := tree{limit: s.limit, depth: maxDepth}
	top, next := 0, 0
	note, err := walk(ctx, p, func(at stop) error {
		if at.depth > t.depth || excluded.match(at.rel) {
			return fs.SkipDir
		}
		if at.depth == 1 {
			top++
			if top <= a.Offset {
				return fs.SkipDir
			}
		}
		if !t.add(node{jsonEscaper.Replace(printable(at.name)), at.depth, at.kind.IsDir()}) {
			next = top - 1
			return fs.SkipAll
		}
		if at.depth >= t.depth && t.depth < maxDepth {
			return fs.SkipDir
		}
		return nil
	})
	const deeper = `Directories marked "truncated" were not opened: call directory_tree on them, ` +
		`or pass excludePatterns.`
	switch {
	case next > 0:
		note += cutNote("Call again with offset: %d for the rest of this level. %s", next, deeper)
	case t.depth < maxDepth:
		note += cutNote(deeper)
	}
	return t.String() + note, err
}

// printable leaves only these characters that JSON must escape.
var jsonEscaper = strings.NewReplacer(`"`, `\"`, `\`, `\\`, "\t", `\t`)

type node struct {
	name  string // escaped for JSON
	depth int
	dir   bool
}

// size is at least the length of the node's own JSON.
func (n node) size() int {
	indent := 4*n.depth - 2
	if n.dir {
		return len(n.name) + 6*indent + 68
	}
	return len(n.name) + 4*indent + 38
}

// A tree keeps as many whole levels as fit in limit: an outline of everything
// serves a reader better than all of the first few directories.
type tree struct {
	limit int
	depth int // the deepest level still kept

	nodes  []node // in walk order, including those of dropped levels
	levels [maxDepth + 1]int
	size   int
}

// add reports false if n is on the top level and not even that level fits.
func (t *tree) add(n node) bool {
	t.levels[n.depth] += n.size()
	t.size += n.size()
	for t.size > t.limit && t.depth > 1 {
		t.size -= t.levels[t.depth]
		t.depth--
	}
	if t.size > t.limit && len(t.nodes) > 0 {
		return false
	}
	t.nodes = append(t.nodes, n)
	return true
}

// String writes indented JSON directly, in one pass over the nodes.
func (t *tree) String() string {
	var b strings.Builder
	b.Grow(t.size)
	t.writeArray(&b, t.nodes, 1, "\n")
	return b.String()
}

// writeArray writes the leading nodes of the given depth, with their children,
// and returns the nodes that follow. newline includes the array's indentation.
func (t *tree) writeArray(b *strings.Builder, nodes []node, depth int, newline string) []node {
	write := func(parts ...string) {
		for _, part := range parts {
			b.WriteString(part)
		}
	}
	before := "["
	for len(nodes) > 0 && nodes[0].depth >= depth {
		n := nodes[0]
		nodes = nodes[1:]
		if n.depth > depth {
			continue
		}
		write(before, newline, "  {", newline, `    "name": "`, n.name, `",`, newline)
		switch {
		case !n.dir:
			write(`    "type": "file"`)
		case depth == t.depth:
			write(`    "type": "directory",`, newline, `    "truncated": true`)
		default:
			write(`    "type": "directory",`, newline, `    "children": `)
			nodes = t.writeArray(b, nodes, depth+1, newline+"    ")
		}
		write(newline, "  }")
		before = ","
	}
	if before == "[" {
		write("[]")
	} else {
		write(newline, "]")
	}
	return nodes
}
