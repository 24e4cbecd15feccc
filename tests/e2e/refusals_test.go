package e2e

import (
	"strings"
	"testing"
	"time"
)

// note returns the block that the launcher added to a call's result.
func (p *peer) note(tool string, arguments object) string {
	p.t.Helper()
	return p.call(tool, arguments).Get(`result.content.#(text%"mcp-box: *").text`).Str
}

func curl(url string) object { return object{"command": "curl -sS " + url} }

func TestARefusalNamesItsGrantWhichAppliesAtOnce(t *testing.T) {
	b := newBox(t)
	port := web(t, hello)
	specFile := b.write(b.home+"/.config/mcp-box/mcp-box.yaml", "version: 1\nservers:\n  mine: # kept\n    server: shell\n")
	p := b.connect("run", "mine")
	equal(t, "the note on a call that was refused nothing", p.note("run_command", object{"command": "true"}), "")

	for _, c := range []struct{ url, advised, granted string }{
		{"http://localhost:" + port, "localhost:" + port, "localhost:" + port},
		{"http://api.test:" + port, "api.test:" + port, "api.test=127.0.0.1:" + port},
	} {
		contains(t, p.note("run_command", curl(c.url)), "`mcp-box grant mine --allow-host "+c.advised+"`")
		b.run("grant", "mine", "--allow-host", c.granted, "--yes").ok("running sandboxes")
		eventually(t, 10*time.Second, "the grant", func() bool { return strings.Contains(p.call("run_command", curl(c.url)).Raw, "hello") })
		equal(t, "the note once it is granted", p.note("run_command", curl(c.url)), "")
	}
	contains(t, b.read(specFile), "# kept", "localhost:"+port)
	equal(t, "sandboxes started", len(b.records("start")), 1)
	equal(t, "grants recorded", len(b.records("grant")), 2)

	b.run("grant", "mine", "--revoke", "--allow-host", "localhost:"+port, "--yes").ok()
	eventually(t, 10*time.Second, "the revocation", func() bool { return p.note("run_command", curl("http://localhost:"+port)) != "" })
}

func TestAChangeToASpecReachesItsSandboxOnlyOnceAllowed(t *testing.T) {
	b := newBox(t)
	port := web(t, hello)
	const text = "version: 1\nservers:\n  mine:\n    server: shell\n"
	b.write("team.yaml", text)
	b.run("allow", "-f", "team.yaml").ok()
	p := b.connect("run", "mine", "-f", "team.yaml")
	reached := func() bool {
		return strings.Contains(p.call("run_command", curl("http://localhost:"+port)).Raw, "hello")
	}

	b.write("team.yaml", text+"    allow-hosts: [localhost:"+port+"]\n")
	time.Sleep(1500 * time.Millisecond) // longer than an approved change takes
	equal(t, "reached before the approval", reached(), false)
	b.run("grant", "mine", "-f", "team.yaml", "--allow-host", "other.test", "--yes").fails(125, "mcp-box allow")
	b.run("allow", "-f", "team.yaml").ok()
	eventually(t, 10*time.Second, "the approved host", reached)

	b.run("grant", "mine", "-f", "team.yaml", "--revoke", "--allow-host", "localhost:"+port, "--yes").ok()
	b.write("team.yaml", "spoilt: [")
	eventually(t, 10*time.Second, "the revocation", func() bool { return !reached() })
}

func TestANewHostNeverMeetsASecretThatWasTakenAway(t *testing.T) {
	b := newBox(t).with("TOKEN=hush-token")
	host := "localhost:" + web(t, hello)
	b.write(b.home+"/.config/mcp-box/mcp-box.yaml", "version: 1\nservers:\n  mine:\n    server: shell\n    secrets: {TOKEN: env:TOKEN}\n")
	reaches := func(p *peer) bool { return strings.Contains(p.call("run_command", curl("http://"+host)).Raw, "hello") }
	old := b.connect("run", "mine")
	b.run("grant", "mine", "--revoke", "--secret", "TOKEN", "--yes").ok("restart")
	b.run("grant", "mine", "--allow-host", host, "--yes").ok()
	time.Sleep(1500 * time.Millisecond) // longer than a grant takes
	equal(t, "reached with the secret", reaches(old), false)

	p := b.connect("run", "mine")
	equal(t, "reached without it", reaches(p), true)
	b.run("remove", "mine", "--yes").ok()
	eventually(t, 10*time.Second, "the end of a removed server's hosts", func() bool { return !reaches(p) })
}

