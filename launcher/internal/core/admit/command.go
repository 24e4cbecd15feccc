package admit

import (
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
)

// maxQuoting is how deep a command may hold another in quotes, as sh -c does.
const maxQuoting = 3

// lazily compiles a pattern on its first use, which most starts never come to.
func lazily(pattern string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(pattern) })
}

// interpreters are the programs that run the files that they are given.
var interpreters = lazily(
	`^(source|(ba|da|z|k|fi)?sh|python[\d.]*|node|deno|bun|tsx|ruby|perl|php|pwsh|osascript|g?awk|make|uv|go)$`)

// namedBy returns the paths that a secret's command names. It does not run a
// shell, so it errs towards too many: every word is tried as a path, from the
// working folder and from each folder named before it, and as a program.
func (h *Host) namedBy(command string) (inputs []Input) {
	folders := []string{h.WorkDir}
	var visit func(command string, depth int)
	visit = func(command string, depth int) {
		for _, words := range h.splitCommands(command) {
			interpreted := len(words) > 0 && words[0] == "."
			for i, word := range words {
				for _, path := range h.readings(word, folders) {
					kind, named := kindOfNamed(word, path, interpreted)
					if kind == absentPath { // Only the likeliest reading counts, or any word might.
						named = named && depth == 0 &&
							(path == h.expandHome(word) || path == folders[len(folders)-1]+"/"+word)
					}
					if named && (i > 0 || word != ".") {
						inputs = append(inputs, Input{kind, path})
					}
					if kind == namedFolder {
						folders = append(folders, path)
					}
				}
				interpreted = interpreted || interpreters().MatchString(filepath.Base(word))
				if depth < maxQuoting && strings.ContainsAny(word, " \t\n;|&(`<") {
					visit(word, depth+1)
				}
			}
		}
	}
	visit(command, 0)
	return inputs
}

// kindOfNamed says what one reading of a word is to its command.
func kindOfNamed(word, path string, interpreted bool) (kind InputKind, named bool) {
	info, err := os.Stat(path)
	switch {
	case err != nil: // It counts if it is surely meant as a path, since a sandbox could make it in a moment.
		_, noParent := os.Stat(filepath.Dir(path))
		anchored := strings.IndexAny(word, "/~.") == 0
		surely := strings.Contains(word, "/") && !strings.ContainsAny(word, " *?[") && (anchored || noParent == nil)
		return absentPath, surely || interpreted && scriptName().MatchString(word)
	case info.Mode()&fs.ModeDevice != 0 || isDescriptor(path):
		return "", false
	case info.IsDir() && interpreted:
		return scriptFolder, true
	case info.IsDir():
		return namedFolder, true
	case interpreted || info.Mode()&0o111 != 0:
		return Script, true
	}
	return SecretFile, true
}

var scriptName = lazily(`^\S+\.(\w*sh|py|[cm]?[jt]s|rb|pl|php)$`)

// readings returns the paths that a word may stand for. They are not cleaned, since link/.. is not the link's folder.
func (h *Host) readings(word string, folders []string) (paths []string) {
	const most = 64 // folders
	spellings := []string{word}
	if _, value, found := strings.Cut(word, "="); found {
		spellings = append(spellings, value)
	}
	for _, spelling := range spellings {
		spelling = h.expandHome(spelling)
		if filepath.IsAbs(spelling) {
			paths = append(paths, spelling)
			continue
		}
		for _, folder := range folders[:min(len(folders), most)] {
			if spelling != "" {
				paths = append(paths, folder+"/"+spelling)
			}
		}
	}
	for _, path := range paths {
		if strings.ContainsAny(word, "*?[") {
			matches, _ := filepath.Glob(path)
			paths = append(paths, matches...)
		}
	}
	if word != "" && !strings.Contains(word, "/") {
		paths = append(paths, h.programs(word)...)
	}
	return paths
}

// programs returns the first file of that name on PATH, if there is one.
func (h *Host) programs(name string) []string {
	searched, _ := h.LookupEnv("PATH")
	for _, dir := range filepath.SplitList(searched) {
		if !filepath.IsAbs(dir) {
			dir = h.WorkDir + "/" + dir
		}
		if info, err := os.Stat(dir + "/" + name); err == nil && !info.IsDir() && info.Mode()&0o111 != 0 {
			return []string{dir + "/" + name}
		}
	}
	return nil
}

func (h *Host) expandHome(path string) string {
	if path == "~" || strings.HasPrefix(path, "~/") {
		return h.Homes[0] + path[1:]
	}
	return path
}

// shellPiece is a piece of a word, a redirection of output, or what ends a word or a command.
var shellPiece = lazily(`(?s)'[^']*'|"(?:\\.|[^"\\])*"|\\.|\$\{?\w+\}?|\d*>[>&]?\s*|.`)

// splitCommands returns the words of each simple command, unquoted and with the
// caller's variables filled in. The files that output is sent to are left out.
func (h *Host) splitCommands(text string) [][]string {
	expand := func(s string) string {
		return os.Expand(s, func(name string) string {
			if name == "PWD" {
				return h.WorkDir
			}
			value, _ := h.LookupEnv(name)
			return value
		})
	}
	commands, word, isOutput := [][]string{nil}, "", false
	for _, piece := range shellPiece().FindAllString(text+"\n", -1) {
		redirects := strings.HasPrefix(strings.TrimLeft(piece, "0123456789"), ">")
		switch {
		case redirects || strings.Contains(" \t<\n;|&()`", piece):
			if last := len(commands) - 1; word != "" && !isOutput {
				commands[last] = append(commands[last], word)
			}
			word, isOutput = "", redirects
			if strings.Contains("\n;|&()`", piece) {
				commands = append(commands, nil)
			}
		case len(piece) == 1:
			word += piece
		case piece[0] == '\'':
			word += piece[1 : len(piece)-1]
		case piece[0] == '"':
			word += strings.ReplaceAll(expand(piece[1:len(piece)-1]), `\"`, `"`)
		case piece[0] == '\\':
			word += piece[1:]
		default:
			word += expand(piece)
		}
	}
	return commands
}
