package importer

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/lowcache/mcp-box/launcher/internal/core/policy"
	"github.com/lowcache/mcp-box/launcher/internal/state"
)

// variable converts one variable. inEntry says that it is in the entry's own
// environment, and onHost that a path in it is a path of this machine.
func (c *conversion) variable(key, value string, inEntry, onHost bool) error {
	if err := policy.CheckName(key); err != nil {
		return err
	} else if key[0] == '.' {
		return errors.New("a variable's name starts with a dot; rename it")
	}
	if inEntry && c.Client.Expansion(strings.TrimLeft(value, "~")) != "" {
		c.KeepEnv = append(c.KeepEnv, key)
		c.passThrough(key)
		c.note("%s stays in the client's entry, where %s fills it in", key, c.Client.Title)
		return nil
	}
	plain := isPlain(key, value)
	if onHost && (plain || exists(state.ExpandHome(value))) {
		inside, mounted, err := c.share(value, false)
		if err != nil {
			return fmt.Errorf("%s: %w", key, err)
		}
		value, plain = inside, plain || mounted
	}
	c.suggestHost(value)
	switch {
	case plain:
		c.Grants.Env = append(c.Grants.Env, key+"="+value)
	case strings.ContainsAny(value, "\r\x00") || strings.Trim(value, "\n\ufeff") == "":
		return fmt.Errorf("the value of %s has a character that a secret's file cannot keep; mend it", key)
	default:
		c.secrets[key] = value
	}
	return nil
}

// passThrough hands the server a variable of the launcher's environment.
func (c *conversion) passThrough(key string) {
	if isSecretName(key) {
		c.Grants.Secrets = append(c.Grants.Secrets, key+"=env:"+key)
	} else {
		c.Grants.Env = append(c.Grants.Env, key)
	}
}

func isProxy(key string) bool {
	return slices.Contains([]string{"HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY"}, strings.ToUpper(key))
}

func (c *conversion) keepForLauncher(key string) {
	c.KeepEnv = append(c.KeepEnv, key)
	c.note("%s stays in the client's entry: mcp-box uses the proxy on the server's behalf", key)
}

// suggestHost remembers the grant for a URL's host.
func (c *conversion) suggestHost(text string) {
	u, err := url.Parse(text)
	// A password with a bare / or # in it would be read as the host or its port.
	if err != nil || u.Hostname() == "" || strings.Contains(text, "@") && (u.User == nil || strings.Contains(u.Path+u.RawQuery+u.Fragment, "@")) {
		return
	}
	usual := map[string]string{"http": "80", "https": "443", "ws": "80", "wss": "443", "postgres": "5432", "postgresql": "5432",
		"mysql": "3306", "redis": "6379", "mongodb": "27017"}
	port, _ := strconv.ParseUint(cmp.Or(u.Port(), usual[u.Scheme]), 10, 16)
	name := u.Hostname()
	if address, err := netip.ParseAddr(name); err == nil && address.IsLoopback() || name == "host.docker.internal" {
		c.note("its settings name %s, which a sandbox cannot reach; write localhost there", name)
		name = policy.Localhost
	} else if err == nil {
		c.note("its settings name the address %s, which a sandbox cannot dial; write a name there, and grant NAME=ADDRESS:PORT", name)
	}
	if h, err := policy.ParseHost(policy.GrantFor(name, uint16(port)), policy.Spec); err == nil && !isToken(name) && !slices.Contains(c.Hosts, h.Grant) {
		c.Hosts = append(c.Hosts, h.Grant)
	}
}

// isPlain reports whether a value may be written in the spec and shown. In
// doubt it may not: a setting kept in a secret's file works just the same.
func isPlain(key, value string) bool {
	switch lower := strings.ToLower(value); {
	case value == "", lower == "true", lower == "false":
		return true
	case isSecretName(key):
		return false
	case isPath(value):
		return !isToken(value) || exists(state.ExpandHome(value)) || isData(value)
	case looksSecret(value):
		return false
	case strings.Contains(value, "://"):
		u, err := url.Parse(value)
		return err == nil && u.RawQuery == "" && u.Fragment == "" && u.User == nil
	}
	settings := []string{"host", "hostname", "port", "region", "level", "env", "mode", "format", "transport", "timeout", "debug",
		"tz", "timezone", "lang", "locale", "model", "version", "toolsets", "tools", "only", "size", "limit", "dir", "path", "file", "options"}
	return len(value) <= 2 || slices.Contains(settings, lastWord(key))
}

