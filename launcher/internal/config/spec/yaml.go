package spec

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/goccy/go-yaml"
	"github.com/goccy/go-yaml/ast"
	"github.com/goccy/go-yaml/lexer"
	"github.com/goccy/go-yaml/parser"
	"github.com/goccy/go-yaml/token"
	"github.com/tailscale/hujson"
)

const (
	maxDepth  = 32
	maxNodes  = 1_000_000 // with aliases expanded
	maxErrors = 20
)

// document walks a YAML or JSON file, and collects its errors with their lines.
type document struct {
	path    string
	anchors map[string]ast.Node
	nodes   int
	errs    []error
}

func (d *document) failAt(line int, format string, args ...any) {
	if len(d.errs) < maxErrors {
		d.errs = append(d.errs, fmt.Errorf("%s:%d: %s", d.path, line, fmt.Sprintf(format, args...)))
	}
}

func lineOf(node ast.Node) int { return node.GetToken().Position.Line }

// parse returns the file's one top-level value, or nil after an error.
func (d *document) parse(text string) ast.Node {
	tokens := lexer.Tokenize(WithoutJSONComments(text))
	depth := 0
	for _, t := range tokens {
		switch t.Type {
		case token.SequenceStartType, token.MappingStartType:
			depth++
		case token.SequenceEndType, token.MappingEndType:
			depth--
		}
		// The parser's memory grows with the square of the depth.
		if depth > maxDepth || (t.Type == token.SequenceEntryType || t.Type == token.MappingKeyType) &&
			t.Position.Column > 8*maxDepth {
			d.failAt(t.Position.Line, "this is nested more than %d deep; a spec needs 4 levels", maxDepth)
			return nil
		}
	}
	file, err := parser.Parse(tokens, 0, parser.AllowDuplicateMapKey())
	if syntax, ok := errors.AsType[yaml.Error](err); ok && syntax.GetToken() != nil {
		d.failAt(syntax.GetToken().Position.Line, "%s; %s", syntax.GetMessage(), syntaxFix(text))
		return nil
	} else if err != nil {
		d.failAt(1, "%v", err)
		return nil
	}
	docs := slices.DeleteFunc(file.Docs, func(doc *ast.DocumentNode) bool {
		return doc.Body == nil || doc.Body.Type() == ast.DirectiveType
	})
	if len(docs) == 0 {
		d.failAt(1, "the file is empty; start it with version: 1 and servers:")
		return nil
	} else if len(docs) > 1 {
		d.failAt(lineOf(docs[1].Body), "a second document starts here; put all servers in one")
		return nil
	}
	d.anchors = map[string]ast.Node{}
	for _, node := range ast.Filter(ast.AnchorType, docs[0].Body) {
		anchor := node.(*ast.AnchorNode)
		name := anchor.Name.GetToken().Value
		if d.anchors[name] != nil {
			d.failAt(lineOf(anchor), "the anchor &%s is defined twice; rename one", name)
		}
		d.anchors[name] = anchor.Value
	}
	return docs[0].Body
}

// WithoutJSONComments blanks the comments that editors allow in JSON, and keeps every other byte where it was.
func WithoutJSONComments(text string) string {
	start := strings.TrimSpace(text)
	if strings.IndexAny(start, "{/") == 0 && strings.Count(text, "[")+strings.Count(text, "{") < 50_000 {
		if standard, err := hujson.Standardize([]byte(text)); err == nil {
			return string(standard)
		}
	}
	return text
}

func syntaxFix(text string) string {
	switch {
	case strings.HasPrefix(strings.TrimSpace(text), "```"):
		return "remove the Markdown fence (```) around the spec"
	case strings.Contains(text, "\u00a0"):
		return "replace the file's no-break spaces with spaces"
	}
	return `check the indentation (spaces, not tabs), and quote values that start with * or @, or hold ": "`
}

// value looks through anchors and aliases. It is nil after an error.
func (d *document) value(node ast.Node) ast.Node {
	for {
		d.nodes++
		if d.nodes > maxNodes {
			if d.nodes == maxNodes+1 {
				d.failAt(lineOf(node), "aliases expand to over %d values; use fewer", maxNodes)
			}
			return nil
		}
		switch n := node.(type) {
		case *ast.AnchorNode:
			node = n.Value
		case *ast.AliasNode:
			node = d.anchors[n.Value.GetToken().Value]
			if node == nil {
				d.failAt(lineOf(n), "%s names no anchor; if it is a pattern, put it in quotes", n)
				return nil
			}
		default:
			return node
		}
	}
}

type entry struct {
	key   string
	line  int
	value ast.Node
}

// mapping returns a mapping's entries in order. Nothing at all is an empty mapping.
func (d *document) mapping(node ast.Node, what string) []entry { return d.merged(node, what, 0) }

func (d *document) merged(node ast.Node, what string, depth int) (entries []entry) {
	node = d.value(node)
	if node == nil || node.Type() == ast.NullType {
		return nil
	}
	pairs, isMap := node.(ast.MapNode)
	if !isMap || depth > maxDepth {
		d.failAt(lineOf(node), "%s must be a mapping, written as KEY: VALUE lines", what)
		return nil
	}
	var inherited []entry
	first := map[string]int{}
	for pair := pairs.MapRange(); pair.Next(); {
		line := lineOf(pair.Key())
		if pair.Key().IsMergeKey() {
			sources := []ast.Node{pair.Value()}
			if list, ok := pair.Value().(*ast.SequenceNode); ok {
				sources = list.Values
			}
			for _, source := range sources {
				inherited = append(inherited, d.merged(source, "what << names", depth+1)...)
			}
		} else if key, ok := d.scalar(pair.Key(), "a key", true); ok && first[key] > 0 {
			d.failAt(line, "%q is a duplicate of the key on line %d; keep one", key, first[key])
		} else if ok {
			first[key], entries = line, append(entries, entry{key, line, pair.Value()})
		}
	}
	for _, e := range inherited {
		if first[e.key] == 0 {
			first[e.key], entries = e.line, append(entries, e)
		}
	}
	return entries
}

// scalar returns text. If loose, a number or a boolean is text too, exactly as typed: 1.10 stays 1.10.
func (d *document) scalar(node ast.Node, what string, loose bool) (string, bool) {
	switch n := d.value(node).(type) {
	case nil:
		return "", false
	case *ast.StringNode:
		return n.Value, true
	case *ast.LiteralNode:
		return n.Value.Value, true
	case *ast.IntegerNode, *ast.FloatNode, *ast.BoolNode:
		if loose {
			return n.GetToken().Value, true
		}
	case *ast.NullNode:
		d.failAt(lineOf(node), "%s has no value; give it one, or remove it", what)
		return "", false
	}
	d.failAt(lineOf(node), "%s must be a string; put it in quotes, with no space after a colon outside them", what)
	return "", false
}

func (d *document) boolean(node ast.Node, what string) bool {
	value := d.value(node)
	b, ok := value.(*ast.BoolNode)
	if !ok && value != nil {
		d.failAt(lineOf(node), "%s must be true or false", what)
	}
	return ok && b.Value
}

func (d *document) list(node ast.Node, what string, loose bool) (items []string) {
	value := d.value(node)
	list, ok := value.(*ast.SequenceNode)
	if !ok {
		if value != nil {
			d.failAt(lineOf(node), "%s must be a list; write [a, b], also for one item", what)
		}
		return nil
	}
	for _, item := range list.Values {
		if text, ok := d.scalar(item, "an item of "+what, loose); ok {
			items = append(items, text)
		}
	}
	return items
}
