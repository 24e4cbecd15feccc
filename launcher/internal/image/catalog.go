package image

import (
	"cmp"
	"os"
	"strconv"
	"strings"

	mcpbox "github.com/lowcache/mcp-box"
)

const imageDir = "nix/images"

// BundledNames lists every image that the flake defines.
func BundledNames() (names []string) {
	entries, _ := mcpbox.ImageFiles.ReadDir(imageDir)
	for _, entry := range entries {
		names = append(names, strings.TrimSuffix(entry.Name(), ".nix"))
	}
	return names
}

// ServerNames lists the bundled servers.
func ServerNames() (names []string) {
	for _, name := range BundledNames() {
		if name != Guest.Ref && name != Node.Ref {
			names = append(names, name)
		}
	}
	return names
}

// Description is what a bundled image's Nix file says of it. It serves list and
// config, which must work before any image exists; it never decides a policy.
type Description struct {
	Purpose    string
	Utilities  []string
	Network    string
	ConfigArgs []string
}

// Describe reads the one-line attributes of a bundled image's file.
func Describe(name string) Description {
	text, _ := mcpbox.ImageFiles.ReadFile(imageDir + "/" + name + ".nix")
	attribute := func(key string) []string {
		_, rest, _ := strings.Cut(string(text), "\n  "+key+" = ")
		values := []string{}
		for rest = strings.TrimLeft(rest, "[ \r\n"); ; rest = strings.TrimLeft(rest, " \r\n") {
			quoted, err := strconv.QuotedPrefix(rest)
			if err != nil {
				return values
			}
			value, _ := strconv.Unquote(quoted)
			values, rest = append(values, value), rest[len(quoted):]
		}
	}
	return Description{
		Purpose:    strings.Join(attribute("description"), ""),
		Utilities:  attribute("utilities"),
		Network:    cmp.Or(strings.Join(attribute("network"), ""), "none"),
		ConfigArgs: attribute("configArgs"),
	}
}

// linked returns name's value in a "NAME=VALUE,..." list that the linker set.
func linked(list, name string) string {
	for pair := range strings.SplitSeq(list, ",") {
		if value, found := strings.CutPrefix(pair, name+"="); found {
			return value
		}
	}
	return ""
}

func repository(name string) string {
	return strings.TrimSuffix(cmp.Or(os.Getenv("MCP_BOX_REGISTRY"), mcpbox.Registry), "/") + "/mcp-box-" + name
}

// released returns the digest that a release binary is bound to, unless the user asks for a flake.
func released(name string) string {
	if os.Getenv("MCP_BOX_FLAKE") != "" {
		return ""
	}
	return linked(mcpbox.ImageDigests, name)
}

// published is a bundled image's name in the registry.
func published(name string) string {
	if digest := linked(mcpbox.ImageDigests, name); digest != "" {
		return repository(name) + "@" + digest
	}
	return repository(name) + ":" + mcpbox.Version()
}

// LocalName is a bundled image's name in the engine. It differs for each
// release, so an upgrade never runs a stale image.
func LocalName(name string) string {
	if released(name) != "" {
		return published(name)
	}
	return "mcp-box-" + name + ":" + cmp.Or(linked(mcpbox.ImageTags, name), mcpbox.Version())
}
