package e2e

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/image"
	"github.com/docker/docker/api/types/registry"
	"github.com/tidwall/gjson"
)

// installedWith returns the box with a launcher from another route: one with this variable linked in.
func (b *box) installedWith(variable string) installation {
	b.t.Helper()
	need(b.t, checkout != "", "the checkout")
	program := b.mkdir(b.home+"/bin") + "/mcp-box"
	build := exec.Command("go", "build", "-o", program, "-ldflags", "-s -w -X github.com/lowcache/mcp-box."+variable,
		checkout+"/launcher/cmd/mcp-box")
	if out, err := build.CombinedOutput(); err != nil {
		b.t.Fatalf("%v: %s", err, out)
	}
	return installation{b, program}
}

// rebuilt returns the ID of a bundled image as another machine's build has it: the same, but for that ID.
func rebuilt(t *testing.T, name, tag string) string {
	t.Helper()
	made, err := docker.ContainerCreate(t.Context(), &container.Config{Image: imageIDs[name]}, nil, nil, nil, "")
	must(t, err)
	defer func() { must(t, docker.ContainerRemove(t.Context(), made.ID, container.RemoveOptions{})) }()
	copied, err := docker.ContainerCommit(t.Context(), made.ID,
		container.CommitOptions{Reference: "mcp-box-" + name + ":" + tag})
	must(t, err)
	testImages.Store(copied.ID, true)
	return copied.ID
}

const (
	teamSpec = `version: 1
servers:
  here: {server: shell, project: rw}
  based: {server: shell, base: node}
  demo: {server: "npm:demo"}
  own: {server: "script:tool/s.js", mounts: [./data]}
`
	// Its one tool's description names its own file, and the folder beside its project.
	teamScript = `const description = __filename + " reads " + require("path").resolve(__dirname, "../data") + ".";
require("readline").createInterface({input: process.stdin}).on("line", line => {
  const {id} = JSON.parse(line);
  const result = {tools: [{name: "t", description}], capabilities: {tools: {}}, protocolVersion: "2025-11-25"};
  if (id !== undefined) console.log(JSON.stringify({jsonrpc: "2.0", id, result}));
});`
)

func TestALockHoldsForATeammate(t *testing.T) {
	author := newBox(t)
	onlyOnDocker(t)
	npm := newNpmRegistry(t, author)
	author = npm.configure(author)
	tag := "test-" + filepath.Base(scratch)
	theirs := map[string]string{"shell": rebuilt(t, "shell", tag), "node": rebuilt(t, "node", tag)}
	mate := npm.configure(serialBox(t)).installedWith(fmt.Sprintf("ImageTags=shell=%s,node=%[1]s", tag))
	for _, clone := range []*box{author, mate.box} {
		clone.write("mcp-box.yaml", teamSpec)
		clone.write("tool/s.js", teamScript)
		clone.mkdir("data")
	}

	author.run("allow", "-f", "mcp-box.yaml").ok()
	author.run("lock", "-f", "mcp-box.yaml").ok("wrote").lacks("image's ID")
	lock := author.read("mcp-box.lock")
	contains(t, lock, "starting in ${mcp-box:project};", "${mcp-box:script}/s.js reads ${mcp-box:mount-1}.")
	for _, local := range []string{scratch, "sha256:"} {
		equal(t, local+" in the lock", strings.Contains(lock, local), false)
	}

	mate.write("mcp-box.lock", lock)
	mate.run("allow", "-f", "mcp-box.yaml").ok("locked to mcp-box-shell of version " + author.version())
	offered := map[string]string{"here": "run_command", "based": "run_command", "demo": "t", "own": "t"}
	for server, tools := range offered {
		args := []string{"run", server, "-f", "mcp-box.yaml"}
		if server == "here" { // a client may work in any folder
			args = append(args, "--project-dir", mate.mkdir("part"))
		}
		p := mate.connect(args...)
		equal(t, "the tools of "+server, p.tools(), tools)
		equal(t, "the exit status", p.close(), 0)
		equal(t, "a word on the lock in "+p.stderr.String(), strings.Contains(p.stderr.String(), "the lock"), false)
	}
	started := column(mate.records("start"), "image")
	contains(t, started, theirs["shell"], theirs["node"])
	equal(t, "the author's images in "+started,
		strings.Contains(started, imageIDs["shell"]) || strings.Contains(started, imageIDs["node"]), false)
	mate.run("lock", "-f", "mcp-box.yaml").ok("up to date")
	equal(t, "the teammate's lock", mate.read("mcp-box.lock"), lock)
}

// publishVersion pushes a fixture as the fetch image of a version, and leaves no copy in the engine.
func (s *spare) publishVersion(name, version string) (digest string) {
	s.t.Helper()
	config := labels("network", "public")
	config["Labels"].(object)["org.opencontainers.image.version"] = version
	load(s.t, s.Client, bytes.NewReader(fixtureArchive(s.t, name, config)))
	auth, err := registry.EncodeAuthConfig(registry.AuthConfig{Username: "tester", Password: "test-password"})
	must(s.t, err)
	progress, err := s.ImagePush(s.t.Context(), name, image.PushOptions{RegistryAuth: auth})
	must(s.t, err)
	text, _ := io.ReadAll(progress)
	found := regexp.MustCompile(`digest: (sha256:\w+)`).FindSubmatch(text)
	if found == nil {
		s.t.Fatalf("pushing %s: %s", name, text)
	}
	_, err = s.ImageRemove(s.t.Context(), name, image.RemoveOptions{Force: true})
	must(s.t, err)
	return string(found[1])
}

