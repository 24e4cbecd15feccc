package docker

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/lowcache/mcp-box/launcher/internal/core/policy"
	"github.com/lowcache/mcp-box/launcher/internal/state"
)

const (
	labelAttribute = "security.selinux"
	sharedLabel    = "container_file_t:s0"
	// sharedLevel replaces the categories that an engine draws for each container. The files
	// that a sandbox makes would get them too, and the next sandbox could not read those.
	sharedLevel = "label=level:s0"
)

func hostHasSELinux() bool {
	_, err := os.Stat("/sys/fs/selinux/enforce")
	return err == nil
}

// labelOwnFiles lets containers use the mounts that come from the state folder. The user's files are theirs to label.
func labelOwnFiles(mounts []policy.Mount) error {
	own, _ := filepath.EvalSymlinks(state.Dir())
	for _, m := range mounts {
		if own == "" || !policy.Within(m.Source, own) || strings.HasSuffix(labelOf(m.Source), ":"+sharedLabel) {
			continue
		}
		if err := relabelTree(m.Source); err != nil {
			return fmt.Errorf("cannot give %s the SELinux label for containers: %w; "+
				"set XDG_STATE_HOME to a folder of yours on a local disk", m.Source, err)
		}
	}
	return nil
}

// relabelTree reaches each file through its open folder, so that no link leads it elsewhere.
// A folder comes after its files, since its label stands for theirs.
func relabelTree(path string) error {
	if dir, err := os.OpenFile(path, os.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW, 0); err == nil {
		defer dir.Close()
		names, _ := dir.Readdirnames(-1)
		for _, name := range names {
			if err := relabelTree(fmt.Sprintf("/proc/self/fd/%d/%s", dir.Fd(), name)); err != nil {
				return err
			}
		}
	}
	return relabel(path)
}

func labelOf(path string) string {
	label := make([]byte, 1<<10)
	n, _ := unix.Lgetxattr(path, labelAttribute, label)
	return strings.TrimRight(string(label[:max(n, 0)]), "\x00")
}

// relabel keeps the label's user and role, which few may change. On a file system with one label for all, such as NFS,
// it does nothing, and the guest finds out whether that will do.
func relabel(path string) error {
	parts := strings.Split(labelOf(path), ":")
	if len(parts) < 3 {
		return nil
	}
	err := unix.Lsetxattr(path, labelAttribute, []byte(parts[0]+":"+parts[1]+":"+sharedLabel), 0)
	if errors.Is(err, unix.ENOTSUP) || errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}
