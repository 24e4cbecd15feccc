package pypi

import (
	"fmt"
	"net/url"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/lowcache/mcp-box/launcher/internal/core/admit"
	"github.com/lowcache/mcp-box/launcher/internal/core/policy"
	"github.com/lowcache/mcp-box/launcher/internal/source"
	"github.com/lowcache/mcp-box/launcher/internal/ui"
)

// access is what an install needs in order to reach the user's indexes. Its JSON is a step's input, and holds no secret.
type access struct {
	Indexes  []reachedIndex    `json:"indexes"` // the default is the last
	Options  map[string]string `json:"options"`
	Insecure []string          `json:"insecure"`

	hosts        []string // as --allow-host takes them
	openHosts    []string // those that need no login
	credentials  []admit.Value
	certificates []byte
}

// A reachedIndex has the login of UV_INDEX_In_USERNAME and _PASSWORD, where n is its place in the list.
type reachedIndex struct {
	URL   string `json:"url"`
	Flat  bool   `json:"flat"`
	Login bool   `json:"login"`
}

// useDefault takes uv's default index for the one that the user has not named, and reports whether it is in use.
func (s *settings) useDefault(usual string) bool {
	s.usual = usual
	s.add("uv", index{URL: usual, Default: true})
	return slices.ContainsFunc(s.all(), func(i index) bool { return hostOf(i.URL) == hostOf(usual) })
}

func hostOf(address string) string {
	if u, err := url.Parse(address); err == nil {
		return u.Host
	}
	return ""
}

func (s *settings) all() []index {
	if s.fallback == nil {
		return s.extra
	}
	return append(slices.Clip(s.extra), *s.fallback)
}

// known lists the indexes that a project may name, without their logins.
func (s *settings) known() []string {
	urls := []string{s.usual}
	for _, i := range s.all() {
		if u, err := url.Parse(i.URL); err == nil {
			u.User = nil
			urls = append(urls, u.String())
		}
	}
	return urls
}

func (s *settings) access() (access, error) {
	a := access{Options: s.options, Insecure: append([]string{}, s.insecure...), certificates: s.certificates}
	for _, i := range s.all() {
		u, err := url.Parse(i.URL)
		isWeb := err == nil && (u.Scheme == "http" || u.Scheme == "https") && u.Host != ""
		if !isWeb && i.Format == "flat" {
			ui.Warnf("a folder of packages in %s is passed over, since a sandbox installs only from the web", i.origin)
			continue
		} else if !isWeb {
			return a, fmt.Errorf("an index in %s is not an http or https URL; mend it", i.origin)
		}
		user, password := s.login(i, u)
		given := u.Hostname()
		u.User = nil
		grant := source.Reach(u, len(a.Indexes))
		if _, err := policy.ParseHost(grant, policy.Flag); err != nil {
			return a, fmt.Errorf("an index in %s: %w", i.origin, err)
		}
		if given != u.Hostname() && slices.Contains(s.insecure, given) {
			a.Insecure = append(a.Insecure, u.Hostname())
		}
		if user+password != "" {
			prefix := fmt.Sprintf("UV_INDEX_I%d_", len(a.Indexes))
			a.credentials = append(a.credentials,
				admit.Value{Name: prefix + "USERNAME", Text: user, Secret: password == ""}, // which is then the token
				admit.Value{Name: prefix + "PASSWORD", Text: password, Secret: password != ""})
		} else {
			a.openHosts = append(a.openHosts, grant)
		}
		a.hosts = append(a.hosts, grant)
		a.Indexes = append(a.Indexes, reachedIndex{u.String(), i.Format == "flat", user+password != ""})
	}
	a.hosts, a.openHosts = slices.Concat(a.hosts, s.fileHosts), slices.Concat(a.openHosts, s.fileHosts)
	return a, nil
}

// login looks where uv would: in the index's variables, its URL, and the netrc file.
func (s *settings) login(i index, u *url.URL) (user, password string) {
	if i.Name != "" {
		user = os.Getenv(variableOf("UV_INDEX", i.Name, "USERNAME"))
		password = os.Getenv(variableOf("UV_INDEX", i.Name, "PASSWORD"))
	}
	if user+password == "" {
		user = u.User.Username()
		password, _ = u.User.Password()
	}
	if stored, secret := netrcLogin(s.netrc, u.Hostname()); password == "" && (user == "" || user == stored) {
		return stored, secret
	}
	return user, password
}

// netrcLogin returns the login for exactly this host. A default entry is for no one in particular, and is not sent.
func netrcLogin(text, host string) (user, password string) {
	text = regexp.MustCompile(`(?m)^[ \t]*#.*$|^macdef(?s:.*?)(\n\n|\z)`).ReplaceAllString(text, "")
	words := regexp.MustCompile(`"(?:\\.|[^"\\])*"|\S+`).FindAllString(text, -1)
	matched := false
	for i := 0; i+1 < len(words); i++ {
		key, value := words[i], words[i+1]
		if len(value) > 1 && value[0] == '"' && value[len(value)-1] == '"' {
			value = regexp.MustCompile(`\\(.)`).ReplaceAllString(value[1:len(value)-1], "$1")
		}
		switch {
		case (key == "machine" || key == "default") && matched:
			return user, password
		case key == "machine":
			matched = strings.EqualFold(value, host)
		case key == "login" && matched:
			user = value
		case key == "password" && matched:
			password = value
		case key != "login" && key != "password" && key != "account":
			continue // it has no value to pass over
		}
		i++
	}
	return user, password
}
