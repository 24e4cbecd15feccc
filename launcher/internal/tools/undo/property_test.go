package undo

import (
	"context"
	"flag"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/lowcache/mcp-box/launcher/internal/session/snapshot"
)

func TestMain(m *testing.M) {
	_ = flag.Set("rapid.seed", "1") // the command line can change these
	_ = flag.Set("rapid.checks", "150")
	clockTicks = 0
	m.Run()
}

var names = rapid.SampledFrom([]string{"a", "b", ".env", "é \n\x1b", "\xff", "-rf"})

// edit makes up to most random changes, and ignores those that the system refuses. It follows no link.
func (w *world) edit(t *rapid.T, who string, most int) {
	for range rapid.IntRange(0, most).Draw(t, who) {
		all := w.look()
		paths := slices.Sorted(maps.Keys(all))
		folders := slices.DeleteFunc(slices.Clone(paths), func(p string) bool { return all[p][0] != 'd' })
		old := rapid.SampledFrom(paths).Draw(t, "old")
		fresh := filepath.Join(rapid.SampledFrom(folders).Draw(t, "in"), names.Draw(t, "name"))
		text, isFile := fmt.Sprint(who, " ", rapid.Uint32().Draw(t, "text"), len(all)), all[old][0] == '-'
		switch op := rapid.SampledFrom(strings.Fields("new new mkdir mkdir write forge remove rename link mode")).Draw(t, "op"); {
		case op == "new" && all[fresh] == "":
			_ = os.WriteFile(w.at(fresh), []byte(text), 0o644)
		case op == "mkdir":
			_ = os.Mkdir(w.at(fresh), 0o755)
		case op == "write" && isFile:
			_ = os.WriteFile(w.at(old), []byte(text), 0)
		case op == "forge" && isFile: // with the same size and time
			info, _ := os.Stat(w.at(old))
			_ = os.WriteFile(w.at(old), []byte(strings.Repeat(text, 9)[:info.Size()]), 0)
			_ = os.Chtimes(w.at(old), info.ModTime(), info.ModTime())
		case op == "remove" && old != ".":
			_ = os.RemoveAll(w.at(old))
		case op == "rename" && old != ".":
			_ = os.Rename(w.at(old), w.at(fresh))
		case op == "link":
			_ = os.Symlink(rapid.SampledFrom([]string{w.at(old), "..", text}).Draw(t, "target"), w.at(fresh))
		case op == "mode" && isFile:
			_ = os.Chmod(w.at(old), rapid.SampledFrom([]fs.FileMode{0o600, 0o444, 0o755 | fs.ModeSetuid}).Draw(t, "mode"))
		case op == "mode" && all[old][0] == 'd':
			_ = os.Chmod(w.at(old), rapid.SampledFrom([]fs.FileMode{0o700, 0o555, 0o775 | fs.ModeSetgid}).Draw(t, "mode"))
		}
	}
}

// killedUndo stops an undo at its nth change, and leaves behind what a kill would.
func (w *world) killedUndo(n int) {
	var temporary map[string][]byte
	beforeChange = func() {
		if n--; n >= 0 {
			return
		}
		temporary = map[string][]byte{}
		for name := range w.look() {
			if isTemporary(name) {
				temporary[name], _ = os.ReadFile(w.at(name))
			}
		}
		panic("killed")
	}
	defer func() {
		if beforeChange = func() {}; temporary != nil {
			_ = recover()
		}
		for name, data := range temporary {
			w.must(os.WriteFile(w.at(name), data, 0o600))
		}
	}()
	_, err := w.plan(Request{}).Apply(context.Background())
	w.must(err)
}

type turn struct {
	byServer      bool
	before, after map[string]string
}

