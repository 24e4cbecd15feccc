package pypi

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/lowcache/mcp-box/launcher/internal/config/lock"
	"github.com/lowcache/mcp-box/launcher/internal/core/admit"
)

var requirements = map[string]string{
	"demo": "demo", "Demo@latest": "Demo", "a.b@1.2rc1": "a.b==1.2rc1", "a[x, y] >=1, <2": "a[x, y]>=1, <2", "a[x]@1.*": "a[x]==1.*",
	"git+https://x.test/a/b":                          "git+https://x.test/a/b",
	"a[x]@git+https://x.test:8/b@v1#subdirectory=c/d": "a[x] @ git+https://x.test:8/b@v1#subdirectory=c/d",

	"": "", "-e": "", "./a": "", "a.whl": "", "a-1.tar.gz": "", "a@": "", "a b": "", "a\n--index-url=x": "", "a @ https://x.test/a.whl": "", "a==${X}": "",
	"[x]git+https://x.test/a": "", "a git+https://x.test/a": "", "git+ssh://x.test/a": "", "git+http://x.test/a": "", "git+https://me:hunter2@x.test/a": "", "git+file:///a": "",
}

func TestRequirements(t *testing.T) {
	for text, want := range requirements {
		r, err := parseRequirement(text)
		if (err != nil) != (want == "") || err == nil && r.line != want || strings.Contains(fmt.Sprint(err), "hunter2") {
			t.Errorf("%q is read as %q, %v; want %q", text, r.line, err, want)
		}
	}
}

// What is accepted becomes a line of uv's input, beside the credentials.
func FuzzRequirement(f *testing.F) {
	for text := range requirements {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		r, err := parseRequirement(text)
		if err != nil {
			return
		}
		if strings.ContainsAny(r.line, "\n\r$\\;") || strings.Contains(r.line, " -") || r.line[0] == '-' ||
			strings.Contains(r.line, "/") != (r.repository != "") {
			t.Errorf("%q is read as %q", text, r.line)
		}
	})
}

