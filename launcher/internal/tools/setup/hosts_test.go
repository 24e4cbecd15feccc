package setup

import (
	"strings"
	"testing"

	"github.com/lowcache/mcp-box/launcher/internal/core/policy"
)

func TestHostsThatSettingsName(t *testing.T) {
	for _, tc := range []struct{ settings, want string }{
		{"URL=https://api.example/v1", "api.example"},
		{"URL=postgresql+asyncpg://u:p@127.0.0.1/db", "localhost:5432"},
		{"URL=jdbc:mysql://db.example:3307/x", "db.example:3307"},
		{"URL=http://host.docker.internal:3000", "host.docker.internal=127.0.0.1:3000"},
		{"PGHOST=localhost", "localhost:5432"},
		{"DB_HOST=db.example DB_PORT=6543", "db.example:6543"},
		{"--host=jira.example", "jira.example"},
		{"--host=127.0.0.1 --port=3306 -u=root", "localhost:3306"},
		{"--dsn=ann:pw@tcp(localhost:3307)/db", "localhost:3307"},
		{"C=Server=localhost,1433;Pwd=x", "localhost:1433"},
		{"C=Host=db.example;User=a;Port=5433", "db.example:5433"},
		{"HOST=127.0.0.1 PORT=3000", ""},
		{"REDIRECT_URI=http://localhost:3000/done", ""},
		{"URL=postgres://user:12/34@db.example", ""},
		{"URL=http://169.254.169.254/", ""},
		{"URL=https://*.example/", ""},
		{"LEVEL=debug", ""},
	} {
		settings := map[string]string{}
		for setting := range strings.FieldsSeq(tc.settings) {
			key, value, _ := strings.Cut(setting, "=")
			settings[key] = value
		}
		first, _, _ := strings.Cut(tc.settings, "=")
		if named, found := HostOfSetting(first, settings); found != (tc.want != "") || found && named.Grant != tc.want {
			t.Errorf("%s: got %+v, %v; want %q", tc.settings, named, found, tc.want)
		}
	}
}

// FuzzHostOfSetting checks that a setting yields one valid host, and never a wildcard.
func FuzzHostOfSetting(f *testing.F) {
	f.Add("DB_HOST", "db.example:1", "5432")
	f.Add("URL", "redis://:p@[2001:db8::1]:6379/0", "")
	f.Fuzz(func(t *testing.T, key, value, port string) {
		named, found := HostOfSetting(key, map[string]string{key: value, "DB_PORT": port})
		if _, err := policy.ParseHost(named.Grant, policy.Spec); found && (err != nil || strings.Contains(named.Grant, "*")) {
			t.Fatalf("got %+v, %v", named, err)
		}
	})
}
