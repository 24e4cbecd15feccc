package spec

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/goccy/go-yaml"
	"github.com/google/jsonschema-go/jsonschema"

	"github.com/lowcache/mcp-box/launcher/internal/core/policy"
)

// everyKey stands for what users have stored as version 1. Keys may be added, never changed.
const everyKey = `version: 1
servers:
  all:
    server: npm:demo
    args: [--port, 8080, 1.10, "a b"]
    exec: true
    workspace: ./my é:ro
    project: ro
    mounts: ["~/docs:/docs"]
    hide: ["**/.env"]
    unsafe-mount: true
    allow-git-write: true
    state: true
    network: public
    allow-hosts: ["*:81"]
    ca-file: ca.pem
    env: {PORT: 010, PASSED: null}
    secrets: {TOKEN: "file:token"}
    secrets-for: ["TOKEN=a.test,query=key"]
    headers: ["X-Key: ${TOKEN}"]
    env-files: [.env]
    profile: dev
    allow-tools: ["read_*"]
    deny-tools: [read_key]
    memory: 1g
    cpus: 0.5
    pids: 99
    user: "5:6"
    runtime: runsc
    install-scripts: true
    base: "nix:./tools#a,nixpkgs#b"
    with: [more@1]
    program: other
    lazy: true
    undo: true
    idle: 10m
  shell:
`

func describe(t *testing.T, text string) string {
	t.Helper()
	servers, err := Parse("/p/mcp-box.yaml", []byte(text))
	if err != nil {
		t.Fatalf("%v in\n%s", err, text)
	}
	var lines []string
	for _, s := range servers {
		lines = append(lines, fmt.Sprint(s.Name, " ", s.Source, " ", s.Args, s.Exec, s.Grants.Flags()))
	}
	return strings.Join(lines, "\n")
}

func TestEveryKey(t *testing.T) {
	t.Setenv("HOME", "/home/me")
	const want = "all npm:demo [--port 8080 1.10 a b] true [--workspace /p/my é:ro --project ro --mount /home/me/docs:/docs --hide **/.env --unsafe-mount --allow-git-write --undo --state " +
		"--network public --allow-host *:81 --ca-file /p/ca.pem --env PORT=010 --env PASSED --secret TOKEN=file:/p/token " +
		"--secret-for TOKEN=a.test,query=key --header X-Key: ${TOKEN} --env-file /p/.env --profile dev " +
		"--allow-tool read_* --deny-tool read_key --memory 1g --cpus 0.5 --pids 99 --user 5:6 --runtime runsc --install-scripts " +
		"--base nix:/p/tools#a,nixpkgs#b --with more@1 --program other --lazy --idle 10m]\nshell shell [] false []"
	for _, saved := range []string{everyKey, "\ufeff" + strings.ReplaceAll(everyKey, "\n", "  \r\n"), "---\n# note\n" + strings.ReplaceAll(everyKey, "\n", " # note\n\n") + "...\n"} {
		if got := describe(t, saved); got != want {
			t.Errorf("got  %s\nwant %s", got, want)
		}
	}
	for _, key := range Keys() {
		if !strings.Contains(everyKey, "    "+key+":") {
			t.Errorf("%s is not tested", key)
		}
	}
}

func TestJSONAndAnchors(t *testing.T) {
	const want = "a shell [/é😀] false [--pids 20]\nb shell [/é😀] false [--pids 30]"
	for _, text := range []string{
		`{"version":1,"servers":{"a":{"server":"shell","args":["\/\u00e9\ud83d\ude00"],"pids":20},"b":{"server":"shell","args":["/é😀"],"pids":30}}}`,
		"// mine\n{\n\t/* all */ \"servers\": {\n\t\t\"a\": {\"server\": \"shell\", \"args\": [\"/é😀\"], \"pids\": 20},\n\t\t\"b\": {\n\t\t\t\"server\": \"shell\", \"args\": [\"/é😀\"], \"pids\": 30\n\t\t}\n\t},\n\t\"version\": 1\n}",
		"version: 1\nservers:\n  a: &base {server: shell, args: [/é😀], pids: 20}\n  b:\n    pids: 30\n    <<: *base",
	} {
		if got := describe(t, text); got != want {
			t.Errorf("got %s from %s", got, text)
		}
	}
}

const head = "version: 1\nservers:\n  a:\n    server: shell\n    "

