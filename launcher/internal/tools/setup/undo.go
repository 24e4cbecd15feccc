package setup

import (
	"cmp"
	"context"
	"fmt"

	"github.com/lowcache/mcp-box/launcher/internal/core/admit"
	"github.com/lowcache/mcp-box/launcher/internal/core/policy"
	"github.com/lowcache/mcp-box/launcher/internal/session/snapshot"
	"github.com/lowcache/mcp-box/launcher/internal/state"
)

// ProposeUndo reports whether a new server should have --undo: it can write a folder, and that fits in the store.
// If it does not fit, every call would be refused, and the note says so.
func ProposeUndo(g policy.Grants) (undo bool, note string) {
	p, _, _ := policy.Resolve(policy.Request{Flags: g}) // whoever adds the entry reports what is wrong
	var folders []string
	for _, m := range p.Mounts {
		if real, _ := admit.Resolve(state.ExpandHome(m.Source)); m.Writable {
			folders = append(folders, cmp.Or(real, m.Source))
		}
	}
	if len(folders) == 0 {
		return p.Project.Value == "rw", ""
	} else if err := snapshot.Fits(context.Background(), folders); err != nil {
		return false, fmt.Sprintf("its changes cannot be undone, since %v; then add --undo with mcp-box grant", err)
	}
	return true, ""
}
