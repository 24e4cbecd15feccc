// Package review checks a spec, lays out what it grants, and works out its lock.
package review

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/aymanbagabas/go-udiff"
	"github.com/kballard/go-shellquote"

	"github.com/lowcache/mcp-box/launcher/internal/config/lock"
	"github.com/lowcache/mcp-box/launcher/internal/config/spec"
	"github.com/lowcache/mcp-box/launcher/internal/core/admit"
	"github.com/lowcache/mcp-box/launcher/internal/core/policy"
	"github.com/lowcache/mcp-box/launcher/internal/core/safetext"
	"github.com/lowcache/mcp-box/launcher/internal/launch"
	"github.com/lowcache/mcp-box/launcher/internal/ui"
)

// Check validates what the spec's parser cannot: where links lead, and the lock.
// Mount refusals depend on the machine that runs the server, so they are left to run.
func Check(c launch.Scope) error {
	var errs []error
	for _, s := range c.Spec.Servers {
		t, err := c.Lookup(launch.Request{Server: s.Name})
		if usage, isOwn := errors.AsType[ui.UsageError](err); isOwn {
			err = fmt.Errorf("%s: %s: %w", c.Spec.Path, s.Name, usage.Unwrap())
		} else if err == nil {
			notes, _ := admit.CheckStandIns(t.Policy)
			for _, note := range notes {
				ui.Warnf("%s: %s", s.Name, note)
			}
		}
		errs = append(errs, err)
	}
	return errors.Join(errs...)
}

// A line is one thing that an approval covers.
type line struct{ server, text string }

// Print shows all that approving the spec and its lock would approve: the grants,
// and what differs from the last approval, or with none all that the lock pins.
func Print(w io.Writer, scope launch.Scope) {
	grants, pins := grantLines(scope.Spec, scope.Machine), pinLines(scope.Lock)
	before, known := lastApproved(scope.Spec, scope.Machine)
	if !known && len(pins) > 0 { // first, since these can be hundreds and the grants must stay on the screen
		fmt.Fprintln(w, "The lock pins:")
		printTable(w, pins)
		fmt.Fprintln(w, "\nThe spec grants:")
	}
	printTable(w, grants)
	if !known {
		return
	}
	changes := difference(before, slices.Concat(grants, pins))
	if len(changes) == 0 {
		fmt.Fprintln(w, "\nNo grant or pin has changed since it was last allowed.")
		return
	}
	fmt.Fprintln(w, "\nChanged since it was last allowed:")
	ui.Table(w, changes)
}

func lastApproved(f *spec.File, h *admit.Host) (lines []line, known bool) {
	last := f.LastApproved()
	if last == nil {
		return nil, false
	}
	if last.Lock == nil {
		return grantLines(last, h), true
	}
	locked, err := lock.Parse(last.LockPath(), last.Lock)
	return slices.Concat(grantLines(last, h), pinLines(locked)), err == nil
}

func printTable(w io.Writer, lines []line) {
	var rows [][]string
	for i, l := range lines {
		if i > 0 && lines[i-1].server == l.server {
			l.server = ""
		}
		rows = append(rows, []string{l.server, l.text})
	}
	ui.Table(w, rows)
}

// difference keeps the order, since a later grant can override an earlier one.
func difference(before, after []line) (rows [][]string) {
	text := func(lines []line) string {
		var b strings.Builder
		for _, l := range lines {
			b.WriteString(safetext.Clean(l.server) + "\t" + safetext.Clean(l.text) + "\n")
		}
		return b.String()
	}
	unified, _ := udiff.ToUnified("", "", text(before), udiff.Lines(text(before), text(after)), 0)
	for changed := range strings.Lines(unified) {
		if server, rest, found := strings.Cut(strings.TrimSuffix(changed[1:], "\n"), "\t"); found {
			rows = append(rows, []string{changed[:1] + " " + server, rest})
		}
	}
	return rows
}

// grantLines includes secrets' commands: those run on the host.
func grantLines(f *spec.File, h *admit.Host) (lines []line) {
	for _, s := range f.Servers {
		add := func(text string) { lines = append(lines, line{s.Name, text}) }
		add(s.Source.String())
		flags := s.Grants.Lines()
		if find := s.Source.Describe().Project; find != nil {
			project, _ := find(h) // a run says what is wrong with it
			add("reads its project: " + cmp.Or(project, "not found yet"))
		} else if len(flags) == 0 {
			add("no grants")
		}
		for _, flag := range flags {
			add(flag)
		}
		if s.Exec {
			add("--exec --mcp")
		}
		if len(s.Args) > 0 {
			add("-- " + shellquote.Join(s.Args...))
		}
	}
	return lines
}

// pinLines leaves out no field of the lock.
func pinLines(f *lock.File) (lines []line) {
	if f == nil {
		return nil
	}
	for _, name := range slices.Sorted(maps.Keys(f.Servers)) {
		s := f.Servers[name]
		lines = append(lines, line{name, s.Source + " locked to " + s.Image.String()})
		if flags := (policy.Grants{Base: s.Base, With: s.With, Program: s.Program}).Flags(); flags != nil {
			lines = append(lines, line{name, "for " + shellquote.Join(flags...)})
		}
		if own := s.ServerImage.String(); own != "" {
			lines = append(lines, line{name, "with the server of " + own})
		}
		lines = slices.Concat(lines, entries(name, "package", s.Tree), entries(name, "Python package", s.Python),
			entries(name, "tool", s.Tools), entries(name, "modern tool", s.ModernTools))
	}
	return lines
}

func entries[T any](server, kind string, byName map[string]T) (lines []line) {
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		var value strings.Builder
		encoder := json.NewEncoder(&value)
		encoder.SetEscapeHTML(false)
		_ = encoder.Encode(byName[name]) // it has been through a JSON parser
		lines = append(lines, line{server, fmt.Sprintf("%s %q %s", kind, name, strings.TrimSpace(value.String()))})
	}
	return lines
}

// Approve records the spec as it is, and the projects that Print has shown.
func Approve(scope launch.Scope) error {
	for _, s := range scope.Spec.Servers {
		if d := s.Source.Describe(); d.Project != nil {
			if project, missing := d.Project(scope.Machine); missing == nil {
				if err := d.Remember(project); err != nil {
					return err
				}
			}
		}
	}
	return scope.Spec.Approve()
}
