package importer

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"
	"github.com/tidwall/gjson"

	"github.com/lowcache/mcp-box/launcher/internal/config/catalog"
	"github.com/lowcache/mcp-box/launcher/internal/core/safetext"
	"github.com/lowcache/mcp-box/launcher/internal/source/trees"
	"github.com/lowcache/mcp-box/launcher/internal/state"
)

var javaScriptRunners = []string{"node", "nodejs", "tsx", "ts-node", "ts-node-esm", "vite-node", "bun", "deno"}

// script converts a file of this machine.
func (c *conversion) script(text string, args []string) error {
	path, err := c.neededPath(text, "its script")
	if err == nil {
		err = c.choose("script:" + path)
	}
	if err != nil {
		return err
	}
	return c.finish(args)
}

var nodeOptions = flagsOf(`--env-file= --env-file-if-exists= --import= --loader= --experimental-loader= -r= --require=
	--max-old-space-size= --disable-warning= --cwd= --tsconfig= --no-warnings --no-deprecation --enable-source-maps
	--experimental-strip-types --experimental-transform-types --experimental-modules --experimental-sqlite
	--experimental-specifier-resolution= --use-system-ca --esm --transpile-only -T --silent --bun --quiet -q -A --allow-all
	--allow-net --allow-read --allow-write --allow-env --allow-run --allow-sys --allow-ffi --no-check --no-lock`)

// javaScript converts what node, or a program like it, is told to run.
func (c *conversion) javaScript(runner string, words []string, depth int) (err error) {
	take := func(flag, value string) (err error) {
		switch isTypeScript := strings.Contains(value, "tsx") || strings.Contains(value, "ts-node"); flag {
		case "--env-file":
			return c.envFile(value)
		case "--cwd":
			c.dir, err = c.hostPath(value, "its working folder")
		case "--import", "--loader", "--experimental-loader", "-r", "--require":
			if value == "dotenv/config" && exists(c.dir+"/.env") {
				return c.envFile(".env")
			} else if !isTypeScript && value != "dotenv/config" {
				return errors.New("it loads other code first, with " + flag + "; import that in the script instead")
			}
		}
		return err
	}
	if words, err = options(words, nodeOptions, take); err == nil && len(words) > 1 && words[0] == "run" {
		words, err = options(words[1:], nodeOptions, take)
	}
	if err != nil {
		return err
	} else if len(words) == 0 {
		return fmt.Errorf("it gives %s no file to run", runner)
	}
	path, unknown := c.hostPath(words[0], "its script")
	switch {
	case strings.HasPrefix(words[0], "npm:"):
		return c.npx(append([]string{words[0][len("npm:"):]}, words[1:]...), false, depth)
	case strings.HasPrefix(words[0], "jsr:") || strings.Contains(words[0], "://"):
		return errors.New("its code comes from a URL; download it, and name the file")
	case unknown != nil:
		return unknown
	case runner == "bun" && !strings.ContainsAny(words[0], "/."):
		return c.packageScript(words, depth)
	case strings.Contains(path, "/node_modules/"):
		return c.installedPackage(path, "", words[1:])
	}
	path = nodeEntry(path)
	text, _ := trees.ReadFile(filepath.Dir(path), filepath.Base(path))
	needsBun := runner == "bun" && regexp.MustCompile(`\bBun\.|["']bun[:"']`).Match(text)
	if runner != "deno" && !needsBun {
		return c.script(path, words[1:])
	}
	c.Grants.Program, c.Grants.Base = runner, map[string]string{"deno": "image:denoland/deno", "bun": "image:oven/bun"}[runner]
	c.Args = map[string][]string{"deno": {"run", "-A", c.inside(path)}, "bun": {c.inside(path)}}[runner]
	return c.script(path, words[1:])
}

// A nodePackage is a package.json.
type nodePackage struct {
	Version, Main string
	Bin           any
	Scripts       map[string]string
}