// words splits a name such as apiKey, API_KEY or --api-key, in lower case.
func words(name string) []string {
	var spaced strings.Builder
	previous := ' '
	for _, r := range name {
		if unicode.IsLower(previous) && unicode.IsUpper(r) {
			spaced.WriteByte(' ')
		}
		spaced.WriteRune(unicode.ToLower(r))
		previous = r
	}
	return strings.FieldsFunc(spaced.String(), func(r rune) bool { return !unicode.IsLetter(r) })
}

func lastWord(name string) string {
	all := append([]string{""}, words(name)...)
	return all[len(all)-1]
}

func isSecretWord(word string) bool {
	return slices.Contains([]string{"pass", "pw", "pwd", "pat", "pin", "auth", "bearer", "jwt", "dsn", "creds", "header", "headers"}, word) ||
		slices.ContainsFunc([]string{"key", "token", "secret", "password", "passwd", "passphrase", "credential", "credentials", "authorization", "cookie"},
			func(end string) bool { return strings.HasSuffix(word, end) })
}

// isSecretName judges a variable by any word of its name.
func isSecretName(key string) bool { return slices.ContainsFunc(words(key), isSecretWord) }

// isSecretFlag judges an option by its last word, so that --auth-type and
// --max-tokens do not stop an import.
func isSecretFlag(flag string) bool {
	return isSecretWord(lastWord(flag)) && !strings.HasPrefix(flag, "--no-")
}

// looksSecret reports whether text is a credential or has one in it: a token, a
// URL's password, or NAME=VALUE or NAME: VALUE under a telling name.
func looksSecret(text string) bool {
	if _, rest, isURL := strings.Cut(text, "://"); isURL && strings.Contains(rest, "@") {
		if user := rest[:strings.LastIndex(rest, "@")]; strings.Contains(user, ":") {
			return true
		}
	}
	for i, r := range text {
		if (r == '=' || r == ':') && i+1 < len(text) && isSecretFlag(text[max(0, i-40):i]) {
			return true
		}
	}
	return isToken(text) || strings.Contains(strings.ToLower(text), "bearer ") || strings.Contains(text, "PRIVATE KEY")
}

// isToken reports whether part of text has an issuer's prefix or looks random.
func isToken(text string) bool {
	prefixes := []string{"ghp_", "gho_", "ghu_", "ghs_", "github_pat_", "glpat-", "sk-", "sk_", "rk_live_", "xoxb-", "xoxp-", "xapp-",
		"AKIA", "AIza", "eyJ", "hf_", "npm_", "ntn_", "sbp_", "figd_", "lin_api_", "tvly-", "pplx-"}
	for part := range strings.FieldsFuncSeq(text, func(r rune) bool { return !policy.MadeOf(string(r), "-_+") }) {
		if len(part) >= 10 && slices.ContainsFunc(prefixes, func(p string) bool { return strings.HasPrefix(part, p) }) {
			return true
		}
		// Names and dates go between digits and letters, or lower and upper case, a few times; random text does so often.
		changes := 0
		for i := 1; i < len(part); i++ {
			a, b := rune(part[i-1]), rune(part[i])
			if policy.MadeOf(part[i-1:i+1], "") && (unicode.IsDigit(a) != unicode.IsDigit(b) || unicode.IsLower(a) && unicode.IsUpper(b)) {
				changes++
			}
		}
		if len(part) >= 16 && changes >= 5 || len(part) >= 32 && policy.MadeOf(part, "") {
			return true
		}
	}
	return false
}

// optionName returns a name from the entry if it is safe to show.
func optionName(name string) string {
	if len(name) > 64 || !policy.MadeOf(name, "-_.") || isToken(name) {
		return "(not shown)"
	}
	return name
}
