package e2e

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/image"
	"github.com/docker/docker/api/types/registry"
	"github.com/docker/docker/client"
	"github.com/tidwall/gjson"
)

func asRoot(args ...string) *exec.Cmd {
	if os.Getuid() != 0 {
		args = append([]string{"sudo", "-n"}, args...)
	}
	return exec.Command(args[0], args[1:]...)
}

// A spare is a throw-away engine with no images, in its own network namespace.
type spare struct {
	t   *testing.T
	dir string
	*client.Client
}

func newSpare(t *testing.T) *spare {
	t.Helper()
	need(t, checkout != "" && asRoot("true").Run() == nil, "the checkout and root, to start an engine")
	dir, err := os.MkdirTemp(scratch, "")
	must(t, err)
	must(t, os.Chmod(dir, 0o755))
	s := &spare{t: t, dir: dir}
	t.Cleanup(func() { s.script("stop"); _ = asRoot("rm", "-rf", "--one-file-system", dir).Run() })
	s.script("start")
	s.Client, err = client.NewClientWithOpts(client.WithHost(s.host()), client.WithAPIVersionNegotiation())
	must(t, err)
	return s
}

func (s *spare) host() string { return "unix://" + s.dir + "/docker.sock" }

func (s *spare) script(verb string) {
	s.t.Helper()
	if out, err := exec.Command(checkout+"/scripts/engine.sh", verb, s.dir, cmp.Or(engineKind, "docker")).CombinedOutput(); err != nil {
		s.t.Fatalf("engine.sh %s: %v: %s", verb, err, out)
	}
	// The caller has the main engine's group, which is another if that is the machine's own Docker.
	if verb == "start" && caller != nil {
		must(s.t, os.Chown(s.dir+"/docker.sock", -1, int(caller.Groups[0])))
	}
}

// copyImage brings a bundled image over from the main engine, under name.
func (s *spare) copyImage(bundled, name string) {
	s.t.Helper()
	archive, err := docker.ImageSave(s.t.Context(), []string{imageIDs[bundled]})
	must(s.t, err)
	defer archive.Close()
	load(s.t, s.Client, archive)
	must(s.t, s.ImageTag(s.t.Context(), imageIDs[bundled], name))
}

func (s *spare) images() (tags []string) {
	all, err := s.ImageList(context.Background(), image.ListOptions{})
	must(s.t, err)
	for _, i := range all {
		tags = append(tags, i.RepoTags...)
	}
	return tags
}

func (s *spare) containers() int {
	all, err := s.ContainerList(context.Background(), container.ListOptions{All: true})
	must(s.t, err)
	return len(all)
}

const (
	registryHost = "127.0.0.1:5000" // inside the spare engine's namespace
	// The bcrypt hash of "test-password".
	registryUsers = "tester:$2b$04$abcdefghijklmnopqrstuuobFaEJANklW4I6zZpcLRbXjrME4Qa2m\n"
)

func (s *spare) startRegistry(b *box) {
	s.t.Helper()
	config := b.write("registry.yml", fmt.Sprintf("version: 0.1\nstorage: {inmemory: {}}\nhttp: {addr: %q}\nauth: {htpasswd: {realm: test, path: %q}}\n",
		registryHost, b.write("htpasswd", registryUsers)))
	cmd, log := asRoot("nsenter", "--net="+s.dir+"/netns", needProgram(s.t, "docker-registry"), "serve", config), &syncBuffer{}
	cmd.Stderr = log
	must(s.t, cmd.Start())
	s.t.Cleanup(func() { _ = cmd.Process.Signal(syscall.SIGTERM); _ = cmd.Wait() })
	eventually(s.t, 30*time.Second, "the registry listens", func() bool { return strings.Contains(log.String(), "listening on") })
}

