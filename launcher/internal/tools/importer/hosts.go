package importer

import (
	"cmp"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/lowcache/mcp-box/launcher/internal/core/policy"
	"github.com/lowcache/mcp-box/launcher/internal/tools/setup"
)

// setting notes a value that may name a host, and returns it as the sandbox needs it.
func (c *conversion) setting(key, value string) string {
	known := value
	if c.isFilledIn(value) { // by its default, or by what this shell has
		known = regexp.MustCompile(`\$\{(?:env:)?(\w+)(?::-([^}]*))?\}`).ReplaceAllStringFunc(value, func(use string) string {
			name, fallback, _ := strings.Cut(strings.TrimPrefix(use[2:len(use)-1], "env:"), ":-")
			ours := os.Getenv(name)
			if c.shared() || !strings.Contains(ours, "://") && (isSecretName(name) || isToken(ours)) {
				return fallback // or it could be shown and committed as part of a host's name
			}
			return cmp.Or(ours, fallback)
		})
	}
	c.settings[key] = known
	named, found := setup.HostOfURL(known)
	if found && named.Alias != "" && known == value && !strings.HasPrefix(value, "https:") {
		c.note("a sandbox reaches only names, so the address %s is now called %s", named.Address, named.Alias)
		spelt := regexp.MustCompile(`(@|//)\[?` + regexp.QuoteMeta(named.Address) + `\]?`)
		c.Hosts, c.settings[key] = append(c.Hosts, named.Grant), ""
		return spelt.ReplaceAllString(value, "${1}"+named.Alias)
	}
	return value
}

// grantNamedHosts grants the hosts that the server's settings name: it would have reached them before.
func (c *conversion) grantNamedHosts() {
	for _, file := range c.Grants.EnvFiles {
		for _, v := range c.scope.Machine.ReadEnvFile(file) {
			c.settings[v.Name] = cmp.Or(c.settings[v.Name], v.Text)
		}
	}
	for _, key := range slices.Sorted(maps.Keys(c.settings)) {
		switch named, found := setup.HostOfSetting(key, c.settings); {
		case !found || isToken(named.Grant) && !strings.Contains(c.settings[key], "://"):
		case named.Alias != "":
			c.note("its settings name the address %s, which a sandbox cannot dial; "+
				"write a name there, and grant NAME=ADDRESS:PORT", named.Address)
		case !slices.Contains(c.Hosts, named.Grant):
			c.Hosts = append(c.Hosts, named.Grant)
		}
	}
	g := &c.Grants
	for _, grant := range c.Hosts {
		if (g.Network == "" || g.Network == string(policy.Public)) && !policy.Covers(g.AllowHosts, grant) {
			g.AllowHosts = append(g.AllowHosts, grant)
		}
	}
}

// proposeStandIns keeps from a known server the tokens that it only sends.
func (c *conversion) proposeStandIns() {
	set := setup.Configured{
		Known: c.known, Grants: c.Grants, Args: c.Args, Secrets: slices.Collect(maps.Keys(c.secrets)), Settings: c.settings,
	}
	for _, grant := range c.Grants.Secrets {
		name, _, _ := strings.Cut(grant, "=")
		set.Secrets = append(set.Secrets, name)
	}
	set.AddEnvFiles(c.scope.Machine)
	maps.Copy(set.Settings, c.secrets)
	grants, notes := set.StandIns()
	c.Grants.SecretsFor, c.Notes = grants, append(c.Notes, notes...)
}
