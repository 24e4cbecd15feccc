package clients

import (
	"encoding/json"
	"flag"
	"fmt"
	"maps"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/tailscale/hujson"
	"pgregory.net/rapid"
)

func TestMain(m *testing.M) {
	_ = flag.Set("rapid.seed", "1")
	_ = flag.Set("rapid.nofailfile", "true")
	os.Exit(m.Run())
}

// drawJSON spells a document with comments and blanks in every gap. Where ours
// is true, the entry "shell" is among the servers.
func drawJSON(t *rapid.T, ours bool) (text string, comments []string) {
	gap := func() string {
		gap := rapid.SampledFrom([]string{"", "", " ", "\n", "\n  ", "\r\n\t", "/*#,}*/", " //#,}\n"}).Draw(t, "gap")
		if strings.Contains(gap, "#") {
			comments = append(comments, fmt.Sprintf("<%d>", len(comments)))
			gap = strings.Replace(gap, "#", comments[len(comments)-1], 1)
		}
		return gap
	}
	object := func(members ...string) string {
		text := "{"
		for i, member := range rapid.Permutation(members).Draw(t, "order") {
			text += gap() + member + gap()
			if i < len(members)-1 || rapid.Bool().Draw(t, "trailing comma") {
				text += ","
			}
		}
		return text + gap() + "}"
	}
	some := func(members ...string) []string { return members[:rapid.IntRange(0, len(members)).Draw(t, "count")] }
	servers := some(`"a": {"command": "x"}`, `"b//": {"args": ["}", "\""]}`)
	if ours {
		servers = append(servers, "\"shell\": {\"command\": \"mcp-box\",\n\"env\": {\"DOCKER_HOST\": \"h\"}}")
	}
	top := some(`"theme": "é"`, `"n": [1, {"shell": 2}]`)
	if ours || rapid.Bool().Draw(t, "has servers") {
		top = append(top, `"mcpServers":`+gap()+object(servers...))
	}
	return gap() + object(top...) + gap(), comments
}

func drawTOML(t *rapid.T, ours bool) (text string, comments []string) {
	tables := []string{"[mcp_servers.a] #<0>\ncommand = 'x'\n", "#<1>\n[other]\nshell = 1\n", "[[list]]\nx = [\n1, #<2>\n]\n"}
	if ours {
		tables = append(tables, rapid.SampledFrom([][]string{
			{"  [ mcp_servers . \"shell\" ]\n  command = 'mcp-box'\n", "[mcp_servers.shell.env]\nDOCKER_HOST = 'h'\nK = 'k'\n"},
			{"[mcp_servers]\nshell.command = 'mcp-box'\nb = {}\nshell.env.DOCKER_HOST = 'h'\n"},
			{"[mcp_servers]\nshell = {env = {DOCKER_HOST = 'h', K = 'k'}, command = 'mcp-box'}\n"},
		}).Draw(t, "spelling")...)
	}
	text = strings.Join(rapid.Permutation(tables).Draw(t, "order"), rapid.SampledFrom([]string{"", "\n"}).Draw(t, "gap"))
	if rapid.Bool().Draw(t, "unended") {
		text = strings.TrimSuffix(text, "\n")
	}
	if rapid.Bool().Draw(t, "CRLF") {
		text = strings.ReplaceAll(text, "\n", "\r\n")
	}
	return text, []string{"<0>", "<1>", "<2>"}
}

