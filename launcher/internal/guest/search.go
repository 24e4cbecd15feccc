//go:build linux

package guest

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/lowcache/mcp-box/launcher/internal/core/wire"
)

// search looks for some values wherever a command could read one: in its environment, and in every plain file.
func search(sought []wire.Fingerprint) wire.Search {
	result := wire.Search{Found: map[string]string{}}
	overlap := 0
	for _, f := range sought {
		overlap = max(overlap, f.Length)
	}
	look := func(place string, text []byte) {
		for _, f := range sought {
			if result.Found[f.Name] == "" && f.IsIn(text) {
				result.Found[f.Name] = place
			}
		}
	}
	for _, entry := range os.Environ() {
		name, _, _ := strings.Cut(entry, "=")
		look("$"+name, []byte(entry))
		result.Variables++
	}
	buf := make([]byte, overlap+256<<10)
	_ = filepath.WalkDir("/", func(path string, entry fs.DirEntry, err error) error {
		if path == "/proc" || path == "/sys" {
			return fs.SkipDir
		}
		if err == nil && entry.Type().IsRegular() {
			err = readInPieces(path, buf, overlap, func(piece []byte) { look(path, piece) })
			result.Files++
		}
		if err != nil && !errors.Is(err, fs.ErrPermission) && !errors.Is(err, fs.ErrNotExist) && len(result.Unread) < 5 {
			result.Unread = append(result.Unread, path)
		}
		return nil
	})
	return result
}

// readInPieces starts each piece with the end of the one before.
func readInPieces(path string, buf []byte, overlap int, each func([]byte)) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	for kept := 0; ; kept = copy(buf, buf[len(buf)-overlap:]) {
		n, err := io.ReadFull(file, buf[kept:])
		each(buf[:kept+n])
		if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
			return nil
		} else if err != nil {
			return err
		}
	}
}