func TestATeamUpgradesOneMemberAtATime(t *testing.T) {
	b := newBox(t)
	onlyOnDocker(t)
	s := newSpare(t)
	b = b.with("DOCKER_HOST="+s.host(), "MCP_BOX_REGISTRY="+registryHost+"/team")
	b.write(b.home+"/.docker/config.json", `{"auths":{"`+registryHost+`":{"auth":"dGVzdGVyOnRlc3QtcGFzc3dvcmQ="}}}`)
	s.startRegistry(b)
	const older, newer, repository = "0.0.9", "99.0.0", registryHost + "/team/mcp-box-fetch"
	version := b.version()
	s.copyImage("guest", "mcp-box-guest:"+version)
	s.publishVersion(repository+":"+older, older)
	s.publishVersion(repository+":"+newer, newer)
	release := b.installedWith("ImageDigests=fetch=" + s.publishVersion(repository+":"+version, version))

	spec := b.write("mcp-box.yaml", "version: 1\nservers: {fetch: {}}")
	b.run("allow", "-f", spec).ok()
	b.run("lock", "-f", spec).ok("pulling " + repository + ":" + version)
	lock := b.read("mcp-box.lock")
	release.run("lock", "-f", spec, "--check").ok("up to date")

	committedBy := func(other string) {
		b.write("mcp-box.lock", strings.Replace(lock, `"`+version+`"`, `"`+other+`"`, 1))
		b.run("allow", "-f", spec).ok()
	}
	// Any image can copy our labels, and any registry can use our name.
	s.publishVersion(registryHost+"/other/mcp-box-fetch:"+older, older)
	b.run("build", "image:"+registryHost+"/other/mcp-box-fetch:"+older).ok()
	for other, fix := range map[string]string{older: "move the lock on", newer: "upgrade mcp-box"} {
		committedBy(other)
		release.run("run", "fetch", "-f", spec).fails(125, "mcp-box-fetch of version "+other, "mcp-box build", fix)
		release.run("build", "-f", spec).ok("pulling " + repository + ":" + other)
		r := release.run("run", "fetch", "-f", spec, "--dry-run", "--json").ok("keeps fetch at version " + other)
		equal(t, "the network that its own labels give", r.json().Get("policy.network.value").Str, "public")
	}

	committedBy(newer)
	release.run("lock", "-f", spec, "--yes").ok("up to date")
	release.run("lock", "-f", spec, "--update", "--check").exits(1, "from version "+newer+" to "+version)

	committedBy(older)
	doomed := release.run("prune", "-f", spec, "--dry-run").ok(repository + ":" + newer)
	doomed.lacks(repository + ":" + older)
	moved := release.run("lock", "-f", spec, "--yes").ok()
	summary, _, _ := strings.Cut(moved.stdout, "\n")
	equal(t, "the summary", summary, "fetch: mcp-box-fetch from version "+older+" to "+version)
	equal(t, "the lock", b.read("mcp-box.lock"), lock)
}

func TestALockPinsAFixedFlakeByVersion(t *testing.T) {
	b := newBox(t).asOurselves()
	onlyOnDocker(t)
	need(t, os.Getenv("MCP_BOX_FLAKE") != "" && os.Getenv("MCP_BOX_NIXPKGS") != "", "the flakes that make up chose")
	described, err := exec.Command("nix", "flake", "metadata", "--json", os.Getenv("MCP_BOX_NIXPKGS")).Output()
	must(t, err)
	fixed := "path:" + gjson.GetBytes(described, "path").Str + "?narHash=" +
		strings.NewReplacer("+", "%2B", "=", "%3D").Replace(gjson.GetBytes(described, "locked.narHash").Str)
	spec := b.write("mcp-box.yaml", "version: 1\nservers: {shell: {base: 'nix:"+fixed+"#jq'}}")
	b.run("allow", "-f", spec).ok()
	b.run("lock", "-f", spec).ok().lacks("image's ID")
	lock := b.read("mcp-box.lock")
	equal(t, "the pin", gjson.Get(lock, "servers.shell.image.name").Str, "mcp-box-nix")
	testImages.Store(b.run("build", "-f", spec, "--missing", "--json").ok().json().Get("0.image").Str, true)
	b.run("run", "shell", "-f", spec, "--", "jq", "-n", "6 * 7").ok("42")

	b.write("mcp-box.lock", strings.Replace(lock, `"`+b.version()+`"`, `"0.0.9"`, 1))
	b.run("allow", "-f", spec).ok()
	b.run("run", "shell", "-f", spec).fails(125, "as mcp-box 0.0.9 builds it", "mcp-box lock")
}
