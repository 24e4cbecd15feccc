// Package npm installs the third-party MCP servers and clients
// that tests and the benchmark run, at the versions in package-lock.json.
package npm

import (
	"crypto/sha256"
	"embed"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"testing"
	"time"

	"github.com/lowcache/mcp-box/tests/conda"
)

//go:embed package*.json gemini/package*.json conformance/package*.json
var files embed.FS

// A set is a folder of files that holds a package.json and its lock.
type set string

const (
	servers     set = "."
	gemini      set = "gemini"
	conformance set = "conformance"
)

func (s set) read(name string) []byte {
	data, _ := files.ReadFile(path.Join(string(s), name)) // it is embedded
	return data
}

// An install takes as long as the machine's load makes it, so only silence ends one.
const longestSilence = 5 * time.Minute

// Modules returns the path of a node_modules folder, which callers must not
// change. It installs only when MCP_BOX_TEST_STRICT=1, and any failure is then
// fatal. Otherwise it skips the test unless Node and the folder are both there.
func Modules(t testing.TB) string {
	t.Helper()
	return servers.modules(t)
}

// Gemini is like Modules, and returns the path of Gemini CLI's script.
func Gemini(t testing.TB) string {
	t.Helper()
	return filepath.Join(gemini.modules(t), ".bin/gemini")
}

// Conformance is like Modules, and returns the command of the MCP conformance suite, with the newer Node that it needs.
func Conformance(t testing.TB) []string {
	t.Helper()
	modules := conformance.modules(t)
	prefix, err := conda.Prefix("nodejs=26")
	if err != nil {
		t.Fatal(err)
	}
	return []string{prefix + "/bin/node", filepath.Join(modules, ".bin/conformance")}
}

func (s set) modules(t testing.TB) string {
	t.Helper()
	if os.Getenv("MCP_BOX_TEST_STRICT") != "1" {
		if _, err := exec.LookPath("node"); err != nil {
			t.Skip("skipped: node is not installed")
		}
		if dir, err := s.cacheDir(); err != nil || !exists(dir) {
			t.Skip("skipped: the npm packages are not installed; set MCP_BOX_TEST_STRICT=1 to install them")
		}
	}
	modules, err := s.ensure()
	if err != nil {
		t.Fatal(err)
	}
	return modules
}

// Install returns the path of the node_modules folder, in the user's cache,
// and runs npm first if it is missing. Several processes may call it at once.
func Install() (string, error) { return servers.ensure() }

func (s set) ensure() (string, error) {
	dir, err := s.cacheDir()
	if err == nil && !exists(dir) {
		err = s.install(dir)
	}
	if err != nil {
		return "", fmt.Errorf("install npm packages: %w", err)
	}
	return filepath.Join(dir, "node_modules"), nil
}

// install fills a private folder and renames it to dir, so dir is complete
// whenever it exists, and whoever loses a race uses the winner's copy.
func (s set) install(dir string) error {
	if err := os.MkdirAll(filepath.Dir(dir), 0o755); err != nil {
		return err
	}
	tmp, err := os.MkdirTemp(filepath.Dir(dir), "partial-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(tmp)
	for _, name := range []string{"package.json", "package-lock.json"} {
		if err := os.WriteFile(filepath.Join(tmp, name), s.read(name), 0o644); err != nil {
			return err
		}
	}
	// At this level, npm logs each package that it fetches.
	cmd := exec.Command("npm", "ci", "--ignore-scripts", "--no-audit", "--no-fund", "--loglevel", "http")
	cmd.Dir = tmp
	if out, err := runUntilSilent(cmd, longestSilence); err != nil {
		return fmt.Errorf("npm ci: %w\n%s", err, out[max(0, len(out)-4000):])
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

// runUntilSilent is cmd.CombinedOutput, but kills cmd once it has printed nothing for limit.
func runUntilSilent(cmd *exec.Cmd, limit time.Duration) (output []byte, err error) {
	r, w, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer r.Close()
	cmd.Stdout, cmd.Stderr = w, w
	err = cmd.Start()
	w.Close()
	if err != nil {
		return nil, err
	}
	for chunk := make([]byte, 4096); err == nil; {
		var n int
		if err = r.SetReadDeadline(time.Now().Add(limit)); err == nil {
			n, err = r.Read(chunk)
		}
		output = append(output, chunk[:n]...)
	}
	if errors.Is(err, io.EOF) {
		return output, cmd.Wait()
	}
	_ = cmd.Process.Kill() // it may have just ended
	return output, fmt.Errorf("no output for %v: %w", limit, errors.Join(err, cmd.Wait()))
}

func (s set) cacheDir() (string, error) {
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	sum := sha256.Sum256(s.read("package-lock.json"))
	return filepath.Join(cache, "mcp-box-tests", fmt.Sprintf("npm-%x", sum[:8])), nil
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
