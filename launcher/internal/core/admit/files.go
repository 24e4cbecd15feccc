package admit

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/lowcache/mcp-box/launcher/internal/core/policy"
	"github.com/lowcache/mcp-box/launcher/internal/core/safetext"
)

// Resolve follows every link in an absolute path, of which the end may not exist yet.
func Resolve(path string) (string, error) {
	if !filepath.IsAbs(path) {
		return "", errors.New("the working directory is gone")
	}
	resolved, err := filepath.EvalSymlinks(path)
	if !os.IsNotExist(err) {
		return resolved, err
	}
	if _, err := os.Lstat(path); err == nil {
		return "", fmt.Errorf("%s is a link to nothing", path)
	}
	parent, err := Resolve(filepath.Dir(path))
	return filepath.Join(parent, filepath.Base(path)), err
}

// MakeDir creates dir and its missing parents. If root does that, they become owner's.
func MakeDir(dir string, perm os.FileMode, owner policy.User) error {
	if _, err := os.Lstat(dir); err == nil {
		return nil
	}
	if err := MakeDir(filepath.Dir(dir), perm, owner); err != nil {
		return err
	}
	if err := os.Mkdir(dir, perm); os.IsExist(err) {
		return nil // another launcher was quicker
	} else if err != nil || os.Getuid() != 0 {
		return err
	}
	return os.Lchown(dir, owner.UID, owner.GID)
}

// ReadFile reads a file of at most limit bytes.
func ReadFile(path string, limit int64) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, limit+1))
	if int64(len(data)) > limit {
		return nil, fmt.Errorf("%s is over the limit of %d KiB", path, limit>>10)
	}
	return data, err
}

// ReadText is ReadFile, then safetext.Decode.
func ReadText(path string, limit int64) ([]byte, error) {
	data, err := ReadFile(path, limit)
	if err != nil {
		return nil, err
	}
	if data, err = safetext.Decode(data); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return data, nil
}
