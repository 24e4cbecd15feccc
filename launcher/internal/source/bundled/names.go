package bundled

import (
	"cmp"
	"os"
	"strings"

	mcpbox "github.com/lowcache/mcp-box"
)

// namePrefix starts the name of each bundled image.
const namePrefix = "mcp-box-"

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
	return strings.TrimSuffix(cmp.Or(os.Getenv("MCP_BOX_REGISTRY"), mcpbox.Registry), "/") + "/" + namePrefix + name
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

// localName is a bundled image's name in the engine. It differs for each
// release, so an upgrade never runs a stale image.
func localName(name string) string {
	if released(name) != "" {
		return published(name)
	}
	return namePrefix + name + ":" + cmp.Or(linked(mcpbox.ImageTags, name), mcpbox.Version())
}