// publish pushes a bundled image, and leaves no copy in the engine.
func (s *spare) publish(bundled, name string) {
	s.t.Helper()
	s.copyImage(bundled, name)
	auth, err := registry.EncodeAuthConfig(registry.AuthConfig{Username: "tester", Password: "test-password", ServerAddress: registryHost})
	must(s.t, err)
	progress, err := s.ImagePush(s.t.Context(), name, image.PushOptions{RegistryAuth: auth})
	must(s.t, err)
	if text, _ := io.ReadAll(progress); strings.Contains(string(text), `"error"`) {
		s.t.Fatalf("pushing %s: %s", name, text)
	}
	_, err = s.ImageRemove(s.t.Context(), imageIDs[bundled], image.RemoveOptions{Force: true, PruneChildren: true})
	must(s.t, err)
}

func (b *box) version() string { return b.run("version", "--json").json().Get("version").Str }

func TestFirstStartsOnAnEmptyEngine(t *testing.T) {
	b := newBox(t)
	s := newSpare(t)
	b = b.with("DOCKER_HOST="+s.host(), "MCP_BOX_REGISTRY="+registryHost+"/team")
	s.startRegistry(b)
	for _, name := range []string{"guest", "sqlite"} {
		s.publish(name, fmt.Sprintf("%s/team/mcp-box-%s:%s", registryHost, name, b.version()))
	}
	echo := []string{"run", "sqlite", "--", "bash", "-c", "echo ran"}
	b.run("list").ok("missing").lacks("present")
	b.run("doctor").ok("missing: [", "mcp-box build")

	b.run(echo...).fails(125, "cannot pull", "MCP_BOX_REGISTRY")
	b.write(b.home+"/.docker/config.json", `{"auths":{"`+registryHost+`":{"auth":"dGVzdGVyOnRlc3QtcGFzc3dvcmQ="}}}`)
	b.run("run", "sqlite", "--memory", "lots").fails(2, "--memory")
	equal(t, "images after a bad flag", len(s.images()), 0)

	progress := &syncBuffer{}
	together(10, func(int) { fmt.Fprint(progress, b.run(echo...).prints("ran").stderr) })
	equal(t, "pulls of the server's image", strings.Count(progress.String(), "pulling "+registryHost+"/team/mcp-box-sqlite"), 1)
	b.run(echo...).prints("ran").lacks("pulling")
	equal(t, "containers", s.containers(), 0)

	// A lock keeps its digest when the tag moves, and pulls by it on another machine.
	tag := registryHost + "/team/app:v1"
	s.publish("filesystem", tag)
	b.write("mcp-box.yaml", "version: 1\nservers: {app: {server: 'image:"+tag+"'}}\n")
	b.run("allow", "-f", "mcp-box.yaml").ok()
	b.run("lock", "-f", "mcp-box.yaml").ok()
	_, pinned, _ := strings.Cut(b.read("mcp-box.lock"), `"ref": "`)
	pinned, _, _ = strings.Cut(pinned, `"`)
	contains(t, pinned, registryHost+"/team/app@sha256:")
	_, err := s.ImageRemove(t.Context(), imageIDs["filesystem"], image.RemoveOptions{Force: true})
	must(t, err)
	s.publish("fetch", tag)
	for _, server := range [][]string{{"app", "-f", "mcp-box.yaml"}, {"image:" + pinned}} {
		p := b.connect(append([]string{"run"}, server...)...)
		contains(t, p.tools(), "read_text_file")
		p.close()
	}
	b.run("lock", "-f", "mcp-box.yaml", "--check").ok("up to date")
	b.run("lock", "-f", "mcp-box.yaml", "--check", "--update").exits(1, `+        "fetch": {`)
	// Under version 1, a tag that has moved was always a difference.
	b.write("mcp-box.lock", strings.Replace(b.read("mcp-box.lock"), `"version": 2`, `"version": 1`, 1))
	b.run("allow", "-f", "mcp-box.yaml").ok()
	b.run("lock", "-f", "mcp-box.yaml", "--check").exits(1, `+        "fetch": {`)
}

