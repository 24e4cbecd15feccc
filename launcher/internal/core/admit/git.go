package admit

import (
	"cmp"
	"io"
	"io/fs"
	"iter"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
)

const (
	maxGitFile  = 1 << 20
	maxIncludes = 10 // levels, as in git
)

// isGitFolder reports whether git would take dir for a repository's own files.
func isGitFolder(dir string) bool {
	for _, name := range []string{"HEAD", "objects", "refs"} {
		if _, err := os.Lstat(dir + "/" + name); err != nil {
			return false
		}
	}
	return true
}

// protectEnclosingRepository is for a folder inside a checkout, whose hooks may be kept in that folder.
func (s *search) protectEnclosingRepository() {
	for dir := range upwards(filepath.Dir(s.root)) {
		if _, err := os.Lstat(dir + "/.git"); err == nil {
			s.protectRepository(dir, dir+"/.git")
			return
		}
	}
	s.protectUserSettings("")
}

// protectRepository covers what git obeys for a checkout, beyond dotGit itself.
func (s *search) protectRepository(checkout, dotGit string) {
	folder := dotGit
	if pointer, found := strings.CutPrefix(ReadGitFile(dotGit), "gitdir:"); found {
		folder = s.gitPath(checkout, strings.TrimSpace(pointer))
		s.protectPath(folder)
	}
	s.protectGitFolder(checkout, folder)
	if common := strings.TrimSpace(ReadGitFile(folder + "/commondir")); common != "" {
		s.protectPath(s.gitPath(folder, common))
		s.protectGitFolder(checkout, s.gitPath(folder, common))
	}
	s.protectUserSettings(checkout)
}

func (s *search) protectGitFolder(checkout, folder string) {
	s.protectLinksIn(folder)
	s.protectLinksIn(folder + "/hooks")
	s.protectSettings(checkout, folder+"/config", 0)
	s.protectSettings(checkout, folder+"/config.worktree", 0)
}

func (s *search) protectUserSettings(checkout string) {
	configHome, _ := s.host.LookupEnv("XDG_CONFIG_HOME")
	home := s.host.Homes[0]
	for _, file := range []string{home + "/.gitconfig", cmp.Or(configHome, home+"/.config") + "/git/config"} {
		s.protectSettings(checkout, file, 0)
	}
}

// protectLinksIn is for hooks that are links to scripts in the checkout.
func (s *search) protectLinksIn(dir string) {
	if !s.step(1) {
		return
	}
	entries, _ := readFolder(dir, maxGitSteps)
	if len(entries) == maxGitSteps {
		s.step(maxGitSteps)
	}
	s.step(len(entries) / 100)
	for _, entry := range entries {
		if entry.Type() == fs.ModeSymlink && s.step(1) {
			s.protectPath(dir + "/" + entry.Name())
		}
	}
}

// protectSettings covers the programs and the further settings that a git config file names.
func (s *search) protectSettings(checkout, file string, depth int) {
	real, _ := Resolve(file)
	if depth > maxIncludes || s.gitFilesRead[[2]string{checkout, real}] || !s.step(1) {
		return
	}
	s.gitFilesRead[[2]string{checkout, real}] = true
	text := ReadGitFile(file)
	s.step(len(text) / 100) // so that a file which is cut short uses up all that there is
	for setting := range GitSettings(text) {
		key, value := setting.Key, setting.Value
		isPath := filepath.IsAbs(value) || strings.HasPrefix(value, "~/") || checkout != ""
		switch {
		case value == "" || !slices.Contains(namingPaths, key):
		case !s.step(10):
			return
		case key == "include.path" || key == "includeif.path":
			included := s.gitPath(filepath.Dir(file), value)
			s.protectPath(included)
			s.protectSettings(checkout, included, depth+1)
		case key == "core.hookspath" && isPath:
			s.protectPath(s.gitPath(checkout, value))
			s.protectLinksIn(s.gitPath(checkout, value))
		case key == "core.fsmonitor" && isPath && strings.Contains(value, "/"):
			s.protectPath(s.gitPath(checkout, value))
		}
	}
}

// namingPaths are the settings that are followed.
var namingPaths = []string{"include.path", "includeif.path", "core.hookspath", "core.fsmonitor"}

// step counts work, of which a sandbox's own repository could ask for any amount. It reports whether to go on.
func (s *search) step(cost int) bool {
	s.gitSteps += cost
	return s.gitSteps <= maxGitSteps
}

func (s *search) gitPath(base, path string) string {
	path = s.host.expandHome(path)
	if filepath.IsAbs(path) {
		return path
	}
	return base + "/" + path
}

// ReadGitFile returns nothing for what is not a plain file, since a sandbox may have put a pipe there.
func ReadGitFile(path string) string {
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() {
		return ""
	}
	file, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return ""
	}
	defer file.Close()
	data, _ := io.ReadAll(io.LimitReader(file, maxGitFile))
	return strings.TrimPrefix(string(data), "\ufeff")
}

// A GitSetting has its key as "section.key", in lower case.
type GitSetting struct{ Key, Subsection, Value string }

// GitSettings yields a config file's settings.
func GitSettings(text string) iter.Seq[GitSetting] {
	return func(yield func(GitSetting) bool) {
		section, subsection := "", ""
		for line := range strings.Lines(strings.NewReplacer("\\\r\n", "", "\\\n", "").Replace(text)) {
			line = strings.TrimSpace(line)
			if header := gitSection().FindStringSubmatch(line); header != nil {
				section, subsection, line = header[1], gitValue(header[2]), line[len(header[0]):]
			}
			key, value, found := strings.Cut(line, "=")
			key = strings.ToLower(section + "." + strings.TrimSpace(key))
			if found && !yield(GitSetting{key, subsection, gitValue(value)}) {
				return
			}
		}
	}
}

var gitSection = lazily(`^\[\s*([\w-]+)((?:[^"\]]|"(?:\\.|[^"\\])*")*)\]`)

// gitValue removes quotes, escapes and a comment.
func gitValue(text string) string {
	var value []byte
	quoted, kept := false, 0 // kept is the length without unquoted spaces at the end
	text = strings.TrimSpace(text)
	for i := 0; i < len(text) && (quoted || text[i] != '#' && text[i] != ';'); i++ {
		switch {
		case text[i] == '"':
			quoted = !quoted
			continue
		case text[i] == '\\' && i+1 < len(text):
			i++
		}
		value = append(value, text[i])
		if quoted || text[i] != ' ' && text[i] != '\t' {
			kept = len(value)
		}
	}
	return string(value[:kept])
}
