// Package conda installs programs from conda-forge, for the tests and the benchmark.
package conda

import (
	"crypto/sha256"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"
)

// Prefix returns a folder in the user's cache that holds the packages, and fills it first if need be.
// Callers take turns, in any process, since two installs into one folder both leave it incomplete.
func Prefix(packages ...string) (string, error) {
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	cache = filepath.Join(cache, "mcp-box-tests")
	if err := os.MkdirAll(cache, 0o755); err != nil {
		return "", err
	}
	turn, err := os.Open(cache)
	if err != nil {
		return "", err
	}
	defer turn.Close()
	if err := unix.Flock(int(turn.Fd()), unix.LOCK_EX); err != nil {
		return "", fmt.Errorf("locking %s: %w", cache, err)
	}

	sum := sha256.Sum256([]byte(strings.Join(packages, "\n")))
	prefix := filepath.Join(cache, fmt.Sprintf("conda-%x", sum[:8]))
	complete := filepath.Join(prefix, "complete")
	if _, err := os.Stat(complete); err == nil {
		return prefix, nil
	}
	// A prefix's files name it, so it cannot be filled elsewhere and renamed.
	if err := os.RemoveAll(prefix); err != nil {
		return "", err
	}
	create := exec.Command("micromamba", append([]string{"create", "-qy", "-p", prefix, "-c", "conda-forge"}, packages...)...)
	if out, err := create.CombinedOutput(); err != nil {
		return "", fmt.Errorf("micromamba: %w\n%s", err, out)
	}
	return prefix, os.WriteFile(complete, nil, 0o644)
}
