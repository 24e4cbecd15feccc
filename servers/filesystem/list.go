//go:build linux

package main

import (
	"context"
	"fmt"
	"io/fs"
	"math"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

type pathArgs struct {
	Path string `json:"path"`
}

type listArgs struct {
	Path   string `json:"path"`
	Offset int    `json:"offset,omitempty" min:"0" jsonschema:"Where to continue a result that was cut"`
}

func (s *server) list(ctx context.Context, a listArgs) (string, error) {
	p, err := s.resolve(a.Path)
	if err != nil {
		return "", err
	}
	out := page{offset: a.Offset, limit: s.limit}
	note, err := walk(ctx, p, func(at stop) error {
		if !out.add(at.label() + printable(at.name)) {
			return fs.SkipAll
		}
		return fs.SkipDir
	})
	return out.result("") + note, err
}

func (e entry) label() string {
	if e.kind.IsDir() {
		return "[DIR] "
	}
	return "[FILE] "
}

func formatSize(bytes int64) string {
	if bytes < 1024 {
		return fmt.Sprintf("%d B", bytes)
	}
	size, units := float64(bytes)/1024, []string{"KB", "MB", "GB", "TB"}
	for size >= 1024 && len(units) > 1 {
		size, units = size/1024, units[1:]
	}
	// Halves round up, as in JavaScript.
	return fmt.Sprintf("%.2f %s", math.Round(size*100)/100, units[0])
}

func (s *server) fileInfo(_ context.Context, a pathArgs) (string, error) {
	p, err := s.resolve(a.Path)
	if err != nil {
		return "", err
	}
	file, err := p.root.OpenFile(p.rel, unix.O_PATH, 0)
	if err != nil {
		return "", explain(err, p)
	}
	defer file.Close()
	var stat unix.Statx_t
	err = unix.Statx(int(file.Fd()), "", unix.AT_EMPTY_PATH, unix.STATX_BASIC_STATS|unix.STATX_BTIME, &stat)
	if err != nil {
		return "", explain(err, p)
	}
	created := "unknown"
	if stat.Mask&unix.STATX_BTIME != 0 {
		created = formatTime(stat.Btime)
	}
	kind := stat.Mode & unix.S_IFMT
	return fmt.Sprintf("size: %d\ncreated: %s\nmodified: %s\naccessed: %s\n"+
		"isDirectory: %t\nisFile: %t\npermissions: %03o",
		stat.Size, created, formatTime(stat.Mtime), formatTime(stat.Atime),
		kind == unix.S_IFDIR, kind == unix.S_IFREG, stat.Mode&0o777), nil
}

// formatTime writes a time as JavaScript prints a Date.
func formatTime(t unix.StatxTimestamp) string {
	return time.Unix(t.Sec, int64(t.Nsec)).Round(time.Millisecond).UTC().Format("Mon Jan 02 2006 15:04:05") +
		" GMT+0000 (Coordinated Universal Time)"
}

func (s *server) listAllowed(context.Context, struct{}) (string, error) {
	text := "Allowed directories:\n" + strings.Join(s.spellings, "\n")
	if s.notice != "" {
		text += "\n\n[" + s.notice + "]"
	}
	return text, nil
}
