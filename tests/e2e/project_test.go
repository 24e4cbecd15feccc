package e2e

import (
	"os"
	"slices"
	"strings"
	"testing"
)

// in returns the same box in another folder.
func (b *box) in(dir string) *box {
	c := *b
	c.dir = b.mkdir(dir)
	return &c
}

// git runs the host's git.
func (b *box) git(args ...string) result {
	b.t.Helper()
	withPath := b.with("PATH=" + os.Getenv("PATH"))
	return b.finish(withPath.program(needProgram(b.t, "git"), append([]string{"-c", "protocol.file.allow=always"}, args...)...)).ok()
}

// repository makes one with a commit, for a user whose settings hold more than a name.
func (b *box) repository(dir string) *box {
	b.t.Helper()
	b.write(b.home+"/.gitconfig", "[user]\n\tname = Zoë User\n\temail = zoe@example.com\n[credential]\n\thelper = hush-helper\n")
	r := b.in(dir)
	r.write("a.txt", "first")
	r.git("init", "-q")
	r.git("add", ".")
	r.git("commit", "-qm", "the first commit")
	return r
}

func TestOneEntryServesEachProjectAtItsOwnPath(t *testing.T) {
	b := newBox(t)
	one, other := b.in("my café"), b.in("other")
	one.write("a.txt", "one")
	other.write("a.txt", "other")
	script := `pwd; cat "$PWD/a.txt"; echo; ls ..`

	one.sh(script, "--project", "ro").prints(one.dir + "\none\nmy café")
	other.sh(script, "--project", "ro").prints(other.dir + "\nother\nother")
	other.with("CLAUDE_PROJECT_DIR="+one.dir).sh("cat a.txt", "--project", "ro").prints("one")
	b.sh("cat a.txt", "--project", "ro", "--project-dir", other.dir).prints("other")

	one.sh("echo > new", "--project", "ro").exits(1, "--project rw")
	one.sh("echo > new", "--project", "rw").ok()
	equal(t, "the new file", one.exists("new"), true)
	equal(t, "the bundled server's answer", one.connect("run", "filesystem", "--project", "ro").text("read_text_file", object{"path": one.path("a.txt")}), "one")
}

func TestAProjectIsNeverTheHomeFolderOrUnknown(t *testing.T) {
	b := newBox(t)
	b.in(b.home).sh("true", "--project", "ro").fails(125, "home folder")
	b.in("/").sh("true", "--project", "ro").fails(2, "cannot be a project")
	b.sh("true", "--project", "ro", "--project-dir", "${workspaceFolder}").fails(125, "project")

	config := []string{"config", "shell", "--project", "rw", "--client"}
	b.run(append(config, "cursor")...).ok("${workspaceFolder}").lacks(b.dir)
	b.run(append(config, "claude-code")...).ok("--project").lacks(b.dir)
	if r := b.run(append(config, "claude-desktop")...); r.code == 0 || !strings.Contains(r.stderr, "project") {
		t.Errorf("want an error for a client with no project: %v", r)
	}
}

func TestAProjectsEnvFilesAreHiddenButNotTheirExamples(t *testing.T) {
	b := newBox(t)
	for _, name := range []string{".env", "app/.env.local", ".env.example"} {
		b.write(name, "KEY=in "+name+"\n")
	}
	const script = "grep -rh KEY= . | sort"
	b.sh(script, "--project", "ro").prints("KEY=in .env.example")
	b.sh(script, "--project", "ro", "--hide", "!app/.env.local").prints("KEY=in .env.example\nKEY=in app/.env.local")
	b.sh("echo lost > .env; rm -f .env; true", "--project", "rw").ok()
	equal(t, "the hidden file", b.read(".env"), "KEY=in .env\n")
}

func TestTheWorkspaceAnswersToItsHostPath(t *testing.T) {
	b := newBox(t)
	file := b.write("a.txt", "text")
	b.sh("cat " + file).exits(1)
	b.sh("cat "+file, "-w", ".").prints("text")
	b.sh("true", "-w", "mistyped").ok("does not exist")
}

func TestGitWorksInWorktreesAndSubmodules(t *testing.T) {
	b := newBox(t)
	main, library := b.repository("main"), b.repository("library")
	main.git("worktree", "add", "-q", "../linked")
	main.git("submodule", "add", "-q", library.dir, "sub")
	main.write("private.txt", "")

	for _, checkout := range []*box{main, b.in("linked"), main.in("sub")} {
		for _, grant := range [][]string{{"--project", "rw"}, {"-w", "."}} {
			const commit = "git commit -q --allow-empty -m inside"
			checkout.sh("git status -s >/dev/null && git log --format=%s | tail -1", grant...).prints("the first commit")
			checkout.sh(commit, grant...).exits(128, "--allow-git-write")
			checkout.sh(commit+"; git config -l; env", slices.Concat(grant, []string{"--allow-git-write"})...).ok().lacks("hush-helper")
			checkout.git("log", "-1", "--format=%s by %an <%ae>").prints("inside by Zoë User <zoe@example.com>")
			checkout.git("commit", "-q", "--allow-empty", "-m", "outside")
		}
	}
	b.in("linked").sh("ls -A "+main.dir, "--project", "ro").prints(".git")
}

func TestAForgedGitPointerMountsNothing(t *testing.T) {
	b := newBox(t)
	private := b.repository("private")
	private.git("worktree", "add", "-q", "../linked")
	forged := b.in("forged")
	script := "cat " + private.path(".git/HEAD")
	for _, pointer := range []string{private.path(".git"), private.path(".git/worktrees/linked")} {
		forged.write(".git", "gitdir: "+pointer+"\n")
		forged.sh(script, "--project", "rw").exits(1, "does not name it as a checkout")
	}
	b.in("linked").sh(script, "--project", "rw").ok("ref: ")

	// A repository of the sandbox's own making, under a path whose text leads elsewhere than its links do.
	must(t, os.Remove(forged.path(".git")))
	forged.git("clone", "-q", "--bare", private.dir, "planted")
	forged.write("planted/worktrees/x/gitdir", forged.path(".git"))
	must(t, os.Symlink(forged.mkdir("a/b"), forged.path("link")))
	forged.write(".git", "gitdir: link/../../planted/worktrees/x\n")
	forged.sh("ls /planted", "-w", ".").exits(2, "leads through a link")
}

func TestAWorktreeInsideItsRepositoryDoesNotSeeTheOthers(t *testing.T) {
	b := newBox(t)
	b.git("clone", "-q", "--bare", b.repository("source").dir, "bare.git")
	bare := b.in("bare.git")
	bare.git("worktree", "add", "-q", "one")
	bare.git("worktree", "add", "-q", "other")
	script := "cat " + bare.path("other/a.txt")
	bare.in("one").sh(script, "--project", "ro").exits(1, "has checkouts inside it")
	bare.in("one").sh("git status -s && "+script, "--project", "ro", "--mount", bare.dir).prints("first")
}
