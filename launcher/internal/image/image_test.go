package image

import (
	"archive/tar"
	"bytes"
	"io"
	"strings"
	"testing"

	mcpbox "github.com/lowcache/mcp-box"
)

func TestSources(t *testing.T) {
	for text, short := range map[string]string{
		"shell": "shell", "image:example.com:5000/a/b:v1": "b", "archive:/x/my app.tar.gz": "my app", "npm:@scope/pkg@^1.2": "pkg", "npm:pkg": "pkg",
	} {
		if s, err := Parse(text); err != nil || s.ShortName() != short || s.String() != text {
			t.Errorf("%s: %+v, %v", text, s, err)
		}
	}
	for _, text := range []string{"", "guest", "alpine:3", "image:", "image:UPPER", "archive:", "npm:", "npm:--global", "npm:../x", "npm:user/repo", "npm:a@git+https://x.test/y", "npm:a@file:x", "npm:a@.", "npm:a.tgz"} {
		if s, err := Parse(text); err == nil {
			t.Errorf("%q was read as %+v", text, s)
		}
	}
}

func TestEveryImageFileDescribesItself(t *testing.T) {
	for _, name := range ServerNames() {
		if d := Describe(name); d.Purpose == "" || len(d.Utilities) == 0 {
			t.Errorf("%s: %+v", name, d)
		}
	}
	if Describe("fetch").Network != "public" || strings.Join(Describe("sqlite").ConfigArgs, " ") != "--db /workspace/db.sqlite" {
		t.Error(Describe("fetch"), Describe("sqlite"))
	}
}

func TestLocalNameFollowsTheBuild(t *testing.T) {
	t.Setenv("MCP_BOX_FLAKE", "")
	t.Setenv("MCP_BOX_REGISTRY", "mirror.test/x/")
	t.Cleanup(func() { mcpbox.ImageTags, mcpbox.ImageDigests = "", "" })
	plain := LocalName("shell")
	mcpbox.ImageTags = "guest=g,shell=hash"
	nix := LocalName("shell")
	mcpbox.ImageDigests = "shell=sha256:1"
	if plain != "mcp-box-shell:"+mcpbox.Version() || nix != "mcp-box-shell:hash" || LocalName("shell") != "mirror.test/x/mcp-box-shell@sha256:1" {
		t.Error(plain, nix, LocalName("shell"))
	}
}

func archive(files ...string) []byte {
	var buf bytes.Buffer
	w := tar.NewWriter(&buf)
	for i := 0; i < len(files); i += 2 {
		_ = w.WriteHeader(&tar.Header{Name: files[i], Size: int64(len(files[i+1]))})
		_, _ = io.WriteString(w, files[i+1])
	}
	_ = w.Close()
	return buf.Bytes()
}

const tagged = `[{"Config":"c.json","repotags":["victim:1"],"RepoTags":["victim:1"],"Layers":["l.tar"]}]`

func TestNoTagSurvives(t *testing.T) {
	var out bytes.Buffer
	err := withoutTags(&out, bytes.NewReader(archive("./manifest.json", tagged, "link/manifest.json", tagged, "repositories", "victim", "index.json", "victim", "l.tar", "the layer")))
	if text := out.String(); err != nil || strings.Contains(text, "victim") || !strings.Contains(text, "the layer") || !strings.Contains(text, `"Config":"c.json"`) {
		t.Errorf("%v: %q", err, strings.ReplaceAll(text, "\x00", ""))
	}
	if withoutTags(io.Discard, bytes.NewReader(archive("manifest.json", "[{},{}]"))) == nil {
		t.Error("two images were accepted")
	}
}

func FuzzArchive(f *testing.F) {
	f.Add(archive("manifest.json", tagged, "l.tar", "x"))
	f.Fuzz(func(t *testing.T, data []byte) {
		var out bytes.Buffer
		if len(data) > 1<<14 || withoutTags(&out, bytes.NewReader(data)) != nil {
			return
		}
		manifests := 0
		for r := tar.NewReader(&out); ; {
			header, err := r.Next()
			if err != nil {
				break
			} else if strings.HasSuffix("/"+header.Name, "/manifest.json") {
				manifests++
			}
		}
		if manifests != 1 {
			t.Errorf("%d manifests", manifests)
		}
	})
}
