package npm

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/lowcache/mcp-box/launcher/internal/core/admit"
	"github.com/lowcache/mcp-box/launcher/internal/source"
	"github.com/lowcache/mcp-box/launcher/internal/state"
)

// settings are the user's npm settings. A project's .npmrc is never read: a
// sandbox could have written it.
type settings map[string]string

func loadSettings(h *admit.Host) (settings, error) {
	fromEnv := settings{}
	for _, entry := range os.Environ() {
		name, value, _ := strings.Cut(entry, "=")
		key, found := strings.CutPrefix(strings.ToLower(name), "npm_config_")
		if strings.HasPrefix(key, "//") && found {
			fromEnv[name[len("npm_config_"):]] = value
		} else if found && value != "" {
			fromEnv[strings.ReplaceAll(key, "_", "-")] = value
		}
	}
	files := []string{"/etc/npmrc", "/usr/etc/npmrc", "/usr/local/etc/npmrc", "/opt/homebrew/etc/npmrc"}
	if global := fromEnv["globalconfig"]; global != "" {
		files = []string{global}
	}
	s := settings{}
	for _, file := range append(files, cmp.Or(fromEnv["userconfig"], filepath.Join(state.Home(), ".npmrc"))) {
		var text string
		opened, err := h.Open(admit.Input{Kind: admit.Settings, Path: state.Absolute(file)})
		if err == nil {
			text, err = opened.ReadText(1 << 20)
		}
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, fmt.Errorf("cannot read the npm settings: %w", err)
		}
		s.parse(text, os.Getenv)
	}
	maps.Copy(s, fromEnv)
	return s, nil
}

// parse reads KEY=VALUE lines as npm does: with comments, quotes, ${VAR}, and KEY[] for lists.
func (s settings) parse(text string, getenv func(string) string) {
	variable := regexp.MustCompile(`\$\{[^${}]+\}`)
	expand := func(text string) string {
		return variable.ReplaceAllStringFunc(text, func(v string) string { return getenv(strings.Trim(v, "${?}")) })
	}
	for line := range strings.Lines(text) {
		key, value, found := strings.Cut(strings.TrimSpace(line), "=")
		if !found || strings.HasPrefix(key, "#") || strings.HasPrefix(key, ";") {
			continue
		}
		key, value = expand(strings.TrimSpace(key)), strings.TrimSpace(value)
		var quoted string
		if strings.HasPrefix(value, `"`) && json.NewDecoder(strings.NewReader(value)).Decode(&quoted) == nil {
			value = quoted
		} else if len(value) > 1 && value[0] == '\'' && value[len(value)-1] == '\'' {
			value = value[1 : len(value)-1]
		} else if i := strings.IndexAny(value, "#;"); i >= 0 {
			value = strings.TrimSpace(value[:i])
		}
		if name, isList := strings.CutSuffix(key, "[]"); isList {
			s[name] += expand(value) + "\n"
		} else {
			s[key] = expand(value)
		}
	}
}

// access is what an install needs in order to reach the user's registries.
type access struct {
	hosts  []string      // as --allow-host takes them
	values []admit.Value // NPMRC, and the secrets that it refers to
}

// access passes on only the registries and their credentials.
func (s settings) access() (a access, err error) {
	var npmrc strings.Builder
	set := func(key, value string, secret bool) {
		name := fmt.Sprint("NPM_SETTING_", len(a.values))
		a.values = append(a.values, admit.Value{Name: name, Text: value, Secret: secret})
		fmt.Fprintf(&npmrc, "%s=${%s}\n", key, name)
	}
	keys := slices.Sorted(maps.Keys(s))
	for _, key := range keys {
		if key != "registry" && (!strings.HasPrefix(key, "@") || !strings.HasSuffix(key, ":registry")) {
			continue
		}
		u, err := url.Parse(s[key])
		if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Host == "" {
			return a, fmt.Errorf("the npm setting %s is not an http or https URL; mend it with npm config set", key)
		}
		given := u.Host
		address := u.Hostname()
		a.hosts = append(a.hosts, source.Reach(u, len(a.hosts)))
		if u.Host != given {
			set("replace-registry-host", address, false)
		}
		set(key, u.String(), u.User != nil)
		for _, credential := range keys {
			if rest, found := strings.CutPrefix(credential, "//"+given); found && isCredential(rest) {
				set("//"+u.Host+rest, s[credential], !strings.HasSuffix(rest, ":username"))
			}
		}
	}
	if s["strict-ssl"] == "false" {
		set("strict-ssl", "false", false)
	}
	a.values = append(a.values, admit.Value{Name: "NPMRC", Text: npmrc.String()})
	return a, nil
}

// isCredential takes what follows the host in a key such as //HOST/PATH/:_authToken.
func isCredential(rest string) bool {
	path, field, _ := strings.Cut(rest, ":")
	return (path == "" || path[0] == '/') &&
		slices.Contains([]string{"_authToken", "_auth", "username", "_password"}, field)
}

// certificates returns the CAs that npm would trust beside the usual ones.
func (s settings) certificates(h *admit.Host) ([]byte, error) {
	bundle := []byte(strings.ReplaceAll(s["ca"], `\n`, "\n") + "\n")
	if s["ca"] == "" || s["ca"] == "null" {
		bundle = nil
	}
	for _, file := range []string{s["cafile"], os.Getenv("NODE_EXTRA_CA_CERTS")} {
		if _, err := os.Stat(state.ExpandHome(file)); err != nil {
			continue // npm and Node pass over a missing one too
		}
		certificates, err := h.Certificates(state.Absolute(file))
		if err != nil {
			return nil, err
		}
		bundle = append(bundle, certificates...)
	}
	return bundle, nil
}
