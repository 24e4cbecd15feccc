package admit

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/lowcache/mcp-box/launcher/internal/core/policy"
	"github.com/lowcache/mcp-box/launcher/internal/core/wire"
)

func TestHidePatterns(t *testing.T) {
	w := newWorld(t)
	w.make("p/.env", "p/a/b/.env", "p/a/k.pem", "p/keys/k.pem", "p/[id] é.txt", "p/plain")
	for pattern, want := range map[string][]string{
		".env": {"hidden .env"}, "./.env": {"hidden .env"}, "/workspace/.env": {"hidden .env"}, "@/p/.env": {"hidden .env"},
		"**/.env":            {"hidden .env", "pinned a", "pinned a/b", "hidden a/b/.env"},
		"*/*.{pem,key}":      {"pinned a", "hidden a/k.pem", "pinned keys", "hidden keys/k.pem"},
		"{a/b,keys}":         {"pinned a", "hidden a/b", "hidden keys"},
		"\\[id\\] e\u0301.*": {"hidden [id] é.txt"},
		"keys/":              {"hidden keys"}, "keys/**": {"hidden keys"}, "[id] é.txt": {"hidden [id] é.txt"},
	} {
		plan := w.admit("workspace=@/p", "hide="+pattern)
		w.covers(plan, want...)
		w.says(plan.Notes(), "")
	}
	w.says(w.admit("workspace=@/p", "hide=*.pem").Notes(), "matches nothing")
	w.covers(w.admit("workspace=@/p:ro", "hide=a/b/.env"), "hidden a/b/.env")
	w.covers(w.admit("workspace=@/p", "hide=keys", "hide=keys/k.pem"), "hidden keys")
	for _, bad := range []string{"", ".", "/", "[", "../x", "!!x", "**.pem"} {
		w.refuses("--hide", "workspace=@/p", "hide="+bad)
	}
}

func TestAHiddenPathIsHiddenInEveryMountThatShowsIt(t *testing.T) {
	w := newWorld(t)
	w.make("p/a/key", "p/.git/config")
	w.covers(w.admit("workspace=@/p", "mount=@/p/a:/a", "hide=a/key", "hide=.git/config"),
		"pinned a", "hidden a/key", "hidden /a/key", "protected .git", "hidden .git/config")
	w.refuses("both hidden and mounted", "workspace=@/p", "mount=@/p/a/key:/key", "hide=a")
}

func TestALinkCannotBeHiddenWithoutItsTarget(t *testing.T) {
	w := newWorld(t)
	w.make("p/real/env", "p/.env -> real/env", "p/dir -> real", "outside", "p/out -> ../outside")
	w.refuses("also hide what it leads to, @/p/real/env", "workspace=@/p", "hide=.env")
	w.refuses("@/p/dir is a link", "workspace=@/p", "hide=dir/env")
	w.covers(w.admit("workspace=@/p", "hide=.env", "hide=real", "hide=out"), "hidden real")

	w.must(os.Link(w.path("@/p/real/env"), w.path("@/p/copy")))
	w.says(w.admit("workspace=@/p", "hide=copy").Gaps(), "a hard link")
}

func TestAHoldNoticesEveryWayOfReplacingAFile(t *testing.T) {
	for name, replace := range map[string]func(w *world){
		"renamed over":       func(w *world) { w.make("p/a/new"); w.rename("p/a/new", "p/a/key") },
		"renamed away":       func(w *world) { w.rename("p/a/key", "p/a/key~"); w.make("p/a/key") },
		"removed and remade": func(w *world) { w.must(os.Remove(w.path("@/p/a/key"))); w.make("p/a/key") },
		"its folder":         func(w *world) { w.rename("p/a", "p/b"); w.make("p/a/key") },
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.make("p/a/key")
			hold, err := w.admit("workspace=@/p", "hide=a/key").Hold()
			w.must(err)
			defer hold.Release()
			w.make("p/a/key=written in place")
			w.must(hold.Intact())
			replace(w)
			w.says([]string{fmt.Sprint(hold.Intact())}, "@/p/a/key was replaced")
		})
	}
}

func TestAHoldRefusesALinkThatWasSwappedInAfterAdmission(t *testing.T) {
	w := newWorld(t)
	w.make("docs/", "private/")
	plan := w.admit("mount=@/docs:/docs")
	hold, err := plan.Hold()
	w.must(err)
	hold.Release()
	w.make("docs -> private")
	_, err = plan.Hold()
	w.says([]string{fmt.Sprint(err)}, "cannot mount @/docs")
}

