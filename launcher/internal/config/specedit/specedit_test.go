package specedit

import (
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/lowcache/mcp-box/launcher/internal/config/spec"
	"github.com/lowcache/mcp-box/launcher/internal/core/policy"
)

func TestMain(m *testing.M) {
	_, _ = flag.Set("rapid.seed", "1"), flag.Set("rapid.nofailfile", "true")
	os.Exit(m.Run())
}

func TestAnyTextSurvivesTheSpec(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		text := rapid.OneOf(rapid.String(), rapid.StringMatching(`[-a1 :#&*!|>'"%@{}\[\],\\\n\t~]{0,6}`))
		s := Entry{Name: rapid.SampledFrom([]string{"a", "1.10", "null", "No"}).Draw(t, "name"), Server: "npm:a", Args: rapid.SliceOf(text).Draw(t, "args")}
		s.Grants.Env = []string{"true=" + text.Draw(t, "value"), "B"}
		inJSON := `{"version": 1, "servers": {` + flow([]Entry{s}) + "}}"
		if !json.Valid([]byte(inJSON)) {
			t.Fatalf("not JSON: %s", inJSON)
		}
		for _, spelt := range []string{Text(s), inJSON} {
			got, err := spec.Parse("/spec", []byte(spelt))
			if err != nil || got[0].Name != s.Name || !slices.Equal(got[0].Args, s.Args) || !slices.Equal(got[0].Grants.Env, s.Grants.Env) {
				t.Fatalf("read %+v, %v from\n%s", got, err, spelt)
			}
		}
	})
}

func editOf(t interface{ Fatal(...any) }, text string) *Edit {
	servers, err := spec.Parse("/p/mcp-box.yaml", []byte(text))
	if err != nil {
		t.Fatal(err)
	}
	return &Edit{Path: "/p/mcp-box.yaml", Servers: servers, text: text}
}

// Each has the server a, with the hosts one and two, a variable A and a memory limit, and every comment says "why".
var layouts = []string{
	"# why\nversion: 1\nservers:\n  a: # why\n    server: shell\n    allow-hosts:\n      # why\n      - one.test\n      - two.test\n    env:\n      A: é\n    memory: 1g # why\n\n  # why\n  shell:\n",
	"servers:\n    shell: ~\n    a:\n        allow-hosts:\n        - 'one.test'\n        - \"two.test\"\n        memory: '1g'\n        env: {A: 'é, }'} # why\n        server: shell\n# why\nversion: 1",
	"version: 1\nservers: {a: {env: {\"A\": \"é\\\"\"}, server: shell, allow-hosts: [\"one.test\", two.test], memory: 1g}, shell: {}} # why\n",
	"version: 1\nservers:\n  shell: {}\n  a:\n    server: shell\n    memory: 1g\n    env: {A: }\n    allow-hosts: [ # why\n      one.test,\n      two.test,\n    ]\n",
	"{ // why, é\n  \"version\": 1,\n  \"servers\": {\n    \"a\": {\n      \"server\": \"shell\", /* why */\n      \"allow-hosts\": [\"one.test\", \"two.test\"],\n      \"env\": {\"A\": null},\n      \"memory\": \"1g\"\n    },\n    \"shell\": null\n  }\n}\n",
	"version: 1\nservers:\n  shell:\n  b: {server: shell, allow-hosts: &hosts [one.test, two.test]} # why\n  a:\n    server: shell\n    allow-hosts: *hosts\n    env: {A: b}\n    memory: 1g\n",
}

func TestAnyChangeOfGrantsKeepsTheComments(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		text := rapid.SampledFrom(layouts).Draw(t, "layout")
		e := editOf(t, text)
		for step := range rapid.IntRange(1, 3).Draw(t, "steps") {
			name := rapid.SampledFrom([]string{"a", "a", "shell"}).Draw(t, "server")
			g := e.Servers[slices.IndexFunc(e.Servers, func(s spec.Server) bool { return s.Name == name })].WrittenGrants
			change := func(list []string, added string) []string {
				list = slices.DeleteFunc(slices.Clone(list), func(string) bool { return rapid.IntRange(0, 2).Draw(t, "drop") == 0 })
				return append(list, slices.Repeat([]string{added}, rapid.IntRange(0, 1).Draw(t, "add"))...)
			}
			g.AllowHosts, g.Env = change(g.AllowHosts, fmt.Sprint("*.new.test:8", step)), change(g.Env, fmt.Sprint("B", step, "=é: #"))
			g.State = rapid.Bool().Draw(t, "state")
			if name == "a" {
				g.Memory = rapid.SampledFrom([]string{"1g", "64m"}).Draw(t, "memory")
			}
			if err := e.SetGrants(name, g); err != nil {
				t.Fatalf("%v: %v in\n%s", g.Flags(), err, e.text)
			}
		}
		if strings.Count(e.text, "why") != strings.Count(text, "why") {
			t.Fatalf("a comment was lost:\n%s", e.text)
		}
	})
}

func TestRemovingEveryServerLeavesASpec(t *testing.T) {
	for _, text := range layouts {
		e := editOf(t, text)
		for _, name := range []string{"a", "shell"} {
			if err := e.Remove(name); err != nil {
				t.Errorf("%s: %v in\n%s", name, err, e.text)
			}
		}
		if err := e.Add(Entry{Name: "c", Server: "shell"}); err != nil {
			t.Errorf("%v in\n%s", err, e.text)
		}
	}
}

func TestAChangeThatWouldReachAnotherServerIsRefused(t *testing.T) {
	const text = "version: 1\nservers:\n  shell: &common\n    allow-hosts: [one.test]\n  sqlite: {<<: *common}\n"
	e := editOf(t, text)
	if err := e.SetGrants("shell", policy.Grants{AllowHosts: []string{"one.test", "two.test"}}); !errors.Is(err, errLayout) || e.text != text {
		t.Errorf("got %v and\n%s", err, e.text)
	}
	if err := e.SetGrants("sqlite", policy.Grants{AllowHosts: []string{"one.test", "two.test"}}); err != nil {
		t.Error(err)
	}
}

// Whatever the layout, an edit says what was meant or is refused.
func FuzzEdit(f *testing.F) {
	for _, text := range layouts {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		servers, err := spec.Parse("/p/mcp-box.yaml", []byte(text))
		if err != nil || len(servers) == 0 {
			return
		}
		e := editOf(t, text)
		_ = e.SetGrants(servers[0].Name, policy.Grants{AllowHosts: []string{"two.test", "new.test"}, Memory: "2g"})
		if e.Remove(servers[0].Name) == nil && len(editOf(t, e.text).Servers) != len(servers)-1 {
			t.Errorf("the wrong servers are left in\n%s", e.text)
		}
	})
}
