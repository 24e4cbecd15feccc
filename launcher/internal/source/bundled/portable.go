package bundled

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/lowcache/mcp-box/launcher/internal/config/lock"
	"github.com/lowcache/mcp-box/launcher/internal/core/admit"
	"github.com/lowcache/mcp-box/launcher/internal/source"
	"github.com/lowcache/mcp-box/launcher/internal/source/trees"
	"github.com/lowcache/mcp-box/launcher/internal/state"
)

// portableDir is where a server is on another base. nix/images/builder/portable.nix links its programs for this path.
const portableDir = "/opt/mcp-box"

// portable copies the server, with the programs that it runs, out of its own image.
func (i Image) portable(env source.Env, r source.Request, own admit.Image) trees.Install {
	id := state.Hash(own.ID)
	fill := func(ctx context.Context, dir string) (string, error) {
		if err := trees.Write(dir, env.Host.Caller, nil); err != nil {
			return "", err
		}
		job := source.NewJob(i.Name, r.Policy, own, "cp", "-RL", "/portable/.", portableDir)
		if _, err := job.Mount(dir, portableDir, true).Run(ctx, env); err != nil {
			return "", fmt.Errorf("cannot take the %s server out of its image; "+
				"run mcp-box build %[1]s, or drop --base: %w", i.Name, err)
		}
		return id, nil
	}
	return trees.Install{Store: state.Portable, Title: i.Name, Key: id, Exact: true, Fill: fill}
}

func (i Image) findOnBase(ctx context.Context, env source.Env, r source.Request) (source.Found, error) {
	own, ownErr := i.Find(ctx, env, r.ForImage(r.Pin.ServerImage))
	found, err := r.FindBase(ctx, env, nil)
	found.ServerImage, found.Tree, found.Version = own.Image.ID, i.portable(env, r, own.Image).Path(), own.Version
	return found, cmp.Or(err, ownErr)
}

func (i Image) resolveOnBase(ctx context.Context, env source.Env, r source.Request) (*source.Resolved, error) {
	server, err := r.ResolveBase(ctx, env, nil, "")
	if err != nil {
		return nil, err
	}
	request := r.ForImage(r.Pin.ServerImage)
	request.Args = r.Args
	own, err := i.Resolve(ctx, env, request)
	if err != nil {
		return nil, err
	}
	if own.Bundled {
		server.ServerLabels = own.Image.Labels
	}
	if server.NoCommand = own.NoCommand; own.NoCommand == nil {
		server.Command = slices.Concat([]string{portableDir + "/server"}, own.Command[1:])
	}
	server.Version, server.Env = own.Version, missingVariables(own.Image, server.Image)
	pinBase := server.Pin
	server.Pin = func() (lock.Pin, error) {
		base, baseErr := pinBase()
		server, err := own.Pin()
		return lock.Pin{Image: base.Image, ServerImage: server.Image}, cmp.Or(baseErr, err)
	}
	if r.DryRun {
		return server, nil
	}
	tree, err := i.portable(env, r, own.Image).Ensure(ctx, false)
	if err != nil {
		return nil, err
	}
	server.Trees, server.Release = tree.At(portableDir), tree.Release
	return server, nil
}

// missingVariables gives a base what the server's own image would have set. The base's programs come first.
func missingVariables(own, base admit.Image) []admit.Value {
	values := []admit.Value{source.SearchPath("", base, portableDir+"/bin")}
	for _, entry := range own.Env {
		name, text, _ := strings.Cut(entry, "=")
		switch {
		case name == "PATH" || base.Getenv(name) != "":
		case name == "SSL_CERT_FILE": // a folder adds to the base's own certificates, if it has any
			values = append(values, admit.Value{Name: "SSL_CERT_DIR", Text: "/etc/ssl/certs:" + portableDir + "/certs"})
		default:
			values = append(values, admit.Value{Name: name, Text: text})
		}
	}
	return values
}