func TestUndoRestoresTheServersChangesAndLosesNoneOfTheUsers(t *testing.T) {
	asOrdinaryUser(t)
	var restored, kept int
	rapid.Check(t, func(t *rapid.T) {
		w := newWorld(t)
		w.edit(t, "first", 25)
		var turns []turn
		take := func(byServer bool, f func()) {
			before := w.look()
			f()
			turns = append(turns, turn{byServer, before, w.look()})
		}
		userEdits, calls := rapid.SampledFrom([]int{0, 2, 5}).Draw(t, "user edits"), rapid.IntRange(1, 4).Draw(t, "calls")
		killed := rapid.IntRange(0, 3).Draw(t, "the launcher is killed") == 0
		for i := range calls {
			server := func() { take(true, func() { w.edit(t, "server", 8) }) }
			if killed && i == calls-1 {
				w.killedIn(server)
				_ = snapshot.Settle(context.Background())
			} else if w.call(server); rapid.Bool().Draw(t, "it sleeps") {
				w.sleep()
			}
			take(false, func() { w.edit(t, "user", userEdits) })
		}
		last := w.look()
		for range rapid.IntRange(0, 2).Draw(t, "killed undos") {
			w.killedUndo(rapid.IntRange(0, 20).Draw(t, "at"))
		}
		result := w.undo(Request{})
		now := w.look()
		if userEdits == 0 {
			w.is(turns[0].before)
			w.conflicts(result)
		}
		for _, p := range pathsOf(turns, now) {
			want, bySide := expected(turns, p)
			if restored, kept = restored+bySide[0], kept+bySide[1]; bySide != [2]int{} && now[p] != want {
				t.Fatalf("%q is %q, want %q; the conflicts are %q", p, now[p], want, result.Conflicts)
			}
		}

		if again := w.undo(Request{}); len(again.Changes) > 0 {
			t.Fatalf("a second undo changed %q", again.Changes)
		}
		undos, _ := readAll()
		for _, u := range undos { // the latest first
			if u.UndoOf == w.id {
				w.conflicts(w.undo(Request{Words: []string{u.ID}}))
			}
		}
		w.is(last)
	})
	if restored < 100 || kept < 100 {
		t.Errorf("only %d paths were seen to be restored, and %d to be kept", restored, kept)
	}
}

func pathsOf(turns []turn, now map[string]string) []string {
	all := maps.Clone(now)
	for _, turn := range turns {
		maps.Copy(all, turn.before)
		maps.Copy(all, turn.after)
	}
	return slices.Sorted(maps.Keys(all))
}

// expected says what must be at p after an undo. bySide counts it as the server's or the user's, or as neither if either would do.
func expected(turns []turn, p string) (want string, bySide [2]int) {
	changed := func(t turn) bool { return t.before[p] != t.after[p] }
	first := slices.IndexFunc(turns, func(t turn) bool { return t.byServer && changed(t) })
	if first < 0 {
		return turns[len(turns)-1].after[p], [2]int{0, 1}
	}
	userCameNear := slices.ContainsFunc(turns, func(t turn) bool {
		return !t.byServer && slices.ContainsFunc(pathsOf([]turn{t}, map[string]string{}), func(q string) bool {
			related := p == q || q == "." || p == "." || strings.HasPrefix(p, q+"/") || strings.HasPrefix(q, p+"/")
			return t.before[q] != t.after[q] && (related || sharesAFolderThatChanged(turns, p, q))
		})
	})
	if !userCameNear {
		return turns[first].before[p], [2]int{1, 0}
	}
	// The user's last version stays, or comes back if the server replaced it, unless the server had made the very same.
	for i, t := range slices.Backward(turns) {
		if t.byServer || !changed(t) {
			continue
		}
		mine := t.after[p]
		alike := slices.ContainsFunc(turns[:i], func(t turn) bool { return t.byServer && changed(t) && t.after[p] == mine })
		if mine != "" && !alike && !slices.ContainsFunc(turns[i+1:], changed) {
			return mine, [2]int{0, 1}
		}
		break
	}
	return "", [2]int{}
}

// sharesAFolderThatChanged is true where the user's file can keep a folder from becoming the one that p needs.
func sharesAFolderThatChanged(turns []turn, p, q string) bool {
	for dir := filepath.Dir(p); dir != "."; dir = filepath.Dir(dir) {
		if strings.HasPrefix(q, dir+"/") && slices.ContainsFunc(turns, func(t turn) bool { return t.before[dir] != t.after[dir] }) {
			return true
		}
	}
	return false
}
