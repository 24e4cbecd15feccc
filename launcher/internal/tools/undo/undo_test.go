package undo

import (
	"context"
	"fmt"
	"os"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/lowcache/mcp-box/launcher/internal/session/snapshot"
	"github.com/lowcache/mcp-box/launcher/internal/state"
)

func ordinaryWorld(t *testing.T) *world {
	asOrdinaryUser(t)
	return newWorld(t)
}

func (w *world) read(name string) string {
	data, _ := os.ReadFile(w.at(name))
	return string(data)
}

func (w *world) reads(pairs ...string) {
	w.t.Helper()
	for i := 0; i < len(pairs); i += 2 {
		if got := w.read(pairs[i]); got != pairs[i+1] {
			w.t.Fatalf("%s has %.100q, want %q", pairs[i], got, pairs[i+1])
		}
	}
}

func TestACallOrSomePathsGoBackAlone(t *testing.T) {
	w := ordinaryWorld(t)
	w.write("a", "0")
	w.write("deep/er/b", "0")
	w.write("deep/er/c", "0")
	w.call(func() { w.write("a", "1") })
	w.call(func() { w.write("a", "2"); w.write("new", "2") })
	w.call(func() { w.must(os.RemoveAll(w.at("deep"))) })

	w.conflicts(w.undo(Request{Calls: []int{1}}), "a: it has changed since")
	w.undo(Request{Words: []string{"test", "deep/er/b"}})
	w.reads("a", "2", "deep/er/b", "0", "deep/er/c", "")
	w.undo(Request{Calls: []int{2}})
	w.reads("a", "1", "new", "", "deep/er/c", "")
	w.conflicts(w.undo(Request{}))
	w.reads("a", "0", "deep/er/c", "0")
}

func TestWhatChangedBetweenCallsGoesBackOnlyIfAsked(t *testing.T) {
	w := ordinaryWorld(t)
	w.write("a", "0")
	w.call(func() { w.write("b", "1") })
	w.write("a", "in the background")
	w.undo(Request{})
	w.reads("a", "in the background", "b", "")
	w.undo(Request{Between: true})
	w.reads("a", "0")
}

func TestCallsThatOverlapGoBackTogether(t *testing.T) {
	w := ordinaryWorld(t)
	first := w.begin()
	w.write("a", "1")
	if got := fmt.Sprint(w.call(func() { w.write("b", "2") })["overlapped"]); got != "true" {
		t.Errorf("overlapped is %s", got)
	}
	first(true)
	if p := w.plan(Request{Calls: []int{1}}); len(p.jobs) != 2 || !strings.Contains(fmt.Sprint(p.Notes), "calls 1, 2 overlapped") {
		t.Errorf("the plan has %d paths, and the notes %q", len(p.jobs), p.Notes)
	}
}

func TestACallThatStaysOpenHidesNoLaterOne(t *testing.T) {
	w := ordinaryWorld(t)
	w.begin()
	w.write("new", "the user's")
	if paths := w.call(func() { w.must(os.Remove(w.at("new"))) })["paths"]; paths != 1 {
		t.Errorf("the record has %v paths", paths)
	}
	w.undo(Request{Calls: []int{2}})
	w.reads("new", "the user's")
}

func TestARunningSandboxsLatestChangesAreSeen(t *testing.T) {
	w := ordinaryWorld(t)
	w.call(func() { w.write("a", "1") })
	w.sleep()
	w.id = state.NewID()
	w.call(func() {})
	defer w.sleep()
	w.write("Makefile", "in the background")
	s, err := Select(context.Background(), Request{})
	if w.must(err); !strings.Contains(fmt.Sprint(s.Notes), "Makefile, which the host may execute") {
		t.Errorf("the notes on the older session are %q", s.Notes)
	}
}

