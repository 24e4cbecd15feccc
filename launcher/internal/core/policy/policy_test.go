package policy

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/docker/go-units"
)

func labelled(pairs ...string) map[string]string {
	labels := map[string]string{"org.example.other": "ignored"}
	for pair := range slices.Chunk(pairs, 2) {
		labels[LabelPrefix+pair[0]] = pair[1]
	}
	return labels
}

func resolved(t *testing.T, req Request) Policy {
	t.Helper()
	p, _, err := Resolve(req)
	if err != nil {
		t.Fatal(err)
	}
	return p
}

func TestOrderIsDefaultsLabelsProfileSpecFlags(t *testing.T) {
	req := Request{Bundled: true}
	for _, step := range []struct {
		change func()
		want   string
	}{
		{func() {}, "{256 default}"},
		{func() { req.Labels = labelled("pids", "300") }, "{300 label}"},
		{func() { req.Spec.Profile = "dev" }, "{2048 profile}"},
		{func() { req.Spec.Pids = "50" }, "{50 spec}"},
		{func() { req.Flags.Pids = "60" }, "{60 flag}"},
	} {
		step.change()
		if got := fmt.Sprint(resolved(t, req).Pids); got != step.want {
			t.Errorf("got %s, want %s", got, step.want)
		}
	}
}

func TestProfiles(t *testing.T) {
	for name, want := range map[string]string{
		"readonly":     "none 0 ro all false",
		"internet-off": "none 0 rw all false",
		"internet-on":  "public 1 rw all false",
		"dev":          "public 1 rw all-but-git true",
		"trusted":      "bridge 0 rw nothing true",
	} {
		p := resolved(t, Request{Bundled: true, Labels: labelled("network", "public", "allow-hosts", `["a.test:81"]`), Flags: Grants{Profile: name, Workspace: "/w"}})
		if got := fmt.Sprint(p.Network.Value, " ", len(p.Hosts), " ", p.Mounts[0].Mode(), " ", p.Protect.Value, " ", p.TmpExec.Value); got != want {
			t.Errorf("%s: got %q, want %q", name, got, want)
		}
	}
}

func TestGrantsThatContradictAProfile(t *testing.T) {
	for _, g := range []Grants{
		{Profile: "readonly", Workspace: "/w:rw"}, {Profile: "readonly", Mounts: []string{"/a:/a:rw"}}, {Profile: "readonly", State: true},
		{Profile: "readonly", AllowGitWrite: true}, {Profile: "readonly", Network: "public"},
		{Profile: "internet-off", Network: "bridge"}, {Profile: "internet-off", AllowHosts: []string{"a.test"}},
	} {
		profile := Grants{Profile: g.Profile}
		g.Profile = ""
		resolved(t, Request{Flags: g})
		for _, req := range []Request{{Spec: profile, Flags: g}, {Spec: g, Flags: profile}} {
			if _, _, err := Resolve(req); !strings.Contains(fmt.Sprint(err), "contradicts the profile") {
				t.Errorf("%v with %s: %v", g.Flags(), profile.Profile, err)
			}
		}
	}
}

func TestBadGrantsNameTheirFlag(t *testing.T) {
	for _, g := range []Grants{
		{Workspace: ":ro"}, {Network: "host"}, {Network: "None"}, {Profile: "devel"}, {Memory: "0"}, {Memory: "-1g"}, {Memory: "1e99g"}, {Memory: "NaN"},
		{CPUs: "NaN"}, {CPUs: "0"}, {Pids: "-1"}, {Pids: "0"}, {User: "root"}, {User: "-1"}, {Runtime: "a b"},
		{Mounts: []string{"/a:b"}}, {Mounts: []string{"/a:/b:z"}}, {Mounts: []string{"/a:/"}}, {Mounts: []string{"/a:/x/../proc/sys"}},
		{Mounts: []string{"/a:/tmp/"}}, {Mounts: []string{"/a:/workspace"}}, {Mounts: []string{"/a:/x", "/b:/x"}},
		{Env: []string{"=x"}}, {Env: []string{"MCP_BOX_NETWORK=x"}}, {Secrets: []string{"K=hunter2"}}, {Secrets: []string{"hunter2"}}, {Secrets: []string{"K=env:"}},
		{DenyTools: []string{"["}}, {DenyTools: []string{"a,b"}}, {AllowTools: []string{""}},
	} {
		_, _, err := Resolve(Request{Flags: g})
		bad, ok := errors.AsType[*GrantError](err)
		if !ok || "--"+bad.Flag != strings.Split(g.Flags()[0], "=")[0] || !strings.Contains(err.Error(), "; ") || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%v: %v", g.Flags(), err)
		}
	}
}

