package nix

import (
	"cmp"
	"context"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/lowcache/mcp-box/launcher/internal/core/admit"
)

// An installable is FLAKE[#ATTRIBUTE].
type installable struct{ flake, attribute string }

func parseInstallable(word string) installable {
	flake, attribute, _ := strings.Cut(word, "#")
	return installable{flake, attribute}
}

func (i installable) String() string { return strings.TrimSuffix(i.flake+"#"+i.attribute, "#") }

// isFixed reports whether the flake is named by its commit or by the hash of its contents.
func (i installable) isFixed() bool {
	// Nix checks no rev= of a path or a tarball.
	const forge, name = `^(github|gitlab|sourcehut):[^/?]+/[^/?]+`, `^(flake:)?\w[\w-]*`
	const beforeCommit = `(` + forge + `|` + name + `)/|(` + forge + `[^?]*|` + name + `|^(git|hg)[+:][^?]*)\?(.*&)?rev=`
	return regexp.MustCompile(`(` + beforeCommit + `)[0-9a-f]{40}($|[?&])|[?&]narHash=sha256-`).MatchString(i.flake)
}

// local splits a flake on this machine around its path. For any other, path is empty.
func (i installable) local() (before, path, after string) {
	path, query, hasQuery := strings.Cut(i.flake, "?")
	if hasQuery {
		after = "?" + query
	}
	for _, scheme := range []string{"path:", "git+file://", "git+file:", "tarball+file://", "file://"} {
		if rest, found := strings.CutPrefix(path, scheme); found {
			return scheme, rest, after
		}
	}
	if strings.IndexAny(path, "./~") == 0 {
		return "", path, after
	}
	return "", "", ""
}

// checkLocal keeps a start from building what a sandbox may have written: Nix runs on the host.
func (i installable) checkLocal(h *admit.Host, asked bool) error {
	_, path, _ := i.local()
	if path == "" || asked {
		return nil
	}
	doubt := func(file string) error {
		return fmt.Errorf("a sandbox could have changed %s, which Nix would build on the host; "+
			"review it, and then run mcp-box build with the same server and base", file)
	}
	real, _ := admit.Resolve(path)
	root := admit.RepositoryOf(cmp.Or(real, path)) // all that the flake can import
	for _, each := range []string{path, root} {
		if exposed, err := h.Exposed(each); err != nil || exposed {
			return cmp.Or(err, doubt(each))
		}
	}
	return filepath.WalkDir(root, func(file string, _ fs.DirEntry, _ error) error {
		if exposures, err := h.History.Exposures(file); err != nil || len(exposures) > 0 {
			return cmp.Or(err, doubt(file))
		}
		return nil
	})
}

// describePackage is all that is taken from a package; nix/from-store.nix reads it.
const describePackage = `p: {
  inherit (p) name;
  pname = p.pname or (builtins.parseDrvName p.name).name;
  version = p.version or null;
  meta = builtins.intersectAttrs { description = null; mainProgram = null; } (p.meta or { });
  bin = (if p.outputSpecified or false then p else p.bin or p.out or p).outPath;
  lib = (if p.outputSpecified or false then p else p.lib or p.out or p).outPath;
}`

// build builds the package in pure mode, and describes it in JSON.
func (i installable) build(ctx context.Context) (string, error) {
	which := slices.Concat(overriding("--override-flake"), []string{"--", i.String()})
	found, err := run(ctx, nil, "eval", append([]string{"--apply", describePackage}, which...)...)
	if err != nil {
		return "", err
	}
	built, err := run(ctx, nil, "build", append([]string{"--no-link"}, which...)...)
	if err != nil {
		return "", err
	}
	// A flake can put any text in outPath, and the image is made impurely: /run/current-system would be followed.
	derivation, _ := os.ReadFile(gjson.Get(built, "0.drvPath").Str)
	outputs, _, _ := strings.Cut(string(derivation), "],[")
	for _, claimed := range gjson.GetMany(found, "bin", "lib") {
		isPath := strings.HasPrefix(claimed.Str, "/") && !strings.Contains(claimed.Str, `"`)
		if !isPath || !strings.Contains(outputs+gjson.Get(built, "0.outputs").Raw, `"`+claimed.Str+`"`) {
			return "", fmt.Errorf("it names %q as an output, and its derivation does not", claimed.Str)
		}
	}
	return found, nil
}
