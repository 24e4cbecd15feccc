package admit

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

func TestProtectedNamesAreFoundAtAnyDepth(t *testing.T) {
	w := newWorld(t)
	w.make("p/.envrc", "p/a/b/.git/config", "p/a/b/.vscode/", "p/a/sub/.git=gitdir: ../b/.git/modules/sub", "p/a/b/.git/modules/sub/",
		"p/node_modules/x/.git/", "p/up.git/HEAD", "p/up.git/objects/", "p/up.git/refs/", "p/plain/file")
	plan := w.admit("workspace=@/p")
	w.covers(plan, "protected .envrc", "pinned a", "pinned a/b", "protected a/b/.git", "protected a/b/.vscode",
		"pinned a/sub", "protected a/sub/.git", "protected up.git")
	w.says(plan.Gaps(), "")
	w.covers(w.admit("workspace=@/p", "allow-git-write"), "protected .envrc", "pinned a", "pinned a/b", "protected a/b/.vscode")
	w.covers(w.admit("workspace=@/p", "profile=trusted"))
	w.covers(w.admit("workspace=@/p:ro"))
}

func TestWhatGitIsSetToRunIsProtected(t *testing.T) {
	for name, c := range map[string]struct {
		files, covers []string
		gap           string
	}{
		"hooks":                {files: []string{"p/.git/config=[core]\n\thooksPath = tools/hooks", "p/tools/hooks/"}, covers: []string{"pinned tools", "protected tools/hooks"}},
		"as editors save it":   {files: []string{"p/.git/config=\ufeff[CORE] HooksPath = \"my é\" ; note\r\n", "p/my é/"}, covers: []string{"protected my é"}},
		"the user's own":       {files: []string{"home/.gitconfig=[core]\nhooksPath=h", "p/h/"}, covers: []string{"protected h"}},
		"an include":           {files: []string{"p/.git/config=[includeIf \"gitdir:[a]\"]\npath=../team", "p/team=[core]\nfsmonitor=./watch", "p/watch"}, covers: []string{"protected team", "protected watch"}},
		"a linked hook":        {files: []string{"p/check.sh", "p/.git/hooks/pre-commit -> ../../check.sh"}, covers: []string{"protected check.sh"}},
		"elsewhere":            {files: []string{"p/.git/config=[core]\nhooksPath=/dev/null\n[other]\nhooksPath=x", "p/x/"}},
		"absent":               {files: []string{"p/.git/config=[core]\nhooksPath=h"}, gap: "@/p/h, which is absent"},
		"behind a link":        {files: []string{"p/.git/config=[core]\nhooksPath=h", "p/real/", "p/h -> real"}, covers: []string{"protected real"}, gap: "@/p/h is a link"},
		"an include of itself": {files: []string{"p/.git/config=[include]\npath=config\npath=config\npath=config\npath=config"}},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.make(append(c.files, "p/.git/")...)
			plan := w.admit("workspace=@/p")
			w.covers(plan, append(c.covers, "protected .git")...)
			w.says(plan.Gaps(), c.gap)
		})
	}
}

func TestAFolderInsideACheckoutHasItsHooksProtected(t *testing.T) {
	w := newWorld(t)
	w.make("p/.git/config=[core]\nhooksPath=tools/hooks", "p/tools/hooks/", "q/.git=gitdir: .bare", "q/.bare/config")
	w.covers(w.admit("workspace=@/p/tools"), "protected hooks")
	w.says(w.admit("workspace=@/p/tools/hooks").Gaps(), "mounted writable")
	w.covers(w.admit("workspace=@/q"), "protected .git", "protected .bare")
}

func TestAPipeInARepositoryDoesNotHangTheStart(t *testing.T) {
	w := newWorld(t)
	w.make("p/.git/")
	w.must(errors.Join(unix.Mkfifo(w.path("@/p/.git/config"), 0o600), unix.Mkfifo(w.path("@/p/.git/hooks"), 0o600)))
	w.covers(w.admit("workspace=@/p"), "protected .git")
}