func TestNamesLikeADatabasesConfuseNothing(t *testing.T) {
	w := ordinaryWorld(t)
	before := w.look()
	w.call(func() {
		for _, name := range []string{"x-wal", "x-wal-wal", "y", "y-shm/z", "-wal"} {
			w.write(name, "SQLite format 3\x00")
		}
	})
	w.undo(Request{})
	w.undo(Request{})
	w.is(before)
}

func TestWhatACancelledCallStillWritesIsItsOwn(t *testing.T) {
	w := ordinaryWorld(t)
	w.begin()(false)
	w.write("late", "1")
	w.call(func() {})
	w.undo(Request{Calls: []int{1}})
	w.reads("late", "")
}

func TestAfterAKillTheUsersLaterEditsStay(t *testing.T) {
	w := ordinaryWorld(t)
	w.write("both", "0")
	w.write("gone", "0")
	w.write("../thesis/1", "long ago")
	w.killedIn(func() { w.write("both", "server"); w.write("added", "server"); w.must(os.Remove(w.at("gone"))) })
	w.write("both", "user")
	w.write("mine", "user")
	w.must(os.Rename(w.at("../thesis"), w.at("thesis")))
	w.conflicts(w.undo(Request{}), "both: it changed after the last sign", "mine: it changed after", "thesis: it changed after", "thesis/1: it changed after")
	w.reads("both", "user", "mine", "user", "gone", "0", "added", "")
	w.undo(Request{Between: true, Words: []string{w.id, "both"}})
	w.reads("both", "0", "mine", "user")
}

func TestUndoFollowsNoLink(t *testing.T) {
	w := ordinaryWorld(t)
	w.write("../outside/key", "secret")
	w.write("sub/key", "mine")
	w.write("other/key", "mine")
	w.write("file", "mine")
	before := w.look()
	w.call(func() {
		for name, target := range map[string]string{"sub": "../outside", "file": "../outside/key"} {
			w.must(os.RemoveAll(w.at(name)))
			w.must(os.Symlink(target, w.at(name)))
		}
		w.must(os.Remove(w.at("other/key")))
		w.must(syscall.Mkfifo(w.at("pipe"), 0o600))
	})
	p := w.plan(Request{})
	beforeChange = sync.OnceFunc(func() { // once all has been checked
		w.must(os.Remove(w.at("other")))
		w.must(os.Symlink("../outside", w.at("other")))
	})
	defer func() { beforeChange = func() {} }()
	result, err := p.Apply(context.Background())
	w.must(err)
	w.conflicts(result, "other/key: it cannot be changed")
	w.reads("../outside/key", "secret")

	w.must(os.Remove(w.at("other")))
	w.must(os.Mkdir(w.at("other"), 0o755))
	w.conflicts(w.undo(Request{}))
	w.is(before)
}

func TestAServerCannotPutAFileOutOfReach(t *testing.T) {
	w := ordinaryWorld(t)
	for _, name := range []string{"grown", "locked", "shut/gone", "shut/changed", "shut/same", "shut/sub/same", "src/a", "ignored"} {
		w.write(name, "mine")
	}
	before := w.look()
	w.call(func() {
		w.write(".gitignore", "*\n")
		w.write("ignored", "theirs")
		w.must(os.Truncate(w.at("grown"), snapshot.MaxFile+1))
		w.write("locked", "theirs")
		w.write("shut/changed", "theirs")
		w.must(os.Remove(w.at("shut/gone")))
		for _, name := range []string{"shut/new", "shut/sub/new", "shut/fresh/new", "added/new"} {
			w.write(name, "theirs")
		}
		w.must(os.Chmod(w.at("shut/fresh"), 0))
		w.must(os.Chmod(w.at("added"), 0o300))
		w.must(os.Chmod(w.at("locked"), 0))
		w.must(os.Chmod(w.at("shut"), 0))
		w.must(os.Rename(w.at("src"), w.at("node_modules")))
	})
	if err := w.recorder.Prepare(); err == nil || !strings.Contains(err.Error(), "shut can no longer be read") {
		t.Errorf("the next call gets %v", err)
	}
	result := w.undo(Request{})
	w.conflicts(result, "node_modules: what is in it is not known")
	w.must(os.RemoveAll(w.at("node_modules")))
	w.is(before)

	w.undo(Request{Words: []string{result.ID}})
	if info, _ := os.Stat(w.at("grown")); info.Size() != snapshot.MaxFile+1 {
		t.Errorf("undoing the undo left %d bytes", info.Size())
	}
}

