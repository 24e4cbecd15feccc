//go:build linux

package main

import (
	"context"
	"fmt"
	"os"
	"strings"
	"unicode/utf8"

	"github.com/aymanbagabas/go-udiff"

	"github.com/lowcache/mcp-box/servers/internal/serve"
)

// These bound a file that is held in memory, several times over, to be edited.
const (
	maxEdit      = 16 << 20
	maxEditLines = 1_000_000
)

type editArgs struct {
	Path  string `json:"path"`
	Edits []struct {
		OldText string `json:"oldText" jsonschema:"Text to replace. It must occur exactly once"`
		NewText string `json:"newText" jsonschema:"Text to put in its place"`
	} `json:"edits"`
	DryRun   bool   `json:"dryRun,omitempty" jsonschema:"Return the diff and write nothing"`
	Encoding string `json:"encoding,omitempty" jsonschema:"Such as windows-1252. Needed only when a result asks for it"`
}

const dryRunNote = "This was a dry run: nothing was written. Call again without dryRun to make these edits."

func (a editArgs) note() string {
	if a.DryRun {
		return dryRunNote
	}
	return ""
}

func (s *server) edit(ctx context.Context, a editArgs) (string, error) {
	p, err := s.resolve(a.Path)
	if err != nil {
		return "", err
	}
	var done edited
	err = untilFresh(func() (err error) {
		done, err = a.attempt(ctx, p)
		return err
	})
	if err != nil {
		return "", explainWrite(err, p)
	}
	// The diff is made after the lock has ended, which gives another sandbox its turn.
	diff, err := unifiedDiff(p.String(), done.before, done.after)
	if err != nil {
		diff = fmt.Sprintf("No diff could be made of these edits: %v\n", err)
	}
	caveat := done.caveat(!utf8.ValidString(diff))
	diff = done.readable(diff)
	note := ""
	if len(diff) > s.limit {
		diff = serve.Head(diff, s.limit) + "\n"
		note = cutNote("Only the diff is cut; once the edits are written, read_text_file shows them all.")
	}
	if !a.DryRun {
		note += s.ifTemporary(p)
	}
	fence := "```"
	for strings.Contains(diff, fence) && len(fence) < 100 {
		fence += "`"
	}
	return fence + "diff\n" + diff + fence + "\n\n" + strings.TrimSpace(note+caveat), nil
}

// edited is a file's text before and after its edits.
type edited struct {
	format
	before, after string
}

// attempt reads, edits and saves the file under its lock.
func (a editArgs) attempt(ctx context.Context, p place) (e edited, err error) {
	var file *os.File
	if a.DryRun {
		file, _, err = openRegular(p)
	} else {
		file, err = lock(ctx, p)
	}
	if err != nil {
		return e, err
	}
	defer file.Close()
	u := update{place: p, old: file}
	if u.basis, err = readWhole(file, maxEdit, "a file of this size needs another program, such as sed"); err != nil {
		return e, err
	}
	if e, err = a.apply(ctx, u.basis); err != nil {
		if staysOpen(file) || u.basisIsAt(p) {
			return e, err
		}
		return e, errStale // what was read was a save in progress
	}
	if u.data, err = e.encode(e.after); err != nil || a.DryRun || e.after == e.before {
		return e, err
	}
	return e, u.save()
}

func (a editArgs) apply(ctx context.Context, data []byte) (e edited, err error) {
	if e.format, err = detect(data[:min(len(data), sampleSize)], a.Encoding); err != nil {
		return e, err
	}
	if err := e.certain(); err != nil {
		return e, err
	}
	if e.before, err = e.decode(data); err != nil {
		return e, err
	}
	e.after = e.before
	isUTF8 := utf8.ValidString(e.before)
	for i, edit := range a.Edits {
		// ASCII is the same in every likely encoding, and the bytes around it are kept.
		if !isUTF8 && !e.named && !isASCII(edit.OldText+edit.NewText) {
			return e, notUTF8(e.before)
		}
		if tooManyLines(e.after, edit.OldText, edit.NewText) {
			return e, fmt.Errorf("unchanged: edit_file takes at most %d lines; more need another program, such as sed",
				maxEditLines)
		}
		if e.after, err = replace(e.after, edit.OldText, edit.NewText); err != nil {
			return e, fmt.Errorf("unchanged: edit %d of %d: %w", i+1, len(a.Edits), err)
		}
		if ctx.Err() != nil {
			return e, ctx.Err()
		}
	}
	return e, nil
}

func tooManyLines(texts ...string) bool {
	lines := 0
	for _, text := range texts {
		lines += max(strings.Count(text, "\n"), strings.Count(text, "\r"))
	}
	return lines > maxEditLines
}

// unifiedDiff has the layout of the reference server's diffs: four lines of
// context, LF endings, and both counts in every hunk header.
func unifiedDiff(path, before, after string) (string, error) {
	if lineEnding(before) == "\r" {
		before, after = strings.ReplaceAll(before, "\r", "\n"), strings.ReplaceAll(after, "\r", "\n")
	}
	before, after = strings.ReplaceAll(before, "\r\n", "\n"), strings.ReplaceAll(after, "\r\n", "\n")
	diff, err := udiff.ToUnifiedDiff(path, path, before, udiff.Lines(before, after), 4)
	if err != nil {
		return "", err
	}
	var b strings.Builder
	fmt.Fprintf(&b, "Index: %[1]s\n%[2]s\n--- %[1]s\toriginal\n+++ %[1]s\tmodified\n",
		printable(path), strings.Repeat("=", 67))
	marks := map[udiff.OpKind]string{udiff.Equal: " ", udiff.Delete: "-", udiff.Insert: "+"}
	shift := 0
	for _, hunk := range diff.Hunks {
		count := map[udiff.OpKind]int{}
		for _, line := range hunk.Lines {
			count[line.Kind]++
		}
		fmt.Fprintf(&b, "@@ -%s +%s @@\n",
			hunkRange(hunk.FromLine, count[udiff.Equal]+count[udiff.Delete]),
			hunkRange(hunk.FromLine+shift, count[udiff.Equal]+count[udiff.Insert]))
		shift += count[udiff.Insert] - count[udiff.Delete]
		for _, line := range hunk.Lines {
			b.WriteString(marks[line.Kind] + line.Content)
			if !strings.HasSuffix(line.Content, "\n") {
				b.WriteString("\n\\ No newline at end of file\n")
			}
		}
	}
	return b.String(), nil
}

func hunkRange(start, count int) string {
	if count == 0 {
		start--
	}
	return fmt.Sprintf("%d,%d", start, count)
}