func TestTheSearchSaysWhenItStopsShortAndKeepsWhatItKnew(t *testing.T) {
	w := newWorld(t)
	w.make("p/z/deep/er/.git/")
	first := w.admit("workspace=@/p")
	w.says(first.Gaps(), "")
	w.during(first, func() {
		for i := range maxSearchedFolders {
			w.make(fmt.Sprintf("p/%d/", i))
		}
	})
	second := w.admit("workspace=@/p")
	w.says(second.Gaps(), "too large to search")
	w.covers(second, "pinned z", "pinned z/deep", "pinned z/deep/er", "protected z/deep/er/.git")
}

func FuzzGitSettings(f *testing.F) {
	f.Add("[core \"a]\"] hooksPath = \"a\\\"b\" # c\n", "x y")
	f.Fuzz(func(t *testing.T, text, value string) {
		for range GitSettings(text) {
		}
		quoted := `"` + strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace(value) + `"`
		got := slices.Collect(GitSettings("[core]\nhooksPath = " + quoted + " ; note"))
		if !strings.ContainsAny(value, "\r\n") && got[0] != (GitSetting{Key: "core.hookspath", Value: value}) {
			t.Errorf("%q came back as %q", value, got)
		}
	})
}

func TestGitSettingsCannotUseUpTheSearchInSilence(t *testing.T) {
	w := newWorld(t)
	w.make("p/repo/.git/config=[core]\nhooksPath=hooks", "p/repo/hooks/")
	w.during(w.admit("workspace=@/p"), func() {
		w.make("p/.git/config=[include]\npath=config\n[core]\n" + strings.Repeat("hookspath=.git\n", 60_000))
	})
	plan := w.admit("workspace=@/p")
	w.says(plan.Gaps(), "too large to search")
	w.covers(plan, "protected .git", "pinned repo", "protected repo/.git", "protected repo/hooks")
}

func TestAServerCannotMakeTheNextSearchMissWhatWasProtected(t *testing.T) {
	for name, rearrange := range map[string]func(w *world){
		"settings that name a repository": func(w *world) { w.make("p/.git/config=[core]\nfsmonitor=z/.git") },
		"a fake bare repository":          func(w *world) { w.make("p/z/HEAD", "p/z/objects", "p/z/refs") },
		"a folder that becomes a leaf":    func(w *world) { w.must(os.Remove(w.path("@/p/a/b/src"))) },
	} {
		w := newWorld(t)
		w.make("p/z/.git/config=[core]\nhooksPath=../hooks", "p/hooks/hook", "p/a/b/opencode.json", "p/a/b/src/")
		w.during(w.admit("workspace=@/p"), func() { rearrange(w) })
		reached := reach(w.admit("workspace=@/p"))
		if reached["write p/hooks/hook"] || reached["write p/a/b/opencode.json"] || !reached["read p/hooks/hook"] {
			t.Errorf("%s: %v", name, reached)
		}
	}
}

func TestTheFoldersAboveANestedMountArePinned(t *testing.T) {
	w := newWorld(t)
	w.make("p/app/.vscode/", "p/a/sub/key")
	w.covers(w.admit("workspace=@/p", "mount=@/p/app/.vscode:/workspace/app/.vscode:rw", "mount=@/p/a/sub:/workspace/a/sub", "hide=a/sub/key"),
		"pinned app", "pinned a", "hidden a/sub/key")
}

func TestNoCoverBringsInAnotherFileSystem(t *testing.T) {
	w := newWorld(t)
	w.make("p/disk/.git/", "p/disk/key", "p/.idea -> disk", "p/link -> disk")
	h := w.host()
	h.mountPointsOnce.Do(func() { h.mountPoints = map[string]bool{w.path("@/p/disk"): true} })
	draft, err := Check(h, w.request("workspace=@/p", "hide=**/key"))
	w.must(err)
	plan, err := draft.Admit(Program{}, Traits{}, nil)
	w.must(err)
	w.covers(plan)
	_, err = Check(h, w.request("workspace=@/p", "mount=@/p/link:/x"))
	w.says([]string{fmt.Sprint(err)}, "leads out of it")
}
