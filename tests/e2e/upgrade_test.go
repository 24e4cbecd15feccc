package e2e

import (
	"crypto/sha256"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/tidwall/gjson"
)

// The release that users upgrade from.
const (
	oldCommit  = "30f7297fb101ce282665b2b4505e67c787270c2e"
	oldVersion = "0.1.0"
)

const (
	upgradeProjectSpec = `version: 1
servers:
  tools:
    server: shell
    workspace: ./work
    state: true
    env-files: [./work/.env]
    secrets: {KEY: "file:./work/keys/key"}
  demo: {server: "npm:demo"}
  web: {server: fetch}
`
	upgradeDefaultSpec = `version: 1
servers:
  mine: {server: shell, workspace: ~/notes, state: true}
  unlocked: {server: "npm:demo"}
`
)

// buildOldRelease builds the old launcher from the checkout's history, and has it build those of its images that
// the engine lacks. They stay for the next run. It returns the launcher, and the images' IDs by name.
func buildOldRelease(t *testing.T, images ...string) (string, map[string]string) {
	t.Helper()
	known := exec.Command(needProgram(t, "git"), "-C", checkout, "cat-file", "-e", oldCommit).Run() == nil
	need(t, known, "the checkout's history: run git fetch --unshallow")
	needProgram(t, "nix")
	b := serialBox(t).asOurselves()
	source, archive, program := b.mkdir("source"), b.path("source.tar"), b.path("mcp-box")
	// No registry has such a name, so a build that fails is reported, not replaced by a pull.
	b = b.with("MCP_BOX_FLAKE=path:"+source, "MCP_BOX_REGISTRY=no registry")
	run := func(name string, args ...string) result {
		t.Helper()
		cmd := exec.CommandContext(t.Context(), name, args...) // a first build can outlast a box's time limit
		cmd.Dir, cmd.Env = source, b.env
		r := b.finish(cmd)
		if r.code != 0 {
			t.Fatalf("%s %v", name, r)
		}
		return r
	}
	run("git", "-C", checkout, "archive", "-o", archive, oldCommit)
	run("tar", "-xf", archive)
	run("go", "mod", "download") // Nix builds its servers from this cache, and some of their modules are no longer ours
	run("go", "build", "-buildvcs=false", "-o", program, "./launcher/cmd/mcp-box")
	equal(t, "the old version", run(program, "version", "--json").json().Get("version").Str, oldVersion)
	ids := map[string]string{}
	for _, name := range images {
		ids[name] = run(program, "build", "--missing", "--json", name).json().Get("0.image").Str
	}
	return program, ids
}

// An installation is a user's one copy of the launcher, which an upgrade replaces.
type installation struct {
	*box
	binary string
}

func (i installation) install(program string) {
	i.t.Helper()
	// Another process writes it, or a child that a parallel test forks could hold it open, and so keep it from running.
	if out, err := exec.Command("install", "-m", "755", program, i.binary).CombinedOutput(); err != nil {
		i.t.Fatalf("%v: %s", err, out)
	}
}

func (i installation) run(args ...string) result {
	i.t.Helper()
	return i.finish(i.program(i.binary, args...))
}

func (i installation) connect(args ...string) *peer {
	i.t.Helper()
	return i.attach(i.program(i.binary, args...)).handshake()
}

// lastCommand calls the shell server's tool, looks for phrases in the answer, and ends the connection.
func (p *peer) lastCommand(command string, phrases ...string) {
	p.t.Helper()
	contains(p.t, p.text("run_command", object{"command": command}), phrases...)
	equal(p.t, "the exit status", p.close(), 0)
}

