package login

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/oauthex"
	"golang.org/x/oauth2"

	"github.com/lowcache/mcp-box/launcher/internal/state"
)

// Request is what the user says about a login.
type Request struct {
	URL                    string // the server's, with its secrets filled in
	ClientID, ClientSecret string // of a client that was registered beforehand
	Redirect               string // its redirect URI
	Scopes                 []string
	// Hosts and Roots were granted for this login alone, and its refreshes will need them too.
	Hosts []string
	Roots []byte
	// Show sends the user to an http or https address.
	Show func(address string)
	// Pasted yields the addresses that a browser on another machine ended at. It may be nil.
	Pasted <-chan string
}

// Result is what a login got.
type Result struct {
	Issuer      string
	Scopes      []string
	Refreshable bool
}

// Login runs the authorization code flow, and stores its tokens. If it fails, an earlier login stays.
func (a *Account) Login(ctx context.Context, r Request) (Result, error) {
	old, err := a.read()
	if err != nil {
		return Result{}, err
	}
	d, err := a.discover(ctx, r.URL)
	if err != nil {
		return Result{}, err
	}
	if old.Issuer != d.issuer.Issuer { // which must not see another's client secret
		old = stored{}
	}
	s := stored{
		ID: state.NewID(), Resource: d.resource, Issuer: d.issuer.Issuer, Scopes: d.scopesFor(r.Scopes, old.Scopes),
		TokenURL: d.issuer.TokenEndpoint, RevokeURL: d.issuer.RevocationEndpoint, Client: d.clientFor(r, old.Client),
		Hosts: r.Hosts, Roots: string(r.Roots),
	}
	back, err := listen(s.Client.Redirect)
	if err != nil && !s.Client.Given && r.Redirect == "" { // its port is taken, so it registers again
		s.Client = client{}
		back, err = listen("")
	}
	if err != nil {
		return Result{}, err
	}
	defer back.close()
	s.Client.Redirect = back.address
	if s.Client.ID == "" {
		if s.Client, err = a.register(ctx, d.issuer, back.address); err != nil {
			return Result{}, err
		}
	}
	token, err := a.authorize(ctx, s, d.issuer, back, r)
	if err != nil {
		return Result{}, err
	}
	s.take(token)
	if granted, _ := token.Extra("scope").(string); granted != "" {
		s.Scopes = strings.Fields(granted)
	}
	result := Result{s.Issuer, append([]string{}, s.Scopes...), s.Refresh != ""}
	return result, a.locked(ctx, func(stored) error { return a.write(s) })
}

// scopesFor keeps those of the last login, so that asking for more takes none away.
func (d discovered) scopesFor(asked, before []string) []string {
	scopes := slices.Concat(asked, before)
	if len(asked) == 0 {
		scopes = append(scopes, d.scopes...)
	}
	if slices.Contains(d.issuer.ScopesSupported, "offline_access") {
		scopes = append(scopes, "offline_access")
	}
	slices.Sort(scopes)
	return slices.Compact(scopes)
}

// clientFor has no ID if a client is yet to be registered.
func (d discovered) clientFor(r Request, old client) client {
	switch {
	case r.ClientID != "":
		methods := d.issuer.TokenEndpointAuthMethodsSupported
		inHeader := r.ClientSecret != "" && !slices.Contains(methods, "client_secret_post")
		return client{r.ClientID, r.ClientSecret, inHeader, r.Redirect, true}
	case r.Redirect != "" && !old.Given:
		return client{Redirect: r.Redirect}
	}
	old.Redirect = cmp.Or(r.Redirect, old.Redirect)
	return old
}

func (a *Account) register(ctx context.Context, issuer *oauthex.AuthServerMeta, redirect string) (client, error) {
	const fix = "register a client with them, and give its ID with --client-id; or, if the server takes a key, give that with --header"
	if issuer.RegistrationEndpoint == "" {
		return client{}, fmt.Errorf("its issuer, %.200s, takes only clients that it knows; %s", issuer.Issuer, fix)
	}
	method := "none"
	if offered := issuer.TokenEndpointAuthMethodsSupported; len(offered) > 0 && !slices.Contains(offered, method) {
		method = "client_secret_basic"
		if !slices.Contains(offered, method) {
			method = "client_secret_post"
		}
	}
	made, err := oauthex.RegisterClient(ctx, issuer.RegistrationEndpoint, &oauthex.ClientRegistrationMetadata{
		ClientName: "mcp-box", ApplicationType: "native", RedirectURIs: []string{redirect}, TokenEndpointAuthMethod: method,
		GrantTypes: []string{"authorization_code", "refresh_token"}, ResponseTypes: []string{"code"},
	}, a.http())
	if err != nil {
		return client{}, fmt.Errorf("its issuer, %.200s, did not register mcp-box (%.300s); %s", issuer.Issuer, err.Error(), fix)
	}
	method = cmp.Or(made.TokenEndpointAuthMethod, method)
	if method == "none" && made.TokenEndpointAuthMethod != "" {
		made.ClientSecret = ""
	}
	return client{ID: made.ClientID, Secret: made.ClientSecret, InHeader: method == "client_secret_basic", Redirect: redirect}, nil
}

func (a *Account) authorize(ctx context.Context, s stored, issuer *oauthex.AuthServerMeta, back *callback, r Request) (*oauth2.Token, error) {
	config := oauth2.Config{
		ClientID: s.Client.ID, ClientSecret: s.Client.Secret, RedirectURL: s.Client.Redirect, Scopes: s.Scopes,
		Endpoint: oauth2.Endpoint{AuthURL: issuer.AuthorizationEndpoint, TokenURL: s.TokenURL, AuthStyle: s.Client.style()},
	}
	verifier, nonce, resource := oauth2.GenerateVerifier(), rand.Text(), oauth2.SetAuthURLParam("resource", s.Resource)
	page, err := url.Parse(config.AuthCodeURL(nonce, oauth2.S256ChallengeOption(verifier), resource))
	if err == nil {
		err = a.reach.checkPage(ctx, page)
	}
	if err != nil {
		return nil, fmt.Errorf("its login page will not be opened: %w", err)
	}
	r.Show(page.String())
	answer, err := back.await(ctx, nonce, r.Pasted)
	switch named := answer.Get("iss"); {
	case err != nil:
		return nil, err
	case named != s.Issuer && (named != "" || issuer.AuthorizationResponseIssParameterSupported):
		return nil, fmt.Errorf("the answer came from the issuer %.200q, and not from %.200s", named, s.Issuer)
	case answer.Get("error") != "" || answer.Get("code") == "":
		return nil, fmt.Errorf("the issuer said no: %.60s %.300s", answer.Get("error"), answer.Get("error_description"))
	}
	ctx = context.WithValue(ctx, oauth2.HTTPClient, a.http())
	token, err := config.Exchange(ctx, answer.Get("code"), oauth2.VerifierOption(verifier), resource)
	if err != nil {
		return nil, errors.New("no token was given: " + brief(err))
	}
	return token, nil
}
