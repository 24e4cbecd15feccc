package lock

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// Image says which image runs, in one of three ways.
type Image struct {
	// Ref is NAME@DIGEST, which any machine can pull, whatever its architecture.
	Ref string `json:"ref,omitempty"`
	// ID is for an image that came from no registry. Another machine's build of it has another.
	ID string `json:"id,omitempty"`
	// Name and Version are for an image that mcp-box makes: whichever one that version of mcp-box has for this machine.
	// No digest could say that, since each architecture and each way to install has its own.
	Name    string `json:"name,omitempty"`
	Version string `json:"version,omitempty"`
}

func (i Image) String() string {
	if i.ByVersion() {
		return i.Name + " of version " + i.Version
	}
	return i.Ref + i.ID
}

// ByVersion reports whether the pin is a name and a version.
func (i Image) ByVersion() bool { return i.Version != "" }

// IsNewerThan reports whether the pin is of a later release of mcp-box than version.
func (i Image) IsNewerThan(version string) bool {
	return slices.Compare(releaseNumbers(i.Version), releaseNumbers(version)) > 0
}

func releaseNumbers(version string) []int {
	n := make([]int, 3)
	_, _ = fmt.Sscanf(version, "%d.%d.%d", &n[0], &n[1], &n[2]) // what is missing counts as 0
	return n
}

// isValid reports whether exactly one way is used, and one that a lock of this format has.
func (i Image) isValid(format int) bool {
	switch i {
	case Image{Ref: i.Ref}:
		return strings.Contains(i.Ref, "@sha256:")
	case Image{ID: i.ID}:
		return strings.HasPrefix(i.ID, "sha256:")
	case Image{Name: i.Name, Version: i.Version}:
		// The version becomes a tag, so it must not be able to name a digest or another repository.
		return format > 1 && i.Name != "" && regexp.MustCompile(`^\d+\.\d+\.\d+[\w.-]{0,64}$`).MatchString(i.Version)
	}
	return false
}
