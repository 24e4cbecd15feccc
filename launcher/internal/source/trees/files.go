package trees

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"syscall"

	"github.com/lowcache/mcp-box/launcher/internal/core/admit"
	"github.com/lowcache/mcp-box/launcher/internal/core/policy"
	"github.com/lowcache/mcp-box/launcher/internal/state"
	"github.com/lowcache/mcp-box/launcher/internal/ui"
)

// MaxFile is the most that is read of one file.
const MaxFile = 32 << 20

// ReadFile reads the start of a file that a sandbox may have written, and so follows no link out of dir and
// waits on no pipe.
func ReadFile(dir, name string) ([]byte, error) {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return nil, err
	}
	defer root.Close()
	file, err := root.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	if info, err := file.Stat(); err != nil || !info.Mode().IsRegular() {
		return nil, errors.New(name + " is not a plain file")
	}
	return io.ReadAll(io.LimitReader(file, MaxFile))
}

// ReadJSON is ReadFile for JSON.
func ReadJSON(dir, name string, value any) error {
	data, err := ReadFile(dir, name)
	if err != nil {
		return err
	}
	return json.Unmarshal(data, value)
}

// Write makes a folder of the caller's if it is missing, and puts JSON files in it,
// in place of whatever a sandbox left under their names. A nil value only removes.
func Write(dir string, caller policy.User, files map[string]any) error {
	err := errors.Join(os.MkdirAll(filepath.Dir(dir), 0o700), admit.MakeDir(dir, 0o755, caller))
	for name, value := range files {
		if err == nil {
			err = state.RemoveAll(filepath.Join(dir, name))
		}
		if err == nil && value != nil {
			err = create(filepath.Join(dir, name), caller, value)
		}
	}
	return state.Unwritable(err)
}

func create(path string, caller policy.User, value any) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
	if err != nil {
		return err
	}
	_ = file.Chown(caller.UID, caller.GID) // matters only under sudo
	return errors.Join(json.NewEncoder(file).Encode(value), file.Close())
}

// CheckProgram refuses a name that is not in a folder of the tree.
func (t *Tree) CheckProgram(folder, name string) error {
	root, err := os.OpenRoot(t.Path)
	if err != nil {
		return err
	}
	defer root.Close()
	if _, err := root.Lstat(folder + "/" + name); err == nil {
		return nil
	}
	var names []string
	if dir, err := root.OpenFile(folder, os.O_RDONLY|syscall.O_DIRECTORY, 0); err == nil {
		names, _ = dir.Readdirnames(1000)
		_ = dir.Close()
	}
	if len(names) == 0 {
		return fmt.Errorf("--program: no installed package has a program; drop it, or add the one with %s", name)
	}
	return fmt.Errorf("--program: no installed package has the program %q; did you mean %q?", name, ui.Nearest(name, names))
}
