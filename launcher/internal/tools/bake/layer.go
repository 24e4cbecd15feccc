package bake

import (
	"archive/tar"
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/lowcache/mcp-box/launcher/internal/ui"
)

// A part is a folder or a file of this machine, and its place in the image. A sandbox may have written it.
type part struct {
	from, to  string
	isProject bool
	hidden    []string // from the server, or its secrets
}

// private are left out of a project, since they hold its past or the user's logins, and a registry is shared.
var private = []string{
	".git", ".hg", ".jj", ".npmrc", ".yarnrc.yml", ".pypirc", ".netrc", ".git-credentials",
	".ssh", ".gnupg", ".aws", ".kube", ".docker", "id_rsa", "id_ecdsa", "id_ed25519", ".direnv", ".venv",
}

// writeLayer gives the same bytes for the same files. move is applied to those that lead Python to the project.
func writeLayer(path string, parts []part, move *strings.Replacer) error {
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	buffered := bufio.NewWriter(file)
	layer := tar.NewWriter(buffered)
	for _, p := range parts {
		err = errors.Join(err, p.write(layer, move))
	}
	return errors.Join(err, layer.Close(), buffered.Flush(), file.Close())
}

// A copier opens each folder by itself and checks that it is the one it saw, so no link that appears meanwhile is followed.
type copier struct {
	part
	layer   *tar.Writer
	move    *strings.Replacer
	secrets []fs.FileInfo // under any name
	leftOut []string
	files   int
}

func (p part) write(layer *tar.Writer, move *strings.Replacer) error {
	c := &copier{part: p, layer: layer, move: move}
	for _, hidden := range p.hidden {
		if info, err := os.Lstat(hidden); err == nil {
			c.secrets = append(c.secrets, info)
		}
	}
	above, err := os.OpenRoot(filepath.Dir(p.from))
	if err != nil {
		return err
	}
	defer above.Close()
	if err = c.copy(above, filepath.Base(p.from), ""); p.isProject && err == nil {
		ui.Infof("the image has %s of %s; left out: %s", ui.Count(c.files, "file"), p.from, cmp.Or(strings.Join(c.leftOut, ", "), "none"))
	}
	return err
}

// copy takes the entry name of dir, which lies at below in the part.
func (c *copier) copy(dir *os.Root, name, below string) error {
	whole := filepath.Join(c.from, below)
	seen, err := dir.Lstat(name)
	switch {
	case err != nil:
		return err
	case slices.Contains(c.hidden, whole) || c.isProject && slices.Contains(private, name),
		slices.ContainsFunc(c.secrets, func(secret fs.FileInfo) bool { return os.SameFile(secret, seen) }):
		c.leftOut = append(c.leftOut, below)
		return nil
	case strings.HasPrefix(name, ".wh."):
		return fmt.Errorf("in an image, the name %s would delete a file; rename it", whole)
	}
	header := &tar.Header{Name: path.Join(c.to, below)[1:], Mode: 0o755}
	switch seen.Mode().Type() {
	case fs.ModeDir:
		header.Typeflag = tar.TypeDir
		return cmp.Or(c.layer.WriteHeader(header), c.folder(dir, seen, below))
	case fs.ModeSymlink:
		target, err := dir.Readlink(name)
		header.Typeflag, header.Linkname = tar.TypeSymlink, c.move.Replace(target)
		return cmp.Or(err, c.layer.WriteHeader(header))
	case 0:
		if c.files++; c.isProject && !strings.Contains(whole, "/node_modules/") && slices.Contains([]string{".pem", ".key", ".p12"}, path.Ext(name)) {
			return fmt.Errorf("%s may be a private key, and a registry is shared; leave it out with --hide, or rename it", whole)
		}
		return writeFile(c.layer, header, dir, seen, c.move)
	}
	return nil // a socket or a pipe
}

func changed(name string) error { return fmt.Errorf("%s changed while it was read; try again", name) }

func (c *copier) folder(above *os.Root, seen fs.FileInfo, below string) error {
	dir, err := above.OpenRoot(seen.Name())
	if err != nil {
		return err
	}
	defer dir.Close()
	if opened, err := dir.Stat("."); err != nil || !os.SameFile(seen, opened) {
		return changed(dir.Name())
	}
	entries, err := fs.ReadDir(dir.FS(), ".")
	for i := 0; i < len(entries) && err == nil; i++ {
		err = c.copy(dir, entries[i].Name(), path.Join(below, entries[i].Name()))
	}
	return err
}

func writeFile(layer *tar.Writer, header *tar.Header, dir *os.Root, seen fs.FileInfo, move *strings.Replacer) error {
	name := seen.Name()
	file, err := dir.OpenFile(name, os.O_RDONLY|unix.O_NONBLOCK, 0)
	if err != nil {
		return err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil || !info.Mode().IsRegular() || !os.SameFile(seen, info) {
		return changed(file.Name())
	}
	content := io.Reader(file)
	// Python uses compiled code only if its source still has the time that it had.
	if header.Size = info.Size(); strings.HasSuffix(name, ".py") {
		header.ModTime = info.ModTime().Truncate(time.Second)
	}
	if info.Size() < 1<<20 && (strings.HasSuffix(name, ".pth") || strings.HasPrefix(name, "__editable__") && strings.HasSuffix(name, ".py")) {
		text, err := io.ReadAll(io.LimitReader(file, 1<<20))
		if err != nil {
			return err
		}
		moved := strings.NewReader(move.Replace(string(text)))
		content, header.Size = moved, moved.Size()
	}
	if info.Mode()&0o111 == 0 {
		header.Mode = 0o644 // the pod's user is not the owner
	}
	if err := layer.WriteHeader(header); err != nil {
		return err
	}
	_, err = io.CopyN(layer, content, header.Size)
	return err
}
