package npm

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/lowcache/mcp-box/launcher/internal/config/lock"
	"github.com/lowcache/mcp-box/launcher/internal/core/admit"
	"github.com/lowcache/mcp-box/launcher/internal/core/policy"
	"github.com/lowcache/mcp-box/launcher/internal/source"
	"github.com/lowcache/mcp-box/launcher/internal/state"
	"github.com/lowcache/mcp-box/launcher/internal/ui"
)

// A request is a package to install.
type request struct {
	Package string    // NAME[@VERSION]
	Pinned  lock.Tree // exactly this tree, if set
	Node    admit.Image
	Policy  policy.Policy // the server's: install scripts get its network and nothing else
	env     source.Env
}

// install fills dir. Registry credentials are present only while no package's code can run.
func (r request) install(ctx context.Context, dir string) (lock.Tree, error) {
	ui.Infof("installing %s, in a sandbox that reaches only the npm registry", r.Package)
	config, err := r.downloader(ctx, dir)
	if err != nil {
		return nil, err
	}
	files := map[string]any{"package.json": map[string]any{"name": "sandbox"}}
	action := []string{"install", "--save-exact", "--", r.Package}
	if r.Pinned != nil {
		if err := checkTree(r.Pinned); err != nil {
			return nil, err
		}
		files["package.json"] = r.Pinned[""]
		files["package-lock.json"] = map[string]any{"name": "sandbox", "lockfileVersion": 3, "requires": true,
			"packages": r.Pinned}
		action = []string{"ci"}
	}
	config.program.Command = append(config.program.Command, action...)
	if err := r.create(dir, files); err != nil {
		return nil, state.Unwritable(err)
	}
	if _, err := r.run(ctx, config); err != nil {
		return nil, fmt.Errorf("cannot install %s; "+
			"check its name and version, and the registry and token in your npm settings: %w", r.Package, err)
	}
	written := struct{ Packages lock.Tree }{r.Pinned}
	if r.Pinned == nil {
		if err := readJSON(dir, "package-lock.json", &written); err != nil {
			return nil, fmt.Errorf("npm left no usable package-lock.json for %s: %w", r.Package, err)
		}
	}

	if r.Policy.InstallScripts.Value {
		ui.Infof("running the install scripts of %s, in a sandbox with no credentials", r.Package)
		scripts := r.config(dir, "npm", "rebuild", "--prefix", Dir, "--no-update-notifier")
		scripts.grants.Network = string(r.Policy.Network.Value)
		for _, h := range r.Policy.Hosts {
			scripts.grants.AllowHosts = append(scripts.grants.AllowHosts, h.Grant)
		}
		if _, err := r.run(ctx, scripts); err != nil {
			return nil, fmt.Errorf("the install scripts of %s failed; "+
				"grant any host that they were denied with --allow-host: %w", r.Package, err)
		}
	}
	err = errors.Join(state.RemoveAll(filepath.Join(dir, ".cache")), state.RemoveAll(filepath.Join(dir, treeFile)))
	return written.Packages, state.Unwritable(errors.Join(err,
		r.create(dir, map[string]any{treeFile: written.Packages})))
}

// create writes JSON files that do not exist yet into a folder of the caller's.
func (r request) create(dir string, files map[string]any) error {
	caller := r.env.Host.Caller
	if err := errors.Join(os.MkdirAll(filepath.Dir(dir), 0o700), admit.MakeDir(dir, 0o755, caller)); err != nil {
		return err
	}
	for name, value := range files {
		file, err := os.OpenFile(filepath.Join(dir, name), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
		if err != nil {
			return err
		}
		_ = file.Chown(caller.UID, caller.GID) // matters only under sudo
		if err := errors.Join(json.NewEncoder(file).Encode(value), file.Close()); err != nil {
			return err
		}
	}
	return nil
}

// A job is one step of an install, in a sandbox of its own.
type job struct {
	grants  policy.Grants
	program admit.Program
}

// config is a sandbox with no network that may write to dir.
func (r request) config(dir string, command ...string) job {
	j := job{
		grants: policy.Grants{Profile: "dev", Network: string(policy.None), Runtime: r.Policy.Runtime.Value,
			CAFile: r.Policy.CAFile.Value},
		program: admit.Program{Image: r.Node, Command: command},
	}
	if dir != "" {
		j.program.Trees = []policy.Mount{{Role: policy.RolePackage, Source: dir, Target: Dir, Writable: true,
			From: policy.Default}}
	}
	return j
}

func (r request) run(ctx context.Context, j job) (string, error) {
	return r.env.Run(ctx, admit.Request{Server: "npm-install", Flags: j.grants}, j.program)
}

// downloader is a sandbox that runs npm with the user's registries and credentials.
func (r request) downloader(ctx context.Context, dir string) (config job, err error) {
	s, err := loadSettings(r.env.Host)
	if err == nil && s["registry"] == "" {
		s["registry"], err = r.run(ctx, r.config("", "npm", "config", "get", "registry", "--no-update-notifier"))
	}
	if err != nil {
		return config, err
	}
	a, err := s.access()
	if err != nil {
		return config, err
	}
	config = r.config(dir, "bash", "-c", `printf %s "$NPMRC" >"$HOME/.npmrc" && exec npm "$@"`, "npm",
		"--prefix", Dir, "--cache", Dir+"/.cache", "--ignore-scripts", "--omit-lockfile-registry-resolved",
		"--no-audit", "--no-fund", "--no-update-notifier", "--loglevel", "error", "--fetch-retries", "1", "--fetch-retry-mintimeout", "500")
	config.program.Env = a.values
	for _, grant := range a.hosts {
		if _, err := policy.ParseHost(grant, policy.Flag); err != nil {
			return config, fmt.Errorf("the registry in your npm settings: %w", err)
		}
	}
	config.grants.AllowHosts = a.hosts
	config.program.CA, err = s.certificates(r.env.Host)
	return config, err
}
