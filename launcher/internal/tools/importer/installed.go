package importer

import (
	"bytes"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/lowcache/mcp-box/launcher/internal/source/trees"
	"github.com/lowcache/mcp-box/launcher/internal/state"
)

// A distribution is a Python package that is installed on this machine. Its files are read, and none is run.
type distribution struct {
	name, version string
	origin        string // where it came from, if not from an index
}

// providerOf finds the package beside an interpreter that has a top-level module, or a file such as bin/NAME.
func providerOf(interpreter, name string) (distribution, bool) {
	if !filepath.IsAbs(interpreter) {
		return distribution{}, false
	}
	listed := regexp.MustCompile(`(?m)^(\.\./)*` + regexp.QuoteMeta(name) + `(/|\.py,|,)`)
	prefixes := []string{filepath.Dir(filepath.Dir(interpreter))}
	if !exists(prefixes[0] + "/pyvenv.cfg") {
		prefixes = append(prefixes, state.Home()+"/.local", "/usr/local")
	}
	for _, prefix := range prefixes {
		infos, _ := fs.Glob(os.DirFS(prefix), "lib/python*/*-packages/*.dist-info")
		for _, info := range infos {
			if record, _ := trees.ReadFile(prefix, info+"/RECORD"); listed.Match(record) {
				name, version, _ := strings.Cut(strings.TrimSuffix(filepath.Base(info), ".dist-info"), "-")
				direct, _ := trees.ReadFile(prefix, info+"/direct_url.json")
				return distribution{strings.ReplaceAll(name, "_", "-"), version, gjson.GetBytes(direct, "url").Str}, true
			}
		}
	}
	return distribution{}, false
}

// distribution converts an installed package, at the version that it has.
func (c *conversion) distribution(d distribution, args []string) error {
	if u, err := url.Parse(d.origin); err == nil && u.Scheme == "file" {
		return c.script(u.Path+"/pyproject.toml", args)
	} else if d.origin != "" {
		return fmt.Errorf("its package %s was installed from a URL; name that with uvx --from", d.name)
	}
	if err := c.choose("pypi:" + d.name + "@" + d.version); err != nil {
		return err
	}
	return c.finish(args)
}

// withImports gives a script that declares no dependencies the packages that it imports, as its interpreter has them.
func (c *conversion) withImports(interpreter, script string) {
	text, _ := trees.ReadFile(filepath.Dir(script), filepath.Base(script))
	if bytes.Contains(text, []byte("# /// script")) || c.Grants.With != nil {
		return
	}
	for dir := filepath.Dir(script); dir != "/" && dir != state.Home(); dir = filepath.Dir(dir) {
		if exists(dir+"/pyproject.toml") || exists(dir+"/requirements.txt") {
			return
		} else if exists(dir + "/.git") {
			break
		}
	}
	for _, found := range regexp.MustCompile(`(?m)^[ \t]*(?:from|import) +(\w+)`).FindAllSubmatch(text, 100) {
		module, wanted := string(found[1]), ""
		if d, installed := providerOf(interpreter, module); installed && d.origin == "" {
			wanted = d.name + "@" + d.version
		} else if module == "mcp" || module == "fastmcp" {
			wanted = module
		}
		if wanted != "" && !slices.Contains(c.Grants.With, wanted) && !exists(filepath.Dir(script)+"/"+module+".py") {
			c.Grants.With = append(c.Grants.With, wanted)
		}
	}
}
