package docker

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/containerd/errdefs"
	"github.com/distribution/reference"
	"github.com/docker/cli/cli/config"
	"github.com/docker/docker/api/types/image"
	"github.com/docker/docker/api/types/registry"
	"github.com/docker/docker/client"

	"github.com/lowcache/mcp-box/launcher/internal/core/admit"
	"github.com/lowcache/mcp-box/launcher/internal/source"
)

// Image looks up a name or an ID. It never pulls.
func (e *Engine) Image(ctx context.Context, ref string) (Image, error) {
	raw, err := e.api.ImageInspect(ctx, ref)
	if errdefs.IsNotFound(err) {
		return Image{}, source.ErrNoImage
	} else if err != nil {
		return Image{}, fmt.Errorf("inspecting %s: %w", ref, cause(err))
	}
	found := Image{ID: raw.ID, Tags: raw.RepoTags, Digests: raw.RepoDigests}
	if c := raw.Config; c != nil {
		found.Labels, found.Entrypoint, found.Cmd = c.Labels, c.Entrypoint, c.Cmd
		found.Env, found.WorkingDir, found.User = c.Env, c.WorkingDir, c.User
		for _, volume := range slices.Sorted(maps.Keys(c.Volumes)) {
			found.Volumes = append(found.Volumes, path.Join("/", volume))
		}
	}
	return found, nil
}

// Images lists the ID, tags, digests and labels of every image.
func (e *Engine) Images(ctx context.Context) (all []Image, err error) {
	raw, err := e.api.ImageList(ctx, image.ListOptions{})
	for _, i := range raw {
		all = append(all, Image{ID: i.ID, Tags: i.RepoTags, Digests: i.RepoDigests, Labels: i.Labels})
	}
	return all, cause(err)
}

// Tag gives an image another name.
func (e *Engine) Tag(ctx context.Context, ref, name string) error {
	return cause(e.api.ImageTag(ctx, ref, name))
}

// RemoveImage removes a name, or an unnamed image. The engine refuses if a container uses it.
func (e *Engine) RemoveImage(ctx context.Context, ref string) error {
	_, err := e.api.ImageRemove(ctx, ref, image.RemoveOptions{PruneChildren: true})
	return cause(err)
}

// Load reads an image archive, and returns the name or ID that the engine gave it.
func (e *Engine) Load(ctx context.Context, archive io.Reader) (ref string, err error) {
	response, err := e.api.ImageLoad(ctx, archive, client.ImageLoadWithQuiet(true))
	if err != nil {
		return "", cause(err)
	}
	defer response.Body.Close()
	err = readProgress(response.Body, func(p progress) {
		if words := strings.Fields(p.Stream); len(words) > 2 && words[0] == "Loaded" {
			ref = words[len(words)-1]
		}
	})
	if err == nil && ref == "" {
		err = errors.New("the engine found no image in it")
	}
	return ref, err
}

// Save returns an image as an archive.
func (e *Engine) Save(ctx context.Context, id string) (io.ReadCloser, error) {
	archive, err := e.api.ImageSave(ctx, []string{id})
	return archive, cause(err)
}

// Pull fetches an image with Docker's stored credentials, and reports each layer that arrives.
func (e *Engine) Pull(ctx context.Context, ref string, report func(string)) error {
	named, err := reference.ParseNormalizedNamed(ref)
	if err != nil {
		return err
	}
	// A public image should not depend on a credential helper that a client's PATH lacks.
	auth, authErr := credentials(reference.Domain(named))
	body, err := e.api.ImagePull(ctx, named.String(), image.PullOptions{RegistryAuth: auth})
	if err == nil {
		defer body.Close()
		seen := map[string]bool{}
		err = readProgress(body, func(p progress) {
			arrived := p.Status == "Pull complete" || e.Podman && p.Status == "Download complete"
			if arrived && !seen[p.ID] {
				seen[p.ID] = true
				report("layer " + p.ID)
			}
		})
	}
	if err != nil && authErr != nil {
		return fmt.Errorf("%w (and the stored credentials could not be read: %w)", cause(err), authErr)
	}
	return cause(err)
}

func credentials(domain string) (string, error) {
	file, err := config.Load(config.Dir())
	if err != nil {
		return "", err
	}
	a, err := file.GetAuthConfig(domain)
	if err != nil || a.Username+a.IdentityToken+a.RegistryToken == "" {
		return "", err
	}
	return registry.EncodeAuthConfig(registry.AuthConfig{
		Username: a.Username, Password: a.Password, ServerAddress: a.ServerAddress,
		IdentityToken: a.IdentityToken, RegistryToken: a.RegistryToken,
	})
}

type progress struct{ Stream, Status, ID, Error string }

// readProgress finds the error that the engine reports after its 200 status.
func readProgress(body io.Reader, each func(progress)) error {
	for decoder := json.NewDecoder(body); ; {
		var p progress
		if err := decoder.Decode(&p); err == io.EOF {
			return nil
		} else if err != nil {
			return err
		} else if p.Error != "" {
			return errors.New(p.Error)
		}
		each(p)
	}
}

// Image is an image that the engine has.
type Image = admit.Image
