package history

import (
	"errors"
	"fmt"
	"os"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/lowcache/mcp-box/launcher/internal/core/admit"
	"github.com/lowcache/mcp-box/launcher/internal/logs"
	"github.com/lowcache/mcp-box/launcher/internal/state"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func exposures(t *testing.T, path string) []admit.Exposure {
	t.Helper()
	all, err := new(Store).Exposures(path)
	must(t, err)
	return all
}

// testdata/v1.* stand for what users have stored. They never change.
func TestFormatOneStillOpens(t *testing.T) {
	t.Setenv("XDG_STATE_HOME", t.TempDir())
	dir := state.Path("written", "471340e72503eba3e7e91722113e1d1e291ac6a6b52b5d428818580a3c518c6a")
	must(t, os.CopyFS(dir, os.DirFS("testdata")))
	want := []admit.Exposure{{
		Folder: "/p", Withheld: []admit.Withheld{{Path: "/p/.git", Inode: 1, Executed: true}, {Path: "/p/key", Inode: 2, Hidden: true, Given: "/p/link", SecretOf: "s"}},
		Runs: []admit.Run{{ID: "aaaaaaaaaaaa", From: time.Unix(1, 0), To: time.Unix(2, 0)}},
	}}
	if got := exposures(t, "/p"); !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v", got)
	}
	for text, want := range map[string]string{`{"version":2}`: "upgrade mcp-box", "{": "then remove " + dir} {
		must(t, os.WriteFile(dir+"/v1.json", []byte(text), 0o600))
		if _, err := new(Store).Exposures("/p"); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%s: %v", text, err)
		}
	}
}

func TestARunIsOpenUntilItEndsOrItsLauncherDies(t *testing.T) {
	t.Setenv("XDG_STATE_HOME", t.TempDir())
	for i, killed := range []bool{false, true} {
		claim, err := state.NewClaim()
		must(t, err)
		end, err := Begin(claim.ID, []admit.Exposure{{Folder: "/p"}})
		must(t, err)
		if run := exposures(t, "/p")[0].Runs[i]; run.ID != claim.ID || !run.To.IsZero() {
			t.Fatalf("while it runs: %+v", run)
		}
		if killed {
			claim.Release()
		} else {
			end()
		}
		first, second := exposures(t, "/p")[0].Runs[i], exposures(t, "/p")[0].Runs[i]
		if first.To.IsZero() || !first.To.Equal(second.To) {
			t.Errorf("after it: %+v, then %+v", first, second)
		}
	}
	if others := exposures(t, "/p/a"); len(others) != 0 {
		t.Errorf("another folder has %v", others)
	}
}

func TestFoldersOfTheReleaseWithoutAHistoryAreKnown(t *testing.T) {
	t.Setenv("XDG_STATE_HOME", t.TempDir())
	earlier, err := logs.Create("bbbbbbbbbbbb", "shell")
	must(t, errors.Join(err, earlier.Close(), AdoptOldLogs())) // the old launcher may run again after the new one
	file, err := logs.Create("aaaaaaaaaaaa", "shell")
	must(t, err)
	_, err = file.WriteString(`{"v":1,"event":"start","launcher":"0.1.0","policy":{"mounts":[` +
		`{"role":"workspace","source":"/w","writable":true},{"role":"mount","source":"/r","writable":false}]}}` + "\n")
	must(t, errors.Join(err, file.Close()))
	if w, r := exposures(t, "/w"), exposures(t, "/r"); len(w) != 1 || len(w[0].Runs) != 0 || len(r) != 0 {
		t.Errorf("writable: %v; read-only: %v", w, r)
	}
}

func TestAnOldLogIsAdoptedOnceItCanBeRead(t *testing.T) {
	t.Setenv("XDG_STATE_HOME", t.TempDir())
	file, err := logs.Create("aaaaaaaaaaaa", "shell")
	must(t, err)
	_, err = file.WriteString(`{"v":1,"event":"start","launcher":"0.1.0","policy":{"mounts":[{"source":"/w","writable":true}]}}` + "\n")
	earlier, later := time.Now().Add(-time.Hour), time.Now().Add(time.Hour)
	must(t, errors.Join(err, file.Close(), os.Chtimes(file.Name(), earlier, earlier), os.Chmod(file.Name(), 0)))
	must(t, errors.Join(AdoptOldLogs(), os.Chmod(file.Name(), 0o600)))
	if len(exposures(t, "/w")) != 1 {
		t.Error("a log that was unreadable at first is passed over")
	}

	must(t, os.RemoveAll(state.Path(state.Written)))
	marker := state.Path(state.Written, "adopted")
	must(t, errors.Join(state.Write(marker, ""), os.Chtimes(marker, later, later)))
	if len(exposures(t, "/w")) != 1 {
		t.Error("a log is passed over after the clock was set back")
	}
}
