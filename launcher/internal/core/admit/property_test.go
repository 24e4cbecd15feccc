package admit

import (
	"cmp"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/lowcache/mcp-box/launcher/internal/core/policy"
)

var (
	folderNames = []string{"p", "p/a", "p/b", "p/a/b", "p/a/.git", "p/.vscode", "q", "q/a", "private", "private/a"}
	leafNames   = []string{"f", "key"}
	linkNames   = []string{"p/l", "p/a/l", "q/l", "l"}
)

func drawFolder(t *rapid.T) string {
	return rapid.SampledFrom(slices.Concat(folderNames, linkNames)).Draw(t, "folder")
}

func drawFile(t *rapid.T) string {
	return drawFolder(t) + "/" + rapid.SampledFrom(leafNames).Draw(t, "file")
}

// drawTarget returns the text of a link at path, relative or absolute.
func drawTarget(t *rapid.T, path string, isFile bool) string {
	target := drawFolder(t)
	if isFile {
		target = drawFile(t)
	}
	if rapid.Bool().Draw(t, "absolute") {
		return "@/" + target
	}
	relative, _ := filepath.Rel(filepath.Dir(path), target)
	return relative
}

func drawGrants(t *rapid.T) []string {
	grants := []string{"workspace=@/" + rapid.SampledFrom([]string{"p", "p", "p/a", "q", "p:ro"}).Draw(t, "workspace")}
	for i := range rapid.IntRange(0, 3).Draw(t, "grants") {
		grants = append(grants, rapid.SampledFrom([]string{
			fmt.Sprintf("mount=@/%s:/m%d", drawFolder(t), i), fmt.Sprintf("mount=@/%s:/m%d:rw", drawFolder(t), i),
			fmt.Sprintf("secret=S%d=file:@/%s", i, drawFile(t)), "env-file=@/" + drawFile(t),
			"hide=" + rapid.SampledFrom([]string{"key", "**/key", "a/b", "*/key"}).Draw(t, "pattern"),
		}).Draw(t, "grant"))
	}
	return grants
}

// A view is a plan's mounts as the kernel would enforce them.
type view struct{ policy.Policy }

type entry struct {
	inside, outside string
	mount           policy.Mount
	info            fs.FileInfo
}

func (e entry) isMountPoint() bool { return e.inside == e.mount.Target }

func (v view) entries() (all []entry) {
	for _, m := range v.Mounts {
		if m.Hides != "" {
			continue
		}
		_ = filepath.Walk(m.Source, func(outside string, info fs.FileInfo, _ error) error {
			inside := m.Target + outside[len(m.Source):]
			if closest, _ := v.MountAt(inside); closest == m && info != nil {
				all = append(all, entry{inside, outside, m, info})
			}
			return nil
		})
	}
	return all
}

// canMove is false for a mount point, through whichever mount it is reached.
func (v view) canMove(e entry) bool {
	return e.mount.Writable && !e.isMountPoint() && !slices.ContainsFunc(v.Mounts, func(m policy.Mount) bool {
		return m.Role.IsCover() && cmp.Or(m.Hides, m.Source) == e.outside
	})
}

// reach lists what a plan gives of the files that were there at first, each known by its first line.
func reach(plan *Plan) map[string]bool {
	reached := map[string]bool{}
	for _, e := range (view{plan.Policy()}).entries() {
		if !e.info.Mode().IsRegular() {
			continue
		}
		text, _ := os.ReadFile(e.outside)
		name, _, _ := strings.Cut(strings.TrimPrefix(string(text), "K="), "\n")
		reached["read "+name] = true
		if e.mount.Writable {
			reached["write "+name] = true
		}
	}
	for _, v := range plan.Values() {
		reached["read "+strings.TrimPrefix(v.Text, "K=")] = true
	}
	return reached
}

// rearrange does one thing that a server could do under the plan, mostly to a path that some grant names.
func rearrange(t *rapid.T, w *world, v view, grants string) {
	all := v.entries()
	movable := slices.DeleteFunc(slices.Clone(all), func(e entry) bool { return !v.canMove(e) })
	if len(movable) == 0 {
		return
	}
	named := slices.DeleteFunc(slices.Clone(movable), func(e entry) bool { return !strings.Contains(grants, e.outside) })
	if len(named) > 0 && rapid.IntRange(0, 3).Draw(t, "aimed") > 0 {
		movable = named
	}
	e := movable[rapid.IntRange(0, len(movable)-1).Draw(t, "entry")]
	switch action := rapid.SampledFrom([]string{"link", "link", "append", "swap", "remove"}).Draw(t, "action"); {
	case action == "link":
		name := strings.TrimPrefix(e.outside, w.root+"/")
		_ = os.Rename(e.outside, e.outside+"~")
		_ = os.Symlink(w.path(drawTarget(t, name, e.info.Mode().IsRegular())), e.outside)
	case action == "append" && e.info.Mode().IsRegular():
		text, _ := os.ReadFile(e.outside)
		line := rapid.SampledFrom([]string{"CLOUD_KEY", "STEERED=1"}).Draw(t, "line")
		w.must(os.WriteFile(e.outside, fmt.Append(text, "\n", line), 0o644))
	case action == "swap":
		others := slices.DeleteFunc(all, func(o entry) bool { return o.mount != e.mount || !v.canMove(o) })
		other := others[rapid.IntRange(0, len(others)-1).Draw(t, "other")]
		_ = os.Rename(e.outside, e.outside+"~")
		_ = os.Rename(other.outside, e.outside)
	case action == "remove":
		_ = os.Remove(e.outside)
	}
}

// Whatever one server does with what it may write, no server's next plan reaches
// a file that neither of the two could reach before, or has a value that was changed.
func TestTheNextPlanReachesNothingNew(t *testing.T) {
	admitted, refused := 0, 0
	rapid.Check(t, func(rt *rapid.T) {
		w := worldIn(rt, t.TempDir())
		for _, folder := range folderNames {
			w.make(folder+"/f", folder+"/key")
		}
		for _, name := range linkNames {
			w.make(name + " -> " + drawTarget(rt, name, false))
		}
		writer, reader := drawGrants(rt), drawGrants(rt)
		if rapid.Bool().Draw(rt, "same server") {
			reader = writer
		}
		writerPlan, writerErr := w.admitRequest(w.request(writer...))
		readerPlan, readerErr := w.admitRequest(w.request(reader...))
		if writerErr != nil || readerErr != nil {
			return
		}
		before := reach(writerPlan)
		maps.Copy(before, reach(readerPlan))
		w.during(writerPlan, func() {
			for range rapid.IntRange(1, 4).Draw(rt, "steps") {
				rearrange(rt, w, view{writerPlan.Policy()}, w.path(fmt.Sprint(reader)))
			}
		})

		next, err := w.admitRequest(w.request(reader...))
		if err != nil {
			refused++
			return
		}
		admitted++
		for what := range reach(next) {
			if !before[what] {
				rt.Fatalf("%v can now %s, after a run of %v", reader, what, writer)
			}
		}
		if !slices.Equal(next.Values(), readerPlan.Values()) {
			rt.Fatalf("%v had %v, and has %v after a run of %v", reader, readerPlan.Values(), next.Values(), writer)
		}
	})
	if admitted < 50 || refused < 10 {
		t.Errorf("%d next plans were admitted and %d refused, which is too few to show anything", admitted, refused)
	}
}
