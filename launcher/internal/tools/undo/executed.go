package undo

import (
	_ "embed"
	"path"
	"slices"
	"strings"
	"sync"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/lowcache/mcp-box/launcher/internal/core/admit"
	"github.com/lowcache/mcp-box/launcher/internal/session/snapshot"
)

//go:embed executed.txt
var executedText string

type rule struct{ reason, pattern string }

var executedRules = sync.OnceValue(func() (rules []rule) {
	for line := range strings.Lines(executedText) {
		if reason, patterns, found := strings.Cut(line, ": "); found && line[0] != '#' {
			for pattern := range strings.FieldsSeq(patterns) {
				rules = append(rules, rule{reason, pattern})
			}
		}
	}
	return rules
})

// executed says why the host may execute what changed, or returns "". folder is the session's that has it.
func executed(c snapshot.Change, folder string) string {
	isFolder := func(e snapshot.Entry) bool { return e.Kind == snapshot.Folder || e.Kind == snapshot.Absent }
	switch {
	case c.After.Kind == snapshot.Folder && c.After.Skip == snapshot.Unreadable:
		return "it is locked, so it may hold anything"
	case isFolder(c.Before) && isFolder(c.After): // what is in it is listed
		return ""
	case strings.HasSuffix(c.Path, ".sample") && strings.HasSuffix(path.Dir(c.Path), ".git/hooks"):
		return ""
	}
	// The folder's own name counts, since it may be one that is otherwise protected.
	names := strings.Split(strings.ToLower(c.Path[strings.LastIndex(folder, "/")+1:]), "/")
	for _, r := range executedRules() {
		first := len(names) - 1
		if strings.Contains(r.pattern, "/") {
			first = 0
		}
		for i := first; i < len(names); i++ {
			if doublestar.MatchUnvalidated(r.pattern, strings.Join(names[i:], "/")) {
				return r.reason
			}
		}
	}
	switch {
	case slices.ContainsFunc(names, func(name string) bool { return name != ".git" && admit.IsProtectedName(name) }):
		return "an editor, an agent or a hook runs it"
	case c.After.Kind == snapshot.File && c.After.Mode&0o111 != 0:
		return "it is executable"
	}
	return ""
}
