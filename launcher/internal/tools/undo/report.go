package undo

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/lowcache/mcp-box/launcher/internal/core/policy"
	"github.com/lowcache/mcp-box/launcher/internal/core/safetext"
	"github.com/lowcache/mcp-box/launcher/internal/session/snapshot"
	"github.com/lowcache/mcp-box/launcher/internal/ui"
)

// A Report is what changed. Its JSON form is public.
type Report struct {
	Summary
	Executed   []Changed       `json:"executed"` // between calls too
	Steps      []ReportStep    `json:"steps"`
	Unfinished []snapshot.Call `json:"unfinished"`
	Skipped    []Item          `json:"skipped"`
	Diff       string          `json:"diff"` // only in JSON; see Diffs

	selection *Selection
	spans     []span
}

// A ReportStep is a time during which the same calls were under way, or none was.
type ReportStep struct {
	Calls   []snapshot.Call `json:"calls"`
	Between bool            `json:"between"`
	Time    string          `json:"time"`
	Changes []Changed       `json:"changes"`
}

// Changed is one path in a report.
type Changed struct {
	Path     string `json:"path"`
	Change   string `json:"change"` // added, changed or deleted
	Kind     string `json:"kind"`
	Note     string `json:"note,omitempty"`
	Executed string `json:"executed,omitempty"` // why the host may execute it
	Between  bool   `json:"between,omitempty"`
}

// A span is a path's change over steps that follow on from one another.
type span struct {
	snapshot.Change
	executed string
	between  bool
}

func stamp(t time.Time) string { return t.Local().Format(time.RFC3339) }

// NewReport lists the chosen changes, and any to what the host executes.
func NewReport(s *Selection) *Report {
	r := &Report{
		Summary: s.summary(), selection: s, Executed: []Changed{}, Steps: []ReportStep{}, Skipped: []Item{},
		Unfinished: append([]snapshot.Call{}, s.Unfinished...),
	}
	last, reasons := map[string]int{}, map[string]string{} // each path's latest span, and why it is executed
	for _, st := range s.steps {
		listed := ReportStep{Calls: append([]snapshot.Call{}, st.Calls...), Between: st.Between, Time: stamp(st.Time)}
		for _, c := range s.shown(st) {
			if !st.chosen && (!st.Between || s.someCalls) {
				continue
			}
			reasons[c.Path] = cmp.Or(reasons[c.Path], executed(c, s.folderOf(c.Path)))
			next := span{c, reasons[c.Path], st.Between}
			if !st.chosen && next.executed == "" {
				continue
			}
			listed.Changes = append(listed.Changes, next.describe())
			if i, seen := last[c.Path]; seen && r.spans[i].After.Same(c.Before) && r.spans[i].between == st.Between {
				r.spans[i].After, r.spans[i].executed = c.After, next.executed
			} else {
				last[c.Path], r.spans = len(r.spans), append(r.spans, next)
			}
		}
		if st.chosen && listed.Changes != nil && s.UndoOf == "" {
			r.Steps = append(r.Steps, listed)
		}
	}
	wasSaved := make([]bool, len(r.spans)) // and so is not skipped, whatever it has become
	for i, sp := range r.spans {
		wasSaved[i] = sp.Before.Kind != snapshot.Absent && sp.Before.Skip == snapshot.Saved
	}
	r.spans = slices.DeleteFunc(r.spans, func(sp span) bool { return !sp.Real() })
	r.order()
	skipped := s.Skipped()
	for _, p := range slices.Sorted(maps.Keys(skipped)) {
		if i, changed := last[p]; s.includes(p) && (!changed || !wasSaved[i]) {
			r.Skipped = append(r.Skipped, Item{Path: snapshot.Spelled(p), Reason: skipped[p]})
		}
	}
	return r
}

// order puts first what the host executes. An undo's many small changes make one step.
func (r *Report) order() {
	plain := func(sp span) int { return map[bool]int{true: 1}[sp.executed == ""] }
	slices.SortStableFunc(r.spans, func(a, b span) int { return cmp.Or(plain(a)-plain(b), strings.Compare(a.Path, b.Path)) })
	whole := ReportStep{Calls: []snapshot.Call{}, Time: r.Began}
	for _, sp := range r.spans {
		if whole.Changes = append(whole.Changes, sp.describe()); sp.executed != "" {
			r.Executed = append(r.Executed, sp.describe())
		}
	}
	if r.UndoOf != "" && whole.Changes != nil {
		r.Steps = append(r.Steps, whole)
	}
}

func (s *Selection) folderOf(p string) string {
	paths := s.Paths()
	return paths[max(0, slices.IndexFunc(paths, func(folder string) bool { return policy.Within(p, folder) }))]
}

