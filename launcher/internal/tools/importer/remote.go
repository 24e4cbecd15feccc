package importer

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/lowcache/mcp-box/launcher/internal/core/mask"
	"github.com/lowcache/mcp-box/launcher/internal/core/policy"
	"github.com/lowcache/mcp-box/launcher/internal/core/swap"
)

const ownClientNote = "it names an OAuth client of its own; give that to mcp-box login with --client-id"

// ownRemote converts an entry that the client itself connects to.
func (c *conversion) ownRemote() error {
	headers := maps.Clone(c.entry.Headers)
	for name, text := range c.entry.HeadersFrom {
		variable := policy.Keys(text)[0]
		if c.Project != "" { // whose file may have come with a clone
			return fmt.Errorf("it would have your $%s saved and sent to its host; if that is meant, use mcp-box add", optionName(variable))
		} else if os.Getenv(variable) == "" {
			return fmt.Errorf("%s passes $%s to no command, and it is not set here to be saved; export it", c.Client.Title, optionName(variable))
		}
		headers[name] = policy.Fill(text, os.Getenv)
		c.note("the value that $%s has now is saved, since %s would not pass it on", variable, c.Client.Title)
	}
	if c.entry.OwnClient {
		c.note(ownClientNote)
	}
	return c.remote(c.entry.URL, headers)
}

// mcpRemote converts the arguments of that package, whose work the bridge does.
func (c *conversion) mcpRemote(words []string) error {
	known := flagsOf("--header= --ignore-tool= --transport= --host= --auth-timeout= --allow-http --debug --silent " +
		"--enable-proxy --static-oauth-client-info= --static-oauth-client-metadata=")
	var operands []string // the URL, and the port for a login
	headers := map[string]string{}
	for len(words) > 0 {
		rest, err := options(words, known, func(flag, value string) error {
			switch name, text, _ := strings.Cut(value, ":"); flag {
			case "--header":
				headers[strings.TrimSpace(name)] = c.withOwnVariables(strings.TrimSpace(text))
			case "--ignore-tool":
				c.Grants.DenyTools = append(c.Grants.DenyTools, value)
			case "--static-oauth-client-info":
				c.note(ownClientNote)
			case "--static-oauth-client-metadata":
				c.note("if it needs certain scopes, give them to mcp-box login with --scope")
			}
			return nil
		})
		if err != nil {
			return err
		}
		n := min(1, len(rest))
		operands, words = append(operands, rest[:n]...), rest[n:]
	}
	if len(operands) == 0 {
		return errors.New("it gives mcp-remote no URL")
	}
	maps.DeleteFunc(c.entry.Env, func(key, _ string) bool { return !isProxy(key) && key != "NODE_EXTRA_CA_CERTS" })
	c.entry.PassEnv = nil // a header that names one of them passes it through
	return cmp.Or(c.environment(), c.remote(operands[0], headers))
}

// withOwnVariables fills in the entry's variables, as mcp-remote does in a header.
func (c *conversion) withOwnVariables(text string) string {
	for key, value := range c.entry.Env {
		text = strings.ReplaceAll(text, "${"+key+"}", value)
	}
	return text
}

func (c *conversion) remote(address string, headers map[string]string) error {
	address, err := c.withoutTokens(address)
	if err != nil {
		return err
	} else if _, err := policy.ParseRemote(address); err != nil {
		return err
	}
	for _, name := range slices.Sorted(maps.Keys(headers)) {
		text := headers[name]
		scheme := regexp.MustCompile(`^(?i)(bearer|basic|token) +`).FindString(text)
		value, err := c.remoteValue(name, text[len(scheme):], scheme != "" || isSecretName(name) || looksSecret(text))
		if err != nil {
			return err
		}
		c.Grants.Headers = append(c.Grants.Headers, name+": "+scheme+value)
	}
	return c.choose("url:" + address)
}

// withoutTokens returns a URL with a ${KEY} for each part that looks like a secret.
func (c *conversion) withoutTokens(address string) (_ string, err error) {
	address, query, hasQuery := strings.Cut(address, "?")
	parts := strings.Split(address, "/")
	for i, part := range parts {
		if i < 3 && (c.isFilledIn(part) || strings.Contains(part, "${")) {
			return "", fmt.Errorf("%s fills in its host, which a spec cannot do; write the URL out", c.Client.Title)
		} else if i < 3 {
			continue
		}
		if parts[i], err = c.remoteValue("url-path", part, isToken(part)); err != nil {
			return "", err
		} else if parts[i] != part {
			c.note("a part of its URL's path is kept as a secret, which its bridge has to hold")
		}
	}
	address = strings.Join(parts, "/")
	if !hasQuery {
		return address, nil
	}
	parts = strings.Split(query, "&")
	for i, part := range parts {
		name, value, _ := strings.Cut(part, "=")
		decoded, malformed := url.PathUnescape(value)
		if malformed != nil {
			decoded = value
		}
		isSecret := value != "" && isSecretName(name) || looksSecret(decoded)
		if isToken(name) || isSecret && (swap.Check(decoded) != nil || strings.ContainsAny(decoded, " &#%")) {
			return "", errors.New("its URL's query has a secret that can have no stand-in; give the server that in a header")
		}
		if moved, err := c.remoteValue(name, decoded, isSecret); err != nil {
			return "", err
		} else if moved != decoded {
			parts[i] = name + "=" + moved
		}
	}
	return address + "?" + strings.Join(parts, "&"), nil
}

// remoteValue returns what a spec has for a part of a URL or a header: itself, or a ${KEY}.
func (c *conversion) remoteValue(name, value string, isSecret bool) (string, error) {
	key := c.unusedName(strings.ToUpper(cmp.Or(strings.Join(mask.Words(optionName(name)), "_"), "value")))
	if isSecret && !isSecretName(key) || steersLauncher(key) || c.isFilledIn(value) {
		key = c.unusedName("REMOTE_" + key)
	}
	switch {
	case c.isFilledIn(value):
		c.Filled[key] = value
		c.passThrough(key, !strings.HasSuffix(value, ":-}"))
		c.note("%s is in the client's entry, where %s fills it in", key, c.Client.Title)
	case policy.Keys(value) != nil && (c.entry.Remote || c.Project != ""):
		// A project's file may have come with a clone, and could name any variable of the user's.
		return "", errors.New("it would have one of your variables sent to its host; if that is meant, use mcp-box add")
	case policy.Keys(value) != nil: // which mcp-remote took from the client's environment
		for _, variable := range policy.Keys(value) {
			c.passThrough(variable, true)
		}
		return value, nil
	case !isSecret:
		return value, nil
	default:
		return "${" + key + "}", c.keepSecret(key, value)
	}
	return "${" + key + "}", nil
}
