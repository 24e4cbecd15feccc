//go:build linux

package main

import (
	"cmp"
	"context"
	"fmt"
	"io/fs"
	"math"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"
	"golang.org/x/text/collate"
	"golang.org/x/text/language"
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
	_, err = walk(ctx, p, func(entry fs.DirEntry, name string, _ int) error {
		if !out.add(label(entry) + printable(name)) {
			return fs.SkipAll
		}
		return fs.SkipDir
	})
	return out.result(""), err
}

func label(entry fs.DirEntry) string {
	if entry.IsDir() {
		return "[DIR] "
	}
	return "[FILE] "
}

type sizesArgs struct {
	Path   string `json:"path"`
	SortBy string `json:"sortBy,omitempty" enum:"name,size" default:"name" jsonschema:"size puts the largest first"`
	Offset int    `json:"offset,omitempty" min:"0" jsonschema:"Where to continue a result that was cut"`
}

type sizedEntry struct {
	fs.DirEntry
	size int64
}

func (s *server) listSizes(ctx context.Context, a sizesArgs) (string, error) {
	p, err := s.resolve(a.Path)
	if err != nil {
		return "", err
	}
	entries, err := sizedEntries(ctx, p)
	if err != nil {
		return "", explain(err, p)
	}
	order := func(a, b sizedEntry) int { return cmp.Compare(b.size, a.size) }
	if a.SortBy != "size" {
		collator := collate.New(language.English)
		order = func(a, b sizedEntry) int { return collator.CompareString(a.Name(), b.Name()) }
	}
	slices.SortStableFunc(entries, order)

	out := page{offset: a.Offset, limit: s.limit}
	var files int
	var total int64
	for _, e := range entries {
		size := ""
		if !e.IsDir() {
			size = fmt.Sprintf("%10s", formatSize(e.size))
			files++
			total += e.size
		}
		out.add(fmt.Sprintf("%s%-30s %s", label(e), printable(e.Name()), size))
	}
	text := out.result("")
	if text != "" {
		text += "\n"
	}
	return fmt.Sprintf("%s\nTotal: %d files, %d directories\nCombined size: %s", text, files, len(entries)-files, formatSize(total)), nil
}

// sizedEntries gives a link its own size, since its target may lie outside.
func sizedEntries(ctx context.Context, p place) ([]sizedEntry, error) {
	d, err := openDirectory(p)
	if err != nil {
		return nil, err
	}
	defer d.Close()
	entries, err := d.entries()
	if err != nil {
		return nil, err
	}
	sized := make([]sizedEntry, len(entries))
	for i, entry := range entries {
		if ctx.Err() != nil {
			return nil, ctx.Err()
		}
		sized[i].DirEntry = entry
		var stat unix.Stat_t
		if unix.Fstatat(int(d.Fd()), entry.Name(), &stat, unix.AT_SYMLINK_NOFOLLOW) == nil {
			sized[i].size = stat.Size
		}
	}
	return sized, nil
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
	if err := unix.Statx(int(file.Fd()), "", unix.AT_EMPTY_PATH, unix.STATX_BASIC_STATS|unix.STATX_BTIME, &stat); err != nil {
		return "", explain(err, p)
	}
	created := "unknown"
	if stat.Mask&unix.STATX_BTIME != 0 {
		created = formatTime(stat.Btime)
	}
	kind := stat.Mode & unix.S_IFMT
	return fmt.Sprintf("size: %d\ncreated: %s\nmodified: %s\naccessed: %s\nisDirectory: %t\nisFile: %t\npermissions: %03o",
		stat.Size, created, formatTime(stat.Mtime), formatTime(stat.Atime), kind == unix.S_IFDIR, kind == unix.S_IFREG, stat.Mode&0o777), nil
}

// formatTime writes a time as JavaScript prints a Date.
func formatTime(t unix.StatxTimestamp) string {
	return time.Unix(t.Sec, int64(t.Nsec)).Round(time.Millisecond).UTC().Format("Mon Jan 02 2006 15:04:05") + " GMT+0000 (Coordinated Universal Time)"
}

func (s *server) listAllowed(context.Context, struct{}) (string, error) {
	text := "Allowed directories:\n" + strings.Join(s.spellings, "\n")
	if s.notice != "" {
		text += "\n\n[" + s.notice + "]"
	}
	return text, nil
}
