package importer

import (
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/lowcache/mcp-box/launcher/internal/core/safetext"
	"github.com/lowcache/mcp-box/launcher/internal/ui"
)

// Print writes reports for people: one line for each server, and then the details.
func Print(w io.Writer, reports []Report) {
	var table [][]string
	converted, left, sandboxed := 0, 0, 0
	for _, r := range reports {
		table = append(table, r.rows()...)
		converted, left, sandboxed = converted+len(r.Servers), left+len(r.Skipped), sandboxed+len(r.Sandboxed)
	}
	p := printer{w}
	if ui.Table(w, table); len(table) > 0 {
		p.line("")
	}
	if len(reports) == 0 {
		p.line("No client's file was found, for you or for this folder. Name one with --path, or start with mcp-box add.")
		return
	}
	p.line("%d converted, %d left as they are, %d already sandboxed", converted, left, sandboxed)
	for _, r := range reports {
		if len(r.Servers)+len(r.Skipped)+len(r.Notes) > 0 {
			r.print(p)
		}
	}
	p.line("")
	switch {
	case slices.ContainsFunc(reports, func(r Report) bool { return r.Written }):
		p.line("Restart the client. If a server is refused a host, its result says how to grant it.")
	case converted > 0:
		p.line("Nothing was changed. To apply this, add --write.")
	default:
		p.line("Nothing was changed.")
	}
}

func (r Report) rows() (rows [][]string) {
	for _, s := range r.Servers {
		verdict := "converts"
		if s.Tools != nil {
			verdict = "works, " + ui.Count(*s.Tools, "tool")
		} else if s.Login != "" {
			verdict = "needs a login"
		} else if s.Missing {
			verdict = "lacks a file"
		}
		rows = append(rows, []string{s.Entry, r.Client, verdict, s.Server + ", with " + s.summary})
	}
	for _, s := range r.Skipped {
		cause, _, _ := strings.Cut(s.Reason, "\n")
		cause, _, _ = strings.Cut(cause, ";")
		rows = append(rows, []string{s.Entry, r.Client, "left", safetext.Cut(cause, 100)})
	}
	for _, name := range r.Sandboxed {
		rows = append(rows, []string{name, r.Client, "sandboxed"})
	}
	return rows
}

// Grants says what each server would get.
func (r Report) Grants() []string {
	lines := []string{"The servers of " + r.Path + " would get:"}
	for _, s := range r.Servers {
		lines = append(lines, fmt.Sprintf("  %s, which runs %s", s.Entry, s.Server))
		for _, grant := range s.CanReach {
			lines = append(lines, "    "+grant)
		}
	}
	return lines
}

type printer struct{ io.Writer }

func (p printer) line(format string, args ...any) {
	fmt.Fprintln(p, safetext.Clean(fmt.Sprintf(format, args...)))
}

func (p printer) rows(label string, texts ...string) {
	for _, text := range texts {
		if text != "" {
			p.line("  %-14s%s", label, text)
			label = ""
		}
	}
}

func (r Report) print(p printer) {
	p.line("")
	p.line("%s:", r.Path)
	secrets := false
	for _, s := range r.Servers {
		p.line("")
		p.line("%s -> %s", s.Entry, s.Server)
		if len(s.CanReach) == 0 {
			s.CanReach = []string{"nothing outside its sandbox"}
		}
		p.rows("can reach", s.CanReach...)
		p.rows("cannot reach", strings.Join(s.CannotReach, ", "))
		names := slices.Clone(s.Secrets)
		for i, name := range names {
			if slices.Contains(s.Withheld, name) {
				names[i] += " (kept outside the sandbox)"
			}
		}
		p.rows("secrets", strings.Join(names, ", "))
		p.rows("run next", s.Login)
		p.rows("note", s.Notes...)
		secrets = secrets || len(s.Secrets) > 0
	}
	for _, s := range r.Skipped {
		p.line("")
		p.line("%s is not converted", s.Entry)
		p.rows("because", strings.Split(s.Reason, "\n")...)
	}
	for _, note := range r.Notes {
		p.line("")
		p.line("Note: %s", note)
	}
	if len(r.Servers) == 0 {
		return
	}
	p.line("")
	if !r.Written {
		p.line("Proposed for %s:", r.Spec)
		p.line("")
		for text := range strings.SplitSeq(strings.TrimSpace(r.Proposal), "\n") {
			p.line("%s", text)
		}
		return
	}
	p.line("The servers are in %s, and their entries now run mcp-box.", r.Spec)
	if secrets {
		p.line("The backup %s still holds the old credentials: delete it once the servers work.", r.Backup)
	} else {
		p.line("The old file, with any credentials that it held, is kept as %s.", r.Backup)
	}
}
