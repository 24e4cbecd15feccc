package admit

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/lowcache/mcp-box/launcher/internal/core/policy"
)

// createMissing makes the sources of mounts that need not exist beforehand.
func (p *Plan) createMissing() error {
	for _, m := range p.policy.Mounts {
		var err error
		switch {
		case m.Role == policy.RoleWorkspace:
			if err := MakeDir(m.Source, 0o777, p.caller); err != nil {
				return fmt.Errorf("cannot create the workspace: %w; choose a folder that you can write to", err)
			}
		case m.Role == policy.RoleState:
			err = errors.Join(os.MkdirAll(filepath.Dir(m.Source), 0o700), MakeDir(m.Source, 0o700, p.policy.User.Value))
		case m.Emptied:
			err = createWith(m.Source, emptiedText)
		case p.files[m.Source] != "":
			err = createWith(m.Source, p.files[m.Source])
		case m.Hides != "":
			err = errors.Join(createBlank(m.Source), os.Chmod(m.Source, 0)) // so that it is not taken for an empty file
		}
		if err != nil {
			return fmt.Errorf("cannot write to the state folder: %w; make room or mend its permissions", err)
		}
	}
	return nil
}

// emptiedText is a comment, so that whoever reads it does not take the file for an empty one.
const emptiedText = "# mcp-box hides this file. The user can show it with --hide '!NAME'.\n"

// createWith never replaces a file, which another sandbox may have mounted.
func createWith(path, text string) error {
	if _, err := os.Stat(path); err == nil {
		return nil
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	whole := path + "." + rand.Text()
	defer os.Remove(whole)
	if err := cmp.Or(os.WriteFile(whole, []byte(text), 0o444), os.Chmod(whole, 0o444)); err != nil {
		return err
	}
	if err := os.Link(whole, path); err != nil && !errors.Is(err, fs.ErrExist) {
		return os.Rename(whole, path) // on a file system without links
	}
	return nil
}

func createBlank(path string) (err error) {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	if strings.HasSuffix(path, blankFolder) {
		err = os.Mkdir(path, 0)
	} else if file, openErr := os.OpenFile(path, os.O_CREATE|os.O_EXCL, 0); openErr != nil {
		err = openErr
	} else {
		err = file.Close()
	}
	if errors.Is(err, fs.ErrExist) {
		return nil
	}
	return err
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
