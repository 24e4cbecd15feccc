package bundled

import (
	"strings"
	"testing"

	mcpbox "github.com/lowcache/mcp-box"
)

func TestEveryServerIsDescribed(t *testing.T) {
	for _, name := range ServerNames() {
		if d := (Image{name}).Describe(); d.Purpose == "" || len(d.Utilities) == 0 {
			t.Errorf("%s: %+v", name, d)
		}
	}
	if (Image{"fetch"}).Describe().Network != "public" || strings.Join((Image{"sqlite"}).Describe().ConfigArgs, " ") != "--db /workspace/db.sqlite" {
		t.Error((Image{"fetch"}).Describe(), (Image{"sqlite"}).Describe())
	}
}

func TestLocalNameFollowsTheBuild(t *testing.T) {
	t.Setenv("MCP_BOX_FLAKE", "")
	t.Setenv("MCP_BOX_REGISTRY", "mirror.test/x/")
	t.Cleanup(func() { mcpbox.ImageTags, mcpbox.ImageDigests = "", "" })
	plain := localName("shell")
	mcpbox.ImageTags = "guest=g,shell=hash"
	nix := localName("shell")
	mcpbox.ImageDigests = "shell=sha256:1"
	if plain != "mcp-box-shell:"+mcpbox.Version() || nix != "mcp-box-shell:hash" || localName("shell") != "mirror.test/x/mcp-box-shell@sha256:1" {
		t.Error(plain, nix, localName("shell"))
	}
}
