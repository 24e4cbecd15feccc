// Package kinds knows every kind of source, by the prefix of its SERVER word.
package kinds

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/lowcache/mcp-box/launcher/internal/source"
	"github.com/lowcache/mcp-box/launcher/internal/source/bundled"
	"github.com/lowcache/mcp-box/launcher/internal/source/nix"
	"github.com/lowcache/mcp-box/launcher/internal/source/npm"
	"github.com/lowcache/mcp-box/launcher/internal/source/oci"
	"github.com/lowcache/mcp-box/launcher/internal/source/pypi"
	"github.com/lowcache/mcp-box/launcher/internal/source/remote"
	"github.com/lowcache/mcp-box/launcher/internal/source/script"
	"github.com/lowcache/mcp-box/launcher/internal/ui"
)

type parser func(rest string) (source.Source, error)

var (
	parsers = map[string]parser{
		"image":   oci.ParseRegistry,
		"archive": oci.ParseArchive,
		"npm":     npm.Parse,
		"pypi":    pypi.Parse,
		"uvx":     pypi.Parse,
		"script":  script.Parse,
		"nix":     nix.Parse,
		"url":     remote.Parse,
	}
	baseParsers = map[string]parser{"image": oci.ParseRegistry, "nix": nix.ParseBase}
)

const forms = "npm:PACKAGE, pypi:PACKAGE, script:PATH, nix:INSTALLABLE, image:REF, archive:FILE or url:URL"

// Parse reads a SERVER word. others are further names to suggest for a misspelt one.
func Parse(word string, others ...string) (source.Source, error) {
	prefix, rest, prefixed := strings.Cut(word, ":")
	names := bundled.ServerNames()
	switch {
	case !prefixed && slices.Contains(names, word):
		return bundled.Image{Name: word}, nil
	case !prefixed && slices.Contains(baseNames(), word):
		return nil, fmt.Errorf("%s is a base, not a server; put a server on it, as in shell --base %[1]s", word)
	case !prefixed && strings.ContainsAny(word, "/.") && word[0] != '@':
		return nil, fmt.Errorf("there is no server %q; for a file write script:%[1]s, and others are %s", word, forms)
	case prefix == "http" || prefix == "https":
		return nil, errors.New("a remote server's address needs a prefix; put url: in front of it")
	case prefix == "pip" || prefix == "pipx" || prefix == "uv":
		return nil, fmt.Errorf("%q has no known prefix; write pypi:%s", word, rest)
	case !prefixed:
		return nil, fmt.Errorf("there is no server %q; %smcp-box list shows them all, "+
			"and others are %s", word, ui.DidYouMean(word, append(names, others...)), forms)
	case parsers[prefix] == nil:
		return nil, fmt.Errorf("%q has no known prefix; for an image write image:%[1]s, or use %s", word, forms)
	}
	return parsers[prefix](rest)
}

func baseNames() []string {
	return slices.DeleteFunc(bundled.Names(), func(name string) bool {
		return !bundled.IsBase(name) || name == bundled.Guest.Name || name == bundled.Remote.Name
	})
}

// ParseBase reads a BASE word. An empty one gives nil.
func ParseBase(word string) (source.Source, error) {
	prefix, rest, prefixed := strings.Cut(word, ":")
	switch {
	case word == "":
		return nil, nil
	case slices.Contains(baseNames(), word):
		return bundled.Image{Name: word}, nil
	case prefixed && baseParsers[prefix] != nil:
		return baseParsers[prefix](rest)
	}
	return nil, fmt.Errorf("there is no base %q; use %s, image:REF or nix:INSTALLABLE[,...]",
		word, strings.Join(baseNames(), ", "))
}

// MapBase returns a BASE word with each host path replaced by what change makes of it.
func MapBase(word string, change func(path string) string) string {
	if base, _ := ParseBase(word); base != nil { // whoever uses a malformed one reports it
		return base.MapPaths(change).String()
	}
	return word
}
