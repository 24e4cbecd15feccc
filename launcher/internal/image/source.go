// Package image finds a server's image in the engine, and gets it there if it
// is missing: built by Nix, pulled from a registry, or loaded from an archive.
package image

import (
	"errors"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/distribution/reference"

	"github.com/lowcache/mcp-box/launcher/internal/ui"
)

// Kind is the prefix of a SERVER word.
type Kind string

// The kinds of source.
const (
	Bundled  Kind = ""
	Registry Kind = "image"
	Archive  Kind = "archive"
	Package  Kind = "npm"
)

// Source is where a server comes from.
type Source struct {
	Kind Kind
	Ref  string // a bundled name, an image reference, a path, or PACKAGE[@VERSION]
}

// The bundled images that are not servers.
var (
	Guest = Source{Bundled, "guest"}
	Node  = Source{Bundled, "node"}
)

func (s Source) String() string {
	if s.Kind == Bundled {
		return s.Ref
	}
	return string(s.Kind) + ":" + s.Ref
}

// Parse reads a SERVER word. others are further names to suggest for a misspelt one.
func Parse(text string, others ...string) (Source, error) {
	kind, ref, prefixed := strings.Cut(text, ":")
	s := Source{Kind(kind), ref}
	switch {
	case !prefixed:
		s = Source{Bundled, text}
		if names := ServerNames(); !slices.Contains(names, text) {
			return s, fmt.Errorf("there is no server %q; did you mean %q? mcp-box list shows them all, and others are image:REF, archive:FILE or npm:PACKAGE",
				text, ui.Nearest(text, append(names, others...)))
		}
	case s.Kind == Registry:
		if _, err := reference.ParseAnyReference(ref); err != nil {
			return s, fmt.Errorf("%q is not an image's name: %w; write one such as image:ghcr.io/owner/name:v1", ref, err)
		}
	case s.Kind == Archive:
		if ref == "" {
			return s, errors.New("the archive's path is missing; write archive:FILE")
		}
	case s.Kind == Package:
		// Anything else that npm installs, such as a path or a URL, would not come from the registry.
		valid := regexp.MustCompile(`^(@[\w][\w.-]*/)?[A-Za-z0-9][\w.-]*(@[\w^~<>=*][\w.^~<>=*|+ -]*)?$`)
		if !valid.MatchString(ref) || len(ref) > 300 || strings.HasSuffix(ref, ".tgz") {
			return s, fmt.Errorf("%q is not a package; write npm:NAME or npm:@SCOPE/NAME, with an optional @VERSION", ref)
		}
	default:
		return s, fmt.Errorf("%q has no known prefix; for an image write image:%s, or use archive:FILE or npm:PACKAGE", text, text)
	}
	return s, nil
}

// Name is Ref without a tag, a digest or a version: the same server in any release.
func (s Source) Name() string {
	switch s.Kind {
	case Registry:
		if named, err := reference.ParseNormalizedNamed(s.Ref); err == nil {
			return named.Name()
		}
	case Package:
		if i := strings.LastIndex(s.Ref, "@"); i > 0 {
			return s.Ref[:i]
		}
	}
	return s.Ref
}

// ShortName is the last part of Name.
func (s Source) ShortName() string {
	name := path.Base(s.Name())
	if s.Kind == Archive {
		name = strings.TrimSuffix(strings.TrimSuffix(strings.TrimSuffix(name, ".gz"), ".tar"), ".tgz")
	}
	return name
}

// Image is the source of the image that runs s.
func (s Source) Image() Source {
	if s.Kind == Package {
		return Node
	}
	return s
}
