//go:build linux

package main

import (
	"context"
	"fmt"
	"strings"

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
	Encoding string `json:"encoding,omitempty" jsonschema:"Such as windows-1252. Needed only when an error asks for it"`
}

func (s *server) edit(ctx context.Context, a editArgs) (string, error) {
	p, err := s.resolve(a.Path)
	if err != nil {
		return "", err
	}
	before, f, err := readForEdit(p, a.Encoding)
	if err != nil {
		return "", explain(err, p)
	}
	after := before
	for i, e := range a.Edits {
		if tooManyLines(after, e.OldText, e.NewText) {
			return "", fmt.Errorf("%s is unchanged: edit_file takes at most %d lines; more need another program, such as sed", p, maxEditLines)
		}
		if after, err = replace(after, e.OldText, e.NewText); err != nil {
			return "", fmt.Errorf("%s is unchanged: edit %d of %d: %w", p, i+1, len(a.Edits), err)
		}
		if ctx.Err() != nil {
			return "", ctx.Err()
		}
	}
	data, err := f.encode(after)
	if err != nil {
		return "", explain(err, p)
	}
	diff, err := unifiedDiff(p.String(), before, after)
	if err != nil {
		return "", err
	}
	if !a.DryRun && after != before {
		if err := save(p, data); err != nil {
			return "", explainWrite(err, p)
		}
	}
	note := ""
	if len(diff) > s.limit {
		diff = serve.Head(diff, s.limit) + "\n"
		note = strings.TrimSpace(cutNote("Only the diff is cut; once the edits are written, read_text_file shows them all."))
	}
	fence := "```"
	for strings.Contains(diff, fence) && len(fence) < 100 {
		fence += "`"
	}
	return fence + "diff\n" + diff + fence + "\n\n" + note, nil
}

func tooManyLines(texts ...string) bool {
	lines := 0
	for _, text := range texts {
		lines += max(strings.Count(text, "\n"), strings.Count(text, "\r"))
	}
	return lines > maxEditLines
}

func readForEdit(p place, encoding string) (string, format, error) {
	data, err := readWhole(p, maxEdit, "a file of this size needs another program, such as sed")
	if err != nil {
		return "", format{}, err
	}
	f, err := detect(data[:min(len(data), sampleSize)], encoding)
	if err != nil {
		return "", f, err
	}
	text, err := f.decode(data)
	return text, f, err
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
	fmt.Fprintf(&b, "Index: %[1]s\n%[2]s\n--- %[1]s\toriginal\n+++ %[1]s\tmodified\n", printable(path), strings.Repeat("=", 67))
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
