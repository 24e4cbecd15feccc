package swap

import (
	"encoding/base64"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/lowcache/mcp-box/launcher/internal/core/audit"
	"github.com/lowcache/mcp-box/launcher/internal/core/policy"
)

// This file has every line that puts a real value in a request.

// swapIn replaces each stand-in that is where its grant says. Anywhere else, a host might repeat or store it.
func (x *exchange) swapIn(out *http.Request) {
	for _, s := range x.standIns {
		swapped := false
		if s.Query != "" {
			out.URL.RawQuery, swapped = inQuery(out.URL.RawQuery, s.Query, x.standIn(s.Secret), x.config.Values[s.Secret])
		} else if values := out.Header[s.Header]; len(values) == 1 {
			values[0], swapped = x.inHeader(values[0], x.disguises[s.Secret])
		}
		if swapped {
			x.sent = append(x.sent, s.Secret)
		}
	}
	if len(x.sent) == 0 {
		x.noteMisplaced(out.Header)
	}
}

// inQuery leaves every other byte of a query as it is.
func inQuery(query, name, standIn, secret string) (string, bool) {
	parameters := strings.Split(query, "&")
	means := func(text, want string) bool {
		decoded, _ := url.QueryUnescape(text)
		return text == want || decoded == want
	}
	for i, parameter := range parameters {
		if key, value, _ := strings.Cut(parameter, "="); means(key, name) && means(value, standIn) {
			parameters[i] = key + "=" + url.QueryEscape(secret)
			return strings.Join(parameters, "&"), true
		}
	}
	return query, false
}

func (x *exchange) inHeader(value string, d disguise) (string, bool) {
	if strings.Contains(value, d.fake) {
		return strings.Replace(value, d.fake, d.real, 1), true
	}
	scheme, encoded, _ := strings.Cut(value, " ")
	login, err := base64.StdEncoding.DecodeString(strings.TrimSpace(encoded))
	if !strings.EqualFold(scheme, "Basic") || err != nil || !strings.Contains(string(login), d.fake) {
		return value, false
	}
	encode := base64.StdEncoding.EncodeToString
	real := encode([]byte(strings.Replace(string(login), d.fake, d.real, 1)))
	x.echoes = x.echoes.with(disguise{strings.TrimRight(real, "="), strings.TrimRight(encode(login), "=")})
	return scheme + " " + real, true
}

// noteMisplaced explains the 401 that is sure to come.
func (x *exchange) noteMisplaced(header http.Header) {
	for _, s := range x.standIns {
		for _, name := range slices.Sorted(maps.Keys(header)) {
			if name != s.Header && strings.Contains(header.Get(name), x.disguises[s.Secret].fake) {
				there := policy.StandIn{Secret: s.Secret, Host: s.Host, Port: s.Port, Header: name}
				x.complain(audit.Warning, audit.Fields{"kind": "stand-in", "host": x.name, "port": x.port}, fmt.Sprintf(
					"the stand-in for %s was sent as it is, in the header %s; if the host's own manual puts the token "+
						"there, use --secret-for %s", s.Secret, name, there))
				return
			}
		}
	}
}

// addRemotes gives a remote server the user's headers, and their login unless one of those takes its place.
func (x *exchange) addRemotes(out *http.Request) (err error) {
	if x.remote == nil {
		return nil
	}
	maps.Copy(out.Header, x.added)
	for _, h := range x.config.Policy.Headers {
		x.sent = append(x.sent, policy.Keys(h.Text)...)
	}
	if x.config.Login == nil || x.config.Policy.HasAuthorization() || !x.isPrivate(x.in) {
		return nil
	}
	if x.token, err = x.config.Login.Token(out.Context()); err != nil || x.token == "" {
		return err
	}
	if len(x.token) > maxSecret {
		return fmt.Errorf("its login's token is over %d KiB", maxSecret>>10)
	}
	out.Header.Set("Authorization", "Bearer "+x.token)
	x.sent = append(x.sent, "login")
	if len(alphanumerics(x.token)) >= minRandom {
		x.echoes = x.echoes.with(disguiseOf(x.token))
	}
	return nil
}