func FuzzSettings(f *testing.F) {
	f.Add("[global]\nindex-url = https://a.test\n  more\n")
	f.Add("machine a.test login \"b\\\"\" password c\nmacdef x\ny\n\ndefault login d")
	f.Add("[[index]]\nurl = 'https://a.test'\n[pip]\nexclude-newer = 2020-01-01")
	f.Fuzz(func(t *testing.T, text string) {
		s, pip := &settings{options: map[string]string{}, netrc: text}, pipSettings{}
		pip.parse(text)
		_, _ = s.addUVFile("uv.toml", text), s.addPip(pip)
		if user, password := netrcLogin(text, "a.test"); user+password != "" && !strings.Contains(strings.ReplaceAll(strings.ToLower(text), `\`, ""), "a.te") {
			t.Errorf("another host's login: %q", user)
		}
	})
}

type noHistory struct{}

func (noHistory) Exposures(string) ([]admit.Exposure, error) { return nil, nil }

func accessWith(t *testing.T, files map[string]string, env ...string) (access, error) {
	home := t.TempDir()
	for _, entry := range os.Environ() {
		if name, _, _ := strings.Cut(entry, "="); strings.HasPrefix(name, "UV_") || strings.HasPrefix(name, "PIP_") {
			t.Setenv(name, "")
		}
	}
	for _, entry := range append([]string{"HOME=" + home, "XDG_CONFIG_HOME=", "NETRC="}, env...) {
		name, value, _ := strings.Cut(entry, "=")
		t.Setenv(name, value)
	}
	for name, text := range files {
		_ = os.MkdirAll(filepath.Dir(home+"/"+name), 0o700)
		if err := os.WriteFile(home+"/"+name, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	s, err := loadSettings(&admit.Host{History: noHistory{}})
	if err != nil {
		return access{}, err
	}
	s.useDefault("https://usual.test/simple")
	return s.access()
}

func TestIndexesComeInUVsOrderAndThenPips(t *testing.T) {
	a, err := accessWith(t, map[string]string{
		".config/uv/uv.toml": "exclude-newer = 2026-01-02T03:04:05Z\nindex-url = 'https://file.test'\n[[index]]\nname = 'a.b'\nurl = 'https://named.test/s'\n" +
			"[[index]]\nurl = 'https://explicit.test'\nexplicit = true\n",
		".pip/pip.conf": "[global]\nindex-url = https://pips.test\nextra-index-url = https://tok@192.0.2.1:81/s\ntrusted-host = 192.0.2.1\n",
		".netrc":        "# machine env.test login no\nmachine env.test\naccount login login me password \"p w\"\nmachine x login y",
	}, "UV_INDEX=https://env.test", "UV_INDEX_A_B_PASSWORD=named-password", "UV_DEFAULT_INDEX=https://default.test")
	const want = `{"indexes":[{"url":"https://env.test","flat":false,"login":true},{"url":"https://named.test/s","flat":false,"login":true},` +
		`{"url":"https://registry-2.invalid:81/s","flat":false,"login":true},{"url":"https://default.test","flat":false,"login":false}],` +
		`"options":{"UV_EXCLUDE_NEWER":"2026-01-02T03:04:05Z"},"insecure":["192.0.2.1","registry-2.invalid"]}`
	if got := canonical(a); err != nil || got != want {
		t.Errorf("got  %s, %v\nwant %s", got, err, want)
	}
	const logins = "[{UV_INDEX_I0_USERNAME me false} {UV_INDEX_I0_PASSWORD p w true} {UV_INDEX_I1_USERNAME  false} {UV_INDEX_I1_PASSWORD named-password true} " +
		"{UV_INDEX_I2_USERNAME tok true} {UV_INDEX_I2_PASSWORD  false}] [default.test:443]"
	if got := fmt.Sprint(a.credentials, a.openHosts); got != logins {
		t.Errorf("got  %s\nwant %s", got, logins)
	}
}

func TestSettingsThatCannotBeHonouredStopAnInstall(t *testing.T) {
	for text, want := range map[string]string{
		"no-index = true": "no-index", "index-url = '/srv/wheels'": "not an http or https URL", "\nindex-url = https://me:hunter2@x.test": "uv.toml:2",
	} {
		if _, err := accessWith(t, map[string]string{".config/uv/uv.toml": text}); !strings.Contains(fmt.Sprint(err), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q gives %v, want %q", text, err, want)
		}
	}
}

func TestATreePinsEachPackageByHashOrCommit(t *testing.T) {
	hash, commit := `"sha256:`+strings.Repeat("a", 64)+`"`, strings.Repeat("b", 40)
	for entry, valid := range map[string]bool{
		`"a": {"version": "1", "hashes": [` + hash + `]}`: true, `"a": {"git": "git+https://x.test/a@` + commit + `#subdirectory=b"}`: true,
		`"a": {"version": "1"}`: false, `"a": {"version": "1", "hashes": []}`: false, `"a": {"git": "git+https://x.test/a@main"}`: false,
		`"-r x": {"version": "1", "hashes": [` + hash + `]}`: false, `"a": {"version": "1\n-i x", "hashes": [` + hash + `]}`: false,
		`"a": {"version": "1", "hashes": [` + hash + `], "git": ["x"]}`: false, `"a": {"git": "git+file:///a@` + commit + `"}`: false,
	} {
		var tree lock.Tree
		if err := json.Unmarshal([]byte(`{"": {}, `+entry+`}`), &tree); err != nil {
			t.Fatal(err)
		}
		if err := checkTree(tree, "the lock"); (err == nil) != valid {
			t.Errorf("%s: %v", entry, err)
		}
	}
}

func TestManifestVersion1OpensAndANewerOneDoesNot(t *testing.T) {
	dir := t.TempDir()
	const stored = `{"version":1,"packages":{"":{"requires":["a"]}},"name":"A_b","package_version":"2.0","programs":["a-b","c"]}`
	for text, want := range map[string]string{stored: "2.0 a-b <nil>", `{"version":2}`: "upgrade mcp-box"} {
		if err := os.WriteFile(dir+"/"+manifestFile, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		m, err := readManifest(dir)
		program, _ := m.program()
		if got := fmt.Sprint(m.Version, " ", program, " ", err); !strings.Contains(got, want) {
			t.Errorf("%s gives %s", text, got)
		}
	}
}