// The schema can see these mistakes too.
var shapeErrors = map[string]string{
	"servers: {}":                          ":1: the version is missing",
	"version: 2\nfuture: 1":                ":1: this launcher reads version 1, not 2",
	"version: 1\nserver: {}":               `:2: there is no key "server"; did you mean "servers"?`,
	"version: 1\nservers: [shell]":         ":2: servers must be a mapping",
	"version: 1\nservers:\n  ../x: {}":     `:3: "../x" is not a server's name`,
	head + "allow-host: [a.test]":          `:5: there is no key "allow-host"; did you mean "allow-hosts"?`,
	head + "denyTools: [x]":                `did you mean "deny-tools"?`,
	head + "deny-tools: write":             ":5: deny-tools must be a list",
	head + "deny-tools:":                   ":5: deny-tools must be a list",
	head + "allow-tools: []":               ":5: an empty allow-tools would allow every tool",
	head + "state: yes":                    ":5: state must be true or false",
	head + "workspace: 5":                  ":5: workspace must be a string",
	head + "workspace: ~":                  ":5: workspace has no value",
	head + "env: [A=b]":                    ":5: env must be a mapping",
	head + "network: host":                 ":5: the host's network is never shared",
	head + "profile: devel":                `:5: there is no profile "devel"`,
	head + "pids: 20\n    secrets: {K: v}": ":6: a secret needs a source",
}

func TestErrorsGiveFileLineAndFix(t *testing.T) {
	bomb := "version: 1\nservers:\n  a0: &a0 {server: shell}\n"
	for i := 1; i < 30; i++ {
		bomb += fmt.Sprintf("  a%d: &a%[1]d {<<: [*a%d, *a%[2]d, *a%[2]d]}\n", i, i-1)
	}
	cases := map[string]string{
		"":                                 ":1: the file is empty",
		"```yaml\nversion: 1\n```":         "Markdown fence",
		"version:\u00a01\nservers: {}":     "no-break spaces",
		head + "server: fetch":             `:5: "server" is a duplicate of the key on line 4`,
		head + "pids: 20\n  a: {}":         `:6: "a" is a duplicate of the key on line 3`,
		`{"version":1,"version":1}`:        "duplicate",
		"version: 1\nservers:\n  shel:":    `:3: server: there is no server "shel"; did you mean "shell"?`,
		head + "workspace: a/../../b":      ":5: a/../../b is outside the spec's folder",
		head + "allow-hosts: [*.a.test]":   ":5: *.a.test names no anchor",
		head + "args: [a\n":                "check the indentation",
		head + "pids: 20\n---\nversion: 1": ":7: a second document",
		"a: " + strings.Repeat("[", 1e5):   "nested more than 32 deep",
		strings.Repeat("- ", 1e4):          "nested more than 32 deep",
		"version: 1\nservers: &s {<<: *s}": "must be a mapping",
		bomb:                               "aliases expand",
	}
	for _, all := range []map[string]string{cases, shapeErrors} {
		for text, want := range all {
			if _, err := Parse("/p/f.yaml", []byte(text)); !strings.HasPrefix(fmt.Sprint(err), "/p/f.yaml:") || !strings.Contains(err.Error(), want) {
				t.Errorf("%.80q: got %.300v, want %q", text, err, want)
			}
		}
	}
}

type node = map[string]any

// schema is made from the same fields that the parser and the flags read.
func schema() node {
	text, scalar := node{"type": "string", "minLength": 1}, []string{"string", "number", "boolean"}
	keys := node{
		"server": node{"type": "string", "description": "A bundled name, image:REF, archive:FILE or npm:PACKAGE[@VERSION]. The default is the entry's name."},
		"args":   node{"type": "array", "items": node{"type": scalar}, "description": "The server's arguments."},
		"exec":   node{"type": "boolean", "description": "Run args as the server, instead of the image's entrypoint."},
	}
	var profiles []string
	for _, p := range policy.Profiles() {
		profiles = append(profiles, p.Name)
	}
	for field := range reflect.TypeFor[policy.Grants]().Fields() {
		key := field.Tag.Get("key")
		n := map[reflect.Kind]node{
			reflect.Bool: {"type": "boolean"}, reflect.String: {"type": "string", "minLength": 1}, reflect.Slice: {"type": "array", "items": text},
		}[field.Type.Kind()]
		switch key {
		case "memory", "cpus", "pids", "user":
			n["type"] = scalar[:2]
		case "network":
			n = node{"enum": []policy.Network{policy.None, policy.Public, policy.Bridge}}
		case "profile":
			n = node{"enum": profiles}
		case "allow-tools":
			n["minItems"] = 1
		case "env":
			n = node{"type": "object", "additionalProperties": node{"type": append(scalar, "null")}}
		case "secrets":
			n = node{"type": "object", "additionalProperties": node{"type": "string", "pattern": "^(env|file|cmd):."}}
		}
		n["description"], keys[key] = field.Tag.Get("help"), n
	}
	return node{
		"$schema": "http://json-schema.org/draft-07/schema#", "title": "mcp-box.yaml", "type": "object", "required": []string{"version"}, "additionalProperties": false,
		"properties": node{
			"$schema": node{"type": "string"},
			"version": node{"const": Format},
			"servers": node{
				"type": []string{"object", "null"}, "propertyNames": node{"pattern": "^[A-Za-z0-9][A-Za-z0-9_.-]{0,63}$"},
				"additionalProperties": node{"type": []string{"object", "null"}, "additionalProperties": false, "properties": keys},
			},
		},
	}
}

