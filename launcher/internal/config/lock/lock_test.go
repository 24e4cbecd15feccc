package lock

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
)

// testdata/v1.lock stands for what users have stored. It never changes.
func TestFormatOneStillOpensAndIsWrittenTheSame(t *testing.T) {
	text, err := os.ReadFile("testdata/v1.lock")
	if err != nil {
		t.Fatal(err)
	}
	for _, saved := range []string{string(text), "\ufeff" + strings.ReplaceAll(string(text), "\n", "\r\n")} {
		f, err := Parse("lock", []byte(saved))
		if err != nil || string(f.Bytes()) != string(text) {
			t.Fatalf("%v", err)
		}
		demo := f.Servers["demo"]
		tools, err := demo.Pinned(nil)
		if err != nil || tools["t"][0] != "{\"description\":\"a <b> é \u202e\",\"name\":\"t\"}" {
			t.Errorf("%v, %v", tools, err)
		}
		if none, _ := f.Servers["remote"].Pinned(nil); none == nil {
			t.Error("a server with no tools must still be pinned")
		}
	}
}

func open(t *testing.T, name string) *File {
	t.Helper()
	text, err := os.ReadFile("testdata/" + name)
	if err != nil {
		t.Fatal(err)
	}
	f, err := Parse(name, text)
	if err != nil || string(f.Bytes()) != string(text) {
		t.Fatalf("%s is not written as it was read: %v", name, err)
	}
	return f
}

// testdata/v2.lock never changes either.
func TestFormatTwoStillOpensAndIsWrittenTheSame(t *testing.T) {
	shell := open(t, "v2.lock").Servers["shell"]
	tools, err := shell.Pinned(Paths{{"project", "/home/a"}})
	if err != nil || !slices.Contains(tools["t"], `{"description":"Starts in /home/a.","name":"t"}`) {
		t.Errorf("%v, %v", tools, err)
	}
	if got := shell.ServerImage.String(); got != "mcp-box-shell of version 0.2.0" {
		t.Error(got)
	}
}

func TestANewerFormatAloneIsNoDifference(t *testing.T) {
	old, next := open(t, "v1.lock"), open(t, "v1.lock")
	next.Version = Format
	if diff := Diff(old, next); diff != "" {
		t.Error(diff)
	}
	delete(next.Servers, "remote")
	if diff := Diff(old, next); !strings.Contains(diff, `+  "version": 2`) {
		t.Error(diff)
	}
}

func TestAVersionCanOnlyBeATag(t *testing.T) {
	for image, valid := range map[Image]bool{
		{Name: "n", Version: "0.2.0"}: true, {Name: "n", Version: "1.0.0-rc.1"}: true,
		{Name: "n"}: false, {Version: "0.2.0"}: false, {Name: "n", Version: "latest"}: false,
		{Name: "n", Version: "0.2.0@sha256:1"}: false, {Name: "n", Version: "0.2.0/other"}: false,
		{Name: "n", Version: "0.2.0", ID: "sha256:1"}: false, {Name: "n", Version: "0.2.0", Ref: "a@sha256:1"}: false,
	} {
		for format, want := range map[int]bool{1: false, 2: valid} {
			text := (&File{format, map[string]Server{"s": {Image: image}}}).Bytes()
			if _, err := Parse("lock", text); (err == nil) != want {
				t.Errorf("%#v in version %d: %v", image, format, err)
			}
		}
	}
}

func TestVersionsAreComparedAsNumbers(t *testing.T) {
	for version, newer := range map[string]bool{"0.10.0": true, "1.0.0": true, "0.9.1": false, "0.9.0": false} {
		if (Image{Version: version}).IsNewerThan("0.9.1") != newer {
			t.Errorf("%s is newer: want %v", version, newer)
		}
	}
}

func TestAMachinesPathsStayOutOfTheLock(t *testing.T) {
	here := Paths{{"project", "/work"}, {"script", "/work"}, {"mount-1", `/work/a "b" <c>`}}
	for text, want := range map[string]string{
		`in /work.`:                     `in ${mcp-box:project}.`,
		`/work /work/x`:                 `${mcp-box:project} ${mcp-box:project}/x`,
		`a\n/work\nfile:///work`:        `a\n${mcp-box:project}\nfile://${mcp-box:project}`,
		`/work/a \"b\" <c>`:             `${mcp-box:mount-1}`,
		`/workspace /my/work /work.old`: `/workspace /my/work /work.old`,
		`${mcp-box:project} as written`: `${mcp-box:project} as written`,
	} {
		var s Server
		definition := `{"description":"` + text + `"}`
		s.SetTools(map[string]string{"t": definition}, nil, here)
		if got := string(s.Tools["t"]); got != `{"description":"`+want+`"}` {
			t.Errorf("%s is locked as %s", text, got)
		}
		if passes, err := s.Pinned(here); err != nil || !slices.Contains(passes["t"], definition) {
			t.Errorf("%s does not pass its own lock: %v, %v", text, passes, err)
		}
		elsewhere, _ := s.Pinned(Paths{{"project", "/other"}})
		if text != want && slices.Contains(elsewhere["t"], definition) {
			t.Errorf("%s passes where it is no path of the server's", text)
		}
	}
}

func TestDamagedLocksAreRefused(t *testing.T) {
	for text, want := range map[string]string{
		"": "damaged", "{}": "no version", "<<<<<<< ours": "damaged", `{"version":3,"servers":[]}`: "upgrade",
		`{"version":1,"servers":{"a":{}}}`: "not pinned", `{"version":1,"servers":{"a":{"image":{"ref":"a:latest"}}}}`: "not pinned",
		`{"version":1,"servers":{"a":{"image":{"ref":"a:latest","id":"sha256:1"}}}}`: "not pinned",
	} {
		if _, err := Parse("lock", []byte(text)); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%q: %v", text, err)
		}
	}
}