func readPackage(dir string) (p nodePackage) {
	data, _ := trees.ReadFile(dir, "package.json")
	data, _ = safetext.Decode(data)
	_ = json.Unmarshal(data, &p) // what cannot be read is taken as absent
	return p
}

// nodeEntry returns the file that node runs for a folder, or for a name without its ending.
func nodeEntry(path string) string {
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		path = filepath.Join(path, cmp.Or(readPackage(path).Main, "index.js"))
	}
	if !exists(path) && exists(path+".js") {
		return path + ".js"
	}
	return path
}

// packageFolder converts npx of a folder.
func (c *conversion) packageFolder(text string, args []string) error {
	dir, err := c.hostPath(text, "its package")
	if err != nil {
		return err
	}
	program, _ := readPackage(dir).Bin.(string)
	if bins, _ := readPackage(dir).Bin.(map[string]any); len(bins) > 0 {
		program, _ = bins[slices.Sorted(maps.Keys(bins))[0]].(string)
	}
	return c.script(nodeEntry(filepath.Join(dir, program)), args)
}

// installedPackage converts a file in a node_modules folder, whose own dependencies may lie outside its package.
func (c *conversion) installedPackage(path, program string, args []string) error {
	if real, err := filepath.EvalSymlinks(path); err == nil && !strings.Contains(real, "/node_modules/") {
		return c.script(real, args) // npm link
	} else if err == nil {
		path = real
	}
	top := path[:strings.LastIndex(path, "/node_modules/")+len("/node_modules/")]
	name := regexp.MustCompile(`^(@[^/]+/)?[^/]*`).FindString(path[len(top):])
	if name == ".bin" {
		return fmt.Errorf("%s does not exist; run npm install in its project", path)
	}
	installed := readPackage(top + name)
	bins, _ := installed.Bin.(map[string]any)
	for _, bin := range slices.Sorted(maps.Keys(bins)) {
		if file, _ := bins[bin].(string); len(bins) > 1 && filepath.Join(top, name, file) == path {
			c.Grants.Program = cmp.Or(program, bin)
		}
	}
	if err := c.choose(strings.TrimSuffix("npm:"+name+"@"+installed.Version, "@")); err != nil {
		return err
	}
	return c.finish(args)
}

var packageManagerOptions = flagsOf("--prefix= -C= --dir= --cwd= -s --silent -q --quiet --loglevel= --if-present")

// packageScript converts npm run and its kin, by what the script in package.json says.
func (c *conversion) packageScript(words []string, depth int) (err error) {
	take := func(flag, value string) (err error) {
		if packageManagerOptions[flag] && flag != "--loglevel" {
			c.dir, err = c.hostPath(value, "its package's folder")
		}
		return err
	}
	if words, err = options(words, packageManagerOptions, take); err == nil && len(words) > 1 &&
		slices.Contains([]string{"run", "run-script", "exec"}, words[0]) {
		words, err = options(words[1:], packageManagerOptions, take)
	}
	if err != nil || len(words) == 0 {
		return cmp.Or(err, errors.New("it names no script of a package"))
	}
	args, unknown := options(words[1:], packageManagerOptions, take)
	if unknown != nil {
		args = words[1:]
	}
	manifest, err := c.hostPath("package.json", "its package")
	if err != nil {
		return err
	}
	line, isScript := readPackage(c.dir).Scripts[words[0]]
	inner, notSimple := split(line, args)
	switch {
	case !isScript && exists(c.dir+"/node_modules/.bin/"+words[0]):
		return c.command(append([]string{words[0]}, args...), depth+1)
	case isScript && notSimple == nil && !strings.Contains(inner[0], "="):
		return c.command(inner, depth+1)
	}
	c.Grants.Program, c.Args = "npm", []string{"run", "--silent", "--prefix", c.inside(c.dir), words[0], "--"}
	return c.script(manifest, args)
}

