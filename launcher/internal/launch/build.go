package launch

import (
	"context"

	"github.com/lowcache/mcp-box/launcher/internal/backend/docker"
	"github.com/lowcache/mcp-box/launcher/internal/image"
)

// Built is a server whose image is in the engine.
type Built struct {
	Server string `json:"server"`
	Image  string `json:"image"`
}

// Build fetches one server, every server of the spec, or one of the two images that are no servers.
func (c Catalog) Build(ctx context.Context, req Request, afresh bool) (built []Built, err error) {
	source := image.Source{Ref: req.Server}
	if _, inSpec := c.Spec.Server(req.Server); !inSpec && (source == image.Guest || source == image.Node) {
		img, err := c.buildPart(ctx, source, afresh)
		return []Built{{req.Server, img.ID}}, err
	}
	c.fetchOnly = true
	targets, err := c.TargetsOf(req)
	for _, t := range targets {
		img, err := t.Fetch(ctx, afresh)
		if err != nil {
			return nil, err
		}
		built = append(built, Built{t.Server, img.ID})
	}
	return built, err
}

func (c Catalog) buildPart(ctx context.Context, source image.Source, afresh bool) (img docker.Image, err error) {
	e, _, err := Connect(ctx, c.Host)
	if err != nil {
		return img, err
	}
	fetch := image.Ensure
	if afresh {
		fetch = image.Fetch
	}
	if img, err = fetch(ctx, e, source); err == nil && source == image.Guest {
		err = docker.Backend{Engine: e, Guest: img}.InstallGuest(ctx)
	}
	return img, err
}

// Fetch gets all that a first start would wait for.
func (t *Target) Fetch(ctx context.Context, afresh bool) (docker.Image, error) {
	mode := forFetch
	if afresh {
		mode = forRefetch
	}
	p, err := t.Prepare(ctx, mode)
	if err != nil {
		return docker.Image{}, err
	}
	defer p.Close()
	return p.Program.Image, nil
}
