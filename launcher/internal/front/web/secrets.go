package web

import (
	"context"
	"crypto/tls"
	"fmt"
	"slices"
	"strings"

	"github.com/lowcache/mcp-box/launcher/internal/config/spec"
	"github.com/lowcache/mcp-box/launcher/internal/core/admit"
	"github.com/lowcache/mcp-box/launcher/internal/core/policy"
	"github.com/lowcache/mcp-box/launcher/internal/state"
	"github.com/lowcache/mcp-box/launcher/internal/ui"
)

const (
	minToken = 16
	maxPEM   = 1 << 20
	newToken = "make one with: head -c 24 /dev/urandom | base64"
)

// ReadSecrets fills in the tokens, each given as NAME=SOURCE, and the certificate if there is one.
// It reads them past the same checks as a server's secrets, and returns the files that no sandbox may have.
func (c *Config) ReadSecrets(
	ctx context.Context, h *admit.Host, tokens []string, cert, key string,
) (files []admit.Input, err error) {
	if len(tokens) == 0 {
		return nil, ui.Usagef("--listen needs a token, even on loopback, which any program or web page can reach; "+
			"add --token NAME=file:PATH, and %s", newToken)
	}
	for _, flag := range tokens {
		token, inputs, err := readToken(ctx, h, flag)
		if err != nil {
			return nil, err
		}
		if slices.ContainsFunc(c.Tokens,
			func(t Token) bool { return strings.EqualFold(t.Name, token.Name) || t.Value == token.Value }) {
			return nil, ui.Usagef("the token %s has the name or the value of another; give each its own", token.Name)
		}
		c.Tokens, files = append(c.Tokens, token), append(files, inputs...)
	}
	if cert == "" {
		return files, nil
	}
	pair := []admit.Input{{Kind: admit.CAFile, Path: state.Absolute(cert)},
		{Kind: admit.SecretFile, Path: state.Absolute(key)}}
	var pems [2][]byte
	for i, in := range pair {
		file, err := h.Open(in)
		if err == nil {
			var text string
			text, err = file.ReadText(maxPEM)
			pems[i] = []byte(text)
		}
		if err != nil {
			return nil, fmt.Errorf("cannot read the TLS certificate or its key: %w", err)
		}
	}
	certificate, err := tls.X509KeyPair(pems[0], pems[1])
	if err != nil {
		return nil, fmt.Errorf("%w; give --tls-cert a PEM chain, and --tls-key its unencrypted key", err)
	}
	c.Certificate = &certificate
	return append(files, pair...), nil
}

func readToken(ctx context.Context, h *admit.Host, flag string) (Token, []admit.Input, error) {
	name, source, _ := strings.Cut(flag, "=")
	grants := policy.Grants{Secrets: []string{"TOKEN=" + source}}
	grants = grants.MapPaths(func(_, path string) string { return state.Absolute(path) })
	p, _, err := policy.Resolve(policy.Request{Flags: grants})
	if err != nil || !spec.ValidName(name) { // the flag is not shown, since it may be the token itself
		return Token{}, nil, ui.Usagef("--token is not NAME=SOURCE; write a name of letters and digits, " +
			"and then file:PATH, env:VAR or cmd:COMMAND")
	}
	var values []admit.Value
	draft, err := admit.Check(h, admit.Request{Flags: grants})
	if err == nil {
		values, err = draft.ReadValues(ctx)
	}
	if err != nil {
		return Token{}, nil, fmt.Errorf("--token %s: %w", name, err)
	}
	value := strings.TrimSpace(values[0].Text)
	if len(value) < minToken || strings.ContainsFunc(value, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return Token{}, nil, ui.Usagef("the token %s is not one word of at least %d ASCII characters; %s", name,
			minToken, newToken)
	}
	return Token{name, value}, h.Inputs(p), nil
}
