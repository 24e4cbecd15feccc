package serve

import (
	"os"
	"strings"
)

// Workspace is where a sandbox has its workspace.
const Workspace = "/workspace"

// Folder returns where the user's files are: the client's project if that was granted, and otherwise the workspace.
func Folder() string {
	if project := os.Getenv("MCP_BOX_PROJECT"); project != "" {
		return project
	}
	return Workspace
}

// Mode says how Folder was granted: "rw", "ro" or "none". It is empty outside a sandbox.
func Mode(getenv func(string) string) string {
	if getenv("MCP_BOX_PROJECT") != "" {
		return getenv("MCP_BOX_PROJECT_MODE")
	}
	return getenv("MCP_BOX_WORKSPACE")
}

// HostPaths returns the other paths by which the user knows Folder. A project has none.
func HostPaths() []string {
	if Folder() != Workspace {
		return nil
	}
	return strings.FieldsFunc(os.Getenv("MCP_BOX_HOST_WORKSPACE"), func(r rune) bool { return r == '\n' })
}