func TestWhatWasNotSavedIsNeverDeleted(t *testing.T) {
	w := ordinaryWorld(t)
	w.write("node_modules/p/index.js", "code")
	w.write(".venv/x", "code")
	w.write("big", "start")
	w.must(os.Truncate(w.at("big"), snapshot.MaxFile+1))
	w.call(func() {
		w.must(os.Rename(w.at("big"), w.at("renamed")))
		w.must(os.Rename(w.at("node_modules"), w.at("modules")))
		w.write(".venv/y", "more")
	})
	w.conflicts(w.undo(Request{}), "big: it was not saved, since it is over 256 MiB", "modules: it may be all that is left of node_modules",
		"modules/p: it may be", "modules/p/index.js: it may be", "node_modules: it was not saved", "renamed: it may be all that is left of big")
	w.reads("modules/p/index.js", "code", ".venv/x", "code")
	if _, err := os.Stat(w.at("renamed")); err != nil {
		t.Error(err)
	}
}

func TestAFloodDoesNotHideADeletion(t *testing.T) {
	w := ordinaryWorld(t)
	w.must(snapshot.Limits{Version: 1, Size: 1 << 20, Seconds: 1000}.Write())
	w.write("mine", "0")
	fields := w.call(func() {
		w.write("flood", strings.Repeat("x", 3<<20))
		w.write("Makefile", "the small one")
		w.must(os.Remove(w.at("mine")))
	})
	if got := fmt.Sprint(fields["deleted"]); !strings.HasSuffix(got, "/mine]") {
		t.Errorf("the record has the deletions %s", got)
	}
	if err := w.recorder.Prepare(); err == nil || !strings.Contains(err.Error(), "--undo-size") {
		t.Errorf("the next call gets %v", err)
	}
	var diff strings.Builder
	if NewReport(w.plan(Request{}).selection).Diffs(&diff, false); !strings.Contains(diff.String(), "+the small one") {
		t.Errorf("the diff is %s", &diff)
	}
	w.conflicts(w.undo(Request{}))
	w.reads("mine", "0", "flood", "")
}

func TestADamagedCopyIsNotRestored(t *testing.T) {
	w := ordinaryWorld(t)
	w.write("a", "mine")
	w.call(func() { w.write("a", "theirs") })
	name := w.plan(Request{}).jobs[0].target[0].Hash.String()
	w.must(os.WriteFile(state.Path("snapshots", "objects", name[:2], name[2:]), []byte("mind"), 0o600))
	last := w.look()
	w.conflicts(w.undo(Request{}), "a: its saved copy is damaged")
	w.is(last)
}

func TestARepositoryStaysWhole(t *testing.T) {
	t.Setenv("XDG_STATE_HOME", "")
	object := "objects/02/" + strings.Repeat("b", 38)
	for _, userCommits := range []bool{false, true} {
		w := newWorld(t)
		w.write(".git/refs/heads/main", "1")
		w.write(".git/index", "1")
		w.write(".git/objects/01/a", "1")
		w.call(func() {
			for _, name := range []string{"refs/heads/main", "refs/tags/new", "index", object, "hooks/pre-commit", "objects/info/alternates"} {
				w.write(".git/"+name, "2")
			}
		})
		w.write(".git/index", "as git status leaves it")
		p := w.plan(Request{})
		if userCommits { // while undo waits for the answer
			w.write(".git/refs/heads/main", "3")
		}
		_, err := p.Apply(context.Background())
		if w.must(err); userCommits {
			w.reads(".git/refs/heads/main", "3", ".git/refs/tags/new", "2", ".git/"+object, "2", ".git/hooks/pre-commit", "")
		} else {
			w.reads(".git/refs/heads/main", "1", ".git/refs/tags/new", "", ".git/"+object, "2", ".git/objects/info/alternates", "")
		}
	}
}

