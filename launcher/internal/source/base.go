package source

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/lowcache/mcp-box/launcher/internal/core/admit"
	"github.com/lowcache/mcp-box/launcher/internal/core/policy"
	"github.com/lowcache/mcp-box/launcher/internal/ui"
)

// FindBase returns what is at hand of the image under a server. usual is the one for a request that names none.
func (r Request) FindBase(ctx context.Context, env Env, usual Source) (Found, error) {
	found, err := cmp.Or(r.Base, usual).Find(ctx, env, r.ForImage(r.Pin.Image))
	return Found{Image: found.Image}, err
}

// ResolveBase returns the image under a server, with no command yet. program, if set, is what it must have.
func (r Request) ResolveBase(ctx context.Context, env Env, usual Source, program string) (*Resolved, error) {
	base := cmp.Or(r.Base, usual)
	d := base.Describe()
	if d.Builtin && program != "" && !slices.Contains(d.Utilities, program) {
		return nil, ui.Usagef("the base %s has no %s; use --base dev, or an image that has it", base, program)
	}
	request := r.ForImage(r.Pin.Image)
	request.Afresh = r.Afresh && !d.Builtin
	if request.Afresh && d.Kind == "image" { // one that was made here has no registry to be pulled from
		found, err := base.Find(ctx, env, request)
		request.Afresh = err != nil || slices.ContainsFunc(found.Image.Digests, func(digest string) bool {
			return !strings.HasPrefix(digest, "localhost/")
		})
	}
	resolved, err := base.Resolve(ctx, env, request)
	if err != nil {
		return nil, err
	}
	resolved.Command, resolved.NoCommand, resolved.Version, resolved.Dir = nil, nil, "", policy.WorkspaceDir
	return resolved, nil
}

// SearchPath returns the PATH of an image, with folders before and after it. Either may be empty.
func SearchPath(first string, image admit.Image, last string) admit.Value {
	own := cmp.Or(image.Getenv("PATH"), "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin")
	return admit.Value{Name: "PATH", Text: strings.Trim(first+":"+own+":"+last, ":")}
}

// With returns the packages to install beside the server's.
func (r Request) With() (names []string) {
	for _, name := range r.Policy.With {
		names = append(names, name.Value)
	}
	return names
}
