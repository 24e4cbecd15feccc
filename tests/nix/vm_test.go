package nix_test

import (
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// The VM tests run under `nix flake check`. This catches what can be caught without KVM.
func TestVMScriptsCompile(t *testing.T) {
	needLib(t)
	if _, err := exec.LookPath("python3"); err != nil {
		skip(t, "python3 is not installed")
	}
	tests := decode[map[string]struct {
		Script string
		Nodes  []string
	}](t, must(t, onModules(`import (root + "/tests/nix/testdata/vm.nix") { inherit pkgs lib; }`, "eval", "--json")))
	if files, _ := filepath.Glob("../nixos/vm/*.nix"); len(tests) != len(files) || len(files) == 0 {
		t.Fatalf("%d tests from %v", len(tests), files)
	}

	// Running the script against mock machines also finds undefined names.
	const driver = `
import sys
from unittest.mock import MagicMock
names = {name: MagicMock() for name in ["subtest", "start_all", *sys.argv[1:]]}
exec(compile(sys.stdin.read(), "testScript", "exec", optimize=1), names)
print(names["machine"].succeed.call_args)
`
	for name, test := range tests {
		python := exec.Command("python3", append([]string{"-c", driver}, test.Nodes...)...)
		python.Stdin = strings.NewReader(test.Script)
		if last := must(t, python); !strings.Contains(last, "mcp-box-e2e") {
			t.Errorf("%s ends with %s, not with the suite", name, last)
		}
	}
}

// The suite is built from a list of files, which must have all that it imports or embeds.
func TestTheSuiteOfTheVMTestsHasItsFiles(t *testing.T) {
	source := decode[string](t, must(t, onExpr(
		`"${(import (/. + "`+flakeSource(t)+`/tests/nixos/suite.nix") { pkgs = pkgs // { buildGoModule = given: given; }; }).src}"`,
		"eval", "--json")))
	must(t, exec.Command("go", "-C", source, "list", "-deps", "-test", "./tests/e2e"))
}
