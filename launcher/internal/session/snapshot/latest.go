package snapshot

import (
	"os"
	"slices"
	"sync/atomic"

	"github.com/lowcache/mcp-box/launcher/internal/state"
)

// remember notes the snapshot that the next session on these folders can start from.
func (t *tree) remember(h Hash) {
	for _, root := range t.top.children {
		if file, err := state.Open(storePath(latestDir, state.Hash(root.Name)), os.O_WRONLY); err == nil {
			_, _ = file.WriteString(h.String())
			_ = file.Close()
		}
	}
}

func readLatest(path string) (h Hash) {
	text, _ := os.ReadFile(path)
	_ = h.UnmarshalText(text) // one that is damaged names no object
	return h
}

// recall starts each folder from its last snapshot, so that only what has changed since is read.
func (t *tree) recall(w *Writer) {
	workers, dismiss := hire(t.gentle)
	defer dismiss()
	var bytes atomic.Int64
	var load func(n *node)
	load = func(n *node) {
		if n.HasContent() && !w.hasAll(n.Entry) { // as after a power cut
			*n = node{Entry: Entry{Name: n.Name}}
		} else if n.HasContent() {
			bytes.Add(onDisk(n.Size))
		}
		children, err := n.Entry.children()
		if err != nil {
			*n = node{Entry: Entry{Name: n.Name}}
		}
		n.children = make([]node, len(children))
		workers.each(len(children), func(i int) { n.children[i].Entry = children[i]; load(&n.children[i]) })
	}
	for i := range t.top.children {
		root := &t.top.children[i]
		h := readLatest(storePath(latestDir, state.Hash(root.Name)))
		roots, _ := Entry{Kind: Folder, Hash: h}.children()
		if j := slices.IndexFunc(roots, func(e Entry) bool { return e.Name == root.Name }); j >= 0 {
			root.Entry = roots[j]
			load(root)
		}
	}
	t.bytes = bytes.Load()
}

func (w *Writer) hasAll(e Entry) bool {
	pieces, err := e.pieces()
	for i, h := range pieces {
		if !w.has(h, min(Piece, e.Size-int64(i)*Piece)) {
			return false
		}
	}
	return err == nil
}
