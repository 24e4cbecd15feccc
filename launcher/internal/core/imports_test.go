package core

import (
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

const module = "github.com/lowcache/mcp-box"

// imports lists all that the packages matching pattern import, directly or not, outside the standard library.
func imports(t *testing.T, pattern string) []string {
	t.Helper()
	out, err := exec.Command("go", "list", "-deps", "-f", "{{if not .Standard}}{{.ImportPath}}{{end}}", pattern).Output()
	if err != nil || len(out) == 0 {
		t.Fatalf("go list: %v", err)
	}
	return strings.Fields(string(out))
}

func TestCoreImportsOnlyItselfAndAFewLibraries(t *testing.T) {
	allowed := []string{
		module + "/launcher/internal/core", module + "/internal/netaddr",
		"github.com/bmatcuk/doublestar", "github.com/hashicorp/yamux", "github.com/kballard/go-shellquote",
		"github.com/moby/sys/mountinfo", "github.com/sirupsen/logrus", "github.com/tidwall/", "golang.org/x/",
	}
	for _, path := range imports(t, "./...") {
		if !slices.ContainsFunc(allowed, func(prefix string) bool { return strings.HasPrefix(path, prefix) }) {
			t.Errorf("core imports %s", path)
		}
	}
}

func TestOtherGroupsKeepTheirDistance(t *testing.T) {
	for pattern, forbidden := range map[string][]string{
		"../config/...":        {"/internal/backend/", "github.com/docker/"},
		"../session/...":       {"/internal/backend/", "/internal/source", "/internal/front/"},
		"../../../servers/...": {module + "/launcher"},
	} {
		for _, path := range imports(t, pattern) {
			if slices.ContainsFunc(forbidden, func(part string) bool { return strings.Contains(path, part) }) {
				t.Errorf("%s imports %s", pattern, path)
			}
		}
	}
}

func TestCoreLeavesTheProcessAlone(t *testing.T) {
	forbidden := regexp.MustCompile(`^(os\.(Getenv|LookupEnv|Environ|ExpandEnv|Setenv|Stdin|Stdout|Stderr|Args|Exit|Getwd|` +
		`User\w+Dir|TempDir)|(syscall|unix)\.(Getenv|Environ)|filepath\.Abs|fmt\.Print\w*|(exec|signal|log)\.[A-Z]\w+|` +
		`logrus\.(New|Info|Warn|Error|Print)f?|\w+\.\w*FromEnvironment)$`)
	files, _ := filepath.Glob("*/*.go")
	files = slices.DeleteFunc(files, func(file string) bool { return strings.HasSuffix(file, "_test.go") })
	if len(files) == 0 {
		t.Fatal("no source was found")
	}
	for _, file := range files {
		syntax, err := parser.ParseFile(token.NewFileSet(), file, nil, 0)
		if err != nil {
			t.Fatal(err)
		}
		for node := range ast.Preorder(syntax) {
			if selector, ok := node.(*ast.SelectorExpr); ok && forbidden.MatchString(types.ExprString(selector)) {
				t.Errorf("%s uses %s", file, types.ExprString(selector))
			}
		}
	}
}
