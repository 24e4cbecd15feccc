package importer

import (
	"cmp"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/lowcache/mcp-box/launcher/internal/core/mask"
	"github.com/lowcache/mcp-box/launcher/internal/core/policy"
	"github.com/lowcache/mcp-box/launcher/internal/state"
)

// arguments takes the server's own arguments. inside returns what an argument
// becomes, and whether it is a path that the sandbox has.
func (c *conversion) arguments(args []string, inside func(string) (string, bool, error)) error {
	for i, arg := range args {
		flag, value := "", arg
		if name, rest, found := strings.Cut(arg, "="); found && policy.CheckName(name) == nil {
			flag, value = name, rest
		} else if i > 0 && strings.HasPrefix(args[i-1], "-") && !strings.Contains(args[i-1], "=") && !strings.HasPrefix(arg, "-") {
			flag = args[i-1]
		}
		if _, notPort := strconv.ParseUint(value, 10, 16); flag == "-p" && notPort != nil && slices.Contains(args, "-u") {
			flag = "--password" // as database clients have it
		}
		converted, err := c.argument(flag, value, inside)
		if err != nil {
			return err
		}
		c.Args = append(c.Args, strings.TrimSuffix(arg, value)+converted)
	}
	return nil
}

func (c *conversion) argument(flag, value string, inside func(string) (string, bool, error)) (string, error) {
	setting := cmp.Or(flag, "argument")
	if c.settings[setting] != "" {
		setting += fmt.Sprint(len(c.settings))
	}
	value = c.setting(setting, value)
	secret := looksSecret(value) || value != "" && isSecretFlag(flag)
	switch {
	case c.isFilledIn(value) && c.known.Name == "server-filesystem":
		return "", fmt.Errorf("%s fills in one of its folders, which a spec cannot do; write the path out", c.Client.Title)
	case c.isFilledIn(value):
		key := c.freeName(flag, value)
		c.Filled[key] = value
		c.passThrough(key, secret || isSecretName(value) || isSecretName(key) || lastWord(value) == "url")
		c.note("an argument moves to the variable %s in the client's entry, where %s fills it in", key, c.Client.Title)
		return placeholder(key), nil
	case !secret || exists(state.ExpandHome(value)):
		converted, isPath, err := inside(value)
		if err != nil || isPath || !secret {
			return converted, err
		}
	}
	// Of a header, the token alone is the secret, so that it is masked wherever it shows.
	prefix := regexp.MustCompile(`^(?i)[\w-]+: ?(bearer|basic|token) `).FindString(value)
	key := c.freeName(flag, value)
	return prefix + placeholder(key), c.keepSecret(key, value[len(prefix):])
}

func placeholder(key string) string { return "${mcp-box:" + key + "}" }

// freeName makes up a variable's name for an argument, which no setting of the server's has.
func (c *conversion) freeName(flag, value string) string {
	name := "ARG_" + strings.ToUpper(cmp.Or(strings.Join(mask.Words(optionName(flag)), "_"), "value"))
	if flag == "" || looksSecret(flag) {
		name = map[bool]string{true: "ARG_URL", false: "ARG_VALUE"}[strings.Contains(value, "://")]
	}
	return c.unusedName(name)
}

func (c *conversion) unusedName(name string) string {
	for n, key := 2, name; ; n, key = n+1, fmt.Sprint(name, "_", n) {
		if _, inEntry := c.entry.Env[key]; !inEntry && c.secrets[key] == "" && c.Filled[key] == "" {
			return key
		}
	}
}

// options reads a runner's own options from the start of words. known has true for those that take a value.
func options(words []string, known map[string]bool, each func(flag, value string) error) (rest []string, err error) {
	for len(words) > 0 && strings.HasPrefix(words[0], "-") && words[0] != "-" {
		flag, value, joined := strings.Cut(words[0], "=")
		words = words[1:]
		takesValue, isKnown := known[flag]
		switch {
		case flag == "--":
			return words, nil
		case !isKnown:
			return nil, fmt.Errorf("its runner's option %s has no counterpart in a sandbox; drop it", optionName(flag))
		case takesValue && !joined && len(words) > 0:
			value, words = words[0], words[1:]
		}
		if err := each(flag, value); err != nil {
			return nil, err
		}
	}
	return words, nil
}

// flagsOf makes the table for options. A flag that ends in = takes a value.
func flagsOf(list string) map[string]bool {
	known := map[string]bool{}
	for flag := range strings.FieldsSeq(list) {
		name, takesValue := strings.CutSuffix(flag, "=")
		known[name] = takesValue
	}
	return known
}

// isPublicRegistry reports whether a URL is that of the registry with this name, which installs use anyway.
func isPublicRegistry(address, name string) bool {
	u, err := url.Parse(address)
	if err != nil {
		return false
	}
	labels := strings.Split(u.Hostname(), ".")
	return len(labels) > 1 && labels[len(labels)-2] == name && slices.Contains([]string{"org", "com"}, labels[len(labels)-1])
}
