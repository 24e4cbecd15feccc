// Package login gets a remote server's OAuth tokens, keeps them in the state
// folder, and refreshes them. Only the gate ever reads one.
package login

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"

	"github.com/lowcache/mcp-box/launcher/internal/core/policy"
	"github.com/lowcache/mcp-box/launcher/internal/state"
)

// format is the "v" of a stored login.
const format = 1

// stored is the file of one login.
type stored struct {
	Version  int    `json:"v"`
	ID       string `json:"id"` // new at each login, and the same through each refresh
	Resource string `json:"resource"`
	Issuer   string `json:"issuer"`
	Client   client `json:"client"`
	TokenURL string `json:"token_url"`
	// RevokeURL is empty if the issuer has none.
	RevokeURL string    `json:"revoke_url"`
	Scopes    []string  `json:"scopes"`
	Access    string    `json:"access_token"`
	Refresh   string    `json:"refresh_token"`
	Stale     time.Time `json:"stale_at,omitzero"`
	Hosts     []string  `json:"allow_hosts,omitempty"`
	Roots     string    `json:"ca,omitempty"`
}

// client is how an issuer knows us.
type client struct {
	ID       string `json:"id"`
	Secret   string `json:"secret"`
	InHeader bool   `json:"in_header"` // the secret goes in Authorization, and not in the body
	Redirect string `json:"redirect_uri"`
	Given    bool   `json:"given"` // by the user
}

func (c client) style() oauth2.AuthStyle {
	if c.InHeader {
		return oauth2.AuthStyleInHeader
	}
	return oauth2.AuthStyleInParams
}

// An Account is the user's login to one server, which may not exist yet. It implements swap.Login.
type Account struct {
	path     string
	command  string // that logs in
	roots    []byte
	reach    reach
	http     func() *http.Client
	rejected atomic.Value // the last token that the server turned down
}

// Open touches no file. roots are PEM certificates to trust beside this machine's.
func Open(key, command string, p policy.Policy, roots []byte) *Account {
	a := &Account{path: state.Path(state.Logins, key+".json"), command: command, roots: roots, reach: reach{p.Remote}}
	a.http = sync.OnceValue(func() *http.Client { return a.reach.client(roots) })
	return a
}

// httpFor also has what the user granted when they logged in.
func (a *Account) httpFor(s stored) *http.Client {
	wider := a.reach
	for _, grant := range s.Hosts {
		if host, err := policy.ParseHost(grant, policy.Flag); err == nil {
			wider.remote.ForLogin = append(slices.Clip(wider.remote.ForLogin), host)
		}
	}
	return wider.client(slices.Concat(a.roots, []byte(s.Roots)))
}

func (a *Account) read() (s stored, err error) {
	data, err := os.ReadFile(a.path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return s, nil
	case err != nil:
		return s, fmt.Errorf("cannot read the login: %w", err)
	case json.Unmarshal(data, &s) != nil && s.Version <= format:
		return stored{}, nil // the server will ask for a login, which replaces it
	case s.Version > format:
		return stored{}, fmt.Errorf("%s has version %d, and this launcher reads %d; upgrade mcp-box", a.path, s.Version, format)
	}
	return s, nil
}

func (a *Account) write(s stored) error {
	s.Version = format
	data, _ := json.Marshal(s)
	return state.Write(a.path, string(data)+"\n")
}

// locked runs change on the file as it is once no other launcher is changing it.
func (a *Account) locked(ctx context.Context, change func(stored) error) error {
	lock, err := state.Lock(ctx, a.path, false)
	if err != nil {
		return err
	}
	defer lock.Close()
	s, err := a.read()
	if err != nil {
		return err
	}
	return change(s)
}

// ID tells one login from another. It is empty if there is none.
func (a *Account) ID() string {
	s, _ := a.read()
	return s.ID
}

// Secrets returns all that must stay out of a sandbox.
func (a *Account) Secrets() []string {
	s, _ := a.read()
	return []string{s.Access, s.Refresh, s.Client.Secret}
}

// Rejected implements swap.Login.
func (a *Account) Rejected(token string) { a.rejected.Store(token) }

