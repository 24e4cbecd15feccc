package specedit

import (
	"cmp"
	"slices"
	"strings"

	"github.com/goccy/go-yaml/ast"
	"github.com/goccy/go-yaml/lexer"
	"github.com/goccy/go-yaml/parser"
	"github.com/goccy/go-yaml/token"

	"github.com/lowcache/mcp-box/launcher/internal/config/spec"
)

// A document is text in YAML or JSON that is changed a piece at a time. A change that
// does not fit the layout does nothing, or harm; the caller's check finds both.
type document struct {
	text  string
	plain string // the same, with JSON's comments blanked
	// keepComments leaves those that are on the lines that are removed.
	keepComments bool
}

// A container is a mapping or a list, with its members' first and last nodes.
type container struct {
	flow        bool
	open        *token.Token
	first, last []ast.Node
}

// at parses the text as it is now, and returns the node under some keys, or nil.
func (d *document) at(keys ...string) (node ast.Node) {
	d.plain = spec.WithoutJSONComments(d.text)
	file, err := parser.ParseBytes([]byte(d.plain), 0)
	if err != nil {
		return nil
	}
	for _, doc := range file.Docs {
		if _, isMapping := doc.Body.(*ast.MappingNode); isMapping {
			node = doc.Body
		}
	}
	for _, key := range keys {
		c := containerOf(node)
		i := c.index(key)
		if i < 0 {
			return nil
		}
		node = c.last[i]
	}
	return node
}

func containerOf(node ast.Node) (c container) {
	switch n := node.(type) {
	case *ast.AnchorNode:
		return containerOf(n.Value)
	case *ast.MappingNode:
		c.flow, c.open = n.IsFlowStyle, n.Start
		for _, pair := range n.Values {
			c.first, c.last = append(c.first, pair.Key), append(c.last, pair.Value)
		}
	case *ast.SequenceNode:
		c.flow, c.open, c.first, c.last = n.IsFlowStyle, n.Start, n.Values, n.Values
	}
	return c
}

func (c container) index(key string) int {
	return slices.IndexFunc(c.first, func(n ast.Node) bool { return n.GetToken().Value == key })
}

// offset returns where a token starts.
func (d *document) offset(t *token.Token) int {
	lines := strings.SplitAfter(d.plain, "\n")
	n := min(t.Position.Line, len(lines)) - 1
	at, line := len(strings.Join(lines[:n], "")), []rune(lines[n])
	guess := len(string(line[:min(max(t.Position.Column-1, 0), len(line))]))
	// The parser's columns can be a little off after a quoted string, so the nearest place with its text is taken.
	text, _, _ := strings.Cut(strings.TrimSpace(t.Origin), "\n")
	for distance := range len(lines[n]) {
		for _, i := range []int{guess - distance, guess + distance} {
			if i >= 0 && i < len(lines[n]) && strings.HasPrefix(lines[n][i:], text) {
				return at + i
			}
		}
	}
	return at + guess
}

// end returns where a scalar, or a container in brackets, ends.
func (d *document) end(node ast.Node) int {
	last := node.GetToken()
	switch n := node.(type) {
	case *ast.MappingNode:
		last = cmp.Or(n.End, last)
	case *ast.SequenceNode:
		last = cmp.Or(n.End, last)
	case *ast.AliasNode:
		last = n.Value.GetToken()
	}
	return min(d.offset(last)+len(strings.TrimSpace(last.Origin)), len(d.text))
}

func (d *document) replace(from, to int, text string) {
	d.text = d.text[:from] + text + d.text[max(from, to):]
}

// lines returns the span of the lines that a member of a container without brackets takes up, and their indentation.
func (d *document) lines(first ast.Node) (from, to int, indent string) {
	from = strings.LastIndex(d.plain[:d.offset(first.GetToken())], "\n") + 1
	at, isItem := from, false
	for line := range strings.Lines(d.plain[from:]) {
		text := strings.TrimLeft(line, " ")
		depth := len(line) - len(text)
		switch {
		case at == from:
			indent, isItem = line[:depth], strings.HasPrefix(text, "-")
			to = at + len(line)
		case strings.TrimSpace(text) == "" || text[0] == '#':
		case depth > len(indent), text[0] == ']' || text[0] == '}', depth == len(indent) && !isItem && strings.HasPrefix(text, "- "):
			to = at + len(line)
		default:
			return from, to, indent
		}
		at += len(line)
	}
	return from, to, indent
}