func TestNixFileDecidesTheContainer(t *testing.T) {
	b := newBox(t).asOurselves()
	onlyOnDocker(t)
	needProgram(t, "nix")
	s := newSpare(t)
	flake := b.mkdir("flake")
	out, err := exec.Command("bash", "-c", `cd "$1" && git ls-files -z | tar -c --null --ignore-failed-read -T - | tar -xC "$2"`, "-", checkout, flake).CombinedOutput()
	if err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	b = b.with("DOCKER_HOST="+s.host(), "MCP_BOX_FLAKE=path:"+flake, "MCP_BOX_REGISTRY="+registryHost)
	file := flake + "/nix/images/sqlite.nix"
	original := b.read(file)
	const script = `echo $MCP_BOX_NETWORK; cat /sys/fs/cgroup/pids.max /sys/fs/cgroup/pids/pids.max 2>/dev/null; true`
	run := func() result { return b.run("run", "sqlite", "--", "bash", "-c", script) }

	b.write(file, strings.Replace(original, `network = "none";`, `network = "host";`, 1))
	run().fails(125, "neither built nor pulled", "network")
	b.write(file, original)
	run().prints("none\n256").ok("building the sqlite image with Nix")
	b.write(file, strings.Replace(original, `network = "none";`, `network = "public"; pids = 99;`, 1))
	run().prints("none\n256").lacks("building") // an image that is present is not rebuilt
	b.run("build", "sqlite").ok()
	run().prints("public\n99")

	// The first build has lost its name to the second, and an archive's image has none.
	b.write("f.tar", string(fixtureArchive(t, "unused:tag", nil)))
	b.run("run", "archive:f.tar", "--state", "--exec", "--", "/fixture", "append", "$HOME/n").prints("1")
	s.copyImage("fetch", "someone/elses:image")
	listed := b.run("prune", "--dry-run", "--json").ok().stdout
	equal(t, "what prune removed", b.run("prune", "--json").ok().stdout, listed)
	equal(t, "images that went", strings.Count(listed, `"image"`), 2)
	run().prints("public\n99").lacks("building")

	b.run("call", "sqlite", "-w", "w", "--undo", "create_table", `{"query":"CREATE TABLE t(x)"}`).ok()
	b.run("prune", "--undo-size", "1g", "--undo-age", "7d").ok("kept to 1g and 7d").lacks("removed  snapshots")
	b.run("prune", "--snapshots", "--dry-run").ok("would remove  snapshots")
	b.run("diff").ok("db.sqlite")
	b.run("prune", "--snapshots").ok("removed  snapshots")
	equal(t, "copies of the database", len(grep(b.state("snapshots"), "SQLite format")), 0)

	p := b.connect("run", "sqlite")
	b.run("prune", "--all", "--older-than", "1ms").ok("removed  log")
	equal(t, "logs of running sandboxes", len(b.logFiles()), 1)
	p.text("list_tables", nil)
	p.close()
	b.run("prune", "--all").ok("volume", "mcp-box-sqlite")
	equal(t, "the images left", fmt.Sprint(s.images()), "[someone/elses:image]")
	states := func() []os.DirEntry { entries, _ := os.ReadDir(b.state("servers")); return entries }
	equal(t, "states after prune --all", len(states()), 1)
	b.run("prune", "--state", "sqlite").fails(125, "has no state")
	b.run("prune", "--state", "archive:f.tar").ok("removed  state")
	equal(t, "states once named", len(states()), 0)
}

