package npm

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"testing"
)

func TestLockNamesNoRegistry(t *testing.T) {
	if bytes.Contains(append(servers.read("package-lock.json"), gemini.read("package-lock.json")...), []byte(`"resolved"`)) {
		t.Error("package-lock.json holds download URLs; write it with npm install --omit-lockfile-registry-resolved")
	}
}

func TestPinnedVersionsAreInstalled(t *testing.T) {
	modules := Modules(t)
	var want struct{ Dependencies map[string]string }
	if err := json.Unmarshal(servers.read("package.json"), &want); err != nil {
		t.Fatal(err)
	}
	for name, version := range want.Dependencies {
		data, err := os.ReadFile(filepath.Join(modules, name, "package.json"))
		if err != nil {
			t.Fatal(err)
		}
		var got struct{ Version string }
		if err := json.Unmarshal(data, &got); err != nil || got.Version != version {
			t.Errorf("%s is at %q (%v), want %s", name, got.Version, err, version)
		}
	}
}
