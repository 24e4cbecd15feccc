// Package kinds knows every kind of source, by the prefix of its SERVER word.
package kinds

import (
	"fmt"
	"slices"
	"strings"

	"github.com/lowcache/mcp-box/launcher/internal/source"
	"github.com/lowcache/mcp-box/launcher/internal/source/bundled"
	"github.com/lowcache/mcp-box/launcher/internal/source/npm"
	"github.com/lowcache/mcp-box/launcher/internal/source/oci"
	"github.com/lowcache/mcp-box/launcher/internal/ui"
)

var parsers = map[string]func(rest string) (source.Source, error){
	"image":   oci.ParseRegistry,
	"archive": oci.ParseArchive,
	"npm":     npm.Parse,
}

// Parse reads a SERVER word. others are further names to suggest for a misspelt one.
func Parse(word string, others ...string) (source.Source, error) {
	prefix, rest, prefixed := strings.Cut(word, ":")
	names := bundled.ServerNames()
	switch {
	case !prefixed && slices.Contains(names, word):
		return bundled.Image{Name: word}, nil
	case !prefixed:
		return nil, fmt.Errorf("there is no server %q; did you mean %q? mcp-box list shows them all, "+
			"and others are image:REF, archive:FILE or npm:PACKAGE", word, ui.Nearest(word, append(names, others...)))
	case parsers[prefix] == nil:
		return nil, fmt.Errorf("%q has no known prefix; "+
			"for an image write image:%s, or use archive:FILE or npm:PACKAGE",
			word, word)
	}
	return parsers[prefix](rest)
}
