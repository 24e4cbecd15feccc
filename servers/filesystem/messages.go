//go:build linux

package main

import (
	"errors"
	"fmt"
	"io/fs"
	"strconv"
	"strings"
	"syscall"
	"unicode"
	"unicode/utf8"
)

// explain words a failure on path so that a model can act on it.
func explain(err error, path any) error {
	var errno syscall.Errno
	if !errors.As(err, &errno) {
		if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
			err = pathErr.Err
		}
		return fmt.Errorf("%v: %w", path, err)
	}
	advice := map[syscall.Errno]string{
		syscall.ENOENT:    "list_directory or search_files shows what exists",
		syscall.EISDIR:    "list_directory shows what is in it",
		syscall.ENOTEMPTY: "pass recursive: true to delete it with all that it holds",
		syscall.EACCES: "mcp-box hides it, or the user's own permissions forbid it; " +
			"neither can be changed from inside the sandbox",
		syscall.EBUSY: "it is a mount point (a hidden, protected or separately granted path, " +
			"or a folder above one), which cannot be moved or deleted from inside the sandbox",
	}[errno]
	if advice == "" {
		return fmt.Errorf("%v: %w", path, errno)
	}
	return fmt.Errorf("%v: %w; %s", path, errno, advice)
}

// explainWrite is explain for a failure to change p.
func explainWrite(err error, p place) error {
	switch {
	case errors.Is(err, syscall.EROFS) && p.root.readOnly:
		return fmt.Errorf("%s is read-only: the user granted %s for reading only", p, p.root.path)
	case errors.Is(err, syscall.EROFS) && strings.Contains(p.String()+"/", "/.git/"):
		return fmt.Errorf("%s is read-only: mcp-box protects .git, because git on the host runs what it finds "+
			"there; the user can restart the server with --allow-git-write", p)
	case errors.Is(err, syscall.EROFS):
		return fmt.Errorf("%s is read-only: it is mounted so, or mcp-box hides it, or protects it because "+
			"programs on the host run or read what they find there; ask the user to make this change", p)
	}
	return explain(err, p)
}

// printable escapes control characters other than tab, and bytes that are not
// UTF-8, so that one name or line of text is one line of a result.
func printable(s string) string {
	odd := func(r rune) bool { return r == utf8.RuneError || r != '\t' && unicode.IsControl(r) }
	if !strings.ContainsFunc(s, odd) {
		return s
	}
	var b strings.Builder
	for s != "" {
		r, n := utf8.DecodeRuneInString(s)
		if odd(r) {
			b.WriteString(strings.Trim(strconv.Quote(s[:n]), `"`))
		} else {
			b.WriteString(s[:n])
		}
		s = s[n:]
	}
	return b.String()
}

// A page collects the lines of a listing from an offset until it is full.
type page struct {
	offset, limit int

	text strings.Builder
	next int // the offset of the line to come
	full bool
}

// add takes the next line, and reports whether there is room for another.
func (p *page) add(line string) bool {
	if p.full {
		return false
	}
	if p.next > p.offset {
		p.full = p.text.Len()+1+len(line) > p.limit
		if p.full {
			return false
		}
		p.text.WriteByte('\n')
	}
	if p.next >= p.offset {
		p.text.WriteString(line)
	}
	p.next++
	return true
}

// result returns the page, or empty if the whole listing has no lines.
func (p *page) result(empty string) string {
	switch {
	case p.full:
		return p.text.String() + cutNote("Call again with offset: %d for the rest, or ask for less.", p.next)
	case p.next == 0:
		return empty
	case p.next <= p.offset:
		return fmt.Sprintf("[Nothing at offset %d: the last is %d.]", p.offset, p.next-1)
	}
	return p.text.String()
}

// remark sets something about a result apart from the result.
func remark(format string, args ...any) string { return "\n\n[" + fmt.Sprintf(format, args...) + "]" }

func cutNote(format string, args ...any) string {
	return remark("Cut at the size limit. "+format, args...)
}
