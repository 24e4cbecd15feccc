// Package spec reads mcp-box.yaml, which declares servers and their grants, and
// keeps the record of which such files the user has approved.
package spec

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"reflect"
	"slices"
	"strings"

	"github.com/goccy/go-yaml/ast"

	"github.com/lowcache/mcp-box/launcher/internal/core/policy"
	"github.com/lowcache/mcp-box/launcher/internal/core/safetext"
	"github.com/lowcache/mcp-box/launcher/internal/source"
	"github.com/lowcache/mcp-box/launcher/internal/source/kinds"
	"github.com/lowcache/mcp-box/launcher/internal/state"
	"github.com/lowcache/mcp-box/launcher/internal/ui"
)

// Format is the newest "version" that this launcher reads.
const Format = 1

// Server is one entry of a spec. Its paths are absolute.
type Server struct {
	Name   string
	Source source.Source
	// These are Source and Grants as the file has them, which is the same on every machine.
	Written       string
	WrittenGrants policy.Grants
	Args          []string
	Exec          bool
	Grants        policy.Grants

	line     int
	relative []string // the paths that were written relative to the spec
}

// Parse reads a spec. path is absolute; it names the file in errors, and
// relative paths start beside it. Parse looks at no file.
func Parse(path string, data []byte) ([]Server, error) {
	text, err := safetext.Decode(data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	d := &document{path: path}
	root := d.parse(string(text))
	if root == nil {
		return nil, errors.Join(d.errs...)
	}
	var servers []Server
	top := d.mapping(root, "the spec")
	if i := slices.IndexFunc(top, func(e entry) bool { return e.key == "version" }); i < 0 {
		d.failAt(1, "the version is missing; add version: %d", Format)
	} else if v, ok := d.scalar(top[i].value, "version", true); ok && v != fmt.Sprint(Format) {
		// A newer file's other errors would only mislead.
		return nil, fmt.Errorf("%s:%d: this launcher reads version %d, not %s; write %[3]d, or upgrade mcp-box",
			path, top[i].line, Format, v)
	}
	for _, e := range top {
		switch e.key {
		case "version", "$schema":
		case "servers":
			for _, server := range d.mapping(e.value, "servers") {
				servers = append(servers, d.server(server))
			}
		default:
			d.unknown(e, []string{"version", "servers"})
		}
	}
	return servers, errors.Join(d.errs...)
}

func (d *document) unknown(e entry, keys []string) {
	if e.key == "url" {
		d.failAt(e.line, "there is no key %q; write server: url:URL", e.key)
		return
	}
	d.failAt(e.line, "there is no key %q; did you mean %q?", e.key, ui.Nearest(e.key, keys))
}

// ValidName reports whether a server may have this name, which becomes part of files' and commands' names.
func ValidName(name string) bool {
	return name != "" && len(name) <= 64 && state.Slug(name) == name && !strings.ContainsAny(name[:1], "._-")
}

// Keys lists what a server's entry may hold.
func Keys() []string {
	keys := []string{"server", "args", "exec"}
	for field := range reflect.TypeFor[policy.Grants]().Fields() {
		keys = append(keys, field.Tag.Get("key"))
	}
	return keys
}

func (d *document) server(e entry) Server {
	s := Server{Name: e.key, Written: e.key, line: e.line}
	if !ValidName(s.Name) {
		d.failAt(e.line, "%q is not a server's name; "+
			"use up to 64 letters, digits, _, . and -, starting with a letter or a digit", s.Name)
	}
	before := len(d.errs)
	lines := map[string]int{} // by flag
	for _, field := range d.mapping(e.value, "the server "+s.Name) {
		switch field.key {
		case "server":
			s.Written, _ = d.scalar(field.value, field.key, false)
			lines["server"] = field.line
		case "args":
			s.Args = d.list(field.value, field.key, true)
		case "exec":
			s.Exec = d.boolean(field.value, field.key)
		default:
			lines[d.grant(field, &s.Grants)] = field.line
		}
	}
	if len(d.errs) > before {
		return s
	}

	var err error
	if s.Source, err = kinds.Parse(s.Written); err != nil {
		d.failAt(cmp.Or(lines["server"], e.line), "server: %v", err)
	}
	s.WrittenGrants = s.Grants
	if _, err := kinds.ParseBase(s.Grants.Base); err != nil {
		d.failAt(lines["base"], "base: %v", err)
	}
	if s.Exec && len(s.Args) == 0 {
		d.failAt(e.line, "exec needs a command; put it in args")
	}
	_, _, err = policy.Resolve(policy.Request{Spec: s.Grants})
	if bad, ok := errors.AsType[*policy.GrantError](err); ok {
		d.failAt(lines[bad.Flag], "%v", bad.Err)
	}
	d.anchorPaths(&s, lines)
	return s
}

// anchorPaths makes the server's paths absolute.
func (d *document) anchorPaths(s *Server, lines map[string]int) {
	dir := filepath.Dir(d.path)
	anchor := func(flag, path string) string {
		path = state.ExpandHome(path)
		if filepath.IsAbs(path) {
			return filepath.Clean(path)
		} else if !filepath.IsLocal(path) {
			d.failAt(lines[flag], "%s is outside the spec's folder; write an absolute path if that is meant", path)
		}
		s.relative = append(s.relative, filepath.Join(dir, path))
		return filepath.Join(dir, path)
	}
	s.Grants = s.Grants.MapPaths(anchor)
	s.Grants.Base = kinds.MapBase(s.Grants.Base, func(path string) string { return anchor("base", path) })
	if s.Source != nil {
		s.Source = s.Source.MapPaths(func(path string) string { return anchor("server", path) })
	}
}

// grant sets the field of g that e names, and returns the name of its flag.
func (d *document) grant(e entry, g *policy.Grants) (flag string) {
	for field, value := range reflect.ValueOf(g).Elem().Fields() {
		if field.Tag.Get("key") != e.key {
			continue
		}
		switch target := value.Addr().Interface().(type) {
		case *bool:
			*target = d.boolean(e.value, e.key)
		case *string:
			var ok bool
			mayBeNumber := slices.Contains([]string{"memory", "cpus", "pids", "user", "idle"}, e.key)
			*target, ok = d.scalar(e.value, e.key, mayBeNumber)
			if ok && *target == "" {
				d.failAt(e.line, "%s is empty; give it a value, or remove it", e.key)
			}
		case *[]string:
			if e.key == "env" || e.key == "secrets" {
				*target = d.variables(e)
			} else {
				*target = d.list(e.value, e.key, false)
			}
			if e.key == "allow-tools" && len(*target) == 0 {
				d.failAt(e.line, `an empty allow-tools would allow every tool; list some, or write deny-tools: ["*"]`)
			}
		}
		return field.Tag.Get("name")
	}
	d.unknown(e, Keys())
	return ""
}

// variables turns a mapping into the KEY=VALUE words that the flags take.
func (d *document) variables(e entry) (words []string) {
	for _, v := range d.mapping(e.value, e.key) {
		if err := policy.CheckName(v.key); err != nil {
			d.failAt(v.line, "%s: %v", e.key, strings.Replace(err.Error(), "KEY=VALUE", "KEY: VALUE", 1))
		} else if e.key == "env" && v.value.Type() == ast.NullType {
			words = append(words, v.key)
		} else if text, ok := d.scalar(v.value, v.key, e.key == "env"); ok {
			words = append(words, v.key+"="+text)
		}
	}
	return words
}
