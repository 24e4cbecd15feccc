package kube

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/distribution/reference"
	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/remote/transport"

	"github.com/lowcache/mcp-box/launcher/internal/core/admit"
	"github.com/lowcache/mcp-box/launcher/internal/source"
)

// A cluster has no store of images that can be asked. So each is read in its registry, and pods name it by digest.

// tagLife is how long a tag is taken to mean the same image.
const tagLife = time.Minute

const maxConfig, maxVolumes = 4 << 20, 100

type knownImage struct {
	admit.Image
	until time.Time // zero for a digest
}

// Image implements source.Engine.
func (c *Cluster) Image(ctx context.Context, ref string) (admit.Image, error) {
	if known, found := c.images.Load(ref); found {
		if k := known.(knownImage); k.until.IsZero() || time.Now().Before(k.until) {
			return k.Image, nil
		}
	}
	named, err := reference.ParseNormalizedNamed(ref)
	if err != nil || strings.HasPrefix(ref, "sha256:") { // an ID means nothing to a registry
		return admit.Image{}, source.ErrNoImage
	}
	k := knownImage{}
	if k.Image, err = c.readImage(ctx, reference.TagNameOnly(named)); err != nil {
		fix := "check the network, and docker login"
		if refused, ok := errors.AsType[*transport.Error](err); ok && refused.StatusCode < http.StatusInternalServerError {
			fix = "put it there with mcp-box build NAME --push, or check the name, MCP_BOX_REGISTRY and docker login"
		}
		return k.Image, fmt.Errorf("a cluster needs %s in a registry, and it cannot be read there (%s); %s",
			ref, strings.ReplaceAll(err.Error(), "; ", ", "), fix)
	}
	if _, pinned := named.(reference.Digested); !pinned {
		k.until = time.Now().Add(tagLife)
	}
	c.images.Store(ref, k)
	return k.Image, nil
}

func (c *Cluster) readImage(ctx context.Context, named reference.Named) (admit.Image, error) {
	ref, err := name.ParseReference(named.String())
	if err != nil {
		return admit.Image{}, err
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	found, err := remote.Get(ref, remote.WithContext(ctx), remote.WithAuthFromKeychain(authn.DefaultKeychain),
		remote.WithPlatform(v1.Platform{OS: "linux", Architecture: c.architecture}))
	if err != nil {
		return admit.Image{}, err
	}
	image, err := found.Image()
	if err != nil {
		return admit.Image{}, err
	}
	manifest, err := image.Manifest()
	if err != nil {
		return admit.Image{}, err
	} else if manifest.Config.Size < 0 || manifest.Config.Size > maxConfig {
		return admit.Image{}, errors.New("its settings are over 4 MiB")
	}
	file, err := image.ConfigFile()
	if err != nil {
		return admit.Image{}, err
	} else if len(file.Config.Volumes) > maxVolumes {
		return admit.Image{}, fmt.Errorf("it declares over %d volumes", maxVolumes)
	}
	digest, err := image.Digest()
	if err != nil {
		return admit.Image{}, err
	}
	config := file.Config
	result := admit.Image{
		ID: manifest.Config.Digest.String(), Digests: []string{named.Name() + "@" + found.Digest.String()},
		Manifest: named.Name() + "@" + digest.String(), Architecture: file.Architecture,
		Labels: config.Labels, Entrypoint: config.Entrypoint, Cmd: config.Cmd, Env: config.Env,
		WorkingDir: config.WorkingDir, User: config.User,
	}
	for _, volume := range slices.Sorted(maps.Keys(config.Volumes)) {
		result.Volumes = append(result.Volumes, path.Join("/", volume))
	}
	return result, nil
}

// Images implements source.Engine. A registry cannot be searched.
func (c *Cluster) Images(context.Context) ([]admit.Image, error) { return nil, nil }

// Pull implements source.Engine. It only has a tag looked up again, since each node pulls for itself.
func (c *Cluster) Pull(_ context.Context, ref string, _ func(string)) error {
	c.images.Delete(ref)
	return nil
}

var errNoStore = errors.New("a cluster takes images only from a registry; put it there with mcp-box build NAME --push REF")

// Load implements source.Engine.
func (c *Cluster) Load(context.Context, io.Reader) (string, error) { return "", errNoStore }

// Tag implements source.Engine.
func (c *Cluster) Tag(context.Context, string, string) error { return errNoStore }