func TestBadLabelsAreErrorsOnAnyImage(t *testing.T) {
	for _, pair := range [][]string{
		{"schema", "2"}, {"schema", "x"}, {"read-only-root", "false"}, {"cap-drop", "NET_RAW"}, {"no-new-privileges", ""}, {"network", "host"},
		{"workspace", "/home"}, {"memory", "0"}, {"pids", "-1"}, {"tmpfs", "/etc"}, {"config-args", "--db"}, {"mounts", "/"},
		{"allow-hosts", "a.test"}, {"allow-hosts", `["localhost:22"]`}, {"allow-hosts", `["a.test=192.0.2.1:22"]`},
	} {
		for _, bundled := range []bool{false, true} {
			if _, _, err := Resolve(Request{Labels: labelled(pair...), Bundled: bundled}); !strings.Contains(fmt.Sprint(err), LabelPrefix+pair[0]) {
				t.Errorf("%v: %v", pair, err)
			}
		}
	}
}

func TestHostGrants(t *testing.T) {
	p := resolved(t, Request{Bundled: true, Labels: labelled("allow-hosts", `["label.test"]`), Flags: Grants{AllowHosts: []string{
		"API.Example.com.", "*.wild.test", "exact.wild.test", "db.test:5432", "localhost:99", "xn--bcher-kva.test", "v6.test=[2001:db8::1]:81", "*:8080",
	}}})
	for target, want := range map[string]string{
		"api.example.com 443": "private", "api.example.com 80": "private", "api.example.com 22": "", "x.api.example.com 443": "", "xapi.example.com 443": "",
		"a.b.wild.test 443": "public", "wild.test 443": "", "evilwild.test 443": "", "exact.wild.test 443": "private",
		"db.test 5432": "private", "db.test 443": "", "localhost 99": "private", "localhost 8080": "", "a.localhost 8080": "", "intranet 8080": "",
		"xn--bcher-kva.test 80": "private", "v6.test 81": "private", "any.test 8080": "public", "label.test 443": "public",
	} {
		var name string
		var port uint16
		_, _ = fmt.Sscan(target, &name, &port)
		got := ""
		if route, granted := p.Route(name, port); granted {
			got = map[bool]string{true: "private", false: "public"}[route.MayBePrivate()]
		}
		if got != want || slices.Contains(p.Ports(name), port) != (want != "") {
			t.Errorf("%s reaches %q, want %q", target, got, want)
		}
	}
	for _, bad := range []string{
		"", "https://a.test", "192.0.2.1", "192.0.2.1:80", "[::1]:80", "::1", "0x7f.1", "2130706433", "a.test:0", "a.test:65536", "a..test", "a*.test", "*.", "a b.test",
		"a.test,b.test", "a.test=b.test:80", "a.test=192.0.2.1", "*.test=192.0.2.1:80", "$(id).test", "bücher.test",
	} {
		if h, err := ParseHost(bad, Flag); err == nil {
			t.Errorf("%q was read as %+v", bad, h)
		}
	}
}

func TestNetworkNoneKeepsOnlyItsOwnHosts(t *testing.T) {
	p := resolved(t, Request{Spec: Grants{Network: "public", AllowHosts: []string{"spec.test"}}, Flags: Grants{Network: "none", AllowHosts: []string{"flag.test"}}})
	if p.Ports("spec.test") != nil || p.Ports("flag.test") == nil || p.Reach() != "hosts" {
		t.Errorf("%+v", p.Hosts)
	}
	if _, _, err := Resolve(Request{Flags: Grants{Network: "bridge", AllowHosts: []string{"a.test"}}}); err == nil {
		t.Error("a host list on the bridge was accepted")
	}
}

func TestMapPathsChangesOnlyPaths(t *testing.T) {
	g := Grants{Workspace: "w:ro", Mounts: []string{"a:b:/c:rw"}, CAFile: "ca", EnvFiles: []string{"e"}, Secrets: []string{"A=file:f", "B=cmd:file:x"}, Env: []string{"K=v"}}
	want := Grants{Workspace: "/w:ro", Mounts: []string{"/a:b:/c:rw"}, CAFile: "/ca", EnvFiles: []string{"/e"}, Secrets: []string{"A=file:/f", "B=cmd:file:x"}, Env: []string{"K=v"}}
	if got := g.MapPaths(func(_, path string) string { return "/" + path }); !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v", got)
	}
}

