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
	hidden    []string // from the server
}

// private are left out of a project, since they hold its past or the user's logins, and a registry is shared.
var private = []string{".git", ".hg", ".jj", ".npmrc", ".yarnrc.yml", ".pypirc", ".netrc", ".git-credentials", ".direnv"}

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

func (p part) write(layer *tar.Writer, move *strings.Replacer) error {
	folder, top := p.from, "."
	if !isFolder(p.from) {
		folder, top = filepath.Split(p.from)
	}
	root, err := os.OpenRoot(folder)
	if err != nil {
		return err
	}
	defer root.Close()
	var leftOut []string
	files := 0
	err = fs.WalkDir(root.FS(), top, func(name string, entry fs.DirEntry, err error) error {
		if slices.Contains(p.hidden, filepath.Join(folder, name)) || p.isProject && slices.Contains(private, path.Base(name)) {
			if leftOut = append(leftOut, name); entry != nil && entry.IsDir() {
				return fs.SkipDir
			}
			return nil
		} else if err != nil {
			return err
		} else if strings.HasPrefix(entry.Name(), ".wh.") {
			return fmt.Errorf("in an image, the name %s would delete a file; rename it", filepath.Join(folder, name))
		}
		header := &tar.Header{Name: strings.TrimPrefix(path.Join(p.to, strings.TrimPrefix(name, strings.TrimSuffix(top, "."))), "/"), Mode: 0o755}
		switch entry.Type() {
		case fs.ModeDir:
			header.Typeflag = tar.TypeDir
		case fs.ModeSymlink:
			target, err := root.Readlink(name)
			if header.Typeflag, header.Linkname = tar.TypeSymlink, move.Replace(target); err != nil {
				return err
			}
		case 0:
			files++
			return writeFile(layer, header, root, name, move)
		default:
			return nil // a socket or a pipe
		}
		return layer.WriteHeader(header)
	})
	if p.isProject && err == nil {
		ui.Infof("the image has %s of %s; left out: %s", ui.Count(files, "file"), p.from, cmp.Or(strings.Join(leftOut, ", "), "none"))
	}
	return err
}

func writeFile(layer *tar.Writer, header *tar.Header, root *os.Root, name string, move *strings.Replacer) error {
	seen, err := root.Lstat(name)
	if err != nil {
		return err
	}
	file, err := root.OpenFile(name, os.O_RDONLY|unix.O_NONBLOCK, 0)
	if err != nil {
		return err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil || !info.Mode().IsRegular() || !os.SameFile(seen, info) { // a link may have come to lead to a hidden file
		return fmt.Errorf("%s changed while it was read; try again", name)
	}
	content := io.Reader(file)
	// Python uses compiled code only if its source still has the time that it had.
	if header.Size = info.Size(); strings.HasSuffix(name, ".py") {
		header.ModTime = info.ModTime().Truncate(time.Second)
	}
	if base := path.Base(name); info.Size() < 1<<20 && (strings.HasSuffix(base, ".pth") || strings.HasPrefix(base, "__editable__") && strings.HasSuffix(base, ".py")) {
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