func TestSchemaIsCurrentAndAgreesWithTheParser(t *testing.T) {
	const path = "../../../../docs/mcp-box.schema.json"
	want, _ := json.MarshalIndent(schema(), "", "  ")
	if want = append(want, '\n'); os.Getenv("MCP_BOX_UPDATE") != "" {
		_ = os.WriteFile(path, want, 0o644)
	}
	shipped, _ := os.ReadFile(path)
	if string(shipped) != string(want) {
		t.Fatal("the schema is stale; run make docs")
	}
	var s jsonschema.Schema
	if err := json.Unmarshal(shipped, &s); err != nil {
		t.Fatal(err)
	}
	validator, err := s.Resolve(nil)
	if err != nil {
		t.Fatal(err)
	}
	validate := func(text string) error {
		var value any
		asJSON, err := yaml.YAMLToJSON([]byte(text))
		if err != nil || json.Unmarshal(asJSON, &value) != nil {
			t.Fatalf("%q: %v", text, err)
		}
		return validator.Validate(value)
	}
	if err := validate(everyKey); err != nil {
		t.Error(err)
	}
	for text := range shapeErrors {
		if validate(text) == nil {
			t.Errorf("the schema accepts %q", text)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add(everyKey)
	f.Add("version: 1\nservers:\n  a: &b {server: !!str shell}\n  ? c\n  : {<<: *b, args: [|\n x]}")
	f.Fuzz(func(t *testing.T, text string) {
		servers, err := Parse("/p/f", []byte(text))
		if err != nil {
			return
		}
		for _, s := range servers {
			if _, _, err := policy.Resolve(policy.Request{Spec: s.Grants}); err != nil || !ValidName(s.Name) {
				t.Errorf("accepted %+v: %v", s, err)
			}
		}
	})
}

func BenchmarkParse(b *testing.B) {
	for _, n := range []int{100, 1000} {
		text := "version: 1\nservers:\n"
		for i := range n {
			text += fmt.Sprintf("  s%d:\n    server: sqlite\n    workspace: ./d%[1]d\n    allow-hosts: [a.test]\n", i)
		}
		b.Run(fmt.Sprint(n), func(b *testing.B) {
			for b.Loop() {
				_, _ = Parse("/p/f", []byte(text))
			}
		})
	}
}

func TestABareNameIsLookedForOnlyWithinItsProject(t *testing.T) {
	top := t.TempDir()
	for _, dir := range []string{"src/deep", "clone/.git", "clone/src", "open/src"} {
		if err := os.MkdirAll(top+"/"+dir, 0o755); err != nil {
			t.Fatal(err)
		}
	}
	if err := errors.Join(os.WriteFile(InProject(top), nil, 0o600), os.Chmod(top+"/open", 0o777)); err != nil {
		t.Fatal(err)
	}
	for from, want := range map[string]string{"src/deep": "", "clone/src": "clone/src", "open/src": "open/src"} {
		if got := Nearest("mcp-box.yaml", top+"/"+from); got != filepath.Join(top, want, "mcp-box.yaml") {
			t.Errorf("from %s: got %s", from, got)
		}
	}
	if got := Nearest("./mcp-box.yaml", top+"/src"); got != top+"/src/mcp-box.yaml" {
		t.Errorf("a path was looked for above: %s", got)
	}
}
