// Package npm installs the third-party MCP servers and the TypeScript client
// that tests and the benchmark run, at the versions in package-lock.json.
package npm

import (
	"context"
	"crypto/sha256"
	_ "embed"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"
)

var (
	//go:embed package.json
	manifest []byte
	//go:embed package-lock.json
	lock []byte
)

const installTimeout = 5 * time.Minute

// Modules returns the path of a node_modules folder, which callers must not
// change. It installs only when MCP_BOX_TEST_STRICT=1, and any failure is then
// fatal. Otherwise it skips the test unless Node and the folder are both there.
func Modules(t testing.TB) string {
	t.Helper()
	if os.Getenv("MCP_BOX_TEST_STRICT") != "1" {
		if _, err := exec.LookPath("node"); err != nil {
			t.Skip("skipped: node is not installed")
		}
		if dir, err := cacheDir(); err != nil || !exists(dir) {
			t.Skip("skipped: the npm packages are not installed; set MCP_BOX_TEST_STRICT=1 to install them")
		}
	}
	modules, err := Install()
	if err != nil {
		t.Fatal(err)
	}
	return modules
}

// Install returns the path of the node_modules folder, in the user's cache,
// and runs npm first if it is missing. Several processes may call it at once.
func Install() (string, error) {
	dir, err := cacheDir()
	if err == nil && !exists(dir) {
		err = install(dir)
	}
	if err != nil {
		return "", fmt.Errorf("install npm packages: %w", err)
	}
	return filepath.Join(dir, "node_modules"), nil
}

// install fills a private folder and renames it to dir, so dir is complete
// whenever it exists, and whoever loses a race uses the winner's copy.
func install(dir string) error {
	if err := os.MkdirAll(filepath.Dir(dir), 0o755); err != nil {
		return err
	}
	tmp, err := os.MkdirTemp(filepath.Dir(dir), "partial-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(tmp)
	for name, data := range map[string][]byte{"package.json": manifest, "package-lock.json": lock} {
		if err := os.WriteFile(filepath.Join(tmp, name), data, 0o644); err != nil {
			return err
		}
	}
	ctx, cancel := context.WithTimeout(context.Background(), installTimeout)
	defer cancel()
	cmd := exec.CommandContext(ctx, "npm", "ci", "--ignore-scripts", "--no-audit", "--no-fund")
	cmd.Dir = tmp
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("npm ci: %w\n%s", err, out)
	}
	// Containers mount the folder and may run as another user.
	if err := os.Chmod(tmp, 0o755); err != nil {
		return err
	}
	if err := os.Rename(tmp, dir); err != nil && !exists(dir) {
		return err
	}
	return nil
}

func cacheDir() (string, error) {
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	sum := sha256.Sum256(lock)
	return filepath.Join(cache, "mcp-box-tests", fmt.Sprintf("npm-%x", sum[:8])), nil
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
