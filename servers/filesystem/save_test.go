//go:build linux

package main

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/lowcache/mcp-box/servers/internal/servetest"
)

func numbered(format string, n int) (lines string) {
	for i := range n {
		lines += fmt.Sprintf(format+"\n", i)
	}
	return lines
}

func TestTwoServersLoseNoEdit(t *testing.T) {
	for _, second := range []string{"a", "links/twin"} {
		one := start(t, files{"a": numbered("<%d>", 100), "links/": ""})
		if second != "a" {
			must(t, os.Link(one.dir+"/a", one.dir+"/"+second))
		}
		var group sync.WaitGroup
		for first, path := range []string{"a", second} {
			f := startIn(t, one.dir)
			group.Go(func() {
				for i := first; i < 100; i += 2 {
					res := f.Call("edit_file", edits(path, fmt.Sprintf("<%d>", i), fmt.Sprintf("done %d", i)))
					contains(t, servetest.Text(res), "+done")
				}
			})
		}
		group.Wait()
		equal(t, one.onDisk("a"), numbered("done %d", 100))
	}
}

func TestEveryChangeWaitsForTheLockAndGivesUp(t *testing.T) {
	set(t, &lockPatience, 20*time.Millisecond)
	f := start(t, files{"a": "old"})
	p, _ := placesIn(t, f.dir, "a", "")
	held, err := lock(t.Context(), p)
	must(t, err)
	for tool, a := range map[string]args{
		"write_file": {"path": "a", "content": "new"}, "edit_file": edits("a", "old", "new"),
		"move_file": {"source": "a", "destination": "b"}, "delete_file": {"path": "a"},
	} {
		contains(t, f.Fail(tool, a), "keeps it locked")
	}
	f.OK("edit_file", with(edits("a", "old", "new"), "dryRun", true))
	equal(t, f.OK("read_text_file", args{"path": "a"}), "old")
	held.Close()
	f.OK("edit_file", edits("a", "old", "new"))
	equal(t, f.OK("list_directory", args{"path": "."}), "[FILE] a")
}

// hostSaves are the ways in which a program that takes no lock turns "old" into "hst".
var hostSaves = map[string]func(path string) error{
	"in place": func(path string) error { return os.WriteFile(path, []byte("hst"), 0) },
	"by rename": func(path string) error {
		if err := os.WriteFile(path+"~", []byte("hst"), 0o644); err != nil {
			return err
		}
		return os.Rename(path+"~", path)
	},
}

func TestASaveOnTheHostIsNeverReplaced(t *testing.T) {
	for how, hostSave := range hostSaves {
		for step, finish := range map[string]func(update) error{
			"save": update.save, "overwrite": update.overwrite,
			"after the last check": func(u update) error {
				d := finishedDraft(t, u)
				defer d.discard()
				return u.exchange(d)
			},
		} {
			t.Run(how+", "+step, func(t *testing.T) {
				f := start(t, files{"a": "old"})
				p, _ := placesIn(t, f.dir, "a", "")
				old, err := lock(t.Context(), p)
				must(t, err)
				defer old.Close()
				must(t, hostSave(f.dir+"/a"))
				err = finish(update{place: p, old: old, basis: []byte("old"), data: []byte("new")})
				equal(t, fmt.Sprint(err), errStale.Error())
				equal(t, f.onDisk("a"), "hst")
				equal(t, leftovers(t, f.dir), "")
			})
		}
	}
}

func TestASaveInPlaceSurvivesWhereFilesCannotBeExchanged(t *testing.T) {
	f := start(t, files{"a": "old"})
	p, _ := placesIn(t, f.dir, "a", "")
	old, err := lock(t.Context(), p)
	must(t, err)
	defer old.Close()
	u := update{place: p, old: old, basis: []byte("old"), data: []byte("new")}
	d := finishedDraft(t, u)
	defer d.discard()
	must(t, hostSaves["in place"](f.dir+"/a"))
	equal(t, fmt.Sprint(u.replace(d)), errStale.Error())
	equal(t, f.onDisk("a"), "hst")
}

func finishedDraft(t *testing.T, u update) *draft {
	d, err := newDraft(u.place, 0o600)
	must(t, err)
	must(t, u.fill(d))
	must(t, d.link())
	return d
}

func TestAStaleAttemptIsRepeatedButNotForEver(t *testing.T) {
	for stale, want := range map[int]error{maxAttempts - 1: nil, maxAttempts: errStale} {
		err := untilFresh(func() error {
			stale--
			if stale >= 0 {
				return errStale
			}
			return nil
		})
		equal(t, fmt.Sprint(err), fmt.Sprint(want))
	}
}

