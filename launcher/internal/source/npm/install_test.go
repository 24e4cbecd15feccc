package npm

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

func TestScriptsRunThoughNpmHasNotApprovedThem(t *testing.T) {
	if _, err := exec.LookPath("npm"); err != nil {
		t.Skip("skipped: npm is not installed")
	}
	dir := t.TempDir()
	installed := filepath.Join(dir, "node_modules/demo")
	if err := os.MkdirAll(installed, 0o755); err != nil {
		t.Fatal(err)
	}
	for folder, manifest := range map[string]string{
		dir:       `{"dependencies": {"demo": "1.0.0"}}`,
		installed: `{"name": "demo", "version": "1.0.0", "scripts": {"postinstall": "echo >built"}}`,
	} {
		if err := os.WriteFile(filepath.Join(folder, "package.json"), []byte(manifest), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	words := scriptsCommand(dir)
	cmd := exec.Command(words[0], words[1:]...)
	// The last setting makes a late npm 11 hold scripts back, as npm 12 does unasked.
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + t.TempDir(), "npm_config_strict_allow_scripts=true"}
	out, err := cmd.CombinedOutput()
	if _, missing := os.Stat(filepath.Join(installed, "built")); err != nil || missing != nil {
		t.Errorf("the script did not run: %v\n%s", err, out)
	}
}
