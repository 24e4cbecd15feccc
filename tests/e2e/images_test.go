package e2e

import (
	"archive/tar"
	"bytes"
	"context"
	"crypto/sha256"
	"debug/elf"
	"fmt"
	"io"
	"maps"
	"os"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/docker/docker/api/types/image"
	"github.com/docker/docker/client"
)

const labelPrefix = "io.github.lowcache.mcp-box."

type entry struct {
	name, link string
	data       []byte
}

func tarOf(entries ...entry) []byte {
	var buf bytes.Buffer
	w := tar.NewWriter(&buf)
	for _, e := range entries {
		header := &tar.Header{Name: e.name, Mode: 0o755, Size: int64(len(e.data)), Linkname: e.link}
		if e.link != "" {
			header.Typeflag = tar.TypeSymlink
		}
		_ = w.WriteHeader(header)
		_, _ = w.Write(e.data)
	}
	_ = w.Close()
	return buf.Bytes()
}

// fixtureLayer has this program and nothing else: no shell, no /tmp, no /etc.
var fixtureLayer = sync.OnceValues(func() ([]byte, error) {
	self, err := os.ReadFile("/proc/self/exe")
	if err != nil {
		return nil, err
	}
	if program, err := elf.NewFile(bytes.NewReader(self)); err != nil || program.Section(".interp") != nil {
		return nil, fmt.Errorf("the suite must be static; set CGO_ENABLED=0 (%v)", err) //nolint:errorlint // it may be nil
	}
	return tarOf(entry{name: "fixture", data: self}), nil
})

// fixtureArchive is an image as docker save writes it. config overrides a server's defaults.
func fixtureArchive(t *testing.T, tag string, config object, more ...entry) []byte {
	t.Helper()
	layer, err := fixtureLayer()
	must(t, err)
	if len(more) > 0 {
		const endOfArchive = 1024
		layer = slices.Concat(layer[:len(layer)-endOfArchive], tarOf(more...))
	}
	full := object{"Entrypoint": []string{"/fixture"}, "Cmd": []string{"serve"}}
	maps.Copy(full, config)
	sum := fmt.Sprintf("%x", sha256.Sum256(layer))
	imageConfig := []byte(marshal(object{
		"architecture": runtime.GOARCH, "os": "linux", "config": full, "author": scratch, "created": "2000-01-01T00:00:00Z",
		"rootfs": object{"type": "layers", "diff_ids": []string{"sha256:" + sum}},
	}))
	configName := fmt.Sprintf("%x.json", sha256.Sum256(imageConfig))
	testImages.Store("sha256:"+strings.TrimSuffix(configName, ".json"), true)
	manifest := marshal([]object{{"Config": configName, "RepoTags": []string{tag}, "Layers": []string{sum + "/layer.tar"}}})
	return tarOf(entry{name: sum + "/layer.tar", data: layer}, entry{name: configName, data: imageConfig}, entry{name: "manifest.json", data: []byte(manifest)})
}

var testImages, loaded sync.Map

func load(t *testing.T, engine *client.Client, archive io.Reader) {
	t.Helper()
	response, err := engine.ImageLoad(context.Background(), archive)
	must(t, err)
	defer response.Body.Close()
	if text, _ := io.ReadAll(response.Body); !bytes.Contains(text, []byte("Loaded image")) {
		t.Fatalf("loading an image: %s", text)
	}
}

// fixtureImage returns the SERVER word for a fixture with this configuration.
func fixtureImage(t *testing.T, config object) string {
	t.Helper()
	tag := fmt.Sprintf("mcp-box-test.invalid/fixture:%.6x", sha256.Sum256([]byte(scratch+marshal(config))))
	once, _ := loaded.LoadOrStore(tag, &sync.Once{})
	once.(*sync.Once).Do(func() { load(t, docker, bytes.NewReader(fixtureArchive(t, tag, config))) })
	return "image:" + tag
}

// fixtureArgs runs the plain fixture with grants.
func fixtureArgs(t *testing.T, grants ...string) []string {
	t.Helper()
	return append([]string{"run", fixtureImage(t, nil)}, grants...)
}

// tool runs one of the fixture's small programs.
func (b *box) tool(grants []string, words ...string) []string {
	b.t.Helper()
	return slices.Concat(fixtureArgs(b.t, grants...), []string{"--exec", "--", "/fixture"}, words)
}

func labels(pairs ...string) object {
	all := object{}
	for i := 0; i < len(pairs); i += 2 {
		all[labelPrefix+pairs[i]] = pairs[i+1]
	}
	return object{"Labels": all}
}

func removeTestImages() {
	for id := range testImages.Range {
		_, _ = docker.ImageRemove(context.Background(), id.(string), image.RemoveOptions{Force: true, PruneChildren: true})
	}
}
