package bundled

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"

	mcpbox "github.com/lowcache/mcp-box"
	"github.com/lowcache/mcp-box/launcher/internal/config/lock"
	"github.com/lowcache/mcp-box/launcher/internal/core/admit"
	"github.com/lowcache/mcp-box/launcher/internal/source"
	"github.com/lowcache/mcp-box/launcher/internal/source/oci"
)

// laxEngine has one image, and like Podman finds it by a digest alone or by the end of a name.
type laxEngine struct {
	source.Engine
	image admit.Image
}

func (laxEngine) Address() string { return "lax" }

func (e laxEngine) Images(context.Context) ([]admit.Image, error) { return []admit.Image{e.image}, nil }

func (e laxEngine) Image(_ context.Context, ref string) (admit.Image, error) {
	end := ref[strings.Index(ref, "@")+1:]
	names := slices.Concat(e.image.Tags, e.image.Digests, []string{e.image.ID})
	if slices.ContainsFunc(names, func(name string) bool { return strings.HasSuffix(name, end) }) {
		return e.image, nil
	}
	return admit.Image{}, source.ErrNoImage
}

func engineWith(t *testing.T, name, version string) source.Env {
	t.Setenv("XDG_STATE_HOME", t.TempDir())
	t.Setenv("MCP_BOX_REGISTRY", "mirror.test/x")
	image := admit.Image{ID: "sha256:1", Labels: map[string]string{oci.VersionLabel: version}}
	if strings.Contains(name, "@") {
		image.Digests = []string{name}
	} else {
		image.Tags = []string{name}
	}
	return source.Env{Engine: laxEngine{image: image}}
}

func TestOnlyTheEnginesNamesMakeAnImageOurs(t *testing.T) {
	digest := "@sha256:" + strings.Repeat("a", 64)
	for name, ours := range map[string]bool{
		"mcp-box-fetch:0.0.9": true, "mcp-box-fetch:hash": true, "localhost/mcp-box-fetch:hash": true,
		"ghcr.io/lowcache/mcp-box-fetch" + digest: true, "mirror.test/x/mcp-box-fetch:0.0.9": true,
		"mcp-box-shell:0.0.9": false, "mcp-box-nix:hash": false, "other/mcp-box-fetch:0.0.9": false,
		"ghcr.io/other/mcp-box-fetch" + digest: false, "localhost/mcp-box-fetch" + digest: false,
		"<none>:<none>": false,
	} {
		env := engineWith(t, name, "0.0.9")
		resolve := func(pin lock.Image) (*source.Resolved, error) {
			return Image{"fetch"}.Resolve(t.Context(), env, source.Request{Pin: lock.Pin{Image: pin}})
		}
		pins := []lock.Image{{ID: "sha256:1"}}
		if strings.HasSuffix(name, digest) {
			pins = append(pins, lock.Image{Ref: "ghcr.io/lowcache/mcp-box-fetch" + digest})
		}
		for _, pin := range pins {
			if resolved, err := resolve(pin); err != nil || resolved.Bundled != ours {
				t.Errorf("%s, pinned as %s: %+v, %v", name, pin, resolved, err)
			}
		}
		resolved, err := resolve(lock.Image{Name: "mcp-box-fetch", Version: "0.0.9"})
		if ours && (err != nil || !resolved.Bundled) || !ours && !strings.Contains(fmt.Sprint(err), "engine lacks") {
			t.Errorf("%s, pinned by version: %+v, %v", name, resolved, err)
		}
	}
}

func TestAnotherRegistrysImageIsNeverThisVersions(t *testing.T) {
	for prefix, found := range map[string]bool{"localhost/": true, "other.test/": false} {
		env := engineWith(t, prefix+"mcp-box-fetch:"+mcpbox.Version(), mcpbox.Version())
		if _, err := (Image{"fetch"}).Local(t.Context(), env); (err == nil) != found {
			t.Errorf("under %s: %v", prefix, err)
		}
	}
}

func TestALockCannotSwapOneBundledImageForAnother(t *testing.T) {
	env := engineWith(t, "mcp-box-fetch:0.0.9", "0.0.9")
	request := source.Request{Pin: lock.Pin{Image: lock.Image{Name: "mcp-box-fetch", Version: "0.0.9"}}}
	for _, from := range []source.Source{Image{"shell"}, oci.Registry{Ref: "other.test/a"}} {
		if _, err := from.Resolve(t.Context(), env, request); !strings.Contains(fmt.Sprint(err), "is no image of") {
			t.Errorf("%s: %v", from, err)
		}
	}
	if _, err := (Image{"fetch"}).Resolve(t.Context(), env, request); err != nil {
		t.Error(err)
	}
}
