package verify

import (
	"slices"
	"strings"
	"testing"

	"github.com/lowcache/mcp-box/launcher/internal/core/policy"
	"github.com/lowcache/mcp-box/launcher/internal/core/wire"
)

// sound is the evidence from a sandbox whose mounts are all as planned.
func sound() evidence {
	e := evidence{policy: policy.Strict()}
	e.policy.Mounts = []policy.Mount{
		{Role: policy.RoleWorkspace, Target: "/workspace", Writable: true}, {Role: policy.RolePinned, Target: "/workspace/a", Writable: true},
		{Role: policy.RoleProtected, Target: "/workspace/a/.git"}, {Role: policy.RoleHidden, Target: "/workspace/key", Hides: "/w/key"},
	}
	e.Findings = wire.Findings{Writable: map[string]bool{}, Readable: map[string]bool{}}
	for _, m := range e.policy.Mounts {
		e.Hello.Mounts = append(e.Hello.Mounts, wire.Mount{Path: m.Target})
		e.Findings.Writable[m.Target], e.Findings.Readable[m.Target] = m.Writable, m.Role != policy.RoleHidden
	}
	return e
}

func TestWhatWasNotTestedFails(t *testing.T) {
	for _, c := range []struct {
		want   string
		change func(*evidence)
	}{
		{"", func(*evidence) {}},
		{"protected-paths", func(e *evidence) { delete(e.Findings.Writable, "/workspace/a/.git") }},
		{"protected-paths", func(e *evidence) { e.Hello.Mounts = slices.Delete(e.Hello.Mounts, 1, 2) }},
		{"protected-paths", func(e *evidence) { e.gaps = []string{"the search stopped short"} }},
		{"protected-paths", func(e *evidence) { e.aliases = []string{"/workspace/a/.GIT"} }},
		{"hidden-paths", func(e *evidence) { delete(e.Findings.Readable, "/workspace/key") }},
		{"hidden-paths", func(e *evidence) { e.Findings.Writable["/workspace/key"] = true }},
		{"hidden-paths", func(e *evidence) { e.unmatched = []string{"secrts"} }},
		{"protected-paths", func(e *evidence) { e.Findings.Unpinned = []string{"/workspace/a"} }},
		{"mounts", func(e *evidence) { e.Missing = e.policy.Mounts[:1] }},
		{"mounts protected-paths hidden-paths", func(e *evidence) { e.Hello.Mounts = nil }},
	} {
		e := sound()
		c.change(&e)
		var failed []string
		for _, check := range append([]Check{e.mounts(), e.protected()}, e.hidden()...) {
			if !check.Pass {
				failed = append(failed, check.Name)
			}
		}
		if got := strings.Join(failed, " "); got != c.want {
			t.Errorf("%q failed, want %q", got, c.want)
		}
	}
}
