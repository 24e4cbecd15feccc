package logs

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/lowcache/mcp-box/launcher/internal/core/policy"
)

func stored(t *testing.T, id, server, text string) File {
	t.Helper()
	l, err := Create(id, server)
	if err == nil {
		_, err = l.WriteString(text)
	}
	if err != nil {
		t.Fatal(err)
	}
	_ = l.Close()
	return Files(id)[0]
}

func events(t *testing.T, f File) (list string) {
	t.Helper()
	if _, err := f.Read(0, func(r Record) { list += fmt.Sprintf("%s%s ", r.Get("seq"), r.Event()) }); err != nil {
		t.Fatal(err)
	}
	return list
}

// testdata/v1.jsonl stands for what users have stored. It never changes.
func TestFormatOneStillOpens(t *testing.T) {
	t.Setenv("XDG_STATE_HOME", t.TempDir())
	text, err := os.ReadFile("testdata/v1.jsonl")
	if err != nil {
		t.Fatal(err)
	}
	f := stored(t, "74c31ba27ac4", "shell", string(text))
	start, _ := f.First()
	var p policy.Policy
	if err := json.Unmarshal([]byte(start.Get("policy").Raw), &p); err != nil || p.Memory.Value != 1<<30 || p.Variables[0].Name != "K" {
		t.Errorf("the policy is %+v: %v", p, err)
	}
	if got := events(t, f); got != "1start 2call 3result 4end " {
		t.Error(got)
	}
	if _, err := stored(t, "ffffffffffff", "shell", `{"v":2}`+"\n").Read(0, func(Record) {}); !strings.Contains(fmt.Sprint(err), "upgrade") {
		t.Errorf("a newer format: %v", err)
	}
}

func TestFinishEndsATornLogOnce(t *testing.T) {
	t.Setenv("XDG_STATE_HOME", t.TempDir())
	f := stored(t, "aaaaaaaaaaaa", "s", `{"v":1,"seq":1,"event":"start"}`+"\n"+`{"v":1,"seq":2,"ev`)
	for range 2 {
		if err := f.finish("killed"); err != nil || events(t, f) != "1start 2end " {
			t.Errorf("%s: %v", events(t, f), err)
		}
	}
}

func TestFind(t *testing.T) {
	t.Setenv("XDG_STATE_HOME", t.TempDir())
	for id, server := range map[string]string{"db0000000001": "shell", "ab0000000002": "db", "ab1000000003": "shell", "cd0000000004": "npm:@a/b"} {
		stored(t, id, server, "")
	}
	for word, want := range map[string]string{
		"db": "ab0000000002", "db0": "db0000000001", "c": "cd0000000004", "npm:@a/b": "cd0000000004",
		"ab": "matches 2", "shell": "matches 2", "../..": "no sandbox", "*": "no sandbox", "": "no sandbox",
	} {
		if f, err := Find(word); !strings.Contains(fmt.Sprint(f.ID, err), want) {
			t.Errorf("%q: %s, %v", word, f.ID, err)
		}
	}
}

func TestAKilledLaunchersLogKeepsTheTimeOfItsDeath(t *testing.T) {
	t.Setenv("XDG_STATE_HOME", t.TempDir())
	f := stored(t, "aaaaaaaaaaaa", "s", `{"v":1,"seq":1,"event":"start"}`+"\n")
	lastPulse := time.Now().Add(-time.Hour).Truncate(time.Second)
	if err := errors.Join(os.Chtimes(f.Path, lastPulse, lastPulse), f.finish("killed")); err != nil {
		t.Fatal(err)
	}
	if got := LastWritten(f.ID); !got.Equal(lastPulse.Add(goneAfter)) {
		t.Errorf("got %v", got)
	}
}
