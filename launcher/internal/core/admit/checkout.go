package admit

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/lowcache/mcp-box/launcher/internal/core/policy"
)

// gitNeeds is what git needs in a sandbox, besides the folders that were granted.
type gitNeeds struct {
	mounts   []policy.Mount    // that go on top of all others
	files    map[string]string // their text, by source
	identity []Value
	notes    []string
}

// addGitFolders gives a linked worktree or a submodule the repository that it keeps elsewhere.
func (d *Draft) addGitFolders(p *policy.Policy) (needs gitNeeds) {
	gitWritable := p.Protect.Value != policy.ProtectAll
	needs.files = map[string]string{}
	for _, m := range p.Mounts {
		isCheckout := m.Role == policy.RoleWorkspace || m.Role == policy.RoleProject && m.From != policy.Default
		folder := m.Source + "/.git"
		pointer, elsewhere := strings.CutPrefix(ReadGitFile(folder), "gitdir:")
		if isCheckout && elsewhere {
			var err error
			if folder, err = d.addGitFolder(p, m, strings.TrimSpace(pointer), &needs); err != nil {
				needs.notes = append(needs.notes, fmt.Sprintf("git will not work in %s: %v", m.Source, err))
			}
		}
		if isCheckout && m.Role == policy.RoleProject {
			if top := RepositoryOf(m.Source); top != m.Source {
				needs.notes = append(needs.notes,
					fmt.Sprintf("git will not work, since the project is only a part of the repository %s", top))
			}
		}
		if m.Writable && gitWritable && needs.identity == nil && d.host.GitIdentity != nil {
			name, email := d.host.GitIdentity(folder)
			for _, v := range []Value{{Name: "NAME", Text: name}, {Name: "EMAIL", Text: email}} {
				if v.Text != "" {
					needs.identity = append(needs.identity,
						Value{Name: "GIT_AUTHOR_" + v.Name, Text: v.Text}, Value{Name: "GIT_COMMITTER_" + v.Name, Text: v.Text})
				}
			}
		}
	}
	return needs
}

// addGitFolder returns the repository's real folder. A sandbox may have written
// the pointer, so it counts only if the repository points back at this checkout.
func (d *Draft) addGitFolder(p *policy.Policy, m policy.Mount, pointer string, needs *gitNeeds) (string, error) {
	from := func(base, text string) string {
		if filepath.IsAbs(text) {
			return text
		}
		return base + "/" + text
	}
	leadsTo := func(base, text string) string {
		real, _ := Resolve(from(base, text))
		return real
	}
	own, target := leadsTo(m.Source, pointer), path.Clean(from(m.Target, pointer))
	folder, config, workTree := own, ReadGitFile(own+"/config"), ""
	for setting := range GitSettings(config) {
		if setting.Key == "core.worktree" {
			workTree = setting.Value
		}
	}
	back := strings.TrimSpace(ReadGitFile(own + "/gitdir"))
	isWorktree := filepath.Base(filepath.Dir(own)) == "worktrees" && leadsTo(own, back) == m.Source+"/.git"
	if isWorktree {
		folder, target = filepath.Dir(filepath.Dir(own)), path.Dir(path.Dir(target))
	}
	shown, mounted := p.MountAt(target)
	switch decision := d.host.DecideMount(folder, m.Writable && p.Protect.Value != policy.ProtectAll); {
	case mounted && filepath.Join(shown.Source, target[len(shown.Target):]) == folder:
		return folder, nil
	case !isGitFolder(folder) || !isWorktree && (workTree == "" || leadsTo(own, workTree) != m.Source):
		return "", fmt.Errorf("its repository %s does not name it as a checkout; "+
			"run git worktree repair there, or mount the repository too", own)
	case own != path.Clean(from(m.Source, pointer)): // or the text would choose one place, and the links another
		return "", fmt.Errorf("the path of its repository, %s, leads through a link; run git worktree repair there", own)
	case holdsCheckouts(folder):
		return "", fmt.Errorf("its repository %s has checkouts inside it; mount that folder too, if they may be seen", folder)
	case decision.Refused():
		return "", fmt.Errorf("its repository %s cannot be mounted: %s", folder, decision.Reason)
	case mounted || imagesOwn().MatchString(target) || policy.CheckTarget(target) != nil:
		return "", fmt.Errorf("its repository would be at %s, which is taken; use --project", target)
	}
	p.Mounts = append(p.Mounts, policy.Mount{
		Role: policy.RoleMount, Source: folder, Target: target, From: policy.Default,
		Writable: m.Writable && p.Protect.Value != policy.ProtectAll,
	})
	if !isWorktree && path.Clean(from(target, workTree)) != m.Target { // a submodule that is not at its own path
		config += fmt.Sprintf("\n[core]\n\tworktree = %q\n", m.Target)
		source := fmt.Sprintf("%s/blank/config-%x", d.host.realStateDir(), sha256.Sum256([]byte(config)))
		needs.files[source] = config
		needs.mounts = append(needs.mounts, policy.Mount{
			Role: policy.RoleProtected, Source: source, Target: target + "/config", From: policy.Default,
		})
	}
	return folder, nil
}

// holdsCheckouts reports whether a repository, such as a bare one, has worktrees inside its own folder.
func holdsCheckouts(folder string) bool {
	worktrees, _ := os.ReadDir(folder + "/worktrees")
	return slices.ContainsFunc(worktrees, func(entry os.DirEntry) bool {
		own := folder + "/worktrees/" + entry.Name()
		back := strings.TrimSpace(ReadGitFile(own + "/gitdir"))
		if back != "" && !filepath.IsAbs(back) {
			back = own + "/" + back
		}
		real, _ := Resolve(back)
		return back != "" && policy.Within(real, folder)
	})
}

// RepositoryOf returns the top of the checkout that a folder is in, or else the folder itself.
func RepositoryOf(dir string) string {
	for above := dir; above != filepath.Dir(above); above = filepath.Dir(above) {
		if _, err := os.Lstat(above + "/.git"); err == nil {
			return above
		}
	}
	return dir
}