func FuzzGrants(f *testing.F) {
	for _, seed := range []string{"a.test", "*.a.test:81", "n=[::1]:5", "a:b:/c:rw", "K=file:x", "512m", "é.test"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		list := []string{text}
		for _, g := range []Grants{{Workspace: text}, {Mounts: list}, {Secrets: list}, {Env: list}, {Memory: text}, {User: text}, {DenyTools: list}} {
			p, _, err := Resolve(Request{Flags: g.MapPaths(func(_, path string) string { return path })})
			if err == nil && p.Memory.Value < minMemory {
				t.Errorf("%q lifted the memory limit", text)
			}
		}
		if h, err := ParseHost(text, Flag); err == nil {
			if again, err := ParseHost(h.Grant, Flag); err != nil || !reflect.DeepEqual(again, h) {
				t.Errorf("%q reads as %+v, and that as %+v: %v", text, h, again, err)
			}
		}
	})
}

// Specs were written for Docker's own reading of sizes.
func FuzzSizesReadAsDockerReadsThem(f *testing.F) {
	for _, seed := range []string{"512m", "1.5G", "64 MiB", "2gb", "1048576", "1048576b", "1e3k", "16t", "1bb", "5mi", " 5m", "5  m", "m", "1p", "0.001p", "inf"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		want, refused := units.RAMInBytes(text)
		valid := refused == nil && utf8.ValidString(text) && want >= MiB && want <= 16*TiB
		got, err := ParseSize(text, MiB)
		if valid && (got != want || FormatSize(got) != units.CustomSize("%.4g%s", float64(want), 1024, []string{"", "k", "m", "g", "t"})) {
			t.Errorf("%q is %d (%s), %v; want %d", text, got, FormatSize(got), err, want)
		}
		if refused != nil && err == nil && MadeOf(text, ". ") {
			t.Errorf("%q was accepted", text)
		}
	})
}

func TestToolDecisionsNameTheirRule(t *testing.T) {
	rules := ToolRules{{Allow: true, Glob: "read_*"}, {Glob: "READ_KEY"}}
	for tool, want := range map[string]Verdict{"read_a": Allowed, "read_key": ToolDenied, "write": ToolNotListed} {
		if got := rules.Decide(tool); got.Verdict != want || got.Refused() != (got.Reason != "") {
			t.Errorf("%s: %+v", tool, got)
		}
	}
	if !(Decision{}).Refused() {
		t.Error("no decision counted as a yes")
	}
}

func TestABaseGivesAServerOnlyRoomAndOnlyIfItIsBundled(t *testing.T) {
	server := labelled("network", "public", "workspace", "ro", "pids", "500", "memory", "1g")
	for _, c := range []struct {
		base    []string
		bundled bool
		want    string
	}{
		{nil, false, "public ro 500 1g"},
		{[]string{"network", "none", "workspace", "rw", "pids", "900", "memory", "512m"}, true, "public ro 900 1g"},
		{[]string{"network", "bridge", "workspace", "rw", "pids", "900"}, false, "public ro 500 1g"},
		{[]string{"network", "none", "memory", "64m"}, false, "none ro 500 64m"},
	} {
		p := resolved(t, Request{ServerLabels: server, Labels: labelled(c.base...), Bundled: c.bundled, Flags: Grants{Workspace: "/w"}})
		if got := fmt.Sprint(p.Network.Value, " ", p.Mounts[0].Mode(), " ", p.Pids.Value, " ", FormatSize(p.Memory.Value)); got != c.want {
			t.Errorf("%v gives %s, want %s", c.base, got, c.want)
		}
	}
}

func TestAProjectIsReadOnlyUnlessTheUserMountsIt(t *testing.T) {
	for mount, want := range map[string]string{
		"/x:/x": "[/x -> /x (ro) /p/a -> /p/a (ro)]", "/p/a:/p/a:rw": "[/p/a -> /p/a (rw)]", "/p:/p": "[/p -> /p (ro)]", "/x:/p/a": "[]",
	} {
		p, _, err := Resolve(Request{Code: "/p/a", Flags: Grants{Mounts: []string{mount}}})
		if got := fmt.Sprint(p.Mounts); got != want || (err != nil) != (want == "[]") {
			t.Errorf("%s gives %s, %v; want %s", mount, got, err, want)
		}
	}
}
