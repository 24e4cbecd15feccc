package setup

import (
	"cmp"
	"maps"
	"net/netip"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/lowcache/mcp-box/launcher/internal/core/policy"
)

// usualPorts are by a URL's scheme, or by the start of a variable's name.
var usualPorts = map[string]string{
	"http": "80", "ws": "80", "https": "443", "wss": "443", "postgres": "5432", "postgresql": "5432", "pg": "5432",
	"mysql": "3306", "mariadb": "3306", "redis": "6379", "rediss": "6379", "mongodb": "27017", "mongo": "27017",
	"sqlserver": "1433", "mssql": "1433", "bolt": "7687", "neo4j": "7687", "amqp": "5672",
}

// connectionString finds the host and port in user@tcp(HOST:PORT), Server=HOST,PORT and Host=HOST;Port=PORT.
var connectionString = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(?i)(?:@tcp\(|(?:^|[; ])(?:server|host|data source)=(?:tcp:)?)([\w.-]+)` +
		`(?:[:,](\d+)|.*[; ]port=(\d+))`)
})

// A Named host is one that a server's settings name.
type Named struct {
	Grant string
	// Address is how the settings spell it, if a sandbox can reach it only under Alias instead.
	Address, Alias string
}

// HostOfURL returns the host that a URL names.
func HostOfURL(text string) (Named, bool) {
	u, err := url.Parse(strings.TrimPrefix(text, "jdbc:"))
	// A password with a bare / or # in it would be read as the host or its port.
	if err != nil || u.Hostname() == "" ||
		strings.Contains(text, "@") && (u.User == nil || strings.Contains(u.Path+u.RawQuery+u.Fragment, "@")) {
		return Named{}, false
	}
	scheme, _, _ := strings.Cut(u.Scheme, "+")
	return named(u.Hostname(), cmp.Or(u.Port(), usualPorts[scheme]))
}

func named(name, port string) (n Named, ok bool) {
	if _, err := strconv.ParseUint(port, 10, 16); err != nil {
		return n, false
	}
	address, notAddress := netip.ParseAddr(name)
	switch number, _ := strconv.Atoi(port); {
	case name == "host.docker.internal":
		n.Grant = name + "=127.0.0.1:" + port
	case name == "127.0.0.1":
		n.Grant = policy.Localhost + ":" + port
	case notAddress == nil && (address.IsUnspecified() || address.IsLinkLocalUnicast()):
		return n, false
	case notAddress == nil:
		n.Address, n.Alias = name, "host-"+strings.NewReplacer(".", "-", ":", "-").Replace(name)+".invalid"
		n.Grant = n.Alias + "=" + netip.AddrPortFrom(address, uint16(number)).String()
	default:
		n.Grant = policy.GrantFor(name, uint16(number))
	}
	h, err := policy.ParseHost(n.Grant, policy.Spec)
	n.Grant = h.Grant
	return n, err == nil && !strings.Contains(name, "*")
}

// HostOfSetting returns the host that one of a server's settings names: as a URL, or by itself
// under a name such as PGHOST, with the port from the setting beside it.
func HostOfSetting(key string, settings map[string]string) (Named, bool) {
	value, lower := settings[key], strings.ToLower(key)
	switch {
	case strings.Contains(lower, "redirect") || strings.Contains(lower, "callback"): // where the server itself listens
		return Named{}, false
	case strings.Contains(value, "://"):
		return HostOfURL(value)
	}
	if login := connectionString().FindStringSubmatch(value); login != nil {
		return named(login[1], cmp.Or(login[2], login[3]))
	}
	parts := regexp.MustCompile(`^-*(.*?)[_-]?(?:host(?:name)?|domain)$`).FindStringSubmatch(lower)
	if parts == nil {
		return Named{}, false
	}
	name, port, _ := strings.Cut(value, ":")
	for _, other := range slices.Sorted(maps.Keys(settings)) {
		if words := strings.Trim(strings.TrimSuffix(strings.ToLower(other), "port"), "_-"); words == parts[1] && other != key {
			port = cmp.Or(port, settings[other])
		}
	}
	kind, _, _ := strings.Cut(strings.ReplaceAll(parts[1], "-", "_"), "_")
	isLocal := name == policy.Localhost || name == "127.0.0.1"
	logsIn := slices.ContainsFunc([]string{"-u", "--user", "--username", "--password", "--database"},
		func(flag string) bool { return settings[flag] != "" })
	if isLocal && !logsIn && slices.Contains([]string{"", "mcp", "server", "http", "bind", "listen", "fastmcp"}, kind) {
		return Named{}, false
	}
	if !isLocal && strings.Contains(name, ".") {
		return named(name, cmp.Or(port, usualPorts[kind], "443"))
	}
	return named(name, cmp.Or(port, usualPorts[kind]))
}
