package npm

import (
	"bytes"
	"encoding/json"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"
)

func TestLockNamesNoRegistry(t *testing.T) {
	if bytes.Contains(append(servers.read("package-lock.json"), gemini.read("package-lock.json")...), []byte(`"resolved"`)) {
		t.Error("package-lock.json holds download URLs; write it with npm install --omit-lockfile-registry-resolved")
	}
}

func TestOnlySilenceEndsAnInstall(t *testing.T) {
	slow := exec.Command("sh", "-c", "for i in $(seq 30); do printf .; sleep 0.1; done")
	if out, err := runUntilSilent(slow, 2*time.Second); err != nil || len(out) != 30 {
		t.Errorf("a program that outlasts the limit, and prints as it goes, gave %q, %v", out, err)
	}
	if _, err := runUntilSilent(exec.Command("sleep", "60"), 50*time.Millisecond); !errors.Is(err, os.ErrDeadlineExceeded) {
		t.Errorf("a silent program gave %v", err)
	}
	if out, err := runUntilSilent(exec.Command("sh", "-c", "printf why >&2; exit 1"), time.Minute); err == nil || string(out) != "why" {
		t.Errorf("a failing program gave %q, %v", out, err)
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
