// Package mcpbox holds what a launcher knows about the build it came from.
package mcpbox

import (
	"embed"
	"strings"
)

//go:embed VERSION
var version string

// Version is the contents of the VERSION file, which the flake reads too.
func Version() string { return strings.TrimSpace(version) }

// Images is what nix/describe.nix says of the bundled images, as JSON. It only
// describes them; policy always comes from an image's labels.
//
//go:embed nix/images.json
var Images []byte

// Catalog has a file, catalog/NAME.toml, for each well-known server.
//
//go:embed catalog/*.toml
var Catalog embed.FS

// These are set with the linker's -X flag. A plain go build leaves them alone.
var (
	// Flake is where images are built from. Nix sets it to the launcher's own
	// source; empty means this repository at Version.
	Flake string

	// ImageTags is "NAME=TAG,...": the hash tags of a Nix-built launcher's images.
	ImageTags string

	// ImageDigests is "NAME=sha256:HEX,...": the manifests of a release's images.
	ImageDigests string

	// Registry is where published images live, as REGISTRY/mcp-box-NAME.
	Registry = "ghcr.io/lowcache"
)