func TestStressEngineRestart(t *testing.T) {
	b := newBox(t)
	onlyOnDocker(t)
	s := newSpare(t)
	b = b.with("DOCKER_HOST=" + s.host())
	for _, name := range []string{"guest", "sqlite"} {
		s.copyImage(name, "mcp-box-"+name+":"+b.version())
	}
	for _, stop := range []func(){
		func() { s.script("stop") },
		func() {
			pid, err := strconv.Atoi(strings.TrimSpace(b.read(s.dir + "/pid")))
			must(t, err)
			must(t, asRoot("kill", "-KILL", fmt.Sprint(pid)).Run())
		},
	} {
		p := b.connect("run", "sqlite")
		p.post("tools/call", callParams("read_query", object{"query": "with recursive n(i) as (select 1 union all select i+1 from n) select count(*) from n"})...)
		eventually(t, 30*time.Second, "the call is under way", func() bool { return len(b.records("call")) > len(b.records("result")) })
		guest := "/.mcp-box-" + b.run("ps", "--json").json().Get("0.id").Str + "/"
		equal(t, "the guest runs", processWith(guest), true)
		stop()
		// An engine that stops gently lets the server answer for itself.
		equal(t, "the call failed", gjson.Get(p.line(), "[error,result.isError]").Get("#").Int(), 1)
		p.wait()
		contains(t, p.stderr.String(), "mcp-box: error:", "engine")
		b.run("ps").fails(125, "no Docker engine answers", "start it")
		s.script("start")
		b.run("ps", "--json").prints("[]")
		equal(t, "the guest outlived the restart", processWith(guest), false)
	}
	b.run("run", "sqlite", "--", "true").ok()
	equal(t, "containers", s.containers(), 0)
}

func TestFindsTheEngine(t *testing.T) {
	b := newBox(t)
	b.env = slices.DeleteFunc(b.env, func(e string) bool { return strings.HasPrefix(e, "DOCKER_HOST=") })
	found := func(b *box, args ...string) string {
		return b.run(append([]string{"doctor", "--json"}, args...)...).json().Get("0.detail").Str
	}
	nowhere := "unix://" + b.path("nothing.sock")
	contains(t, found(b.with("DOCKER_HOST="+nowhere), "--host", engineHost), "from --host")
	b.with("DOCKER_HOST="+nowhere).sh("true").fails(125, "no Docker engine answers", "DOCKER_HOST", "start it")
	b.with("DOCKER_HOST="+nowhere).run("doctor").exits(1, "problem", "fix: start it")

	if _, err := os.Stat("/var/run/docker.sock"); err != nil {
		b.mkdir(b.home + "/.colima/default")
		must(t, os.Symlink(strings.TrimPrefix(engineHost, "unix://"), b.home+"/.colima/default/docker.sock"))
		contains(t, found(b), "Colima")
	}

	b.write(fmt.Sprintf("%s/.docker/contexts/meta/%x/meta.json", b.home, sha256.Sum256([]byte("work"))), `{"Name":"work","Metadata":{},"Endpoints":{"docker":{"Host":"`+engineHost+`"}}}`)
	contains(t, found(b.with("DOCKER_CONTEXT=work")), "from context work")
	b.write(b.home+"/.docker/config.json", `{"currentContext":"work"}`)
	b.sh("echo ran").prints("ran")
	b.with("DOCKER_CONTEXT=gone").sh("true").fails(125, `context "gone"`)

	closed, err := net.Listen("unix", b.path("closed.sock"))
	must(t, err)
	defer closed.Close()
	must(t, os.Chmod(b.path("closed.sock"), 0))
	b.sh("true", "--host", "unix://"+b.path("closed.sock")).fails(125, "permission denied", "usermod")
}

func TestDoctorOnAHealthyMachine(t *testing.T) {
	b := newBox(t)
	report := b.run("doctor", "--json").ok().json()
	equal(t, "the checks", column(report.Array(), "name"), "engine version rootless seccomp selinux limits images nix state spec snapshots")
	equal(t, "rootless", report.Get(`#(name=="rootless").detail`).Str == "yes", engineKind == "rootless")
	equal(t, "Podman", strings.HasPrefix(report.Get(`#(name=="version").detail`).Str, "Podman"), engineKind == "podman")
	equal(t, "the limits are fine", report.Get(`#(name=="limits").status`).Str == "ok", enforcesLimits())
	b.with("XDG_STATE_HOME="+b.write("file", "")).run("doctor").exits(1, "cannot write to the state folder", "XDG_STATE_HOME")
}
