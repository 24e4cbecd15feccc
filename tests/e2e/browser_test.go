package e2e

import (
	"encoding/base64"
	"fmt"
	"image/color"
	"image/png"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"
)

const (
	playwrightServer = "npm:@playwright/mcp@0.0.86"
	devToolsServer   = "npm:chrome-devtools-mcp@1.13.0"

	// Chromium's services wake at a password, an address and a link. A missing glyph is as wide as any other.
	signInPage = `<!doctype html><meta charset="utf-8"><title>Sign in</title>
<form method="post">
  <input name="user" aria-label="User" autocomplete="username">
  <input name="password" aria-label="Password" type="password">
  <input name="street" autocomplete="street-address"><button>Enter</button>
</form>
<a href="https://never-followed.test/">Help</a>
<script>
  const pen = document.createElement("canvas").getContext("2d"), width = text => pen.measureText(text).width;
  const drawn = [..."iW語😀"].every(letter => width(letter) != width("\u{10fffd}"));
  document.write("<p>online " + navigator.onLine + ", glyphs " + drawn);
</script>`
)

// signInSite remembers who signed in, in a cookie.
func signInSite(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "text/html")
	known, err := r.Cookie("user")
	switch {
	case r.PostFormValue("password") == "password123":
		http.SetCookie(w, &http.Cookie{Name: "user", Value: r.PostFormValue("user"), MaxAge: 3600})
		fmt.Fprintf(w, "<h1>Welcome, %s</h1>", r.PostFormValue("user"))
	case err == nil:
		fmt.Fprintf(w, "<h1>Back again, %s</h1>", known.Value)
	default:
		fmt.Fprint(w, signInPage)
	}
}

func browserBox(t *testing.T) *box {
	b := newBox(t).withUsersNpm()
	onlyOnDocker(t)
	needImage(t, "browser")
	return b
}

func (b *box) browse(server string, grants ...string) *peer {
	b.t.Helper()
	return b.connect(append([]string{"run", server, "--base", "browser"}, grants...)...)
}

// element returns the first group of a pattern that a snapshot must match.
func element(t *testing.T, snapshot, pattern string) string {
	t.Helper()
	found := regexp.MustCompile(pattern).FindStringSubmatch(snapshot)
	if found == nil {
		t.Fatalf("want %s in the snapshot: %s", pattern, snapshot)
	}
	return found[1]
}

// browserTools is one server's way to do each step.
type browserTools struct {
	server string
	// visit returns the reply, whether or not the page loaded.
	visit func(p *peer, url string) string
	// snapshot is given the reply to the last step.
	snapshot   func(p *peer, reply string) string
	signIn     func(p *peer, snapshot string) string
	screenshot func(p *peer) string
}

var playwrightTools = browserTools{
	server: playwrightServer,
	visit: func(p *peer, url string) string {
		return p.call("browser_navigate", object{"url": url}).Get("result.content.0.text").Str
	},
	snapshot: func(_ *peer, reply string) string { return reply }, // and not the name of a file
	signIn: func(p *peer, snapshot string) string {
		ref := func(name string) string { return element(p.t, snapshot, `"`+name+`" \[ref=(\w+)`) }
		p.text("browser_type", object{"target": ref("User"), "text": "alice", "slowly": true})
		p.text("browser_type", object{"target": ref("Password"), "text": "password123"})
		p.text("browser_click", object{"target": ref("Enter")})
		return p.text("browser_wait_for", object{"text": "Welcome"})
	},
	screenshot: func(p *peer) string { return p.image("browser_take_screenshot", nil) },
}

var devToolsTools = browserTools{
	server: devToolsServer,
	visit: func(p *peer, url string) string {
		reply := p.call("navigate_page", object{"pageId": 1, "url": url, "timeout": 60000})
		return reply.Get("result.content.0.text").Str
	},
	snapshot: func(p *peer, _ string) string { return p.text("take_snapshot", object{"pageId": 1}) },
	signIn: func(p *peer, snapshot string) string {
		uid := func(name string) string { return element(p.t, snapshot, `uid=(\w+) \w+ "`+name+`"`) }
		p.text("fill", object{"pageId": 1, "uid": uid("User"), "value": "alice"})
		p.text("fill", object{"pageId": 1, "uid": uid("Password"), "value": "password123"})
		p.text("click", object{"pageId": 1, "uid": uid("Enter")})
		return p.text("wait_for", object{"pageId": 1, "text": []string{"Welcome"}, "timeout": 60000})
	},
	screenshot: func(p *peer) string { return p.image("take_screenshot", object{"pageId": 1}) },
}

// image calls a tool, and returns the image in its result.
func (p *peer) image(tool string, arguments object) string {
	p.t.Helper()
	reply := p.call(tool, arguments)
	data, err := base64.StdEncoding.DecodeString(reply.Get(`result.content.#(type=="image").data`).Str)
	if err != nil || len(data) == 0 {
		p.t.Fatalf("%s gave no image: %.2000s", tool, reply.Raw)
	}
	return string(data)
}

