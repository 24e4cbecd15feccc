package lazy

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/lowcache/mcp-box/launcher/internal/core/filter"
	"github.com/lowcache/mcp-box/launcher/internal/core/mask"
	"github.com/lowcache/mcp-box/launcher/internal/core/policy"
	"github.com/lowcache/mcp-box/launcher/internal/session/protocol"
	"github.com/lowcache/mcp-box/launcher/internal/state"
)

var firstPage = question{"tools/list", "{}"}

// shelfWith returns a shelf on which the client c has a record with this text.
func shelfWith(t *testing.T, text []byte) Shelf {
	t.Setenv("XDG_STATE_HOME", t.TempDir())
	s := Shelf{Key: "k", Files: "f", Image: "i", Screen: filter.Screen(nil, nil, &mask.Masker{}), Mask: &mask.Masker{}}
	if err := state.Write(s.path("c"), string(text)); err != nil {
		t.Fatal(err)
	}
	return s
}

func formatOne(t testing.TB) []byte {
	text, err := os.ReadFile("testdata/format-1")
	if err != nil {
		t.Fatal(err)
	}
	return text
}

func tools(s Shelf) string {
	a, _ := s.find("c", firstPage)
	return protocol.Get(a.Result, "tools").Get("#.name").Raw
}

func TestARecordOfFormatOneOpens(t *testing.T) {
	s := shelfWith(t, formatOne(t))
	if a, _ := s.find("c", question{"prompts/list", "{}"}); tools(s) != `["read","write"]` || !a.Refused() {
		t.Errorf("it has the tools %s, and for prompts %v", tools(s), a)
	}
	if later := shelfWith(t, []byte(strings.Replace(string(formatOne(t)), `"version":1`, `"version":2`, 1))); !later.empty() {
		t.Error("a later format is used")
	}
}

func TestARecordPassesTheRulesTheLockAndTheMask(t *testing.T) {
	s, masker := shelfWith(t, formatOne(t)), &mask.Masker{}
	p, _, _ := policy.Resolve(policy.Request{Flags: policy.Grants{DenyTools: []string{"write"}}})
	if s.Screen = filter.Screen(p.Tools, nil, masker); tools(s) != `["read"]` {
		t.Errorf("under a rule it has %s", tools(s))
	}
	pinned := map[string][]string{"read": {`{"name":"read"}`}, "write": {`{"name":"write"}`}}
	if s.Screen = filter.Screen(nil, pinned, masker); tools(s) != `["write"]` {
		t.Errorf("under a lock it has %s", tools(s))
	}
	masker.Add("KEY", "with hunter2hunter2")
	s.Screen = filter.Screen(nil, nil, masker)
	if a, _ := s.find("c", firstPage); !strings.Contains(a.Result, "[masked:KEY]") {
		t.Errorf("under a mask it has %s", a.Result)
	}
}

func TestASecretThatIsTooShortToMaskIsNotRecorded(t *testing.T) {
	s := shelfWith(t, nil)
	s.Mask.Add("KEY", "hunter2x")
	for name, want := range map[string]string{"plain": `["plain"]`, "hunter2x": ""} {
		if s.put("c", entry{firstPage, protocol.Answer{Result: `{"tools":[{"name":"` + name + `"}]}`}}); tools(s) != want {
			t.Errorf("the record has %s, want %s", tools(s), want)
		}
	}
}

func TestARecordIsOnlyForWhatItWasMadeOf(t *testing.T) {
	s := shelfWith(t, formatOne(t))
	for _, c := range []struct {
		files, image string
		used         bool
	}{{"f", "i", true}, {"f", "", true}, {"f", "other", false}, {"other", "", false}} {
		if s.Files, s.Image = c.files, c.image; s.empty() == c.used {
			t.Errorf("with %+v it is not so", c)
		}
	}
}

func TestOldAndSurplusRecordsGo(t *testing.T) {
	s := shelfWith(t, formatOne(t))
	if err := os.Chtimes(s.path("c"), time.Time{}, time.Now().Add(-maxAge-time.Hour)); err != nil || !s.empty() {
		t.Errorf("an expired record is used: %v", err)
	}
	s.Key = "another"
	for i := range 2 * maxClients {
		s.put(fmt.Sprint(i), entry{firstPage, protocol.Answer{Result: "{}"}})
	}
	if shelves, records := state.List(state.Path(state.Answers)), state.List(s.path("")); len(shelves) != 1 || len(records) != maxClients {
		t.Errorf("there are %v, with %d records", shelves, len(records))
	}
}

func FuzzRecord(f *testing.F) {
	whole := formatOne(f)
	f.Add(whole)
	f.Add(whole[:len(whole)-20])
	f.Fuzz(func(t *testing.T, text []byte) {
		if got := tools(shelfWith(t, text)); got != "" && got != `["read","write"]` {
			t.Errorf("a damaged record gives %s", got)
		}
	})
}
