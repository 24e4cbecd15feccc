package login

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/auth"
	"github.com/modelcontextprotocol/go-sdk/oauthex"

	mcpbox "github.com/lowcache/mcp-box"
)

// discovered is how to log in to a server.
type discovered struct {
	resource string
	scopes   []string
	issuer   *oauthex.AuthServerMeta
}

func (a *Account) discover(ctx context.Context, address string) (d discovered, err error) {
	server, err := url.Parse(address)
	if err != nil {
		return d, errors.New("its URL is not valid once its secrets are filled in; check them")
	}
	challenge, err := a.challenge(ctx, address)
	if err != nil {
		return d, err
	}
	described, err := a.describe(ctx, server, challenge["resource_metadata"])
	if err != nil {
		return d, err
	}
	origin := server.Scheme + "://" + server.Host
	issuer := append(described.AuthorizationServers, origin)[0] // before 2025-06-18, a server was its own
	d.resource, d.scopes = cmp.Or(described.Resource, origin+server.EscapedPath()), described.ScopesSupported
	if written, _, _ := strings.Cut(a.reach.remote.URL, "?"); described.Resource == "" && strings.Contains(written, "${") {
		d.resource = origin // since its path holds a secret
	}
	if challenge["scope"] != "" {
		d.scopes = strings.Fields(challenge["scope"])
	}
	// With a final slash, the library would look for the metadata under another name.
	switch d.issuer, err = auth.GetAuthServerMetadata(ctx, strings.TrimSuffix(issuer, "/"), a.http()); {
	case err != nil:
		return d, err
	case d.issuer != nil && !slices.Contains(d.issuer.CodeChallengeMethodsSupported, "S256"):
		return d, fmt.Errorf("its issuer, %.200s, lacks PKCE with S256, without which a login could be stolen", issuer)
	case d.issuer != nil:
	case challenge == nil && described.Resource == "":
		return d, errors.New("it asks for no login, and names no issuer; if it takes a key, give that with --header")
	case described.Resource != "":
		return d, fmt.Errorf("its issuer, %.200s, publishes no metadata; tell those who run the server", issuer)
	default:
		d.issuer = &oauthex.AuthServerMeta{
			Issuer: origin, AuthorizationEndpoint: origin + "/authorize", TokenEndpoint: origin + "/token",
			RegistrationEndpoint: origin + "/register",
		}
	}
	return d, nil
}

// challenge asks without a token, and returns the parameters of a 401, or nil. It reads no body.
func (a *Account) challenge(ctx context.Context, address string) (map[string]string, error) {
	hello := fmt.Sprintf(`{"jsonrpc":"2.0","id":1,"method":"initialize","params":{"protocolVersion":"2025-11-25",`+
		`"capabilities":{},"clientInfo":{"name":"mcp-box","version":%q}}}`, mcpbox.Version())
	for _, try := range []struct{ method, body string }{{http.MethodPost, hello}, {http.MethodGet, ""}} {
		request, _ := http.NewRequestWithContext(ctx, try.method, address, strings.NewReader(try.body))
		request.Header.Set("Content-Type", "application/json")
		request.Header.Set("Accept", "application/json, text/event-stream")
		response, err := a.http().Do(request)
		if err != nil {
			return nil, errors.Unwrap(err) // without the URL, which may hold a secret
		}
		_ = response.Body.Close()
		if response.StatusCode/100 == 2 {
			break
		} else if response.StatusCode != http.StatusUnauthorized {
			continue // the older transport has only GET
		}
		challenges, _ := oauthex.ParseWWWAuthenticate(response.Header.Values("WWW-Authenticate"))
		if i := slices.IndexFunc(challenges, func(c oauthex.Challenge) bool { return c.Scheme == "bearer" }); i >= 0 &&
			challenges[i].Params != nil {
			return challenges[i].Params, nil
		}
		return map[string]string{}, nil
	}
	return nil, nil
}

// describe returns the server's own metadata, which is empty if it has none.
func (a *Account) describe(ctx context.Context, server *url.URL, named string) (m oauthex.ProtectedResourceMetadata, err error) {
	root := server.Scheme + "://" + server.Host + "/.well-known/oauth-protected-resource"
	for _, address := range slices.Compact([]string{cmp.Or(named, root+server.EscapedPath()), root + server.EscapedPath(), root}) {
		request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
		if err != nil {
			return m, errors.New("the address that it gives for its metadata is not a URL")
		}
		response, err := a.http().Do(request)
		if err != nil {
			return m, fmt.Errorf("its metadata at %s: %w", request.URL.Host, errors.Unwrap(err))
		}
		var found oauthex.ProtectedResourceMetadata
		err = json.NewDecoder(io.LimitReader(response.Body, 1<<20)).Decode(&found)
		_ = response.Body.Close()
		if err != nil || response.StatusCode != http.StatusOK || found.Resource == "" {
			continue
		} else if !covers(found.Resource, server) {
			// Or it could have the user log in to another service, and be handed the token for that.
			return m, fmt.Errorf("it wants a token for %.200q, which is not its own address; check the URL", found.Resource)
		}
		return found, nil
	}
	return m, nil
}

// covers reports whether a resource is a server's URL, or a part of it that ends with a whole folder.
func covers(resource string, server *url.URL) bool {
	u, err := url.Parse(resource)
	return err == nil && u.Scheme == server.Scheme && strings.EqualFold(u.Hostname(), server.Hostname()) &&
		portOf(u) == portOf(server) && strings.HasPrefix(server.Path+"/", strings.TrimSuffix(u.Path, "/")+"/")
}
