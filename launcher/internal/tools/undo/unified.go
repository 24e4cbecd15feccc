package undo

import (
	"fmt"
	"io"
	"strings"
	"unicode/utf8"

	"github.com/aymanbagabas/go-udiff"

	"github.com/docker/go-units"

	"github.com/lowcache/mcp-box/launcher/internal/core/safetext"
	"github.com/lowcache/mcp-box/launcher/internal/session/snapshot"
)

// maxText is the size of the largest file whose lines are compared.
const maxText = 4 << 20

// A Painter colours text if it is true.
type Painter bool

const bold, red, green, yellow, cyan = "1", "31", "32", "1;33", "36"

func (p Painter) paint(colour, text string) string {
	if !p || colour == "" {
		return text
	}
	return "\x1b[" + colour + "m" + text + "\x1b[0m"
}

// Diffs writes a unified diff of each file and link, with control characters spelled out.
func (r *Report) Diffs(out io.Writer, paint Painter) {
	for _, sp := range r.spans {
		hasText := func(e snapshot.Entry) bool { return e.Kind == snapshot.File || e.Kind == snapshot.Link }
		if !hasText(sp.Before) && !hasText(sp.After) {
			continue
		}
		label := func(side string, e snapshot.Entry) string {
			if !hasText(e) && e.Kind != snapshot.Unknown {
				return "/dev/null"
			}
			return side + safetext.Clean(strings.TrimPrefix(r.selection.short(sp.Path), "/"))
		}
		fmt.Fprintf(out, "\n%s\n%s\n", paint.paint(bold, "--- "+label("a/", sp.Before)), paint.paint(bold, "+++ "+label("b/", sp.After)))
		for line := range strings.Lines(sp.hunks()) {
			fields := strings.Split(strings.TrimSuffix(line, "\n"), "\t")
			for i := range fields {
				fields[i] = safetext.Clean(fields[i])
			}
			colour := map[byte]string{'-': red, '+': green, '@': cyan}[line[0]]
			fmt.Fprintln(out, paint.paint(colour, strings.Join(fields, "\t")))
		}
	}
}

// hunks returns the lines that differ, or a line that says why there are none.
func (sp span) hunks() string {
	var texts [2]string
	for i, e := range []snapshot.Entry{sp.Before, sp.After} {
		var text strings.Builder
		switch {
		case e.Kind == snapshot.Absent || e.Kind == snapshot.Folder || e.Kind == snapshot.Special:
			continue
		case !e.HasContent():
			return fmt.Sprintf("\\ not shown, since %v", e.Skip)
		case e.Size > maxText:
			return "\\ too large to show: " + sp.sizes()
		case e.Kind == snapshot.Link:
			text.WriteString("a link to ")
		}
		if err := e.Copy(&text); err != nil {
			return fmt.Sprintf("\\ not shown, since %v", err)
		}
		if texts[i] = text.String(); e.Kind == snapshot.Link {
			texts[i] += "\n"
		}
	}
	if wasText := texts[0] != "" && !isBinary(texts[0]); !wasText && (isBinary(texts[0]) || isBinary(texts[1])) {
		return "\\ binary: " + sp.sizes()
	}
	unified, _ := udiff.ToUnified("a", "b", texts[0], udiff.Lines(texts[0], texts[1]), udiff.DefaultContextLines)
	if _, hunks, found := strings.Cut(unified, "+++ b\n"); found {
		return hunks
	} else if texts[0] == "" {
		return "\\ empty"
	}
	return "\\ the same content"
}

// isBinary wants more than a NUL, or one would hide a script's lines. Real formats have them from the start, or are no text at all.
func isBinary(text string) bool {
	start := text[:min(len(text), 256)]
	odd := 0
	for _, r := range start {
		if r == utf8.RuneError || r < ' ' && !strings.ContainsRune("\t\r\n\x1b", r) {
			odd++
		}
	}
	return odd*8 > len(start) && strings.Contains(text, "\x00") && !strings.HasPrefix(text, "#!") || strings.HasPrefix(text, "%PDF-")
}

func (sp span) sizes() string {
	size := func(e snapshot.Entry) string {
		if e.Kind != snapshot.File {
			return "none"
		} else if e.Size < 1024 {
			return fmt.Sprint(e.Size, " bytes")
		}
		return units.BytesSize(float64(e.Size))
	}
	return size(sp.Before) + " before, " + size(sp.After) + " after"
}
