// Package lock reads and writes mcp-box.lock, which pins what each server of a
// spec is: its images, its packages and its tools' definitions.
package lock

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/aymanbagabas/go-udiff"

	"github.com/lowcache/mcp-box/launcher/internal/core/filter"
	"github.com/lowcache/mcp-box/launcher/internal/core/safetext"
	"github.com/lowcache/mcp-box/launcher/internal/ui"
)

// Format is the "version" that is written. Every earlier one must stay readable.
const Format = 1

// File is a lock.
type File struct {
	Version int               `json:"version"`
	Servers map[string]Server `json:"servers"`
}

// Server is what one server is pinned to.
type Server struct {
	Source  string   `json:"server"` // as the spec has it, like the next three
	Base    string   `json:"base,omitempty"`
	With    []string `json:"with,omitempty"`
	Program string   `json:"program,omitempty"`
	Image   Image    `json:"image"`
	// ServerImage is where a bundled server comes from, if Image is its base.
	ServerImage Image                      `json:"server_image,omitzero"`
	Tools       map[string]json.RawMessage `json:"tools"`
	// ModernTools are those that differ in the revisions with no handshake.
	ModernTools map[string]json.RawMessage `json:"modern_tools,omitempty"`
	Tree        Tree                       `json:"npm,omitempty"`
	Python      Tree                       `json:"pypi,omitempty"`
}

// Image identifies exactly one image.
type Image struct {
	// Ref is NAME@DIGEST, which any machine can pull, whatever its architecture.
	Ref string `json:"ref,omitempty"`
	// ID is for an image that came from no registry.
	ID string `json:"id,omitempty"`
}

func (i Image) String() string { return i.Ref + i.ID }

func (i Image) isOneDigest() bool {
	return strings.Contains(i.Ref, "@sha256:") && i.ID == "" || strings.HasPrefix(i.ID, "sha256:") && i.Ref == ""
}

// Tree is every package of a server, with its version and hashes, and under "" what was asked for.
// For npm it is the "packages" of a package-lock.json. It names no registry, so mirrors can differ.
type Tree map[string]map[string]any

// Pin is the part of a Server that says what runs.
type Pin struct {
	Image, ServerImage Image
	Tree, Python       Tree
}

// Pin returns what the server is pinned to, less its tools.
func (s Server) Pin() Pin { return Pin{s.Image, s.ServerImage, s.Tree, s.Python} }

// SetPin records what runs.
func (s *Server) SetPin(p Pin) {
	s.Image, s.ServerImage, s.Tree, s.Python = p.Image, p.ServerImage, p.Tree, p.Python
}

// IsOf reports whether the two were locked from the same words.
func (s Server) IsOf(other Server) bool {
	return s.Source == other.Source && s.Base == other.Base && slices.Equal(s.With, other.With) &&
		s.Program == other.Program
}

// New returns an empty lock.
func New() *File { return &File{Format, map[string]Server{}} }

// Parse reads a lock; path names it in errors.
func Parse(path string, data []byte) (*File, error) {
	f := &File{}
	text, err := safetext.Decode(data)
	if err == nil {
		err = json.Unmarshal(text, f)
	}
	if f.Version > Format {
		return nil, fmt.Errorf("%s has version %d, and this launcher reads up to %d; upgrade mcp-box", path,
			f.Version, Format)
	}
	for name, s := range f.Servers {
		if err == nil && (!s.Image.isOneDigest() || s.ServerImage != Image{} && !s.ServerImage.isOneDigest()) {
			err = fmt.Errorf("the image of %q is not pinned by one digest", name)
		}
	}
	if err == nil && f.Version < 1 {
		err = errors.New("it has no version")
	}
	if err != nil {
		return nil, fmt.Errorf("%s is damaged: %w; restore it, or remove it and run mcp-box lock", path, err)
	}
	return f, nil
}

// Bytes is the file's one spelling: sorted, indented, and with invisible
// characters escaped, so that a reviewer sees all that a model would.
func (f *File) Bytes() []byte {
	var buf bytes.Buffer
	_ = ui.JSON(&buf, f) // every part has been through a JSON parser
	return buf.Bytes()
}

// Diff shows what changes from old to next. It is empty if nothing does.
func Diff(old, next *File) string {
	return udiff.Unified("locked", "now", string(old.Bytes()), string(next.Bytes()))
}

// Pinned returns the definitions for the filter to enforce: for each tool, one or both of its forms.
func (s Server) Pinned() (map[string][]string, error) {
	tools := map[string][]string{}
	for _, era := range []map[string]json.RawMessage{s.Tools, s.ModernTools} {
		for name, raw := range era {
			definition, err := filter.Canonical(string(raw))
			if err != nil {
				return nil, fmt.Errorf("the lock is damaged at the tool %q: %w; run mcp-box lock", name, err)
			}
			tools[name] = append(tools[name], definition)
		}
	}
	return tools, nil
}

// SetTools records the definitions that a survey found, and those of a second one in the modern era.
func (s *Server) SetTools(tools, modern map[string]string) {
	s.Tools, s.ModernTools = map[string]json.RawMessage{}, map[string]json.RawMessage{}
	for name, definition := range tools {
		s.Tools[name] = json.RawMessage(definition)
	}
	for name, definition := range modern {
		if definition != tools[name] {
			s.ModernTools[name] = json.RawMessage(definition)
		}
	}
}