func TestUpgradeKeepsWhatTheOldReleaseStored(t *testing.T) {
	b := serialBox(t)
	onlyOnDocker(t)
	need(t, checkout != "", "the checkout")
	need(t, b.version() != oldVersion, "a VERSION after "+oldVersion+", since images are named by it")
	oldLauncher, oldImages := buildOldRelease(t, "guest", "shell", "node", "fetch")
	t.Parallel() // only now, since compiling would slow the tests that hold the launcher to a deadline

	registry := newNpmRegistry(t, b)
	b = registry.configure(b)
	user := installation{b, b.mkdir(b.home+"/bin") + "/mcp-box"}
	spec := b.write("mcp-box.yaml", upgradeProjectSpec)
	defaultSpec := b.write(b.home+"/.config/mcp-box/mcp-box.yaml", upgradeDefaultSpec)
	clientFile := b.home + "/.cursor/mcp.json"

	// The spec's server and the client's each have a writable workspace that holds their secrets.
	// One file is edited in place, and the other replaced, as editors do.
	writeSecrets := func(value string) {
		for _, workspace := range []string{"work", "client"} {
			b.write(workspace+"/.env", "SETTING=setting-"+value+"\n")
			must(t, os.Rename(b.write(workspace+"/keys/key.new", "key-"+value+"\n"), b.path(workspace+"/keys/key")))
		}
	}
	// useShells adds a word to a file in each server's state and workspace, and checks all that the files then hold.
	useShells := func(word, words, secret string) {
		t.Helper()
		script := fmt.Sprintf(`printf %s. | tee -a ~/words >>words; echo "state=$(cat ~/words);"; `, word) +
			`printf %s "$SETTING $KEY" | sha256sum`
		state := "state=" + words + ";"
		hash := fmt.Sprintf("%x", sha256.Sum256([]byte("setting-"+secret+" key-"+secret)))
		user.connect("run", "tools", "-f", spec).lastCommand(script, state, hash)
		b.startEntry(b.entryIn(clientFile, "mcpServers.shell")).lastCommand(script, state, hash)
		user.connect("run", "mine").lastCommand(script, state)
		for _, workspace := range []string{"work", "client", b.home + "/notes"} {
			equal(t, "the file in "+workspace, b.read(workspace+"/words"), words)
		}
	}
	usePackages := func() {
		t.Helper()
		p := user.connect("run", "demo", "-f", spec)
		equal(t, "the locked package's tools", p.tools(), "t")
		equal(t, "the locked package's answer", p.call("t", nil).Get("result").Raw, "{}")
		equal(t, "the exit status", p.close(), 0)
		user.run("run", "unlocked", "--exec", "--", "demo", "report").ok(`"dep":"1.0.0"`)
	}

	user.install(oldLauncher)
	writeSecrets("at-first")
	user.run("allow", "-f", spec).ok()
	user.run("lock", "-f", spec).ok("wrote")
	user.run("config", "shell", "-w", "client", "--state", "--env-file", "client/.env",
		"--secret", "KEY=file:client/keys/key", "--client", "cursor", "--write").ok(clientFile)
	equal(t, "the entry's command", b.entryIn(clientFile, "mcpServers.shell.command").Str, user.binary)
	useShells("one", "one.", "at-first")
	writeSecrets("as-edited")
	useShells("two", "one.two.", "as-edited")
	usePackages()
	oldStarts, downloads := b.records("start"), registry.count()
	contains(t, column(oldStarts, "server"), "npm-install")
	for _, start := range oldStarts {
		equal(t, "the old launcher's guest", start.Get("guest").Str, oldImages["guest"])
	}
	stored := map[string]string{}
	for _, file := range append(b.logFiles(), spec, b.path("mcp-box.lock"), defaultSpec, clientFile) {
		stored[file] = b.read(file)
	}
	if t.Failed() {
		t.Fatal("the old launcher did not store what the new one is to find")
	}

	user.install(launcher)
	equal(t, "the installed version", user.run("version", "--json").json().Get("version").Str, b.version())
	useShells("three", "one.two.three.", "as-edited")
	usePackages()
	equal(t, "downloads from the npm registry", registry.count(), downloads)

	// A locked server keeps its old image, the others move on, and all of them get the new guest.
	wantImages := map[string]string{
		"tools": oldImages["shell"], "demo": oldImages["node"],
		"shell": imageIDs["shell"], "mine": imageIDs["shell"], "unlocked": imageIDs["node"],
	}
	equal(t, "the new guest is the old one", imageIDs["guest"] == oldImages["guest"], false)
	var started []string
	for _, start := range b.records("start") {
		if slices.ContainsFunc(oldStarts, func(old gjson.Result) bool { return old.Raw == start.Raw }) {
			continue
		}
		server := start.Get("server").Str
		started = append(started, server)
		equal(t, "the guest of "+server, start.Get("guest").Str, imageIDs["guest"])
		equal(t, "the image of "+server, start.Get("image").Str, wantImages[server])
	}
	slices.Sort(started)
	equal(t, "the new sandboxes, with no npm-install", fmt.Sprint(started), "[demo mine shell tools unlocked]")

	for _, start := range oldStarts {
		id, server := start.Get("id").Str, start.Get("server").Str
		files, _ := filepath.Glob(b.state("audit", "*", id+"-*.jsonl"))
		if len(files) != 1 {
			t.Fatalf("want one log of %s, have %v", id, files)
		}
		equal(t, "the old log of "+server, user.run("logs", id, "--json").ok().stdout, stored[files[0]])
		user.run("inspect", id).ok(id, server, start.Get("image").Str, "ended")
		if server == "tools" {
			user.run("inspect", id).ok(b.path("work"), "KEY")
		}
		if server == "mine" {
			user.run("logs", id).ok("start", "run_command", "end")
		}
	}
	for file, text := range stored {
		equal(t, file+" after the upgrade", b.read(file), text)
	}
	user.movesTheLockOn(spec, oldLauncher, oldImages)
}

// movesTheLockOn takes the old release's lock to this version, as one member of a team does.
func (i installation) movesTheLockOn(spec, oldLauncher string, oldImages map[string]string) {
	t, first := i.t, i.read("mcp-box.lock")
	runsWith := func(image string) {
		t.Helper()
		r := i.run("run", "web", "-f", spec, "--dry-run", "--json").ok(image).lacks("warning")
		equal(t, "the network that its own labels give", r.json().Get("policy.network.value").Str, "public")
	}
	runsWith(oldImages["fetch"])

	// On a machine that never had the image, nothing stands in for it.
	i.write("mcp-box.lock", strings.Replace(first, oldImages["fetch"], "sha256:"+strings.Repeat("0", 64), 1))
	i.run("allow", "-f", spec).ok()
	i.run("run", "web", "-f", spec).fails(125, "this engine lacks", "mcp-box lock")

	now := "of version " + i.version()
	changes := i.run("lock", "-f", spec, "--yes").ok("wrote").lacks("installing")
	summary, diff, _ := strings.Cut(changes.stdout, "\n\n")
	contains(t, summary, "demo: now mcp-box-node "+now, "web: now mcp-box-fetch "+now,
		"tools: now mcp-box-shell "+now+"; tools changed: run_command")
	contains(t, diff, "--- locked", `+  "version": 2`)
	runsWith(imageIDs["fetch"])
	i.connect("run", "tools", "-f", spec).lastCommand("cat ~/words", "one.two.three.")

	// The old image is also found by its version, as the next release will have to find this one's.
	i.write("mcp-box.lock", strings.ReplaceAll(i.read("mcp-box.lock"), `"`+i.version()+`"`, `"`+oldVersion+`"`))
	i.run("allow", "-f", spec).ok()
	runsWith(oldImages["fetch"])

	i.install(oldLauncher)
	i.run("run", "web", "-f", spec).fails(125, "has version 2", "upgrade mcp-box")
}
