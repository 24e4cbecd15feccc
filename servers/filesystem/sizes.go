//go:build linux

package main

import (
	"cmp"
	"context"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"
	"golang.org/x/text/collate"
	"golang.org/x/text/language"
)

const (
	// maxCollated bounds a listing in dictionary order, which is some thirty times slower than byte order.
	maxCollated = 20_000
	unknownSize = -1
)

// measureTime bounds the look-ups of sizes, which are slow on a shared or network folder.
var measureTime = 10 * time.Second

type sizesArgs struct {
	Path   string `json:"path"`
	SortBy string `json:"sortBy,omitempty" enum:"name,size" default:"name" jsonschema:"size puts the largest first"`
	Offset int    `json:"offset,omitempty" min:"0" jsonschema:"Where to continue a result that was cut"`
}

type sizedEntry struct {
	entry
	size int64
}

func (s *server) listSizes(ctx context.Context, a sizesArgs) (string, error) {
	p, err := s.resolve(a.Path)
	if err != nil {
		return "", err
	}
	var entries []sizedEntry
	note, err := walk(ctx, p, func(at stop) error {
		entries = append(entries, sizedEntry{at.entry, unknownSize})
		return fs.SkipDir
	})
	if err != nil {
		return "", err
	}
	first := 0
	if a.SortBy != "size" {
		sortByName(entries)
		first = a.Offset
	}
	if err := measure(ctx, p, entries, first); err != nil {
		return "", explain(err, p)
	}
	if a.SortBy == "size" {
		slices.SortFunc(entries, func(a, b sizedEntry) int {
			if a.size == b.size {
				return strings.Compare(a.name, b.name)
			}
			return cmp.Compare(b.size, a.size)
		})
	}

	out := page{offset: a.Offset, limit: s.limit}
	for _, e := range entries {
		if !out.add(e.String()) {
			break
		}
	}
	text := out.result("")
	if text != "" {
		text += "\n"
	}
	return text + totals(entries) + note, nil
}

// sortByName puts entries that are in byte order into the reference server's order, unless they are too many.
func sortByName(entries []sizedEntry) {
	if len(entries) > maxCollated {
		return
	}
	collator := collate.New(language.English)
	var buffer collate.Buffer
	keys := make(map[string]string, len(entries))
	for _, e := range entries {
		keys[e.name] = string(collator.KeyFromString(&buffer, e.name))
		buffer.Reset()
	}
	slices.SortStableFunc(entries, func(a, b sizedEntry) int { return strings.Compare(keys[a.name], keys[b.name]) })
}

// measure fills in the sizes that it has time for. It starts at first, so that the page to be shown has them.
// A link gets its own size, since its target may lie outside.
func measure(ctx context.Context, p place, entries []sizedEntry, first int) error {
	d, err := openDirectory(p)
	if err != nil {
		return err
	}
	defer d.Close()
	fd, deadline := int(d.Fd()), time.Now().Add(measureTime)
	first = min(first, len(entries))
	for i := 0; i < len(entries) && ctx.Err() == nil && time.Now().Before(deadline); i++ {
		e := &entries[(first+i)%len(entries)]
		var stat unix.Stat_t
		if unix.Fstatat(fd, e.name, &stat, unix.AT_SYMLINK_NOFOLLOW) == nil {
			e.size = stat.Size
		}
	}
	return ctx.Err()
}

func (e sizedEntry) String() string {
	size := fmt.Sprintf("%10s", formatSize(e.size))
	switch {
	case e.kind.IsDir():
		size = ""
	case e.size == unknownSize:
		size = fmt.Sprintf("%10s", "?")
	}
	return fmt.Sprintf("%s%-30s %s", e.label(), printable(e.name), size)
}

func totals(entries []sizedEntry) string {
	var directories, unknown int
	var total int64
	for _, e := range entries {
		switch {
		case e.kind.IsDir():
			directories++
		case e.size == unknownSize:
			unknown++
		default:
			total += e.size
		}
	}
	text := fmt.Sprintf("\nTotal: %d files, %d directories\nCombined size: %s",
		len(entries)-directories, directories, formatSize(total))
	if unknown > 0 {
		text += remark("The sizes of %d files could not be read, or not within %v. They show as ?, are not in the "+
			"combined size, and sort last by size. With sortBy name, the entries at offset are measured first.",
			unknown, measureTime)
	}
	return text
}