// showsText checks a picture of a page that has a black heading and nothing else.
func showsText(t *testing.T, file string) {
	t.Helper()
	picture, err := png.Decode(strings.NewReader(file))
	must(t, err)
	dark, size := 0, picture.Bounds().Size()
	for i := range size.X * size.Y {
		if color.GrayModel.Convert(picture.At(i%size.X, i/size.X)).(color.Gray).Y < 128 {
			dark++
		}
	}
	if dark < 300 || dark > 10000 || size.X > 1280 {
		t.Errorf("want a heading, have %d dark pixels in %v", dark, size)
	}
}

func TestBrowserServersWorkAndStayQuiet(t *testing.T) {
	t.Parallel()
	for name, tools := range map[string]browserTools{"playwright": playwrightTools, "devtools": devToolsTools} {
		t.Run(name, func(t *testing.T) {
			b := browserBox(t)
			site := "localhost:" + web(t, signInSite)
			port, certificate := secureWeb(t, http.HandlerFunc(hello))
			secure := "api.test:" + port
			grants := []string{"--allow-host", site, "--allow-host", "api.test=127.0.0.1:" + port}

			p := b.browse(tools.server, append(grants, "-w", b.mkdir("w"))...)
			snapshot := tools.snapshot(p, tools.visit(p, "http://"+site))
			contains(t, snapshot, "online true, glyphs true")
			contains(t, tools.snapshot(p, tools.signIn(p, snapshot)), "Welcome, alice")
			showsText(t, tools.screenshot(p))
			contains(t, tools.visit(p, "https://"+secure), "ERR_CERT_AUTHORITY_INVALID")
			p.close()
			equal(t, "the names denied", column(b.records("denied"), "host"), "")
			equal(t, "a warning", strings.Contains(p.stderr.String(), "mcp-box: warning"), false)
			litter, err := os.ReadDir(b.path("w"))
			must(t, err)
			equal(t, "the workspace", fmt.Sprint(litter), "[]")

			p = b.browse(tools.server, append(grants, "-w", "w:ro", "--ca-file", b.write("ca.pem", certificate))...)
			contains(t, tools.snapshot(p, tools.visit(p, "https://"+secure)), "hello")
			// Chromium's own calls to this host are stopped, but a user's must reach the gate.
			contains(t, tools.visit(p, "https://accounts.google.com/"), "ERR_NAME_NOT_RESOLVED")
			p.awaitStderr("--allow-host accounts.google.com")
			p.close()
			equal(t, "the names denied", column(b.records("denied"), "host"), "accounts.google.com")
		})
	}
}

func TestBrowserProfileHasOneUserAndOutlivesAKill(t *testing.T) {
	b, tools := browserBox(t), playwrightTools
	site := "localhost:" + web(t, signInSite)
	first := b.browse(tools.server, "--state", "--allow-host", site)
	tools.signIn(first, tools.visit(first, "http://"+site))
	first.text("browser_close", nil) // which writes the cookie now
	contains(t, tools.visit(first, "http://"+site), "Back again, alice")
	container := b.inspected().Get("Id").Str
	// Playwright takes this link for a live browser if any process of a later sandbox has the same number.
	eventually(t, time.Minute, "Chromium's own lock is gone", func() bool {
		profiles, _ := filepath.Glob(b.state("servers", "*", ".cache", "ms-playwright-mcp", "*"))
		if len(profiles) != 1 {
			t.Fatalf("want one profile, have %v", profiles)
		}
		_, err := os.Lstat(profiles[0] + "/SingletonLock")
		return os.IsNotExist(err)
	})

	second := b.browse(tools.server, "--state", "--allow-host", site)
	contains(t, tools.visit(second, "http://"+site), "already in use")

	must(t, docker.ContainerKill(t.Context(), container, "KILL"))
	first.wait()
	contains(t, tools.visit(second, "http://"+site), "Back again, alice")
}

func TestBrowserServesCommandsAndScripts(t *testing.T) {
	b := browserBox(t)
	site := "localhost:" + web(t, signInSite)
	b.write("w/script.js", `
const server = require("fs").realpathSync(process.argv[2]);
const { chromium } = require("module").createRequire(server)("playwright-core");
chromium.launch().then(async browser => {
  const page = await browser.newPage();
  await page.goto(process.argv[3]);
  console.log(await page.title());
  await browser.close();
});`)
	b.run("run", playwrightServer, "--base", "browser", "-w", "w", "--allow-host", site, "--exec", "--", "bash", "-ec",
		`node script.js "$(type -P playwright-mcp)" $0; chromium --screenshot=page.png 'data:text/html,<h1>Some words'`,
		"http://"+site).prints("Sign in")
	showsText(t, b.read("w/page.png"))
	equal(t, "the names denied", column(b.records("denied"), "host"), "")
}

func TestBrowserWorksWithAStandIn(t *testing.T) {
	b := browserBox(t)
	grants := append(b.withToken(",query=key"), "--base", "browser")
	b.sh(`chromium --dump-dom "https://api.test/?key=$TOKEN"`, grants...).welcomed()
	b.sh(`chromium --dump-dom "https://api.test/?other=$TOKEN"`, grants...).ok().lacks("welcome")
	for _, answer := range []string{`["/",200]`, `["/",401]`} {
		contains(t, column(b.records("response"), "[path,status]"), answer)
	}
}
