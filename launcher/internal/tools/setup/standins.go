package setup

import (
	"cmp"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"

	"github.com/lowcache/mcp-box/launcher/internal/config/catalog"
	"github.com/lowcache/mcp-box/launcher/internal/core/admit"
	"github.com/lowcache/mcp-box/launcher/internal/core/policy"
	"github.com/lowcache/mcp-box/launcher/internal/core/swap"
	"github.com/lowcache/mcp-box/launcher/internal/source/kinds"
	"github.com/lowcache/mcp-box/launcher/internal/ui"
)

// Configured is a known server as its user has set it up.
type Configured struct {
	Known    catalog.Entry
	Grants   policy.Grants
	Args     []string
	Secrets  []string          // the names of all that it gets
	Settings map[string]string // its variables and options, as far as their values are known
}

// StandIns returns a --secret-for for each secret that is sure to work with one, and a note on each other.
func (c Configured) StandIns() (grants, notes []string) {
	p, _, _ := policy.Resolve(policy.Request{Flags: c.Grants}) // whoever adds the entry reports what is wrong
	for _, key := range slices.Sorted(maps.Keys(c.Known.Secrets)) {
		v := c.Known.Secrets[key]
		for _, name := range []string{key, c.inOption(v.Option)} {
			if !slices.Contains(c.Secrets, name) || p.Withholds(name) {
				continue
			}
			more, obstacle := c.standInsFor(name, v)
			grants = append(grants, more...)
			if obstacle != "" {
				notes = append(notes, "it holds the real "+name+", since "+obstacle)
			}
		}
	}
	return grants, notes
}

// inOption returns the name of the variable that is the value of one of the server's options.
func (c Configured) inOption(option string) string {
	words := " " + strings.Join(c.Args, " ")
	for _, joint := range []string{" ", "="} {
		if _, rest, found := strings.Cut(words, " "+option+joint+"${mcp-box:"); found && option != "" {
			name, _, _ := strings.Cut(rest, "}")
			return name
		}
	}
	return ""
}

func (c Configured) standInsFor(name string, v catalog.Variable) (grants []string, obstacle string) {
	kind, place, placed := strings.Cut(v.Sent, ":")
	hosts, value := v.Hosts, c.Settings[name]
	if c.isSet(v.HostSetting) {
		hosts = safeHostOf(c.Settings[v.HostSetting])
	}
	switch {
	case !placed || hosts == nil && v.HostSetting == "":
		return nil, "it does not simply send that in a header"
	case hosts == nil:
		return nil, v.HostSetting + " is not known to be an https address"
	case c.namesOtherHost():
		return nil, "its settings may send that to a host of your own; for a stand-in, name the host with --secret-for"
	case value != "" && !strings.Contains(value, "${") && swap.Check(value) != nil:
		return nil, swap.Check(value).Error()
	case value != "" && slices.ContainsFunc(c.Secrets, func(other string) bool {
		return other != name && strings.Contains(c.Settings[other], value)
	}):
		return nil, "another of its secrets has the same value"
	}
	for _, host := range hosts {
		s, err := policy.ParseStandIn(name + "=" + host + "," + kind + "=" + place)
		if err != nil {
			return nil, "its hosts are not known by name; for a stand-in, name them with --secret-for"
		}
		s.Port = cmp.Or(s.Port, 443)
		if p, _, _ := policy.Resolve(policy.Request{Flags: c.Grants}); p.CheckHost(s) != nil {
			return nil, host + " is not granted by name"
		}
		grants = append(grants, s.String())
	}
	return grants, ""
}

func (c Configured) isSet(key string) bool {
	return key != "" && (c.Settings[key] != "" || catalog.Sets(c.Grants, key))
}

// safeHostOf returns the host of a URL, if a secret may be sent there.
func safeHostOf(address string) []string {
	named, found := HostOfURL(address)
	host, _ := policy.ParseHost(named.Grant, policy.Spec)
	u, _ := url.Parse(address)
	if !found || named.Alias != "" || u == nil || u.Scheme != "https" && !host.IsLoopback() {
		return nil
	}
	name, _, _ := strings.Cut(named.Grant, "=")
	if host.Address.IsValid() {
		name += ":" + cmp.Or(u.Port(), usualPorts[u.Scheme])
	}
	return []string{name}
}

// namesOtherHost reports whether a setting may name a host that the catalog cannot account for.
func (c Configured) namesOtherHost() bool {
	for _, key := range slices.Concat(slices.Collect(maps.Keys(c.Settings)), slices.Collect(maps.Keys(c.Known.Settings))) {
		isAccounted := slices.ContainsFunc(slices.Collect(maps.Values(c.Known.Secrets)),
			func(v catalog.Variable) bool { return v.HostSetting == key })
		named, found := HostOfSetting(key, c.Settings)
		mayBeHost := c.isSet(key) && (strings.HasSuffix(key, "_HOST") || strings.HasSuffix(key, "_URL"))
		if !isAccounted && (found || mayBeHost) && !policy.Covers(c.Known.Hosts, named.Grant) {
			return true
		}
	}
	return false
}

// AddEnvFiles adds what the env files hold now.
func (c *Configured) AddEnvFiles(h *admit.Host) {
	c.Settings = maps.Clone(c.Settings)
	for _, file := range c.Grants.EnvFiles {
		for _, v := range h.ReadEnvFile(file) {
			c.Settings[v.Name] = cmp.Or(c.Settings[v.Name], v.Text)
			if v.Secret {
				c.Secrets = append(c.Secrets, v.Name)
			}
		}
	}
}

// checkStandIns is as strict with grants on their way into a spec as a start is with flags.
func checkStandIns(server string, g policy.Grants) error {
	request := policy.Request{Flags: g}
	if parsed, err := kinds.Parse(server); err == nil {
		request.URL = parsed.Describe().URL
	}
	p, _, err := policy.Resolve(request)
	if err == nil {
		_, err = admit.CheckStandIns(p)
	}
	if err != nil {
		return ui.Usagef("%w", err)
	}
	return nil
}

// checkNoKeyWrittenOut keeps a token out of a spec. A shell puts one there if ${KEY} is in double quotes.
func checkNoKeyWrittenOut(address string, headers []string) error {
	const fix = "write ${KEY} there, in single quotes, and add --secret KEY=file:PATH"
	isKey := func(name, text string) bool {
		return policy.Header{Name: name}.IsSecret() && len(text) >= 12 && policy.Keys(text) == nil
	}
	for _, text := range headers {
		if h, err := policy.ParseHeader(text); err == nil && isKey(h.Name, h.Text) {
			return fmt.Errorf("the header %s has no ${KEY}, so its token would be in the spec; %s", h.Name, fix)
		}
	}
	_, query, _ := strings.Cut(address, "?")
	for parameter := range strings.SplitSeq(query, "&") {
		if name, value, _ := strings.Cut(parameter, "="); isKey(name, value) {
			return fmt.Errorf("the URL's %s has no ${KEY}, so its token would be in the spec; %s", name, fix)
		}
	}
	return nil
}
