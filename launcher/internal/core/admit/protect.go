package admit

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/lowcache/mcp-box/launcher/internal/core/policy"
)

// The names whose contents the host, or its editors and agents, later execute.
var (
	gitNames   = []string{".git", ".githooks"}
	otherNames = []string{
		".husky", ".hg", ".jj", ".mcp.json", ".envrc", ".direnv", ".devcontainer", ".devcontainer.json",
		".vscode", ".idea", ".zed", ".cursor", ".windsurf", ".devin", ".kiro", ".roo", ".kilocode", ".continue",
		".claude", ".codex", ".gemini", ".qwen", ".amazonq", ".junie", ".openclaw",
		".opencode", "opencode.json", "opencode.jsonc",
	}
)

// namesInLeaves are the files that are looked for deep down, in a folder that holds no other.
var namesInLeaves = []string{".git", ".envrc", ".mcp.json"}

// unsearched are folders of installed packages. They are large, and no one opens them as a project.
var unsearched = []string{"node_modules", "site-packages", "__pycache__"}

// Bounds of the search in one writable folder, which every start waits for.
const (
	maxSearchedFolders = 5000
	maxSearchedEntries = 100_000
	maxFound           = 200
	maxGitSteps        = 10_000 // in reading git's settings and hooks
)

func protectedNames(level policy.Protection) []string {
	switch level {
	case policy.ProtectNothing:
		return nil
	case policy.ProtectAllButGit:
		return otherNames
	}
	return slices.Concat(gitNames, otherNames)
}

// IsProtectedName reports whether the host executes what has this name, wherever it lies.
func IsProtectedName(name string) bool {
	return slices.Contains(protectedNames(policy.ProtectAll), strings.ToLower(name))
}

// The verdicts on a writable mount of something that is protected wherever it lies in a mounted folder.
const (
	insideGit       policy.Verdict = "git"
	insideProtected policy.Verdict = "protected"
)

func decideProtectedSource(source string, level policy.Protection) policy.Decision {
	names, inner := protectedNames(level), ""
	for dir := range upwards(source) {
		name := strings.ToLower(filepath.Base(dir))
		// Agents keep the checkouts that they work in among their settings.
		agentsCheckout := inner == "worktrees" && dir != filepath.Dir(source) || inner == "workspace"
		switch {
		case level == policy.ProtectAll && (slices.Contains(gitNames, name) || isGitFolder(dir)):
			return policy.Refuse(insideGit, "git runs what is in "+dir+", and it would be writable")
		case slices.Contains(names, name) && !agentsCheckout:
			return policy.Refuse(insideProtected, "the host runs what is in "+dir+", and it would be writable")
		}
		inner = name
	}
	return policy.Allow()
}

// protect covers what the host executes in p's writable folders.
func (d *Draft) protect(c *covering, p policy.Policy) error {
	for _, m := range p.Mounts {
		if !m.Writable || !m.Role.IsUsers() || p.Protect.Value == policy.ProtectNothing {
			continue
		}
		s := &search{
			host: d.host, covering: c, root: m.Source, from: p.Protect.From, user: p.User.Value.UID,
			names: protectedNames(p.Protect.Value), git: p.Protect.Value == policy.ProtectAll,
			seen: map[string]bool{}, gitFilesRead: map[[2]string]bool{},
		}
		if err := s.run(); err != nil {
			return err
		}
	}
	return nil
}

// A search looks through one writable folder, nearest paths first.
type search struct {
	*covering
	host         *Host
	root         string
	names        []string
	git          bool
	from         policy.Source
	seen         map[string]bool // the paths that were protected
	user         int             // whom the sandbox runs as
	stoppedShort bool
	gitSteps     int
	gitFilesRead map[[2]string]bool // by checkout and real path
	named        []trail            // by git's settings, or by a link
}

func (s *search) run() error {
	if info, err := os.Stat(s.root); err == nil && !info.IsDir() {
		return nil
	}
	if _, err := readFolder(s.root, 1); errors.Is(err, fs.ErrPermission) && owner(s.root) == s.host.Caller.UID {
		// The server could have locked it, in order to open it again later.
		return fmt.Errorf("cannot search %s for what the host executes; open it with chmod u+rx", s.root)
	}
	for _, name := range s.names { // whatever the bounds, and present or not
		s.watched = append(s.watched, filepath.Join(s.root, name))
		s.protectName(filepath.Join(s.root, name))
	}
	if s.git {
		s.protectEnclosingRepository()
	}
	if complete := s.walk(); !complete || s.gitSteps > maxGitSteps {
		s.gap("%s is too large to search in full, so deep in it a repository or an editor's settings may be writable; "+
			"mount a narrower folder", s.root)
		s.stoppedShort = true
	}
	if err := s.protectAsBefore(); err != nil {
		return err
	}
	s.reportOpenWays()
	return nil
}

// protectAsBefore keeps what earlier searches found, since a server could have rearranged the folder
// to push that out of this one. A path that git's settings named is kept only if they may have been missed.
func (s *search) protectAsBefore() error {
	earlier, err := s.host.History.Exposures(s.root)
	for _, e := range earlier {
		for _, w := range e.Withheld {
			stillWanted := w.Executed && (s.isProtectedName(filepath.Base(w.Path)) || s.git && s.stoppedShort)
			if _, err := os.Lstat(w.Path); err == nil && stillWanted {
				s.protectPath(w.Path)
			}
		}
	}
	return err
}

