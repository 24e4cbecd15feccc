package state

import (
	"path/filepath"
	"strings"
)

// ExpandHome replaces a leading ~, which no shell has done for a client or a spec.
func ExpandHome(path string) string {
	if path == "~" || strings.HasPrefix(path, "~/") {
		return Home() + path[1:]
	}
	return path
}

// Absolute makes a path from the command line absolute. It stays relative only
// if the working directory is gone, and then names nothing.
func Absolute(path string) string {
	absolute, err := filepath.Abs(ExpandHome(path))
	if err != nil {
		return path
	}
	return absolute
}