func (sp span) describe() Changed {
	c := Changed{
		Path: snapshot.Spelled(sp.Path), Change: sp.Verb(), Kind: cmp.Or(sp.After.Kind, sp.Before.Kind).String(),
		Executed: sp.executed, Between: sp.between,
	}
	switch before, after := sp.Before, sp.After; {
	case before.Skip != snapshot.Saved && (before.Kind != snapshot.Folder || after.Kind != snapshot.Folder || before.Skip == snapshot.ByName):
		c.Note = fmt.Sprintf("cannot be brought back, since %v", before.Skip)
	case after.Kind == snapshot.Unknown:
		c.Note = "perhaps: its folder could not be read afterwards"
	case after.Kind == snapshot.Folder && after.Skip == snapshot.Unreadable:
		c.Note = "locked, so what was added to it is not listed; undo removes that too"
	case after.Skip != snapshot.Saved:
		c.Note = fmt.Sprintf("what it has now is not saved, since %v", after.Skip)
	case sp.Late:
		c.Note = "after the last sign of the server, so perhaps by you"
	case c.Change == "changed" && before.Kind != after.Kind:
		c.Note = fmt.Sprintf("from a %v to a %v", before.Kind, after.Kind)
	case c.Change == "changed" && before.Mode != after.Mode:
		c.Note = fmt.Sprintf("mode %04o to %04o", before.Mode, after.Mode)
	}
	return c
}

func describeCalls(calls []snapshot.Call) string {
	numbers := make([]string, len(calls))
	for i, c := range calls {
		numbers[i] = fmt.Sprint(c.Number)
	}
	return map[bool]string{true: "call ", false: "calls "}[len(calls) == 1] + safetext.Cut(strings.Join(numbers, ", "), 200)
}

// Heading names the session.
func (s *Selection) Heading() string {
	what := s.name()
	if s.UndoOf != "" {
		what = fmt.Sprintf("undo %s of %s", s.ID, s.UndoOf)
	}
	return fmt.Sprintf("%s, %s, in %s", what, s.Began.Local().Format(time.DateTime), strings.Join(s.Paths(), ", "))
}

// Print writes the lists for people.
func (r *Report) Print(out io.Writer, paint Painter) {
	s := r.selection
	heading := func(colour, text string) { fmt.Fprintf(out, "\n%s\n", paint.paint(colour, safetext.Clean(text))) }
	list := func(changes []Changed, note func(Changed) string) {
		var rows [][]string
		for _, c := range changes {
			rows = append(rows, []string{"  " + c.Change, s.short(c.Path) + map[bool]string{true: "/"}[c.Kind == "folder"], note(c)})
		}
		ui.Table(out, rows)
	}
	fmt.Fprintln(out, paint.paint(bold, safetext.Clean(s.Heading())))
	if len(r.Executed) > 0 {
		heading(yellow, "The host may execute these, so read them first:")
		list(r.Executed, func(c Changed) string {
			return c.Executed + map[bool]string{true: " (no call was under way)"}[c.Between]
		})
	}
	for _, st := range r.Steps {
		switch {
		case st.Between:
			heading(bold, "between calls")
		case len(st.Calls) == 1:
			heading(bold, describeCall(st.Calls[0]))
		case len(st.Calls) > 1:
			heading(bold, describeCalls(st.Calls)+", which overlapped")
			for _, c := range st.Calls[:min(len(st.Calls), 10)] {
				fmt.Fprintln(out, "    "+safetext.Clean(describeCall(c)))
			}
		}
		list(st.Changes, func(c Changed) string { return c.Note })
	}
	if len(r.Steps) == 0 {
		heading("", "No call changed anything"+map[bool]string{true: " there"}[s.paths != nil || s.someCalls]+".")
	}
	for _, c := range r.Unfinished {
		heading(bold, describeCall(c))
		fmt.Fprintln(out, "  has not ended")
	}
	if r.Between > 0 && !s.between {
		heading("", betweenNote(r.Between, "shows them")+".")
	}
	for _, note := range s.Notes {
		heading("", "Note: "+note+".")
	}
	if len(r.Skipped) > 0 {
		heading(bold, "Not saved, so changes there cannot be taken back:")
		var rows [][]string
		for _, item := range r.Skipped {
			rows = append(rows, []string{"  " + s.short(item.Path), item.Reason})
		}
		ui.Table(out, rows)
	}
}

func describeCall(c snapshot.Call) string {
	return fmt.Sprintf("call %d: %s %s", c.Number, c.Tool, safetext.Cut(c.Arguments, 200))
}
