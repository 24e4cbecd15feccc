package oci

import (
	"archive/tar"
	"bytes"
	"io"
	"strings"
	"testing"
)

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
