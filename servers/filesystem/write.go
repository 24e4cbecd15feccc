//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"strings"
	"syscall"
	"unicode/utf8"

	"golang.org/x/sys/unix"

	"github.com/lowcache/mcp-box/servers/internal/serve"
)

type writeArgs struct {
	Path     string `json:"path"`
	Content  string `json:"content"`
	Encoding string `json:"encoding,omitempty" jsonschema:"Encoding to write. By default an existing file keeps its own, and a new one is UTF-8"`
}

func (s *server) write(_ context.Context, a writeArgs) (string, error) {
	p, err := s.resolve(a.Path)
	if err != nil {
		return "", err
	}
	data, err := encodeLike(p, a.Content, a.Encoding)
	if err == nil {
		err = save(p, data)
	}
	if err != nil {
		return "", explainWrite(err, p)
	}
	return "Successfully wrote to " + a.Path, nil
}

// encodeLike stores content the way the text file at p, if any, is stored.
// Content that brings its own carriage returns keeps them.
func encodeLike(p place, content, encoding string) (data []byte, err error) {
	f := utf8Format
	if encoding != "" {
		if f, err = namedFormat(encoding); err != nil {
			return nil, err
		}
	}
	old, err := openText(p, encoding)
	if errors.Is(err, errUnmarkedUTF16) {
		return nil, err
	} else if err != nil {
		// There is no text to take after. If p cannot be written, save says why.
		return f.withMark(content).encode(strings.TrimPrefix(content, byteOrderMark))
	}
	defer old.file.Close()
	if !f.named && !isASCII(content) {
		if _, err := old.check(serve.Head(old.sample, sampleSize-utf8.UTFMax)); err != nil {
			return nil, fmt.Errorf(`%w, or pass encoding: "utf-8" to convert it`, err)
		}
	}
	if !f.named || f.name == old.name {
		f = old.format
		if strings.HasPrefix(content, byteOrderMark) {
			f = f.withMark(content)
		}
	} else {
		f = f.withMark(content)
	}
	if !strings.Contains(content, "\r") {
		content = strings.ReplaceAll(content, "\n", lineEnding(old.sample))
	}
	return f.encode(strings.TrimPrefix(content, byteOrderMark))
}

func isASCII(s string) bool {
	return !strings.ContainsFunc(s, func(r rune) bool { return r >= utf8.RuneSelf })
}

func (s *server) mkdir(_ context.Context, a pathArgs) (string, error) {
	p, err := s.resolve(a.Path)
	if err != nil {
		return "", err
	}
	if p.root.readOnly {
		return "", explainWrite(syscall.EROFS, p)
	}
	if err := p.root.MkdirAll(p.rel, 0o777); err != nil {
		return "", explainWrite(err, p)
	}
	return "Successfully created directory " + a.Path, nil
}

// entryToChange resolves a path that is to be moved, moved onto or deleted.
func (s *server) entryToChange(path string) (place, error) {
	p, err := s.resolveEntry(path)
	if err != nil {
		return p, err
	}
	for _, r := range s.roots {
		if _, holds := within(p.String(), r.path); holds {
			return p, fmt.Errorf("the allowed directory %s cannot be moved, replaced or deleted; name a path inside it", r.path)
		}
	}
	if p.root.readOnly || onReadOnlyMount(p) || onReadOnlyMount(p.parent()) {
		return p, explainWrite(syscall.EROFS, p)
	}
	return p, nil
}

// onReadOnlyMount finds the real obstacle where rename or unlink would report
// only a busy or different device.
func onReadOnlyMount(p place) bool {
	if info, err := p.root.Lstat(p.rel); err != nil || info.Mode()&fs.ModeSymlink != 0 {
		return false
	}
	file, err := p.root.OpenFile(p.rel, unix.O_PATH, 0)
	if err != nil {
		return false
	}
	defer file.Close()
	var mount unix.Statfs_t
	return unix.Fstatfs(int(file.Fd()), &mount) == nil && mount.Flags&unix.ST_RDONLY != 0
}

type moveArgs struct {
	Source      string `json:"source"`
	Destination string `json:"destination" jsonschema:"The full new path, which must not exist"`
}

func (s *server) move(ctx context.Context, a moveArgs) (string, error) {
	from, err := s.entryToChange(a.Source)
	if err != nil {
		return "", err
	}
	to, err := s.entryToChange(a.Destination)
	if err != nil {
		return "", err
	}
	if _, err := from.root.Lstat(from.rel); err != nil {
		return "", explain(err, from)
	}
	moved := fmt.Sprintf("Successfully moved %s to %s", a.Source, a.Destination)
	switch err := renameNoReplace(from, to); {
	case err == nil:
		return moved, nil
	case errors.Is(err, fs.ErrExist):
		return "", destinationExists(to)
	case errors.Is(err, fs.ErrNotExist):
		return "", fmt.Errorf("the parent directory %s does not exist; call create_directory first", to.parent())
	case errors.Is(err, syscall.EINVAL):
		return "", fmt.Errorf("%s cannot be moved into itself", from)
	case errors.Is(err, syscall.EXDEV):
		if err := moveAcrossMounts(ctx, from, to); err != nil {
			return "", err
		}
		return moved, nil
	default:
		return "", explainWrite(err, from)
	}
}

func destinationExists(p place) error {
	return fmt.Errorf("destination already exists: %s; give the full new path, or call delete_file first", p)
}

func renameNoReplace(from, to place) error {
	fromDir, err := from.parent().openDir()
	if err != nil {
		return err
	}
	defer fromDir.Close()
	toDir, err := to.parent().openDir()
	if err != nil {
		return err
	}
	defer toDir.Close()
	err = unix.Renameat2(int(fromDir.Fd()), from.base(), int(toDir.Fd()), to.base(), unix.RENAME_NOREPLACE)
	if !errors.Is(err, syscall.EINVAL) && !errors.Is(err, syscall.ENOSYS) {
		return err
	}
	// Network file systems and some shared folders lack the flag.
	if _, err := to.root.Lstat(to.rel); err == nil {
		return fs.ErrExist
	}
	return unix.Renameat(int(fromDir.Fd()), from.base(), int(toDir.Fd()), to.base())
}

type deleteArgs struct {
	Path      string `json:"path"`
	Recursive bool   `json:"recursive,omitempty" jsonschema:"Delete a directory with everything in it"`
}

func (s *server) delete(_ context.Context, a deleteArgs) (string, error) {
	p, err := s.entryToChange(a.Path)
	if err != nil {
		return "", err
	}
	err = p.root.Remove(p.rel)
	if a.Recursive && errors.Is(err, syscall.ENOTEMPTY) {
		if err := p.root.RemoveAll(p.rel); err != nil {
			return "", fmt.Errorf("not everything could be deleted: %w", explainWrite(err, p))
		}
	} else if err != nil {
		return "", explainWrite(err, p)
	}
	return "Successfully deleted " + a.Path, nil
}
