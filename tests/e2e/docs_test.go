package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
)

var (
	codeBlock   = regexp.MustCompile("(?ms)^```(sh|console|yaml)\n(.*?)^```")
	docsComment = regexp.MustCompile(`# (exits|prints) (.*)`)
	docsLink    = regexp.MustCompile(`\]\(([^)#:]*)(?:#([^)]*))?\)`)
)

func docPages() []string {
	pages, _ := filepath.Glob("../../docs/*.md")
	servers, _ := filepath.Glob("../../docs/servers/*.md")
	return append(append(pages, servers...), "../../README.md")
}

func TestCommandsInTheDocsWork(t *testing.T) {
	t.Parallel()
	onlyOnDocker(t)
	need(t, checkout != "", "an engine and the checkout")
	needImage(t, "dev")
	for _, page := range docPages() {
		t.Run(filepath.Base(page), func(t *testing.T) {
			b := serialBox(t).withUsersNpm().with("PATH=" + filepath.Dir(launcher))
			b.write(b.home+"/project/.git/config", "")
			b.write(b.home+"/token", "a-token-for-the-docs\n")
			b.mkdir(b.home + "/notes")
			b.write("mcp-box.yaml", "version: 1\nservers: {sqlite: {}}\n")
			b.write(b.home+"/.cursor/mcp.json", `{"mcpServers": {"remote": {"url": "https://example.com/mcp"}}}`)
			text, err := os.ReadFile(page)
			must(t, err)
			for _, block := range codeBlock.FindAllStringSubmatch(string(text), -1) {
				b.follow(block[1], block[2])
			}
		})
	}
}

// follow does what a reader would with one block.
func (b *box) follow(language, text string) {
	b.t.Helper()
	shell := func(line string) result { return b.finish(b.program("/bin/sh", "-c", line)) }
	switch first, rest, _ := strings.Cut(text, "\n"); {
	case language == "yaml" && first == "# mcp-box.yaml":
		b.write("mcp-box.yaml", text)
	case language == "console":
		uid, gid := b.ids()
		shell(strings.TrimPrefix(first, "$ ")).prints(strings.ReplaceAll(strings.TrimSpace(rest), "1000:1000", fmt.Sprintf("%d:%d", uid, gid)))
	case language == "sh":
		for line := range strings.Lines(text) {
			if !strings.HasPrefix(line, "mcp-box ") {
				continue
			}
			r, promise := shell(line), append(docsComment.FindStringSubmatch(line), "", "", "")
			if code, _ := strconv.Atoi(promise[2]); promise[1] == "prints" {
				r.prints(promise[2])
			} else if r.code == 143 && code == 0 { // a server that was still starting when its input ended
				b.attach(b.program("/bin/sh", "-c", line)).handshake().close()
			} else {
				r.exits(code)
			}
		}
	}
}

func TestLinksInTheDocsLeadSomewhere(t *testing.T) {
	if _, err := os.Stat("../../README.md"); err != nil {
		t.Skip("needs the checkout")
	}
	notInAnchor := regexp.MustCompile(`[^a-z0-9 #\n-]`)
	for _, page := range docPages() {
		text, err := os.ReadFile(page)
		must(t, err)
		for _, link := range docsLink.FindAllStringSubmatch(string(text), -1) {
			target := filepath.Join(filepath.Dir(page), link[1])
			if link[1] == "" {
				target = page
			}
			_, err := os.Stat(target)
			linked, _ := os.ReadFile(target)
			anchors := strings.ReplaceAll(notInAnchor.ReplaceAllString(strings.ToLower(string(linked)), ""), " ", "-")
			if err != nil || link[2] != "" && !strings.Contains(anchors, "#-"+link[2]+"\n") {
				t.Errorf("%s: %s leads nowhere", page, link[0])
			}
		}
	}
}