func TestARefusedWriteNamesItsGrant(t *testing.T) {
	b := newBox(t).repository(".")
	touch := object{"command": "touch new.txt"}
	contains(t, b.connect("run", "shell", "--project", "ro").note("run_command", touch), b.dir, "`--project rw`")
	equal(t, "the note once it is granted", b.connect("run", "shell", "--project", "rw").note("run_command", touch), "")
	equal(t, "the new file", b.exists("new.txt"), true)
	p := b.connect("run", "filesystem", "--project", "rw")
	contains(t, p.note("write_file", object{"path": b.path(".git/description"), "content": "x"}), "--allow-git-write")
	equal(t, "the records", column(b.records("denied"), "kind"), "write write")
}

func TestTheLineForAProtectedPathWorksAndHarmsNoOtherProject(t *testing.T) {
	b := newBox(t)
	one, other := b.in("one"), b.in("other")
	one.mkdir(".vscode")
	b.write(b.home+"/.config/mcp-box/mcp-box.yaml", "version: 1\nservers:\n  mine: {server: shell, project: rw}\n")
	touch := object{"command": "touch " + one.path(".vscode/a")}
	line := strings.Split(one.connect("run", "mine").note("run_command", touch)+"``", "`")[1]
	one.run(append(strings.Fields(strings.TrimPrefix(line, "mcp-box ")), "--yes")...).ok("restart")
	other.connect("run", "mine").call("run_command", touch)
	equal(t, "written from another project", one.exists(".vscode/a"), false)
	one.connect("run", "mine").call("run_command", touch)
	equal(t, "written from its own", one.exists(".vscode/a"), true)
}

func TestAPortThatOnlyTheSettingsNameIsAdvised(t *testing.T) {
	b := newBox(t)
	host := "localhost:" + web(t, hello)
	file := b.write(b.home+"/app.env", "APP_HOST=localhost\nAPI_URL=http://"+host+"\nODD=hush-value\n")
	get := object{"command": `curl -s $API_URL || echo fetch failed; echo " $APP_HOST $ODD"`}
	contains(t, b.connect("run", "shell", "--env-file", file).note("run_command", get), "--allow-host "+host)
	contains(t, b.connect("run", "shell", "--env-file", file, "--allow-host", host).text("run_command", get), "hello localhost [masked:ODD]")
}

func TestANoteLeavesTheRestOfAResultAsItWas(t *testing.T) {
	b := newBox(t)
	result := b.connect("run", "shell").call("run_command", curl("http://one.test")).Get("result")
	contains(t, result.Get("content.1.text").Str, "--allow-host one.test")
	equal(t, "blocks", result.Get("content.#").Int(), 2)
	if structured := result.Get("structuredContent"); structured.Exists() && strings.Contains(structured.Raw, "--allow-host") {
		t.Errorf("the note is in %s", structured.Raw)
	}
}

func TestRefusalsOfEveryRunAreListedAndOffered(t *testing.T) {
	b := newBox(t)
	port := web(t, hello)
	specFile := b.write(b.home+"/.config/mcp-box/mcp-box.yaml", "version: 1\nservers:\n  mine:\n    server: shell\n")
	b.run("run", "mine", "--", "curl", "-sS", "https://one.test").exits(6)
	b.run("run", "mine", "--", "curl", "-sS", "http://localhost:"+port).exits(7, "--allow-host localhost:"+port)
	b.run("logs", "mine", "--denied").ok("--allow-host one.test", "--allow-host localhost:"+port)
	b.run("logs", "--denied").ok("mine")

	before := b.read(specFile)
	if r := b.run("grant", "mine"); r.code == 0 || b.read(specFile) != before {
		t.Errorf("granted with no one to ask: %v", r)
	}
	added := b.run("grant", "mine", "--yes", "--json").ok().json().Get("added")
	equal(t, "the grants added unasked", column(added.Array(), "@this"), "--allow-host one.test")
	b.run("grant", "mine", "--yes", "--allow-host", "localhost:"+port).ok()
	b.run("run", "mine", "--", "curl", "-sS", "http://localhost:"+port).prints("hello")
}
