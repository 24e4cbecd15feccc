package host

import (
	"cmp"
	"os"
	"path/filepath"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/lowcache/mcp-box/launcher/internal/core/admit"
	"github.com/lowcache/mcp-box/launcher/internal/core/safetext"
	"github.com/lowcache/mcp-box/launcher/internal/state"
)

// maxIncludes bounds the files that git's settings include.
const maxIncludes = 100

// gitIdentity reads git's settings itself, since a client's PATH may have no git, or one that a sandbox wrote.
func gitIdentity(gitFolder string) (name, email string) {
	includes := 0
	var read func(file string)
	read = func(file string) {
		for s := range admit.GitSettings(admit.ReadGitFile(file)) {
			included := s.Key == "include.path" || s.Key == "includeif.path" && isIn(gitFolder, s.Subsection, file)
			switch {
			case s.Key == "user.name":
				name = s.Value
			case s.Key == "user.email":
				email = s.Value
			case included && includes < maxIncludes:
				includes++
				if path := state.ExpandHome(s.Value); filepath.IsAbs(path) {
					read(path)
				} else {
					read(filepath.Join(filepath.Dir(file), path))
				}
			}
		}
	}
	if named := os.Getenv("GIT_CONFIG_GLOBAL"); named != "" {
		read(named)
	} else {
		read(filepath.Dir(state.ConfigDir()) + "/git/config")
		read(state.Home() + "/.gitconfig")
	}
	if includes = maxIncludes; gitFolder != "" { // a sandbox may have written this one, so it names no other
		read(gitFolder + "/config")
	}
	clean := func(variable, setting string) string {
		return safetext.Clean(safetext.Cut(cmp.Or(os.Getenv(variable), setting), 500))
	}
	return clean("GIT_AUTHOR_NAME", name), clean("GIT_AUTHOR_EMAIL", email)
}

// isIn applies an includeIf's gitdir: condition.
func isIn(gitFolder, condition, file string) bool {
	kind, pattern, _ := strings.Cut(condition, ":")
	if strings.HasSuffix(pattern, "/") {
		pattern += "**"
	}
	if rest, beside := strings.CutPrefix(pattern, "./"); beside {
		pattern = filepath.Dir(file) + "/" + rest
	}
	if pattern = state.ExpandHome(pattern); !filepath.IsAbs(pattern) {
		pattern = "**/" + pattern
	}
	if kind == "gitdir/i" {
		kind, pattern, gitFolder = "gitdir", strings.ToLower(pattern), strings.ToLower(gitFolder)
	}
	matched, _ := doublestar.Match(pattern, gitFolder)
	return kind == "gitdir" && matched
}