func TestEditsOfAnyLayout(t *testing.T) {
	anyText := rapid.String().Filter(func(s string) bool { return !strings.Contains(s, "\x00") })
	for name, draw := range map[string]func(*rapid.T, bool) (string, []string){"claude-desktop": drawJSON, "codex": drawTOML} {
		c := lookup(t, name)
		t.Run(name, rapid.MakeCheck(func(t *rapid.T) {
			ours := rapid.Bool().Draw(t, "ours")
			before, comments := draw(t, ours)
			entry := Entry{Name: "shell", Command: "/bin/mcp-box",
				Args: rapid.SliceOfN(anyText, 0, 3).Draw(t, "args"),
				Env:  rapid.MapOfN(anyText, anyText, 0, 2).Draw(t, "env")}
			written, err := c.with(before, []Entry{entry})
			if err != nil {
				t.Fatalf("write to\n%s\n%v", before, err)
			}
			d, _ := c.open(written)
			got := c.existing("shell", d.servers["shell"])
			if _, set := entry.Env["K"]; !set {
				delete(got.Env, "K")
			}
			if !slices.Equal(got.Args, entry.Args) || !maps.Equal(got.Env, entry.Env) {
				t.Fatalf("read %+v from\n%s", got, written)
			}
			if !ours && !isSubsequence(before, written) {
				t.Fatalf("bytes were lost from\n%s\nin\n%s", before, written)
			}
			if again, _ := c.with(written, []Entry{entry}); again != written {
				t.Fatalf("a second write changed\n%s\ninto\n%s", written, again)
			}
			removed, err := c.less(written, []string{"shell"})
			if err != nil {
				t.Fatalf("remove from\n%s\n%v", written, err)
			}
			for _, comment := range comments {
				if !strings.Contains(removed, comment) {
					t.Fatalf("comment %s was lost from\n%s\nin\n%s", comment, before, removed)
				}
			}
			if _, err := hujson.Parse([]byte(written)); err != nil && name != "codex" {
				t.Fatalf("another parser rejects\n%s\n%v", written, err)
			}
		}))
	}
}

func isSubsequence(short, long string) bool {
	for i := 0; i < len(long) && short != ""; i++ {
		if long[i] == short[0] {
			short = short[1:]
		}
	}
	return short == ""
}

// FuzzJSON holds the parser to encoding/json, and the editor to its promises.
func FuzzJSON(f *testing.F) {
	for _, tc := range additions {
		f.Add(tc.before)
		f.Add(tc.after)
	}
	f.Add(`{"a": "\ud83d\ude00 \ud83d \/", "b": [-0.5e+3, true, null]}`)
	f.Fuzz(func(t *testing.T, text string) {
		if !utf8.ValidString(text) || strings.Contains(text, "\x00") {
			return
		}
		var want map[string]any
		decoder := json.NewDecoder(strings.NewReader(text))
		decoder.UseNumber()
		standard := json.Valid([]byte(text)) && decoder.Decode(&want) == nil && want != nil
		for _, c := range []Client{Standard, lookup(t, "openclaw")} {
			got, err := c.syntax.decode(text)
			twice := strings.Contains(fmt.Sprintf("%#v", got), "clients.duplicate")
			if standard && len(text) < maxDepth && !twice && (err != nil || !reflect.DeepEqual(got, want)) {
				t.Fatalf("decoded %#v, %v; want %#v", got, err, want)
			}
			if written := checkEdits(t, c, text); standard && written != "" && !json.Valid([]byte(written)) {
				t.Fatalf("standard JSON became\n%s", written)
			}
		}
	})
}

func FuzzTOML(f *testing.F) {
	for _, tc := range additions {
		f.Add(tc.before)
		f.Add(tc.after)
	}
	f.Add("[mcp_servers]\nshell = { command = 'npx', env = { A = '1' } }\n")
	f.Add("[mcp_servers.shell.env]\nA = '1'\n")
	f.Fuzz(func(t *testing.T, text string) { checkEdits(t, lookup(t, "codex"), text) })
}

// checkEdits demands that a file that can be read can be edited, and returns
// the text with an entry written.
func checkEdits(t *testing.T, c Client, text string) string {
	d, err := c.open(text)
	if err != nil || hasDuplicate(d.servers["shell"]) {
		return ""
	}
	written, err := c.with(text, []Entry{shell})
	if err != nil {
		if d.servers["shell"] == nil {
			t.Fatalf("write: %v", err)
		}
		return "" // an odd namesake may be refused
	}
	if _, err := c.less(written, []string{"shell"}); err != nil {
		t.Fatalf("remove from\n%s\n%v", written, err)
	}
	return written
}
