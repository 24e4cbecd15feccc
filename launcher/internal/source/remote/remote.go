// Package remote is the url: kind of server: the bundled bridge, told where to go.
package remote

import (
	"context"
	"net"
	"net/netip"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/lowcache/mcp-box/launcher/internal/core/policy"
	"github.com/lowcache/mcp-box/launcher/internal/source"
	"github.com/lowcache/mcp-box/launcher/internal/source/bundled"
)

// Server is a remote server.
type Server struct{ URL string }

// Parse reads what follows url:.
func Parse(text string) (source.Source, error) {
	_, _, err := policy.Resolve(policy.Request{URL: text})
	return Server{text}, err
}

func (s Server) String() string { return "url:" + s.URL }

// Describe implements source.Source.
func (s Server) Describe() source.Description {
	return source.Description{Kind: "url", Name: s.URL, ShortName: s.shortName(), URL: s.URL, Network: policy.HostsOnly}
}

// shortName is linear for mcp.linear.app, and example for api.example.co.uk.
func (s Server) shortName() string {
	u, _ := url.Parse(s.URL) // Parse has checked it
	if _, err := netip.ParseAddr(u.Hostname()); err == nil {
		return "remote"
	}
	labels := strings.Split(strings.TrimSuffix(strings.ToLower(u.Hostname()), "."), ".")
	i := max(len(labels)-2, 0)
	if i > 0 && slices.Contains([]string{"co", "com", "org", "net", "ac", "gov"}, labels[i]) {
		i--
	}
	return labels[i]
}

// MapPaths implements source.Source.
func (s Server) MapPaths(func(string) string) source.Source { return s }

// Find implements source.Source.
func (s Server) Find(ctx context.Context, env source.Env, r source.Request) (source.Found, error) {
	return bundled.Remote.Find(ctx, env, r.ForImage(r.Pin.Image))
}

// Resolve implements source.Source.
func (s Server) Resolve(ctx context.Context, env source.Env, r source.Request) (*source.Resolved, error) {
	resolved, err := bundled.Remote.Resolve(ctx, env, r.ForImage(r.Pin.Image))
	if err != nil {
		return nil, err
	}
	far := r.Policy.Remote
	command := []string{"-gate", net.JoinHostPort(far.Name, strconv.Itoa(int(far.Port)))}
	if !r.Policy.HasAuthorization() {
		command = append(command, "-login", r.LoginCommand)
	}
	if i := slices.IndexFunc(r.Policy.Headers, policy.Header.IsSecret); i >= 0 {
		command = append(command, "-key", r.Policy.Headers[i].Name)
	}
	// The guest fills these in, and so a secret is in no record of the command.
	target := policy.Fill(s.URL, func(key string) string { return "${mcp-box:" + key + "}" })
	resolved.Command, resolved.Version = slices.Concat(resolved.Command, command, []string{target}), ""
	return resolved, nil
}
