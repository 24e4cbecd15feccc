package npm

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/lowcache/mcp-box/launcher/internal/config/lock"
	"github.com/lowcache/mcp-box/launcher/internal/core/admit"
	"github.com/lowcache/mcp-box/launcher/internal/core/policy"
	"github.com/lowcache/mcp-box/launcher/internal/source"
	"github.com/lowcache/mcp-box/launcher/internal/source/bundled"
	"github.com/lowcache/mcp-box/launcher/internal/source/trees"
	"github.com/lowcache/mcp-box/launcher/internal/state"
	"github.com/lowcache/mcp-box/launcher/internal/ui"
)

// A request is packages to install.
type request struct {
	packages []string  // each NAME[@VERSION], the server's first
	pinned   lock.Tree // exactly this tree, if set
	base     admit.Program
	policy   policy.Policy // the server's: install scripts get its network and nothing else
	variant  string        // tells apart trees of the same packages
	env      source.Env
}

func (p Package) install(env source.Env, from source.Request, base admit.Program) trees.Install {
	r := request{
		packages: append([]string{p.Ref}, from.With()...), pinned: from.Pin.Tree, base: base, policy: from.Policy, env: env,
	}
	if r.policy.InstallScripts.Value {
		r.variant = "scripts " + base.Image.ID
	}
	key := state.Hash(slices.Concat(r.packages, []string{r.variant})...)
	if r.pinned != nil {
		key = treeID(r.pinned, r.variant)
	}
	return trees.Install{Store: state.Packages, Title: p.Ref, Key: key, Exact: r.pinned != nil, Fill: r.fill}
}

// fill has registry credentials present only while no package's code can run.
func (r request) fill(ctx context.Context, dir string) (id string, err error) {
	tree, err := r.download(ctx, dir)
	if err != nil {
		return "", err
	}
	if r.policy.InstallScripts.Value {
		ui.Infof("running the install scripts of %s, in a sandbox with no credentials", r.packages[0])
		scripts := r.job(r.base.Image, scriptsCommand(Dir)...)
		if _, err := scripts.Mount(dir, Dir, true).ShareNetwork(r.policy).Run(ctx, r.env); err != nil {
			return "", fmt.Errorf("the install scripts of %s failed; grant any host that they were denied "+
				"with --allow-host, and a compiler with --base dev: %w", r.packages[0], err)
		}
	}
	return treeID(tree, r.variant), trees.Write(dir, r.env.Host.Caller, map[string]any{".cache": nil, treeFile: tree})
}

// scriptsCommand runs the install scripts of every package in dir. Without the last
// flag, npm 12 skips them and reports success. An npm that lacks the flag ignores it.
func scriptsCommand(dir string) []string {
	return []string{"npm", "rebuild", "--prefix", dir, "--no-update-notifier", "--dangerously-allow-all-scripts=true"}
}

func (r request) download(ctx context.Context, dir string) (lock.Tree, error) {
	title := strings.Join(r.packages, ", ")
	ui.Infof("installing %s, in a sandbox that reaches only the npm registry", title)
	npm, err := r.downloader(ctx)
	if err != nil {
		return nil, err
	}
	files := map[string]any{"package.json": map[string]any{"name": "sandbox"}}
	action := append([]string{"install", "--save-exact", "--"}, r.packages...)
	if r.pinned != nil {
		if err := checkTree(r.pinned); err != nil {
			return nil, err
		}
		files["package.json"] = r.pinned[""]
		files["package-lock.json"] = map[string]any{"name": "sandbox", "lockfileVersion": 3, "requires": true,
			"packages": r.pinned}
		action = []string{"ci"}
	}
	npm.Command = append(npm.Command, action...)
	if err := trees.Write(dir, r.env.Host.Caller, files); err != nil {
		return nil, err
	}
	if _, err := npm.Mount(dir, Dir, true).Run(ctx, r.env); err != nil {
		return nil, fmt.Errorf("cannot install %s; "+
			"check its name and version, and the registry and token in your npm settings: %w", title, err)
	}
	written := struct{ Packages lock.Tree }{r.pinned}
	if r.pinned == nil {
		if err := trees.ReadJSON(dir, "package-lock.json", &written); err != nil {
			return nil, fmt.Errorf("npm left no usable package-lock.json for %s: %w", title, err)
		}
	}
	return written.Packages, nil
}

func (r request) job(image admit.Image, command ...string) *source.Job {
	return source.NewJob("npm:"+r.packages[0], r.policy, image, command...)
}

// downloader is a sandbox that runs npm with the user's registries and credentials.
func (r request) downloader(ctx context.Context) (*source.Job, error) {
	s, err := loadSettings(r.env.Host)
	if err != nil {
		return nil, err
	}
	node, err := bundled.Node.InsteadOfForeign(ctx, r.env, r.base)
	if err == nil && s["registry"] == "" {
		s["registry"], err = r.job(node, "npm", "config", "get", "registry", "--no-update-notifier").Run(ctx, r.env)
	}
	if err != nil {
		return nil, err
	}
	a, err := s.access()
	if err != nil {
		return nil, err
	}
	for _, grant := range a.hosts {
		if _, err := policy.ParseHost(grant, policy.Flag); err != nil {
			return nil, fmt.Errorf("the registry in your npm settings: %w", err)
		}
	}
	npm := r.job(node, "bash", "-c", `printf %s "$NPMRC" >"$HOME/.npmrc" && exec npm "$@"`, "npm",
		"--prefix", Dir, "--cache", Dir+"/.cache", "--ignore-scripts", "--omit-lockfile-registry-resolved",
		"--no-audit", "--no-fund", "--no-update-notifier", "--loglevel", "error",
		"--fetch-retries", "1", "--fetch-retry-mintimeout", "500",
		"--allow-remote=all") // as before npm 12: it is the gate that keeps downloads to the user's registries
	npm.Env, npm.Flags.AllowHosts = a.values, a.hosts
	npm.CA, err = s.certificates(r.env.Host)
	return npm, err
}