// otherRuntimes run a project in a language that no bundled base has, or reach into something else that is running.
var otherRuntimes = []string{
	"java", "dotnet", "go", "cargo", "php", "ruby", "bundle", "perl", "mvn", "gradle", "dart", "swift", "mix", "rscript", "nix",
	"docker-compose", "kubectl", "ssh", "wsl", "powershell", "pwsh", "cmd", "sudo", "conda", "make", "sh", "bash", "zsh",
}

// localProgram converts a program by what it turns out to be: an installed package, or a file.
func (c *conversion) localProgram(command string, args []string) (err error) {
	name, path := program(command), c.lookPath(command)
	if slices.Contains(otherRuntimes, name) {
		return fmt.Errorf("it runs %s, which import does not convert; "+
			"if the server is a program or a script, add it with mcp-box add script:PATH --base image:REF", name)
	}
	if slices.Contains([]string{".exe", ".cmd", ".bat", ".ps1"}, strings.ToLower(filepath.Ext(command))) {
		return errors.New("it runs a program for Windows, and a sandbox is Linux; name its package with npx or uvx")
	}
	if path == "" && strings.ContainsAny(command, `/\`) {
		if path, err = c.hostPath(command, "its program"); err != nil {
			return err
		}
	}
	real, _ := filepath.EvalSymlinks(path)
	dist, fromPython := providerOf(filepath.Dir(real)+"/python", "bin/"+filepath.Base(real))
	switch known, inCatalog := byProgram(name); {
	case real == "" && inCatalog:
		return c.knownServer(known, args)
	case real == "" && c.declaresProgram("pyproject.toml", name):
		c.Grants.Program = name
		return c.script("pyproject.toml", args)
	case path == "" && c.declaresProgram("package.json", name):
		return c.packageFolder(".", args)
	case path == "":
		return fmt.Errorf("its program %s is not on this machine's PATH; install it, or name its package with npx or uvx", name)
	case strings.Contains(real+path, "/node_modules/"):
		return c.installedPackage(path, filepath.Base(path), args)
	case real != "" && fromPython:
		c.Grants.Program = filepath.Base(real)
		return c.distribution(dist, args)
	}
	return c.script(path, args)
}

// declaresProgram reports whether the project in the working folder has a program of this name.
func (c *conversion) declaresProgram(manifest, name string) bool {
	data, _ := trees.ReadFile(c.dir, manifest)
	data, _ = safetext.Decode(data)
	var python struct {
		Project struct{ Scripts map[string]string }
	}
	if toml.Unmarshal(data, &python) == nil {
		return python.Project.Scripts[name] != ""
	}
	bin := gjson.GetBytes(data, "bin")
	return bin.Map()[name].Exists() || bin.Type == gjson.String && filepath.Base(gjson.GetBytes(data, "name").Str) == name
}

// lookPath looks where the client would: in the entry's PATH, or else in ours.
func (c *conversion) lookPath(name string) string {
	dirs := filepath.SplitList(cmp.Or(c.expand(c.entry.Env["PATH"]), os.Getenv("PATH")))
	for _, dir := range append(dirs, state.Home()+"/.local/bin", c.dir+"/node_modules/.bin") {
		path := filepath.Join(dir, name)
		if info, err := os.Stat(path); err == nil && filepath.IsAbs(dir) && filepath.Base(name) == name && !info.IsDir() {
			return path
		}
	}
	return ""
}

// byProgram finds the catalog's package whose program, or Python module, has this name.
func byProgram(name string) (catalog.Entry, bool) {
	name = strings.ReplaceAll(name, "_", "-")
	for _, e := range catalog.All() {
		kind, pkg, _ := strings.Cut(e.Server, ":")
		reference := strings.Replace(pkg, "@modelcontextprotocol/", "mcp-", 1)
		if kind != "image" && strings.Contains(name, "mcp") && (pkg == name || reference == name || e.Program == name) {
			return e, true
		}
	}
	return catalog.Entry{}, false
}

func (c *conversion) knownServer(e catalog.Entry, args []string) error {
	c.note("its program was not found here, and is taken to be that of %s", e.Server)
	if err := c.choose(e.Server); err != nil {
		return err
	}
	return c.finish(args)
}
