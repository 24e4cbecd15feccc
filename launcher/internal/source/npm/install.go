package npm

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/lowcache/mcp-box/launcher/internal/backend/docker"
	"github.com/lowcache/mcp-box/launcher/internal/core/policy"
	"github.com/lowcache/mcp-box/launcher/internal/host"
	"github.com/lowcache/mcp-box/launcher/internal/sandbox"
	"github.com/lowcache/mcp-box/launcher/internal/state"
	"github.com/lowcache/mcp-box/launcher/internal/ui"
)

// Request is a package to install.
type Request struct {
	Package     string // NAME[@VERSION]
	Pinned      Tree   // exactly this tree, if set
	Engine      *docker.Engine
	Node, Guest docker.Image
	User        string        // the caller, as the engine knows them
	Policy      policy.Policy // the server's: install scripts get its network and nothing else
	CA          []byte
}

// install fills dir. Registry credentials are present only while no package's code can run.
func (r Request) install(ctx context.Context, dir string) (Tree, error) {
	ui.Infof("installing %s, in a sandbox that reaches only the npm registry", r.Package)
	config, err := r.downloader(ctx, dir)
	if err != nil {
		return nil, err
	}
	files := map[string]any{"package.json": map[string]any{"name": "sandbox"}}
	action := []string{"install", "--save-exact", "--", r.Package}
	if r.Pinned != nil {
		if err := r.Pinned.check(); err != nil {
			return nil, err
		}
		files["package.json"] = r.Pinned[""]
		files["package-lock.json"] = map[string]any{"name": "sandbox", "lockfileVersion": 3, "requires": true, "packages": r.Pinned}
		action = []string{"ci"}
	}
	config.Command = append(config.Command, action...)
	if err := create(dir, files); err != nil {
		return nil, state.Unwritable(err)
	}
	if _, err := sandbox.Run(ctx, config); err != nil {
		return nil, fmt.Errorf("cannot install %s; check its name and version, and the registry and token in your npm settings: %w", r.Package, err)
	}
	lock := struct{ Packages Tree }{r.Pinned}
	if r.Pinned == nil {
		if err := readJSON(dir, "package-lock.json", &lock); err != nil {
			return nil, fmt.Errorf("npm left no usable package-lock.json for %s: %w", r.Package, err)
		}
	}

	if r.Policy.InstallScripts.Value {
		ui.Infof("running the install scripts of %s, in a sandbox with no credentials", r.Package)
		scripts := r.config(dir, "npm", "rebuild", "--prefix", Dir, "--no-update-notifier")
		scripts.Plan.Policy.Network, scripts.Plan.Policy.Hosts = r.Policy.Network, r.Policy.Hosts
		if _, err := sandbox.Run(ctx, scripts); err != nil {
			return nil, fmt.Errorf("the install scripts of %s failed; grant any host that they were denied with --allow-host: %w", r.Package, err)
		}
	}
	err = errors.Join(state.RemoveAll(filepath.Join(dir, ".cache")), state.RemoveAll(filepath.Join(dir, treeFile)))
	return lock.Packages, state.Unwritable(errors.Join(err, create(dir, map[string]any{treeFile: lock.Packages})))
}

// create writes JSON files that do not exist yet into a folder of the caller's.
func create(dir string, files map[string]any) error {
	caller := host.CurrentCaller()
	if err := errors.Join(os.MkdirAll(filepath.Dir(dir), 0o700), caller.MakeDir(dir, 0o755)); err != nil {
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

// config is a sandbox with no network that may write to dir.
func (r Request) config(dir string, command ...string) sandbox.Config {
	p, _, _ := policy.Resolve(policy.Request{Flags: policy.Grants{Profile: "dev", Network: "none", User: r.User}})
	if dir != "" {
		source, _ := host.Resolve(dir) // Start reports a folder that cannot be mounted
		p.Mounts = []policy.Mount{{Role: policy.RolePackage, Source: source, Target: Dir, Writable: true, From: policy.Default}}
	}
	p.Runtime = r.Policy.Runtime
	return sandbox.Config{
		Engine: r.Engine, Command: command, CA: r.CA,
		Plan: docker.Plan{Server: "npm-install", Policy: p, Image: r.Node, Guest: r.Guest},
	}
}

// downloader is a sandbox that runs npm with the user's registries and credentials.
func (r Request) downloader(ctx context.Context, dir string) (config sandbox.Config, err error) {
	s, err := loadSettings()
	if err == nil && s["registry"] == "" {
		s["registry"], err = sandbox.Run(ctx, r.config("", "npm", "config", "get", "registry", "--no-update-notifier"))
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
	config.Values = a.values
	for _, grant := range a.hosts {
		h, err := policy.ParseHost(grant, policy.Flag)
		if err != nil {
			return config, fmt.Errorf("the registry in your npm settings: %w", err)
		}
		config.Plan.Policy.Hosts = append(config.Plan.Policy.Hosts, h)
	}
	ca, err := s.certificates()
	config.CA = append(ca, r.CA...)
	return config, err
}