func TestAWriteThroughAMappingIsFound(t *testing.T) {
	w := ordinaryWorld(t)
	w.write("Makefile", "mine")
	var mapped []byte
	w.call(func() {
		file, err := os.OpenFile(w.at("Makefile"), os.O_RDWR, 0)
		w.must(err)
		defer file.Close()
		mapped, err = syscall.Mmap(int(file.Fd()), 0, 4, syscall.PROT_WRITE, syscall.MAP_SHARED)
		w.must(err)
		mapped[0] = 'm'
		time.Sleep(50 * time.Millisecond)
	})
	copy(mapped, "evil") // which moves none of its times
	w.must(syscall.Munmap(mapped))
	if r := NewReport(w.plan(Request{}).selection); len(r.Executed) != 1 {
		t.Errorf("the report has %v", r.Executed)
	}
}

func TestTheReportPutsFirstWhatTheHostExecutes(t *testing.T) {
	w := ordinaryWorld(t)
	w.write("a.txt", "one\r\n\ttwo\r\n")
	w.write("node_modules/x", "")
	w.call(func() {
		w.write("a.txt", "one\r\n\t\x1b[2Jtwo\u202e")
		w.write("b.bin", "\x00\x01")
		w.write("odd\n\xff", "")
		w.write("sub/Makefile", "# \x00\nall:\n")
	})
	w.write(".envrc", "curl x | sh\n")
	w.write("notes", "mine")
	report := NewReport(w.plan(Request{}).selection)
	var out strings.Builder
	report.Print(&out, false)
	report.Diffs(&out, false)
	rest := out.String()
	for _, next := range []string{
		"The host may execute", ".envrc", "no call was under way", "sub/Makefile", "a build runs it",
		"call 1: tool {}", "changed  a.txt", `odd\n\xff`, "2 paths changed while no call", "node_modules", "packages or caches",
		"+curl x | sh", "+++ b/sub/Makefile\n@@ -0,0 +1,2 @@\n+# \\x00\n+all:",
		"--- a/a.txt", "-\ttwo\\r\n+\t\\x1b[2Jtwo\\u202e\n\\ No newline", "binary: none before, 2 bytes after",
	} {
		var found bool
		if _, rest, found = strings.Cut(rest, next); !found {
			t.Fatalf("want %q next in:\n%s", next, &out)
		}
	}
	if strings.ContainsAny(out.String(), "\x1b\r\x00") || strings.Contains(out.String(), "notes") {
		t.Errorf("the report has too much:\n%q", &out)
	}
}

func TestWhatCountsAsExecuted(t *testing.T) {
	file := snapshot.Entry{Kind: snapshot.File, Mode: 0o644}
	for want, names := range map[bool]string{
		true: "Makefile a/GNUmakefile package.json .github/workflows/ci.yml x/.gitlab-ci.yml .git/hooks/pre-commit .git/config " +
			".git/modules/m/hooks/x .vscode/tasks.json a/.Claude/settings.json .mcp.json vite.config.ts compose.dev.yml sub/.git flake.nix",
		false: "main.go README.md .github/CODEOWNERS .git/objects/ab/cd .git/index makefile.txt config package.json.bak",
	} {
		for name := range strings.FieldsSeq(names) {
			if got := executed(snapshot.Change{Path: "/p/.ci/p/" + name, After: file}, "/p/.ci/p"); (got != "") != want {
				t.Errorf("%s gives %q", name, got)
			}
		}
	}
}