func FuzzHideFindsWhatThePatternMatches(f *testing.F) {
	for _, seed := range []string{"**/b", "a/*/c", "{a/b,x}/c", "[a]/**/c", "*", "a/{b,c}", "a[/]b", `a\/b`} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, pattern string) {
		if doublestar.ValidatePattern(pattern) && doublestar.MatchUnvalidated(pattern, "a/b/c") && len(pattern) < 40 &&
			!strings.Contains(pattern, "[") { // the library lets a class such as [!x] match a slash, which no user means
			if !mayHoldMatch(pattern, "a") || !mayHoldMatch(pattern, "a/b") {
				t.Errorf("%q matches a/b/c, but the search would not reach it", pattern)
			}
		}
	})
}

func TestTheViewThatHoldsThePinsShowsNothingMore(t *testing.T) {
	w := newWorld(t)
	w.make("p/a/key", "p/under/file", "empty/")
	for _, more := range []string{"memory=1g", "runtime=runsc", "user=1234", "mount=@/empty:/workspace/under"} {
		plan := w.admit("workspace=@/p", "hide=a/key", more)
		reached, secondView := reach(plan), strings.Contains(fmt.Sprint(plan.Policy().Mounts), pinsDir(plan.Image()))
		if reached["read p/a/key"] || reached["read p/under/file"] == strings.HasPrefix(more, "mount") || secondView != (more == "memory=1g") {
			t.Errorf("%s: %v reaches %v", more, plan.Policy().Mounts, reached)
		}
	}
}

func TestACoverMustMoveWithItsFolder(t *testing.T) {
	w := newWorld(t)
	w.make("p/key")
	plan := w.admit("workspace=@/p", "hide=key")
	hold, err := plan.Hold()
	w.must(err)
	defer hold.Release()
	for _, c := range []struct {
		folder, cover     string
		ours, otherKernel bool // whether it passes on each
	}{
		{"/workspace", "/workspace/key", true, true}, {"/app", "/app/key", true, false},
		{"/app", "/workspace/key", false, false}, {"/workspace", "/tmp/key", false, false},
		{"/app", "/key", false, false},
	} {
		var hello wire.Hello
		for i, place := range []string{c.folder, c.cover} {
			id := hold.files[plan.policy.Mounts[i].Source].id
			hello.Mounts = append(hello.Mounts, wire.Mount{Path: place, ReadOnly: i == 1, Device: id.Device, Inode: id.Inode})
		}
		onOther, _ := hold.Missing(hello)
		hello.BootID = bootID()
		onOurs, sameKernel := hold.Missing(hello)
		if (onOther == nil) != c.otherKernel || sameKernel && (onOurs == nil) != c.ours {
			t.Errorf("%+v: missing are %v, and on another kernel %v", c, onOurs, onOther)
		}
	}
}

func TestAPinThatTheGuestCouldNotTestIsOnTheFolderItself(t *testing.T) {
	w := newWorld(t)
	w.make("p/a/b/key")
	for mode, want := range map[os.FileMode]string{0o555: "/workspace/a/b", 0o755: "VIEW/0/a/b"} {
		w.must(os.Chmod(w.path("@/p/a"), mode))
		plan := w.admit("workspace=@/p", "hide=a/b/key")
		mounts, want := plan.Policy().Mounts, strings.Replace(want, "VIEW", pinsDir(plan.Image()), 1)
		w.must(os.Chmod(w.path("@/p/a"), 0o755))
		if !slices.ContainsFunc(mounts, func(m policy.Mount) bool { return m.Role == policy.RolePinned && m.Target == want }) {
			t.Errorf("%v: no pin at %s in %v", mode, want, mounts)
		}
	}
}

func TestAProjectsEnvFilesStayEmptyWhenTheirLinksGo(t *testing.T) {
	w := newWorld(t)
	w.make("p/.env -> keys/real", "p/keys/real", "p/a/.env.local", "p/a/dev.env", "p/.env.example", "p/.env.local.sample",
		"p/example.env", "p/node_modules/x/.env", "p/environment.py")
	emptied := func() (plan *Plan, paths []string) {
		r := w.request("workspace=@/p")
		r.Code = w.path("@/p")
		plan, err := w.admitRequest(r)
		w.must(err)
		for _, m := range plan.Policy().Mounts {
			if m.Emptied && m.Target == m.Hides {
				paths = append(paths, w.short(m.Target))
			}
		}
		return plan, paths
	}
	const want = "[@/p/a/.env.local @/p/a/dev.env @/p/keys/real]"
	plan, before := emptied()
	w.during(plan, func() { w.must(os.Remove(w.path("@/p/.env"))) })
	if _, after := emptied(); fmt.Sprint(before) != want || fmt.Sprint(after) != want {
		t.Errorf("emptied %v and then %v, want %s", before, after, want)
	}
}
