// Package release_test runs the release scripts against a registry of its own,
// and then the binary that they made, as a host without Nix would.
package release_test

import (
	"archive/tar"
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
)

// The port is free, as the engine's network namespace is new.
const registry = "127.0.0.1:5000/release"

var images = []string{"guest", "shell"}

func TestReleaseRunsWhatWasPublished(t *testing.T) {
	e := startEngine(t)
	e.startRegistry()
	version := output(t, exec.Command("cat", "../../VERSION"))
	crane := output(t, exec.Command("bash", "-c", "source ../../scripts/lib.sh && crane_path"))

	archives := t.TempDir()
	output(t, exec.Command("../../scripts/image-archives.sh", append([]string{archives}, images...)...))
	if out, err := e.inside("../../scripts/publish-images.sh", archives, registry).CombinedOutput(); err == nil || !bytes.Contains(out, []byte("is missing")) {
		t.Fatalf("publishing one architecture alone gave %v: %s", err, out)
	}
	// The other architecture cannot be built here. Its stand-in cannot run, so choosing it would show.
	other := map[string]string{"amd64": "arm64", "arm64": "amd64"}[runtime.GOARCH]
	for _, name := range images {
		writeEmptyImage(t, filepath.Join(archives, name, other+".tar"), other)
	}
	digests := output(t, e.inside("../../scripts/publish-images.sh", archives, registry))

	decoy := filepath.Join(t.TempDir(), "decoy.tar")
	writeEmptyImage(t, decoy, runtime.GOARCH)
	for _, name := range images {
		tag := registry + "/mcp-box-" + name + ":" + version
		if want := name + "=" + output(t, e.inside(crane, "digest", tag)); !slices.Contains(strings.Split(digests, ","), want) {
			t.Fatalf("the script printed %s, without %s", digests, want)
		}
		if got := platforms(t, output(t, e.inside(crane, "manifest", tag))); got != "linux/amd64 linux/arm64" {
			t.Errorf("%s is for %s", tag, got)
		}
	}

	release := dist(t, "IMAGE_DIGESTS="+digests, "REGISTRY="+registry)
	unpinned := dist(t, "REGISTRY="+registry)

	// A launcher with no digests follows the version tag, so it shows the move.
	if err := e.launch(unpinned); err != nil {
		t.Fatalf("before the tag moved, a launcher without digests failed: %v", err)
	}
	for _, name := range images {
		output(t, e.inside(crane, "push", decoy, registry+"/mcp-box-"+name+":"+version))
	}
	e.removeImages()
	if err := e.launch(unpinned); err == nil {
		t.Fatal("after the tag moved, a launcher without digests still ran the server")
	}

	// The engine now has the decoy too, under every name that the version has.
	if err := e.launch(release); err != nil {
		t.Fatalf("beside the decoy, the release failed: %v", err)
	}
	e.removeImages()
	if err := e.launch(release); err != nil {
		t.Fatalf("on an engine with no images, the release failed: %v", err)
	}
}

func TestDistRefusesBadDigests(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("the release scripts run on Linux")
	}
	for _, digests := range []string{"", "shell=latest", "shell=sha256:" + strings.Repeat("0", 64) + " -X a.b=c"} {
		cmd := exec.Command("../../scripts/dist.sh", t.TempDir())
		cmd.Env = append(os.Environ(), "IMAGE_DIGESTS="+digests)
		if out, err := cmd.CombinedOutput(); err == nil || !bytes.Contains(out, []byte("NAME=sha256:HEX")) {
			t.Errorf("IMAGE_DIGESTS=%q gave %v: %s", digests, err, out)
		}
	}
}

// dist builds this machine's binary, checks its checksum, and returns its path.
func dist(t *testing.T, env ...string) string {
	dir, platform := t.TempDir(), "linux-"+runtime.GOARCH
	build := exec.Command("../../scripts/dist.sh", dir, platform)
	build.Env = append(os.Environ(), env...)
	output(t, build)

	check := exec.Command("sha256sum", "--check", "checksums.txt")
	check.Dir = dir
	output(t, check)
	return filepath.Join(dir, "mcp-box-"+platform)
}

func platforms(t *testing.T, index string) string {
	var parsed struct {
		Manifests []struct {
			Platform struct{ OS, Architecture string }
		}
	}
	if err := json.Unmarshal([]byte(index), &parsed); err != nil {
		t.Fatal(err)
	}
	var names []string
	for _, m := range parsed.Manifests {
		names = append(names, m.Platform.OS+"/"+m.Platform.Architecture)
	}
	return strings.Join(names, " ")
}

func writeEmptyImage(t *testing.T, path, arch string) {
	layer := make([]byte, 1024) // an empty tar
	var archive bytes.Buffer
	w := tar.NewWriter(&archive)
	for name, content := range map[string][]byte{
		"layer.tar":     layer,
		"manifest.json": []byte(`[{"Config":"config.json","Layers":["layer.tar"]}]`),
		"config.json": fmt.Appendf(nil, `{"os":"linux","architecture":%q,"config":{"Entrypoint":["/absent"]},
			"rootfs":{"type":"layers","diff_ids":["sha256:%x"]}}`, arch, sha256.Sum256(layer)),
	} {
		noError(t, w.WriteHeader(&tar.Header{Name: name, Size: int64(len(content)), Mode: 0o644}))
		_, err := w.Write(content)
		noError(t, err)
	}
	noError(t, w.Close())
	noError(t, os.WriteFile(path, archive.Bytes(), 0o644))
}
