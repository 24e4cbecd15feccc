package admit

import (
	"cmp"
	"fmt"
	"path/filepath"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/lowcache/mcp-box/launcher/internal/core/policy"
)

func TestRefusalComparesWholeNames(t *testing.T) {
	places := []Place{HomeFolder.At("/home/me"), Credentials.At("/home/me/.ssh"), Programs.At("/usr/bin"), SharedTmp.At("/tmp"), LiveFiles.At("/run")}
	for source, want := range map[string]string{
		"/": "root root", "/home": "home home", "/home/me": "home home", "/home/me/.ssh/x": "credentials credentials", "/tmp": "tmp tmp",
		"/usr": "programs allowed", "/usr/bin/x": "programs allowed", "/run/media": "live live", "/run/user/1": "live live",
		"/home/me/project": "", "/home/me/.sshd": "", "/home/meg": "", "/tmp/x": "", "/usr/src": "", "/run/media/me/disk": "",
	} {
		got := fmt.Sprint(decideMount(source, true, places).Verdict, " ", decideMount(source, false, places).Verdict)
		if got != cmp.Or(want, "allowed allowed") {
			t.Errorf("%s, writable and read-only: %s, want %s", source, got, want)
		}
	}
}

func TestEveryLineOfThePlacesTableHasAKind(t *testing.T) {
	for _, p := range usualPlaces([]string{"/home/me"}, nil) {
		if p.kind == "" || p.path != filepath.Clean(p.path) || !filepath.IsAbs(p.path) {
			t.Errorf("%+v", p)
		}
	}
}

func TestCredentialStoresAreRefusedHoweverTheyArePackaged(t *testing.T) {
	w := newWorld(t)
	w.make("dotfiles/ssh/", "home/.ssh -> ../dotfiles/ssh", "home/snap/other/12/.config/gh/", "home/snap/other/current -> 12",
		"home/snap/other/common/notes/", "home/.var/app/org.other/config/chromium/", "home/.var/app/org.other/data/notes/")
	for _, source := range []string{
		"dotfiles", "home/.claude", "home/.codex", "home/snap/firefox/common/.mozilla", "home/snap/other/current", "home/snap/other/12/.config/gh/x",
		"home/.var/app/org.mozilla.firefox/.mozilla", "home/.var/app/org.other", "home/Library/Application Support/Google/Chrome/Default",
		"home/Library/Application Support/Firefox", "home/.config/BraveSoftware",
	} {
		w.refuses("credential store", "workspace=@/"+source+":ro")
		w.says([]string{w.admit("workspace=@/"+source, "unsafe-mount").Policy().Mounts[0].Unsafe}, "credential store")
	}
	for _, source := range []string{"snap/other/common/notes", ".var/app/org.other/data/notes", ".unknown/x", "Library/Notes"} {
		w.says(w.admit("workspace=@/home/"+source).Notes(), "often credentials")
	}
	w.says(w.admit("workspace=@/home/project/.cache").Notes(), "does not exist")
	w.make("home/project/.cache/")
	w.says(w.admit("workspace=@/home/project/.cache").Notes(), "")

	h := w.host()
	h.Moved = map[string]string{".config": w.path("@/moved")}
	if h.DecideMount(w.path("@/moved/gh"), false).Verdict != "credentials" {
		t.Error("a store in a moved configuration folder was not refused")
	}
}

func TestWhatTheHostExecutesIsNotMountedWritable(t *testing.T) {
	w := newWorld(t)
	w.make("p/.git/hooks/", "p/.vscode/", "bare/HEAD", "bare/objects/", "bare/refs/", "p/.envrc")
	for _, source := range []string{"@/p/.git", "@/p/.git/hooks", "@/p/.GIT", "@/bare", "@/bare/hooks"} {
		w.refuses("--allow-git-write", "workspace="+source)
		w.admit("workspace=" + source + ":ro")
		w.admit("workspace="+source, "allow-git-write")
	}
	for _, source := range []string{"@/p/.vscode", "@/home/.claude/agents", "@/p/.claude/worktrees", "@/p/.claude/worktrees/a/.vscode"} {
		w.refuses("the host runs", "workspace="+source, "allow-git-write")
		w.admit("workspace=" + source + ":ro")
	}
	w.refuses("the host runs", "mount=@/p/.envrc:/e:rw")
	w.admit("workspace=@/p/.claude/worktrees/a")
	w.covers(w.admit("workspace=@/p", "mount=@/p/.vscode:/workspace/.vscode:rw"), "protected .git", "protected .envrc")
}

func TestMountsMustBeWhatTheyClaim(t *testing.T) {
	w := newWorld(t)
	w.make("p/file", "nothing -> absent", "loop -> loop", "p/link -> .")
	w.must(unix.Mkfifo(w.path("@/pipe"), 0o600))
	w.refuses("is not a folder", "workspace=@/p/file")
	w.refuses("does not exist", "mount=@/absent:/x")
	w.refuses("a link to nothing", "workspace=@/nothing")
	w.refuses("over 40 links", "workspace=@/loop")
	w.refuses("a pipe", "mount=@/pipe:/x")
	w.refuses("mcp-box's state", "workspace=@/state/servers")
	w.refuses("is missing or is a link", "workspace=@/p", "mount=@/p:/workspace/link")
}

func TestASpecsRelativePathsStayInItsFolder(t *testing.T) {
	w := newWorld(t)
	w.make("p/data/", "outside/", "p/in -> data", "p/out -> ../outside")
	for name, want := range map[string]bool{"in": true, "out": false, "absent": true} {
		err := Confinement{Folder: w.path("@/p"), Paths: []string{w.path("@/p/" + name)}}.Check()
		if (err == nil) != want {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestAPlanCannotBeChanged(t *testing.T) {
	w := newWorld(t)
	w.make("p/.git/")
	request := w.request("workspace=@/p", "allow-host=a.test", "deny-tool=x", "env=A=b")
	request.Tools = map[string][]string{"t": {"definition"}}
	draft, err := Check(w.host(), request)
	w.must(err)
	program := Program{Command: []string{"run"}, Env: []Value{{Name: "A"}}, Image: Image{Env: []string{"A=b"}, Labels: map[string]string{}}}
	plan, err := draft.Admit(program, Traits{}, nil)
	w.must(err)
	describe := func() string {
		return fmt.Sprintf("%+v", []any{plan.Policy(), plan.Image(), plan.Command(), plan.Values(), plan.Tools(), plan.Exposures()})
	}
	before, p := describe(), plan.Policy()
	p.Mounts[1].Writable, p.Hosts[0].Ports[0], p.Tools[0].Glob = true, 22, "y"
	plan.Command()[0], plan.Values()[0].Name, plan.Tools()["t"][0], plan.Image().Labels["a"] = "x", "x", "x", "x"
	plan.Exposures()[0].Withheld[0].Path = "x"
	program.Command[0], program.Image.Env[0], request.Tools["t"][0] = "x", "x", "x"
	if after := describe(); after != before {
		t.Errorf("it was %s\nand is %s", before, after)
	}
}

func TestHomeIsTheImagesUnlessThatHidesItsPrograms(t *testing.T) {
	for want, image := range map[string]Image{
		"/home/app":    {Env: []string{"HOME=/home/app"}},
		"/root":        {Env: []string{"HOME=/root/"}},
		policy.HomeDir: {Env: []string{"HOME=/root", "PATH=/root/.local/bin:/bin"}},
	} {
		if got := (&Plan{image: image}).Home(); got != want {
			t.Errorf("%v: got %s, want %s", image.Env, got, want)
		}
	}
}
