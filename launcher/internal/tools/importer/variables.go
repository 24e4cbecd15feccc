package importer

import (
	"errors"
	"fmt"
	"maps"
	"net/url"
	"path/filepath"
	"slices"
	"strings"
	"unicode"

	"github.com/lowcache/mcp-box/launcher/internal/core/mask"
	"github.com/lowcache/mcp-box/launcher/internal/core/policy"
	"github.com/lowcache/mcp-box/launcher/internal/state"
)

// environment converts the variables of a server that ran on this machine.
func (c *conversion) environment() error {
	if err := c.envFile(c.entry.EnvFile); err != nil {
		return err
	}
	for _, key := range slices.Sorted(maps.Keys(c.entry.Env)) {
		var err error
		switch value, upper := c.expand(c.entry.Env[key]), strings.ToUpper(key); {
		case upper == "NPM_CONFIG_REGISTRY" && !isPublicRegistry(value, "npmjs"),
			(strings.HasPrefix(key, "UV_") || strings.HasPrefix(key, "PIP_")) && strings.Contains(key, "INDEX") && !isPublicRegistry(value, "pypi"):
			err = fmt.Errorf("%s names a registry of its own; put that in your own settings and drop the variable", key)
		case isProxy(key):
			c.keepForLauncher(key)
		case describesHost(upper):
			c.note("%s is dropped: it describes this machine, not the sandbox", key)
		case key == "PYTHONPATH" && !c.isFilledIn(value):
			err = c.pythonPath(filepath.SplitList(value))
		case slices.Contains([]string{"NODE_EXTRA_CA_CERTS", "SSL_CERT_FILE", "REQUESTS_CA_BUNDLE"}, key) && isPath(value):
			c.Grants.CAFile, err = c.neededPath(value, "its CA file")
		case c.known.Env[key] != "" && isData(c.known.Env[key]) && !isPath(value): // it would be beside its code
		default:
			err = c.variable(key, value, true, true)
		}
		if err != nil {
			return err
		}
	}
	for _, key := range c.entry.PassEnv {
		if _, set := c.entry.Env[key]; !set && !isProxy(key) && !describesHost(key) {
			c.passThrough(key, isSecretName(key))
		}
	}
	return nil
}

func describesHost(key string) bool {
	names := []string{"PATH", "HOME", "SHELL", "PWD", "TMPDIR", "TEMP", "TMP", "NODE_PATH", "APPDATA", "LOCALAPPDATA",
		"USERPROFILE", "SYSTEMROOT", "VIRTUAL_ENV", "PYTHONHOME", "DISPLAY"}
	return slices.Contains(names, key) || slices.ContainsFunc([]string{"NVM_", "XDG_", "NPM_CONFIG_", "UV_", "PIP_", "CONDA_"},
		func(prefix string) bool { return strings.HasPrefix(key, prefix) })
}

// steersLauncher reports whether a variable in the client's entry would change what mcp-box runs, reads or connects to.
func steersLauncher(key string) bool {
	key = strings.ToUpper(key)
	prefixes := []string{"MCP_BOX_", "DOCKER_", "CONTAINER_", "LD_", "DYLD_", "NIX_", "SSL_CERT_", "SSH_", "GIT_CONFIG", "BASH_"}
	return describesHost(key) || isProxy(key) || slices.Contains([]string{"CLAUDE_PROJECT_DIR", "ENV", "NETRC", "GODEBUG"}, key) ||
		slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(key, prefix) })
}

// variable converts one variable. inEntry says that it is in the entry's own
// environment, and onHost that a path in it is a path of this machine.
func (c *conversion) variable(key, value string, inEntry, onHost bool) error {
	if err := policy.CheckName(key); err != nil {
		return err
	} else if key[0] == '.' {
		return errors.New("a variable's name starts with a dot; rename it")
	}
	value = c.setting(key, value)
	if c.isFilledIn(value) {
		if steersLauncher(key) {
			return fmt.Errorf("%s would be set for mcp-box itself, outside the sandbox; give it a fixed value, or drop it", key)
		} else if inEntry {
			c.KeepEnv = append(c.KeepEnv, key)
		} else {
			c.Filled[key] = value
		}
		// A secret may not be empty, as one with this default may be.
		c.passThrough(key, (isSecretName(key) || looksSecret(value)) && !strings.HasSuffix(value, ":-}"))
		c.note("%s is in the client's entry, where %s fills it in", key, c.Client.Title)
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
	if !plain {
		return c.keepSecret(key, value)
	}
	c.Grants.Env = append(c.Grants.Env, key+"="+value)
	return nil
}

func (c *conversion) keepSecret(key, value string) error {
	if strings.ContainsAny(value, "\r\x00") || strings.Trim(value, "\n\ufeff") == "" {
		return fmt.Errorf("the value of %s has a character that a secret's file cannot keep; mend it", key)
	}
	c.secrets[key] = value
	return nil
}

// passThrough hands the server a variable of the launcher's environment.
func (c *conversion) passThrough(key string, secret bool) {
	if secret {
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
	return len(value) <= 2 || mask.IsSettingWord(lastWord(key)) && !strings.Contains(value, "@")
}

func lastWord(name string) string {
	all := append([]string{""}, mask.Words(name)...)
	return all[len(all)-1]
}

// isSecretName judges a variable by any word of its name.
func isSecretName(key string) bool { return slices.ContainsFunc(mask.Words(key), mask.IsSecretWord) }

// isSecretFlag judges an option by its last word, so that --auth-type and
// --max-tokens do not stop an import.
func isSecretFlag(flag string) bool {
	return mask.IsSecretWord(lastWord(flag)) && !strings.HasPrefix(flag, "--no-")
}

// looksSecret reports whether text is a credential or has one in it: a token, a
// URL's password, or NAME=VALUE or NAME: VALUE under a telling name.
func looksSecret(text string) bool {
	if strings.Contains(text, "@tcp(") { // as Go's MySQL driver spells a login
		return true
	}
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