func (a *Account) needsRefresh(s stored) bool {
	return s.Refresh != "" && (a.rejected.Load() == s.Access || !s.Stale.IsZero() && time.Now().After(s.Stale))
}

// Token implements swap.Login. It reads the file each time, so a login or a logout reaches a server that is running.
func (a *Account) Token(ctx context.Context) (token string, err error) {
	if s, err := a.read(); err != nil || !a.needsRefresh(s) {
		return s.Access, err
	}
	// Many issuers take a refresh token only once, and end the login if they see it again.
	err = a.locked(ctx, func(s stored) (err error) {
		if a.needsRefresh(s) {
			s, err = a.refresh(context.WithoutCancel(ctx), s)
		}
		token = s.Access
		return err
	})
	return token, err
}

func (a *Account) refresh(ctx context.Context, s stored) (stored, error) {
	// The library's own refresh leaves out the resource. This configuration lets the grant be named.
	request := clientcredentials.Config{
		ClientID: s.Client.ID, ClientSecret: s.Client.Secret, AuthStyle: s.Client.style(), TokenURL: s.TokenURL,
		EndpointParams: url.Values{"grant_type": {"refresh_token"}, "refresh_token": {s.Refresh}, "resource": {s.Resource}},
	}
	token, err := request.Token(context.WithValue(ctx, oauth2.HTTPClient, a.httpFor(s)))
	refused, _ := errors.AsType[*oauth2.RetrieveError](err)
	switch {
	case err == nil:
		s.take(token)
		a.rejected.Store("")
	case refused != nil && (refused.ErrorCode == "invalid_grant" || refused.ErrorCode == "invalid_client"):
		s.Access, s.Refresh = "", "" // so the server asks for a login
		if refused.ErrorCode == "invalid_client" && !s.Client.Given {
			s.Client = client{}
		}
	default:
		return s, fmt.Errorf("its login could not be refreshed: %s; if that goes on, the user can run `%s`", brief(err), a.command)
	}
	return s, a.write(s)
}

func (s *stored) take(token *oauth2.Token) {
	s.Access, s.Refresh, s.Stale = token.AccessToken, cmp.Or(token.RefreshToken, s.Refresh), time.Time{}
	if !token.Expiry.IsZero() {
		s.Stale = token.Expiry.Add(-min(time.Until(token.Expiry)/4, 30*time.Second)).UTC()
	}
}

// brief leaves out an issuer's own words, which may repeat a token.
func brief(err error) string {
	if refused, ok := errors.AsType[*oauth2.RetrieveError](err); ok {
		text := fmt.Sprint("the issuer answered ", refused.Response.StatusCode)
		if policy.MadeOf(refused.ErrorCode, "_") && len(refused.ErrorCode) < 32 {
			text += " " + refused.ErrorCode
		}
		return text
	}
	return err.Error()
}

// Logout forgets the login, and asks the issuer to end it. notRevoked says why it has not.
func (a *Account) Logout(ctx context.Context) (existed bool, notRevoked, err error) {
	var last stored
	err = a.locked(ctx, func(s stored) error {
		last = s
		err := os.Remove(a.path)
		existed = err == nil
		if errors.Is(err, fs.ErrNotExist) {
			return nil
		}
		return err
	})
	if err == nil && last.Access != "" {
		notRevoked = a.revoke(ctx, last)
	}
	return existed, notRevoked, err
}

func (a *Account) revoke(ctx context.Context, s stored) error {
	if s.RevokeURL == "" {
		return errors.New("its issuer offers no way to")
	}
	form := url.Values{"token": {cmp.Or(s.Refresh, s.Access)}, "client_id": {s.Client.ID}}
	if !s.Client.InHeader && s.Client.Secret != "" {
		form.Set("client_secret", s.Client.Secret)
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, s.RevokeURL, strings.NewReader(form.Encode()))
	if err != nil {
		return err
	}
	request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	if s.Client.InHeader {
		request.SetBasicAuth(url.QueryEscape(s.Client.ID), url.QueryEscape(s.Client.Secret))
	}
	response, err := a.httpFor(s).Do(request)
	if err != nil {
		return err
	}
	_ = response.Body.Close()
	if response.StatusCode/100 != 2 {
		return fmt.Errorf("its issuer answered %d", response.StatusCode)
	}
	return nil
}
