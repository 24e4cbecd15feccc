package undo

import (
	"cmp"
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/lowcache/mcp-box/launcher/internal/session/snapshot"
)

// holdWhatMustStay looks at each job beside the others.
func (p *Plan) holdWhatMustStay() {
	p.holdOnlyCopies()
	p.holdRepositories()
	p.holdFullFolders()
	p.holdOrphans()
}

// holdOnlyCopies keeps what may be something that was never saved, under a new name, and all that is in it.
func (p *Plan) holdOnlyCopies() {
	lost := map[[2]int64]string{} // by inode and time, and a large file by its size too
	for _, key := range slices.Sorted(maps.Keys(p.all)) {
		e := p.all[key].moves[0].before[0]
		if e.Skip != snapshot.Saved && (e.Kind == snapshot.File || e.Kind == snapshot.Folder) {
			if lost[[2]int64{int64(e.Inode), e.Mtime}] = key; e.Skip == snapshot.TooLarge {
				lost[[2]int64{0, e.Size}] = key
			}
		}
	}
	originals := map[string]string{}
	for _, j := range p.jobs {
		key, now := j.paths[0], j.now[0]
		original := cmp.Or(originals[path.Dir(key)], lost[[2]int64{int64(now.Inode), now.Mtime}], lost[[2]int64{0, now.Size}])
		if original != "" && original != key {
			if originals[key] = original; j.acts() {
				j.hold(fmt.Sprintf("it may be all that is left of %s, which was not saved", p.selection.short(original)))
			}
		}
	}
}

// gitObject matches what later commits may need, below a repository's folder.
var gitObject = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^(modules/.+/)?objects/([0-9a-f]{2}(/[0-9a-f]{38,62})?|pack(/pack-[0-9a-f]+\.[a-z]+)?)$`)
})

// holdRepositories keeps git's files consistent.
func (p *Plan) holdRepositories() {
	isNew := func(git string) bool {
		j := p.byPath[git]
		return j != nil && j.moves[0].before[0].Kind == snapshot.Absent
	}
	used := map[string]bool{}
	for _, j := range p.jobs {
		// Even git status writes the index.
		git, inside := splitAtGit(j.paths[0])
		if git != "" && j.conflict != "" && j.conflict != holdsOthers && (inside != "index" || isNew(git)) {
			if used[git] = true; j.conflict == changedSince {
				j.conflict = "git has changed it since, so the repository stays as it is, but for its hooks; use git to go back"
			}
		}
	}
	for _, j := range p.jobs {
		git, inside := splitAtGit(j.paths[0] + "/")
		inside = strings.TrimSuffix(inside, "/")
		runs := strings.Contains("/"+inside, "/hooks/") || inside == "config" && !isNew(git)
		isObject := !isNew(git) && j.target[0].Kind == snapshot.Absent && gitObject().MatchString(inside)
		if git != "" && j.acts() && (used[git] && !runs || isObject) {
			j.hold("")
		}
	}
}

func splitAtGit(p string) (git, inside string) {
	if above, inside, found := strings.Cut(p, "/.git/"); found {
		return above + "/.git", inside
	}
	return "", ""
}

// targetOf returns what a path will be.
func (p *Plan) targetOf(path string) snapshot.Entry {
	if j := p.byPath[path]; j != nil {
		return j.target[slices.Index(j.paths, path)]
	}
	return snapshot.Stat(path)
}

const holdsOthers = "it holds files that stay"

// holdFullFolders keeps each folder that will not be empty.
func (p *Plan) holdFullFolders() {
	for _, j := range slices.Backward(p.jobs) {
		dir := j.paths[0]
		if j.now[0].Kind != snapshot.Folder || j.target[0].Kind == snapshot.Folder {
			continue
		}
		names, _ := list(dir) // if it is locked, this is asked again once it is open
		if !slices.ContainsFunc(names, func(name string) bool { return p.targetOf(dir+"/"+name).Kind != snapshot.Absent }) {
			continue
		} else if skip := j.moves[len(j.moves)-1].after[0].Skip; !j.wasLocked() && skip != snapshot.Saved {
			j.hold(fmt.Sprintf("what is in it is not known, since %v; remove it yourself", skip))
		} else if !j.wasLocked() || p.isApplied {
			j.hold(holdsOthers)
		}
	}
}

// holdOrphans keeps from restoring what has no folder to be in.
func (p *Plan) holdOrphans() {
	for _, j := range p.jobs {
		if !j.acts() || j.target[0].Kind == snapshot.Absent {
			continue
		} else if above := p.targetOf(path.Dir(j.paths[0])).Kind; above != snapshot.Folder && above != snapshot.Unknown {
			j.hold("its folder is gone")
		}
	}
}
