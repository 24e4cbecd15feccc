//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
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

func (s *server) write(ctx context.Context, a writeArgs) (string, error) {
	p, err := s.resolve(a.Path)
	if err != nil {
		return "", err
	}
	if namesDirectory(a.Path) {
		return "", fmt.Errorf("nothing was written: %s names a directory; add the file's name, "+
			"or call create_directory", a.Path)
	}
	err = untilFresh(func() error {
		old, err := lock(ctx, p)
		if err == nil {
			defer old.Close()
		} else if !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		data, err := encodeLike(old, a.Content, a.Encoding)
		if err != nil {
			return err
		}
		return update{place: p, data: data, old: old}.save()
	})
	if err != nil {
		return "", explainWrite(err, p)
	}
	return "Successfully wrote to " + a.Path + s.ifTemporary(p), nil
}

// namesDirectory reports whether path has an ending that only a directory's can have. Resolving it drops that.
func namesDirectory(path string) bool {
	path = unwrap(path)
	return strings.HasSuffix(path, "/") || strings.HasSuffix(path, "/.")
}

// ifTemporary returns a note if a change to p ends with the sandbox.
func (s *server) ifTemporary(p place) string {
	if note := s.temporary(p.String()); note != "" {
		return remark("%s", note)
	}
	return ""
}

// encodeLike stores content the way the text in file, which may be nil, is stored.
// Content that brings its own carriage returns keeps them.
func encodeLike(file *os.File, content, encoding string) (data []byte, err error) {
	f := utf8Format
	if encoding != "" {
		if f, err = namedFormat(encoding); err != nil {
			return nil, err
		}
	}
	old := &textFile{file: file}
	info, err := file.Stat()
	if err == nil {
		old.size = info.Size()
		err = old.recognise(encoding)
	}
	if err != nil { // there is no text to take after
		return f.withMark(content).encode(strings.TrimPrefix(content, byteOrderMark))
	}
	if err := old.certain(); err != nil {
		return nil, err
	}
	sample := serve.Head(old.sample, sampleSize-utf8.UTFMax)
	if !f.named && !isASCII(content) && !utf8.ValidString(sample) {
		return nil, fmt.Errorf(`%w, or pass encoding: "utf-8" to convert it`, notUTF8(sample))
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
	return "Successfully created directory " + a.Path + s.ifTemporary(p), nil
}

// entryToChange resolves a path that is to be moved, moved onto or deleted.
func (s *server) entryToChange(path string) (place, error) {
	p, err := s.resolveEntry(path)
	if err != nil {
		return p, err
	}
	for _, r := range s.roots {
		if _, holds := within(p.String(), r.path); holds {
			return p, fmt.Errorf("the allowed directory %s cannot be moved, replaced or deleted; "+
				"name a path inside it", r.path)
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
	temporary := s.ifTemporary(to)
	if temporary != "" && s.ifTemporary(from) == "" {
		return "", fmt.Errorf("nothing was moved: %s is in the sandbox's memory, so %s would be lost for good "+
			"when the server stops; move it within a granted folder, or call delete_file if that is meant", to, from)
	}
	unlock, err := lockEntry(ctx, from)
	if err != nil {
		return "", explain(err, from)
	}
	defer unlock()
	// Checked under the lock, as another sandbox may have moved it first.
	info, err := from.root.Lstat(from.rel)
	if err != nil {
		return "", explain(err, from)
	}
	if namesDirectory(a.Destination) && !info.IsDir() {
		return "", fmt.Errorf("nothing was moved: %s names a directory; give the full new path, such as %s, "+
			"after create_directory if need be", a.Destination, to.join(from.base()))
	}
	moved := fmt.Sprintf("Successfully moved %s to %s", a.Source, a.Destination) + temporary
	switch err := renameNoReplace(from, to); {
	case err == nil:
		return moved, nil
	case errors.Is(err, fs.ErrExist):
		return "", destinationExists(to)
	case errors.Is(err, fs.ErrNotExist):
		return "", noParent(to)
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

type deleteArgs struct {
	Path      string `json:"path"`
	Recursive bool   `json:"recursive,omitempty" jsonschema:"Delete a directory with everything in it"`
}

func (s *server) delete(ctx context.Context, a deleteArgs) (string, error) {
	p, err := s.entryToChange(a.Path)
	if err != nil {
		return "", err
	}
	unlock, err := lockEntry(ctx, p)
	if err != nil {
		return "", explain(err, p)
	}
	defer unlock()
	err = p.root.Remove(p.rel)
	if errors.Is(err, syscall.ENOTEMPTY) {
		sweep(p)
		err = p.root.Remove(p.rel)
	}
	if a.Recursive && errors.Is(err, syscall.ENOTEMPTY) {
		if err := p.root.RemoveAll(p.rel); err != nil {
			return "", fmt.Errorf("not everything could be deleted: %w", explainWrite(err, p))
		}
	} else if err != nil {
		return "", explainWrite(err, p)
	}
	return "Successfully deleted " + a.Path + s.ifTemporary(p), nil
}
