// Package lock reads and writes mcp-box.lock, which pins what each server of a
// spec is: its images, its packages and its tools' definitions.
package lock

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/aymanbagabas/go-udiff"

	"github.com/lowcache/mcp-box/launcher/internal/core/filter"
	"github.com/lowcache/mcp-box/launcher/internal/core/safetext"
	"github.com/lowcache/mcp-box/launcher/internal/ui"
)

// Format is the "version" that is written. Every earlier one must stay readable.
// Version 2 added images that are pinned by version, and placeholders for paths.
const Format = 2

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

// Kept returns what locking a server again starts from. Under version 1 that always took the engine's present image.
func (f *File) Kept(name string) Pin {
	pin := f.Servers[name].Pin()
	if f.Version == 1 {
		pin.Image, pin.ServerImage = Image{}, Image{}
	}
	return pin
}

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
		if err == nil && (!s.Image.isValid(f.Version) || s.ServerImage != Image{} && !s.ServerImage.isValid(f.Version)) {
			err = fmt.Errorf("the image of %q is not pinned by one digest or version", name)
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

// Unportable names the servers that are pinned to an image which another machine may be unable to get.
func (f *File) Unportable() []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(f.Servers)), func(name string) bool {
		return f.Servers[name].Image.ID == ""
	})
}

// Diff shows what changes from old to next. It is empty if no server does: a newer format alone is no change.
func Diff(old, next *File) string {
	if bytes.Equal((&File{next.Version, old.Servers}).Bytes(), next.Bytes()) {
		return ""
	}
	return udiff.Unified("locked", "now", string(old.Bytes()), string(next.Bytes()))
}

// Pinned returns the definitions for the filter to enforce: for each tool, every form that passes on this machine.
func (s Server) Pinned(here Paths) (map[string][]string, error) {
	tools := map[string][]string{}
	for _, era := range []map[string]json.RawMessage{s.Tools, s.ModernTools} {
		for name, raw := range era {
			// The text as it stands passes too, since a server may itself write what looks like a placeholder.
			for _, text := range slices.Compact([]string{string(raw), here.fill(string(raw))}) {
				definition, err := filter.Canonical(text)
				if err != nil {
					return nil, fmt.Errorf("the lock is damaged at the tool %q: %w; run mcp-box lock", name, err)
				}
				tools[name] = append(tools[name], definition)
			}
		}
	}
	return tools, nil
}

// SetTools records the definitions that a survey found, and those of a second one in the modern era.
func (s *Server) SetTools(tools, modern map[string]string, here Paths) {
	s.Tools, s.ModernTools = map[string]json.RawMessage{}, map[string]json.RawMessage{}
	for name, definition := range tools {
		s.Tools[name] = json.RawMessage(here.hide(definition))
	}
	for name, definition := range modern {
		if definition != tools[name] {
			s.ModernTools[name] = json.RawMessage(here.hide(definition))
		}
	}
}
