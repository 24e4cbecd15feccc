package npm

import (
	"fmt"
	"strings"
	"testing"

	"github.com/lowcache/mcp-box/launcher/internal/config/lock"
)

func parsed(text string) settings {
	s := settings{}
	s.parse(text, func(name string) string { return "value-of-" + name })
	return s
}

func TestOnlyNamedRegistriesAndTheirTokensGoIn(t *testing.T) {
	a, err := parsed(`
# a comment
registry = "https://main.test/npm/" ; another
@team:registry=http://192.0.2.7:4873
//main.test/npm/:_authToken=${TOKEN}
//192.0.2.7:4873/:_auth='c2VjcmV0'
//main.test.evil.test/:_authToken=other-token
//main.test:8443/:_authToken=other-token
ignore-scripts=false
`).access()
	if got := fmt.Sprint(a.hosts); err != nil || got != "[registry-0.invalid=192.0.2.7:4873 main.test:443]" {
		t.Fatalf("%s, %v", got, err)
	}
	var secrets []string
	for _, v := range a.values {
		if v.Secret {
			secrets = append(secrets, v.Text)
		}
	}
	npmrc := a.values[len(a.values)-1].Text
	if fmt.Sprint(secrets) != "[c2VjcmV0 value-of-TOKEN]" || strings.Contains(npmrc, "scripts") || !strings.Contains(npmrc, "//registry-0.invalid:4873/:_auth=${") {
		t.Errorf("secrets %v in\n%s", secrets, npmrc)
	}
	if _, err := parsed("registry=file:///etc").access(); err == nil {
		t.Error("a file URL was accepted")
	}
}

func TestTreeMustPinEveryPackage(t *testing.T) {
	tree := lock.Tree{"": {}, "node_modules/a": {"integrity": "sha512-x"}, "node_modules/a/node_modules/b": {"inBundle": true}}
	if err := checkTree(tree); err != nil {
		t.Error(err)
	}
	if tree["node_modules/c"] = map[string]any{"link": true}; checkTree(tree) == nil {
		t.Error("a package with no hash was accepted")
	}
}

func FuzzSettings(f *testing.F) {
	f.Add("registry=https://a.test/\n//a.test/:_authToken=\"x\\ny\"\nca[]='${A}'")
	f.Fuzz(func(t *testing.T, text string) {
		if a, err := parsed(text).access(); err == nil && strings.Count(a.values[len(a.values)-1].Text, "\n") != len(a.values)-1 {
			t.Errorf("a value became a setting: %v", a.values)
		}
	})
}
