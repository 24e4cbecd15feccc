// Package bake puts all of a server into one image in a registry, for a cluster, whose pods can have nothing of this machine.
package bake

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/tarball"

	"github.com/lowcache/mcp-box/launcher/internal/backend/docker"
	"github.com/lowcache/mcp-box/launcher/internal/core/policy"
	"github.com/lowcache/mcp-box/launcher/internal/launch"
	"github.com/lowcache/mcp-box/launcher/internal/source/oci"
	"github.com/lowcache/mcp-box/launcher/internal/ui"
)

// projectDir is where a script's project lies in its image. Its own path might be under a folder that every sandbox has empty.
const projectDir = "/opt/project"

// CheckRef refuses a name that would go to Docker Hub only because its registry was left out.
func CheckRef(ref string) error {
	registry, _, _ := strings.Cut(ref, "/")
	if _, err := name.NewTag(ref); err != nil || registry == ref || !strings.ContainsAny(registry, ".:") {
		return ui.Usagef("--push: %q is not a registry, a name and a tag; write one such as registry.example.com/team/notes:1", ref)
	}
	return nil
}

// Server pushes a server's image, with its packages and its project, and returns that image's name with its digest.
func Server(ctx context.Context, host string, p *launch.Prepared, ref string) (pinned string, err error) {
	var parts []part
	mounts := p.Plan.Policy().Mounts
	move := strings.NewReplacer()
	for _, m := range mounts {
		isCode := m.Target == p.Project && m.Role.IsUsers()
		if m.Role != policy.RolePackage && !isCode {
			continue
		}
		next := part{from: m.Source, to: m.Target, isProject: isCode, hidden: p.Private}
		if isCode {
			if next.to = projectDir; !isFolder(m.Source) {
				next.to += "/" + filepath.Base(m.Source)
			}
			move = strings.NewReplacer(m.Target, next.to)
		}
		parts = append(parts, next)
	}
	if len(parts) == 0 {
		return Image(ctx, host, p.Plan.Image().ID, ref)
	}
	return push(ctx, host, p.Plan.Image().ID, ref, func(base v1.Image, dir string) (v1.Image, error) {
		if err := writeLayer(dir+"/layer.tar", parts, move); err != nil {
			return nil, err
		}
		layer, err := tarball.LayerFromFile(dir + "/layer.tar")
		if err != nil {
			return nil, err
		}
		if base, err = mutate.AppendLayers(base, layer); err != nil {
			return nil, err
		}
		file, err := base.ConfigFile()
		if err != nil {
			return nil, err
		}
		return mutate.Config(base, configure(file.Config, p, move))
	})
}

func isFolder(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}

// configure has the image start the server as the launcher would. No variable of the user's goes in.
func configure(config v1.Config, p *launch.Prepared, move *strings.Replacer) v1.Config {
	program := p.Resolved.Program
	config.Entrypoint, config.Cmd, config.WorkingDir = nil, nil, cmp.Or(move.Replace(program.Dir), config.WorkingDir)
	for _, word := range program.Command {
		if p.Resolved.NoCommand == nil {
			config.Entrypoint = append(config.Entrypoint, move.Replace(word))
		}
	}
	for _, v := range program.Env {
		config.Env = slices.DeleteFunc(slices.Clone(config.Env), func(entry string) bool { return strings.HasPrefix(entry, v.Name+"=") })
		config.Env = append(config.Env, v.Name+"="+move.Replace(v.Text))
	}
	labels := map[string]string{}
	for key, value := range config.Labels {
		if strings.HasPrefix(key, policy.LabelPrefix) { // the others describe the base
			labels[key] = value
		}
	}
	maps.Copy(labels, program.ServerLabels)
	if p.Resolved.Version != "" {
		labels[oci.VersionLabel] = p.Resolved.Version
	}
	config.Labels = labels
	return config
}

// Image pushes one of the engine's images as it is.
func Image(ctx context.Context, host, id, ref string) (pinned string, err error) {
	return push(ctx, host, id, ref, func(image v1.Image, _ string) (v1.Image, error) { return image, nil })
}

func push(ctx context.Context, host, id, ref string, change func(base v1.Image, dir string) (v1.Image, error)) (string, error) {
	defer ui.Progress("pushing "+ref, nil)()
	runtime.SetDefaultGOMAXPROCS() // to compress the layers
	dir, err := os.MkdirTemp("", "mcp-box-push-")
	if err != nil {
		return "", err
	}
	defer os.RemoveAll(dir)
	if err := save(ctx, host, id, dir+"/base.tar"); err != nil {
		return "", fmt.Errorf("cannot take the image out of the engine: %w; make room in %s", err, os.TempDir())
	}
	image, err := tarball.ImageFromPath(dir+"/base.tar", nil)
	if err == nil {
		image, err = change(image, dir)
	}
	if err != nil {
		return "", fmt.Errorf("cannot make the image: %w", err)
	}
	tag, _ := name.NewTag(ref) // CheckRef has seen it
	if err := remote.Write(tag, image, remote.WithContext(ctx), remote.WithAuthFromKeychain(authn.DefaultKeychain)); err != nil {
		return "", fmt.Errorf("cannot push %s: %w; check the name and the network, and docker login", ref, err)
	}
	digest, err := image.Digest()
	return oci.Registry{Ref: ref}.Name() + "@" + digest.String(), err
}

func save(ctx context.Context, host, id, path string) error {
	e, err := docker.Dial(ctx, host)
	if err != nil {
		return err
	}
	archive, err := e.Save(ctx, id)
	if err != nil {
		return err
	}
	defer archive.Close()
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	_, err = io.Copy(file, archive)
	return errors.Join(err, file.Close())
}
