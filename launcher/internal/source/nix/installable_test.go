package nix

import (
	"strings"
	"testing"
)

func TestOnlyACommitOrAHashFixesAFlake(t *testing.T) {
	for list, fixed := range map[string]bool{
		"github:o/r/COMMIT#a": true, "nixpkgs/COMMIT#a": true, "git+https://a.test/r?ref=main&rev=COMMIT": true,
		"path:/a?narHash=sha256-AAAA#a": true, "nixpkgs/COMMIT#a,github:o/r/COMMIT?dir=d": true,
		"path:/a?rev=COMMIT": false, "https://a.test/a.tar?rev=COMMIT": false, "github:o/r?rev=COMMIT": true,
		"nixpkgs#a": false, "github:o/r/main#a": false, "github:o/COMMIT": false, "./COMMIT": false,
		"git+https://a.test/r?ref=COMMIT": false, "https://a.test/COMMIT": false, "nixpkgs/COMMIT#a,nixpkgs#b": false,
	} {
		if (Packages{strings.ReplaceAll(list, "COMMIT", strings.Repeat("a", 40)), true}).isFixed() != fixed {
			t.Errorf("%s is fixed: want %v", list, fixed)
		}
	}
}