// walk reports whether it reached every folder.
func (s *search) walk() (complete bool) {
	queue, entries, knowsLeaves := []string{s.root}, 0, countsSubfolders(s.root)
	for folders := 0; len(queue) > 0; folders++ {
		dir := queue[0]
		queue = queue[1:]
		if folders > maxSearchedFolders {
			return false
		}
		if knowsLeaves && s.searchLeaf(dir) {
			continue
		}
		found, err := readFolder(dir, maxSearchedEntries-entries+1)
		entries += len(found)
		if errors.Is(err, fs.ErrPermission) {
			s.protectLocked(dir)
		}
		holdsHead := slices.ContainsFunc(found, func(e fs.DirEntry) bool { return e.Name() == "HEAD" })
		if s.git && dir != s.root && holdsHead && isGitFolder(dir) {
			s.protectPath(dir)
			s.protectGitFolder(dir, dir) // and go on: a server can make any folder look like one
		}
		for _, entry := range found {
			name := entry.Name()
			switch {
			case s.isProtectedName(name) && len(s.seen) >= maxFound && dir != s.root:
				return false
			case s.isProtectedName(name):
				s.protectName(dir + "/" + name)
			case entry.IsDir() && !slices.Contains(unsearched, name) && !s.host.isMountPoint(dir+"/"+name):
				queue = append(queue, dir+"/"+name)
			}
		}
		if entries > maxSearchedEntries {
			return false
		}
	}
	return true
}

// searchLeaf takes a short cut in a folder that holds no other, and reports whether it could.
func (s *search) searchLeaf(dir string) bool {
	if dir == s.root || filepath.Dir(dir) == s.root || len(s.seen) >= maxFound {
		return false // near the top, where projects are, every name is looked for
	}
	names, isLeaf := filesInLeaf(dir, namesInLeaves)
	for _, name := range names {
		if s.isProtectedName(name) {
			s.protectName(dir + "/" + name)
		}
	}
	return isLeaf
}

func (s *search) isProtectedName(name string) bool {
	mayBe := name[0] == '.' || name[0] == 'o' || name[0] == 'O' // most names are ruled out here
	return mayBe && slices.ContainsFunc(s.names, func(n string) bool { return strings.EqualFold(n, name) })
}

// protectLocked deals with a folder that cannot be searched. If it is the
// caller's, the server could have locked it in order to open it again later.
func (s *search) protectLocked(dir string) {
	info, err := os.Lstat(dir)
	switch {
	case err != nil:
	case owner(dir) == s.host.Caller.UID:
		s.protectPath(dir)
		s.stoppedShort = true
		s.gap("%s cannot be searched, so it is read-only; open it with chmod u+rx", dir)
	case owner(dir) == s.user || info.Mode()&0o011 != 0: // so the server may be able to enter it
		s.gap("%s cannot be searched, so what the host executes there may be writable; mend its permissions", dir)
	}
}

func owner(path string) int {
	var stat unix.Stat_t
	if unix.Lstat(path, &stat) != nil {
		return -1
	}
	return int(stat.Uid)
}

func (s *search) protectName(path string) {
	if _, err := os.Lstat(path); err != nil {
		return
	}
	s.protectPath(path)
	if s.git && strings.EqualFold(filepath.Base(path), ".git") {
		s.protectRepository(filepath.Dir(path), path)
	}
}

// protectPath covers what path leads to, if the folder shows that.
func (s *search) protectPath(path string) {
	if s.seen[path] {
		return
	}
	t, err := follow(path)
	_, absent := os.Lstat(t.real)
	// A cover of a mount point would bring that file system in.
	if err == nil && absent == nil && s.host.shows(s.root, t.real) && !s.host.isMountPoint(t.real) {
		s.covers = append(s.covers, cover{path: t.real, from: s.from, executed: true})
	}
	passesThrough := slices.ContainsFunc(t.stops(), func(stop string) bool { return within(stop, s.root) })
	if passesThrough || err == nil && within(s.root, t.real) {
		s.seen[path], s.named, s.watched = true, append(s.named, t), append(s.watched, path)
	}
}

// reportOpenWays names what the host executes that no mount can cover: a link, a
// path that is absent, or the whole folder.
func (s *search) reportOpenWays() {
	open := func(path string) bool {
		return s.host.shows(s.root, path) && !s.host.isMountPoint(path) &&
			!slices.ContainsFunc(s.covers, func(c cover) bool { return within(path, c.path) })
	}
	for _, t := range s.named {
		i := slices.IndexFunc(t.links, func(l link) bool { return open(l.path) })
		switch {
		case i >= 0:
			s.gap("%s is a link, so it cannot be made read-only; the server can change what the host executes there",
				t.links[i].path)
		case open(t.real):
			s.gap("git is set to run what is at %s, which is absent, so the server can create it; create it first",
				t.real)
		case within(s.root, t.real):
			s.gap("git is set to run what is in %s, which is mounted writable; mount it read-only", t.real)
		}
	}
}