func TestAProgramThatKeepsAFileOpenLosesNothing(t *testing.T) {
	f := start(t, files{"log": "one\n"})
	log, err := os.OpenFile(f.dir+"/log", os.O_WRONLY|os.O_APPEND, 0)
	must(t, err)
	defer log.Close()
	f.OK("edit_file", edits("log", "one", "first"))
	_, err = log.WriteString("two\n")
	must(t, err)
	equal(t, f.onDisk("log"), "first\ntwo\n")
}

func TestOverwritesThatWouldLoseSomething(t *testing.T) {
	if !ownMounts(t) {
		return
	}
	f := start(t, files{"single": "", "../host": "old", "small/": ""})
	bind(t, f.dir+"/../host", f.dir+"/single", false)
	must(t, hostSaves["by rename"](f.dir+"/../host"))
	contains(t, f.Fail("write_file", args{"path": "single", "content": "new"}), "replaced or deleted on the host")

	// The holes of a sparse file need space too.
	mountTmpfs(t, f.dir+"/small", "64k")
	files{"small/a": "old"}.create(t, f.dir)
	must(t, os.Truncate(f.dir+"/small/a", 1<<20))
	must(t, os.Link(f.dir+"/small/a", f.dir+"/small/b"))
	before := f.onDisk("small/a")
	contains(t, f.Fail("write_file", args{"path": "small/a", "content": strings.Repeat("x", 1<<17)}), "no space left")
	equal(t, f.onDisk("small/a"), before)
}

func leftovers(t *testing.T, dir string) string {
	t.Helper()
	names, err := filepath.Glob(dir + "/.mcp-box-*")
	must(t, err)
	return strings.ReplaceAll(strings.Join(names, " "), dir+"/", "")
}

func TestOnlyDeadDraftsAreRemoved(t *testing.T) {
	for tool, a := range map[string]args{
		"write_file": {"path": "d/new", "content": ""}, "edit_file": edits("d/a", "a", "b"),
		"list_directory": {"path": "d"}, "search_files": {"path": ".", "pattern": "**"},
	} {
		f := start(t, files{"d/a": "a", "d/.mcp-box-notes.tmp": "the user's"})
		p, _ := placesIn(t, f.dir, "d/tree", "")
		live, err := newDraftDirectory(p)
		must(t, err)
		files{"d/" + draftName(): "half", "d/" + draftName() + "/sub/a": "half"}.create(t, f.dir)
		f.OK(tool, a)
		equal(t, leftovers(t, f.dir+"/d"), live.at.base()+" .mcp-box-notes.tmp")
		live.Close() // as if killed
		f.OK("write_file", args{"path": "d/a", "content": ""})
		equal(t, leftovers(t, f.dir+"/d"), ".mcp-box-notes.tmp")
	}
}

func TestAnUnfinishedFileHasNoName(t *testing.T) {
	dir := newWorkspace(t, nil)
	p, _ := placesIn(t, dir, "a", "")
	d, err := namelessDraft(p, 0o600)
	if err == syscall.EOPNOTSUPP { //nolint:errorlint // it is not wrapped
		t.Skip("skipped: the file system has no O_TMPFILE")
	}
	must(t, err)
	defer d.discard()
	equal(t, snapshot(t, dir, false), snapshot(t, newWorkspace(t, nil), false))
}

func TestChangesInATemporaryFolderSaySo(t *testing.T) {
	dir := newWorkspace(t, files{"tmp/x": "secret", "tmp/y": "", "tmp/w": "",
		"kept/x": "secret", "kept/y": "", "kept/w": ""})
	s, err := newServer(nil, dir, io.Discard)
	must(t, err)
	s.temporary = func(path string) string {
		if _, inside := within(dir+"/tmp", path); inside {
			return "It is lost."
		}
		return ""
	}
	f := fixture{servetest.Connect(t, s.tools(), servetest.Legacy), t, dir}
	for _, tool := range writers {
		contains(t, f.OK(tool, callsOn("tmp")[tool]), "[It is lost.]")
		equal(t, fmt.Sprint(strings.Contains(f.OK(tool, callsOn("kept")[tool]), "lost")), "false")
	}
	contains(t, f.Fail("move_file", args{"source": "kept/x", "destination": "tmp/gone"}), "nothing was moved", "lost")
	equal(t, f.onDisk("kept/x"), "changed")
	equal(t, f.OK("move_file", args{"source": "tmp/x", "destination": "saved"}), "Successfully moved tmp/x to saved")
}
