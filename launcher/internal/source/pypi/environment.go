package pypi

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"

	"github.com/lowcache/mcp-box/launcher/internal/config/lock"
	"github.com/lowcache/mcp-box/launcher/internal/core/admit"
	"github.com/lowcache/mcp-box/launcher/internal/source"
	"github.com/lowcache/mcp-box/launcher/internal/source/bundled"
	"github.com/lowcache/mcp-box/launcher/internal/source/trees"
	"github.com/lowcache/mcp-box/launcher/internal/state"
	"github.com/lowcache/mcp-box/launcher/internal/ui"
)

// Where a sandbox sees the virtual environment, and its programs.
const (
	Dir    = "/opt/pypi"
	BinDir = Dir + "/bin"
)

// An Environment is a virtual environment to install: of a package or a script, and of --with.
type Environment struct {
	Title string
	// Declared is the file that lists a script's dependencies, and Digest stands for what it says.
	Declared, Digest string
	// Shown is the folder that those files are in. Workspace is the same, if it is the top of a uv workspace.
	Shown, Workspace string

	main *requirement
}

// manifestFormat is the version of manifestFile that is written.
const (
	manifestFile   = "mcp-box-tree.json"
	manifestFormat = 1
)

// A manifest says what an installed environment holds.
type manifest struct {
	Format   int       `json:"version"`
	Packages lock.Tree `json:"packages"`
	// These are of the main package, if there is one.
	Name     string   `json:"name"`
	Version  string   `json:"package_version"`
	Programs []string `json:"programs"`

	tree *trees.Tree
}

func readManifest(dir string) (m manifest, err error) {
	if err := trees.ReadJSON(dir, manifestFile, &m); err != nil {
		return m, fmt.Errorf("%s is damaged: %w; remove it with mcp-box prune --all", dir, err)
	}
	if m.Format > manifestFormat {
		return m, fmt.Errorf("%s has version %d, and this launcher reads up to %d; upgrade mcp-box",
			dir, m.Format, manifestFormat)
	}
	return m, nil
}

// Find returns what is at hand of the environment and its base.
func (e Environment) Find(ctx context.Context, env source.Env, r source.Request) (source.Found, error) {
	found, err := r.FindBase(ctx, env, bundled.Python)
	if i, invalid := e.install(env, r, admit.Program{Image: found.Image}); invalid == nil {
		found.Tree = i.tree().Path()
		m, _ := readManifest(found.Tree) // it may not be installed
		found.Version = m.Version
	}
	return found, err
}

// Resolve returns the base with the environment on it, and no command.
func (e Environment) Resolve(ctx context.Context, env source.Env, r source.Request) (*source.Resolved, error) {
	server, _, err := e.resolve(ctx, env, r)
	return server, err
}

func (e Environment) resolve(ctx context.Context, env source.Env, r source.Request) (*source.Resolved, manifest, error) {
	i, err := e.install(env, r, admit.Program{})
	if err != nil {
		return nil, manifest{}, err
	}
	server, err := r.ResolveBase(ctx, env, bundled.Python, "python3")
	if err != nil || r.DryRun {
		return server, manifest{}, err
	}
	i.base = server.Program
	tree, err := i.tree().Ensure(ctx, r.Afresh)
	if err != nil {
		return nil, manifest{}, err
	}
	m, err := readManifest(tree.Path)
	if err != nil {
		tree.Release()
		return nil, m, err
	}
	m.tree, server.Version = tree, m.Version
	server.Trees, server.Release = tree.At(Dir), tree.Release
	server.Env = []admit.Value{source.SearchPath(BinDir, server.Image, ""), {Name: "VIRTUAL_ENV", Text: Dir}}
	pinImage := server.Pin
	server.Pin = func() (lock.Pin, error) {
		pin, err := pinImage()
		pin.Python = m.Packages
		return pin, err
	}
	return server, m, nil
}

// install checks the request, and looks at no file.
func (e Environment) install(env source.Env, r source.Request, base admit.Program) (*install, error) {
	i := &install{Environment: e, logName: cmp.Or(e.Declared, "pypi:"+e.Title),
		env: env, policy: r.Policy, hidden: r.Hidden, base: base}
	if e.main != nil {
		i.requirements = append(i.requirements, *e.main)
	}
	for _, text := range r.With() {
		more, err := parseRequirement(text)
		if err != nil {
			return nil, ui.Usagef("--with: %w", err)
		}
		i.requirements = append(i.requirements, more)
	}
	needsBuild := slices.IndexFunc(i.requirements, func(r requirement) bool { return r.repository != "" })
	if needsBuild >= 0 && !i.builds() {
		return nil, ui.Usagef("%s must be built, which runs its code; allow that, in a sandbox, with --install-scripts",
			i.requirements[needsBuild].repository)
	}
	switch fits := canonical(r.Pin.Python[""]) == canonical(i.asked()); {
	case fits:
		i.pinned = r.Pin.Python
		return i, checkTree(i.pinned, "the lock")
	case r.Pin.Image != lock.Image{} && !r.Relocking:
		return nil, fmt.Errorf("the lock does not pin %s as they are now; "+
			"review the change with mcp-box lock", e.Title)
	}
	return i, nil
}

func canonical(value any) string {
	data, _ := json.Marshal(value)
	return string(data)
}

// asked is the tree's entry for what it was made from. It is ours, so that no package can claim another's tree.
func (i *install) asked() map[string]any {
	entry := map[string]any{"requires": i.lines()}
	if i.Digest != "" {
		entry["declared"] = i.Digest
	}
	return entry
}

// variant tells apart trees of the same packages. An environment links to one image's Python, and to its project.
func (i *install) variant() string {
	return fmt.Sprintln(i.base.Image.ID, i.builds(), i.Declared)
}

func (i *install) treeID(t lock.Tree) string { return state.Hash(canonical(t), i.variant()) }

func (i *install) tree() trees.Install {
	key := state.Hash(canonical(i.asked()), i.variant())
	if i.pinned != nil {
		key = i.treeID(i.pinned)
	}
	return trees.Install{Store: state.Python, Title: i.Title, Key: key, Exact: i.pinned != nil, Fill: i.fill}
}

// checkTree refuses a tree that does not pin the contents of each package. Its text goes to uv, and so is held
// to the plainest forms.
func checkTree(t lock.Tree, origin string) error {
	name, version := regexp.MustCompile(`^`+namePattern+`$`), regexp.MustCompile(`^`+versionPattern+`$`)
	hashes := regexp.MustCompile(`^\[("sha\d{3}:[0-9a-f]{64,128}",?)+\]$`)
	commit := regexp.MustCompile(`^[^@]+@[0-9a-f]{40}(#.*)?$`)
	for key, entry := range t {
		text, _ := entry["version"].(string)
		_, fromGit := entry["git"]
		git, _ := entry["git"].(string)
		_, notGit := repositoryOf(git)
		byHash := !fromGit && version.MatchString(text) && hashes.MatchString(canonical(entry["hashes"]))
		if key != "" && (!name.MatchString(key) || !byHash && (notGit != nil || !commit.MatchString(git))) {
			return fmt.Errorf("%s pins the package %.100q neither by hash nor by commit; run mcp-box lock --update",
				origin, key)
		}
	}
	return nil
}
