package e2e

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"strings"
	"testing"
)

func TestForeignImageKeepsItsOwnSettings(t *testing.T) {
	b := newBox(t)
	server := fixtureImage(t, object{
		"Entrypoint": []string{"/fixture", "report"}, "Cmd": []string{"default"}, "User": "1234", "WorkingDir": "/app",
		"Env": []string{"OWN=yes", "HOME=/home/app"}, "Volumes": object{"/data": object{}},
		"Healthcheck": object{"Test": []string{"CMD", "/fixture", "append", "/data/health"}, "Interval": 1e6},
	})
	uid, _ := b.ids()
	if engineKind == "rootless" {
		uid = 0
	}
	const want = `{"args":[%s],"dir":"/app","home":"/home/app","own":"yes","uid":%d}`
	b.run("run", server).ok(fmt.Sprintf(want, `"default"`, uid))
	b.run("run", server, "--", "bash", "-c").ok(fmt.Sprintf(want, `"bash","-c"`, uid))
	b.run("run", server, "--exec", "--", "/fixture", "append", "/home/app/f", "/data/health", "/tmp/f").prints("1\n1\n1")

	b.connect("run", server, "--exec", "--allow-tool", "*", "--", "/fixture", "serve")
	raw := b.inspected()
	equal(t, "volumes, of which one is the guest's", len(raw.Get(`Mounts.#(Type=="volume")#`).Array()), 1)
	equal(t, "health checks that ran", len(raw.Get("State.Health.Log").Array()), 0)

	nested := fixtureImage(t, object{"Volumes": object{"/workspace/cache": object{}}})
	b.run("run", nested, "-w", ".").fails(125, "declares the volume")
	b.run("run", nested).ok()
}

func TestStateLastsAndIsPrivate(t *testing.T) {
	b := newBox(t)
	count := func(server string, grants ...string) result {
		return b.run(append(append([]string{"run", server}, grants...), "--exec", "--", "/fixture", "append", "$HOME/n")...)
	}
	server := fixtureImage(t, nil)
	count(server).prints("1")
	count(server).prints("1")
	count(server, "--state").prints("1")
	count(server, "--state").prints("2")
	b.sh("ls -A ~", "--state").prints("")

	for _, project := range []string{"one", "two"} {
		spec := b.write(project+"/mcp-box.yaml", "version: 1\nservers: {memory: {server: '"+server+"', state: true}}")
		b.run("allow", "-f", spec).ok()
		count("memory", "-f", spec).prints("1")
		count("memory", "-f", spec).prints("2")
	}
}

func TestArchiveCannotReplaceAnImage(t *testing.T) {
	b := newBox(t)
	victim := strings.TrimPrefix(fixtureImage(t, object{"Env": []string{"OWN=original"}}), "image:")
	archive := fixtureArchive(t, victim, object{"Env": []string{"OWN=archive"}})
	b.write("my image.tar", string(archive))
	b.run("run", "archive:my image.tar", "--", "report").ok(`"own":"archive"`, "loading")
	b.run("run", "archive:my image.tar", "--", "report").ok(`"own":"archive"`).lacks("loading")
	b.run("run", "image:"+victim, "--", "report").ok(`"own":"original"`)

	var zipped bytes.Buffer
	w, _ := gzip.NewWriterLevel(&zipped, gzip.NoCompression)
	_, _ = w.Write(fixtureArchive(t, victim, object{"Env": []string{"OWN=newer"}}))
	must(t, w.Close())
	b.write("my image.tar", zipped.String())
	b.run("run", "archive:my image.tar", "--", "report").ok(`"own":"newer"`)

	b.write("text.tar", strings.Repeat("not an archive\n", 100))
	b.write("cut.tar", string(archive[:len(archive)/2]))
	for _, file := range []string{"text.tar", "cut.tar"} {
		b.run("run", "archive:"+file).fails(125, "cannot load", "docker save")
	}
	b.run("run", "archive:absent.tar").fails(125, "cannot read the archive")
}