// remove deletes the member with this key, or the item with this text.
func (d *document) remove(keys []string, key string) {
	c := containerOf(d.at(keys...))
	i := c.index(key)
	if i < 0 {
		return
	} else if !c.flow {
		from, to, _ := d.lines(c.first[i])
		d.replace(from, to, d.commentsIn(from, to))
		return
	}
	from, to := d.offset(c.first[i].GetToken()), d.end(c.last[i])
	after, before := strings.TrimLeft(d.plain[to:], " \t\n"), strings.TrimRight(d.plain[:from], " \t\n")
	if strings.HasPrefix(after, ",") {
		to = len(d.text) - len(strings.TrimLeft(d.text[len(d.plain)-len(after)+1:], " "))
		d.replace(from, to, "")
	} else if d.replace(from, to, ""); strings.HasSuffix(before, ",") {
		d.replace(len(before)-1, from, strings.TrimRight(d.text[len(before):from], " \t\n"))
	}
}

// commentsIn returns the comments in some lines that are about to go, each on a line of its own.
func (d *document) commentsIn(from, to int) (kept string) {
	indent := d.plain[from : to-len(strings.TrimLeft(d.plain[from:to], " "))]
	for _, t := range lexer.Tokenize(d.plain[from:to]) {
		if t.Type == token.CommentType && d.keepComments {
			kept += indent + "#" + t.Value + "\n"
		}
	}
	return kept
}

// insert adds a member at the end. block is given the indentation of the others.
func (d *document) insert(keys []string, flow string, block func(indent string) []string) {
	node := d.at(keys...)
	c, n := containerOf(node), len(keys)-1
	afterLines := func(member ast.Node, deeper string) {
		_, to, indent := d.lines(member)
		d.replace(to, to, strings.Join(block(indent+deeper), "\n")+"\n")
	}
	switch _, isNull := node.(*ast.NullNode); {
	case isNull && node.GetToken().Type == token.ImplicitNullType:
		if outer := containerOf(d.at(keys[:n]...)); !outer.flow {
			afterLines(outer.first[outer.index(keys[n])], "  ")
		}
	case isNull:
		d.replace(d.offset(node.GetToken()), d.end(node), "{"+flow+"}")
	case c.flow && len(c.last) == 0:
		d.replace(d.offset(c.open)+1, 0, flow)
	case c.flow && c.last[len(c.last)-1].GetToken().Type == token.ImplicitNullType: // as in {A: }, which has no text to end at
		d.replace(d.end(node)-1, 0, ", "+flow)
	case c.flow:
		d.replace(d.end(c.last[len(c.last)-1]), 0, ", "+flow)
	case len(c.first) > 0:
		afterLines(c.first[len(c.first)-1], "")
	}
}

// change turns one setting of the mapping under keys into another.
func (d *document) change(keys []string, before, now setting) {
	old, wanted := slices.Concat(before.list, before.pairs), slices.Concat(now.list, now.pairs)
	if before.scalar == now.scalar && slices.Equal(old, wanted) {
		return
	}
	if !strings.HasSuffix(d.text, "\n") {
		d.text += "\n"
	}
	own := append(slices.Clip(keys), now.key)
	node := d.at(own...)
	_, isScalar := node.(ast.ScalarNode)
	kept := slices.DeleteFunc(slices.Clone(old), func(member string) bool { return !slices.Contains(wanted, member) })
	switch {
	case now.scalar != "" && isScalar && node.Type() != ast.AliasType:
		d.replace(d.offset(node.GetToken()), d.end(node), now.scalar)
	case len(kept) > 0 && containerOf(node).open != nil:
		d.changeMembers(own, now, old, len(kept))
	default: // it is new, gone, or borrowed from another server
		d.remove(keys, now.key)
		if !now.isEmpty() {
			d.insert(keys, now.flow(), func(indent string) []string { return now.block(indent, "  ") })
		}
	}
}

// changeMembers removes those of old that now lacks, and adds those of now that come after the kept ones.
func (d *document) changeMembers(keys []string, now setting, old []string, kept int) {
	for _, member := range old {
		if key, _, _ := strings.Cut(member, "="); now.pairs != nil && !slices.Contains(now.pairs, member) {
			d.remove(keys, key)
		} else if now.list != nil && !slices.Contains(now.list, member) {
			d.remove(keys, member)
		}
	}
	inFlow, inBlock := now.members(quote), now.members(yamlKey)
	for i := kept; i < len(inFlow); i++ {
		if now.list != nil {
			inBlock[i] = "- " + inBlock[i]
		}
		d.insert(keys, inFlow[i], func(indent string) []string { return []string{indent + inBlock[i]} })
	}
}
