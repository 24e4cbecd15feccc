package script

import (
	"bytes"
	"path"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/lowcache/mcp-box/launcher/internal/core/safetext"
	"github.com/lowcache/mcp-box/launcher/internal/source"
	"github.com/lowcache/mcp-box/launcher/internal/source/pypi"
	"github.com/lowcache/mcp-box/launcher/internal/source/trees"
	"github.com/lowcache/mcp-box/launcher/internal/state"
)

// maxDeclaring bounds the files that declare one script's dependencies.
const maxDeclaring = 100

// environment returns what must be installed for a script. The host only tells
// whether its files have changed; a sandbox reads what they mean.
func (f *file) environment(r source.Request) (e pypi.Environment, needed bool) {
	if f.language.name != python {
		return e, false
	}
	e.Title, e.Shown = "the dependencies of "+filepath.Base(f.path), r.Project
	names := []string{"uv.lock", "pyproject.toml", "requirements.txt"}
	inline := regexp.MustCompile(`(?m)^# /// script\s*?\n((?:#(?: .*)?\n)*)# ///\s*?$`).FindString(plain(f.text))
	if inline != "" {
		e.Declared, e.Digest = f.path, digest(r.Project, inline, f.path+".lock")
	} else if folder := nearest(f.path, r.Project, names...); folder != "" {
		var files []string
		for _, name := range names {
			if hasAny(folder, name) {
				files = append(files, filepath.Join(folder, name))
			}
		}
		if top := workspaceOf(folder); top != "" && !hasAny(folder, "uv.lock") {
			e.Shown, e.Workspace, files = top, top, append(files, top+"/uv.lock")
		}
		e.Declared, e.Digest = files[0], digest(e.Shown, "", files...)
	}
	return e, e.Declared != "" || len(r.Policy.With) > 0
}

// workspaceOf returns the top of the uv workspace whose lock has this folder as a member, if there is one.
func workspaceOf(member string) string {
	for top := filepath.Dir(member); top != "/"; top = filepath.Dir(top) {
		locked, err := trees.ReadFile(top, "uv.lock")
		path := member[len(top)+1:]
		isMember := func(kind string) bool { return bytes.Contains(locked, []byte(kind+` = "`+path+`"`)) }
		if err == nil && bytes.Contains(locked, []byte("[manifest]")) && (isMember("editable") || isMember("virtual")) {
			return top
		}
	}
	return ""
}

// plain is text however it was saved.
func plain(data []byte) string {
	if text, err := safetext.Decode(data); err == nil {
		return string(text)
	}
	return strings.ReplaceAll(string(data), "\r\n", "\n")
}

// digest stands for some text and files, with those that they include. It is the same on every machine.
func digest(project, text string, files ...string) string {
	includes := regexp.MustCompile(`(?m)^\s*(?:(?:-r|-c|--requirement|--constraint)[= \t]*(.+?)` +
		`|(?:(?:-e|--editable)[= \t]*)?([./].*?))\s*(?:\[.*|[ \t]#.*)?$`)
	declares := regexp.MustCompile(`(\.(txt|in|pip)|/pyproject\.toml|/(requirements|constraints)[^/]*)$`)
	comments := regexp.MustCompile(`(?m)^[ \t]*(#.*)?\n`)
	parts := []string{text}
	for i := 0; i < min(len(files), maxDeclaring); i++ {
		name, _ := filepath.Rel(project, files[i])
		data, _ := trees.ReadFile(project, name) // what is wrong with one is found when it is installed
		parts = append(parts, comments.ReplaceAllString(plain(data)+"\n", ""))
		if path.Ext(name) == ".lock" || path.Ext(name) == ".toml" {
			continue
		}
		for _, found := range includes.FindAllStringSubmatch(plain(data), maxDeclaring) {
			included := strings.Trim(found[1], `"'`)
			if included == "" {
				included = found[2] + "/pyproject.toml"
			}
			if !filepath.IsAbs(included) {
				included = filepath.Join(filepath.Dir(files[i]), included)
			}
			if declares.MatchString(included) { // the server can see the digest, so no secret's file may go into it
				files = append(files, included)
			}
		}
	}
	return state.Hash(parts...)
}

// asModule returns the name for python -m, if the file imports its neighbours as a part of a package does.
func (f *file) asModule() (root, module string) {
	name := strings.TrimSuffix(filepath.Base(f.path), ".py")
	root = filepath.Dir(f.path)
	isMain := name == "__main__" && hasAny(root, "__init__.py")
	if !isMain && !regexp.MustCompile(`(?m)^\s*from \.+[\w.]* import\b`).MatchString(plain(f.text)) {
		return "", ""
	}
	for module = name; module == name || hasAny(root, "__init__.py") && root != "/"; root = filepath.Dir(root) {
		module = filepath.Base(root) + "." + module
	}
	return root, module
}
