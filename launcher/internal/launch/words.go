package launch

import (
	"slices"
	"strings"

	"github.com/lowcache/mcp-box/launcher/internal/core/policy"
)

// MayBeCommand reports whether the words may be a plain command, with no client waiting on its streams.
func (r Request) MayBeCommand() bool {
	return !r.MCP && (r.Exec || len(r.Words) > 0 && !strings.Contains(r.Server, ":") && startsCommand(r.Words[0]))
}

func startsCommand(word string) bool {
	return !strings.HasPrefix(word, "-") && word != policy.WorkspaceDir
}

// isCommand says whether words run in the server's place.
func (t *Target) isCommand(words []string, exec bool) bool {
	return exec || t.Source.Describe().Builtin && len(words) > 0 && startsCommand(words[0])
}

// words returns the spec's arguments and the command line's, or the command that replaces them.
func (t *Target) words() (words []string, command bool) {
	if t.isCommand(t.Words, t.Exec) && !t.Entry.Exec || t.Exec {
		return t.Words, true
	}
	return slices.Concat(t.Entry.Args, t.Words), t.isCommand(t.Entry.Args, t.Entry.Exec)
}

// SpeaksMCP reports whether the streams carry MCP. A command's do not, unless --mcp
// says so, a spec declares it as the server, or it comes with tool rules or a lock.
func (t *Target) SpeaksMCP() bool {
	words, command := t.words()
	fromSpec := len(words) > len(t.Words)
	return !command || t.MCP || hasRules(t.Grants) || fromSpec && (t.Entry.Exec || t.specRestrictsTools())
}

func hasRules(g policy.Grants) bool { return len(g.AllowTools)+len(g.DenyTools) > 0 }

func (t *Target) specRestrictsTools() bool { return hasRules(t.Entry.Grants) || t.asked.Tools != nil }
