package script

import (
	"bytes"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/lowcache/mcp-box/launcher/internal/core/admit"
	"github.com/lowcache/mcp-box/launcher/internal/core/policy"
	"github.com/lowcache/mcp-box/launcher/internal/source"
	"github.com/lowcache/mcp-box/launcher/internal/source/bundled"
)

const (
	javaScript = "JavaScript"
	typeScript = "TypeScript"
	python     = "Python"
	shell      = "shell"
	native     = "a Linux program"
	other      = "another language"
)

// A language is known by a file's ending, or else by the program in its first line.
type language struct {
	name         string
	base         source.Source
	needs        string // of a base
	endings      []string
	interpreters []string // without a version
}

func languages() []language {
	return []language{
		{javaScript, bundled.Node, "node", []string{".js", ".mjs", ".cjs"}, []string{"node", "nodejs"}},
		{typeScript, bundled.Node, "node", []string{".ts", ".mts", ".cts", ".tsx", ".jsx"}, []string{"tsx", "ts-node"}},
		{python, bundled.Python, "python3", []string{".py"}, []string{"python", "uv"}},
		{shell, bundled.Dev, "", []string{".sh", ".bash"}, []string{"sh", "bash", "dash"}},
	}
}

const byteOrderMark = "\ufeff"

// manifests stand for a whole project, of which --program names the part to run.
var manifests = map[string]string{"package.json": javaScript, "pyproject.toml": python}

func (f *file) isManifest() bool { return manifests[filepath.Base(f.path)] != "" }

func (f *file) identify(mode fs.FileMode) error {
	text := string(f.text)
	if strings.HasPrefix(text, "\x7fELF") {
		f.language = language{name: native, base: bundled.Node}
		if mode&0o111 == 0 {
			return fmt.Errorf("%s may not be run; allow that with chmod +x", f.path)
		}
		return nil
	}
	f.interpreter = interpreterOf(strings.TrimPrefix(text, byteOrderMark))
	all, ending := languages(), strings.ToLower(filepath.Ext(f.path))
	i := slices.IndexFunc(all, func(l language) bool { return slices.Contains(l.endings, ending) })
	if f.isManifest() {
		i = slices.IndexFunc(all, func(l language) bool { return l.name == manifests[filepath.Base(f.path)] })
	} else if i < 0 {
		name := strings.TrimRight(f.interpreter, "0123456789.")
		i = slices.IndexFunc(all, func(l language) bool { return slices.Contains(l.interpreters, name) })
	}
	startsWith := func(magic string) bool { return strings.HasPrefix(text, magic) }
	switch {
	case i >= 0:
		f.language = all[i]
	case f.interpreter != "":
		f.language = language{name: other, base: bundled.Dev}
	case slices.ContainsFunc([]string{"\xcf\xfa\xed\xfe", "\xca\xfe\xba\xbe", "MZ"}, startsWith):
		return fmt.Errorf("%s is a program for macOS or Windows, and a sandbox is Linux; use its Linux build", f.path)
	default:
		return fmt.Errorf("%s is not JavaScript, TypeScript, Python, a shell script or a Linux program; "+
			"give it the usual ending, or a first line such as #!/usr/bin/env node", f.path)
	}
	return nil
}

// interpreterOf returns the program's name in a #! line, looking past env with its options and variables.
func interpreterOf(text string) string {
	line, found := strings.CutPrefix(text, "#!")
	line, _, _ = strings.Cut(line, "\n")
	for _, word := range strings.Fields(line) {
		if name := filepath.Base(word); found && name != "env" && word[0] != '-' && !strings.Contains(word, "=") {
			return name
		}
	}
	return ""
}

// start says how p runs the file.
func (f *file) start(p *admit.Program, project string) {
	set := func(name, text string) { p.Env = append(p.Env, admit.Value{Name: name, Text: text}) }
	switch f.language.name {
	case javaScript, typeScript:
		p.Command = []string{"node", f.path}
		p.Env = append(p.Env, source.SearchPath("", p.Image, filepath.Join(project, "node_modules/.bin")))
		// On another base, Node's own support for TypeScript has to do.
		if f.language.name == typeScript && p.Bundled {
			p.Command[0] = "tsx"
			if folder := nearest(f.path, project, "tsconfig.json"); folder != "" {
				set("TSX_TSCONFIG_PATH", folder+"/tsconfig.json")
			}
		}
	case python:
		p.Command = []string{"python3", f.path}
		if root, module := f.asModule(); module != "" {
			p.Command = []string{"python3", "-m", module}
			set("PYTHONPATH", root)
			set("PYTHONSAFEPATH", "1") // or -m would import from the workspace first
		}
	case shell:
		p.Command = f.shellCommand()
	case native:
		p.Command = []string{f.path}
		if libraries := p.Image.Getenv("NIX_LD_LIBRARY_PATH"); libraries != "" {
			set("LD_LIBRARY_PATH", libraries)
		}
	default:
		p.Command = []string{f.interpreter, f.path}
	}
}

// shellCommand has bash read a file that was saved on Windows as if it had not been.
func (f *file) shellCommand() []string {
	const cleanly = `text=$(<"$0")$'\n'; text=${text#$'\xef\xbb\xbf'}; eval "${text//$'\r\n'/$'\n'}"`
	switch {
	case bytes.HasPrefix(f.text, []byte(byteOrderMark)) || bytes.Contains(f.text, []byte("\r\n")):
		return []string{"bash", "-c", cleanly, f.path}
	case f.interpreter == "sh" || f.interpreter == "dash":
		return []string{"sh", f.path}
	}
	return []string{"bash", f.path}
}

// nearest returns the folder above path, and in the project, that has one of the names.
func nearest(path, project string, names ...string) string {
	for dir := filepath.Dir(path); policy.Within(dir, project) && dir != "/"; dir = filepath.Dir(dir) {
		if hasAny(dir, names...) {
			return dir
		}
	}
	return ""
}

func hasAny(dir string, names ...string) bool {
	return slices.ContainsFunc(names, func(name string) bool {
		_, err := os.Lstat(filepath.Join(dir, name))
		return err == nil
	})
}
