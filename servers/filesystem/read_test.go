//go:build linux

package main

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"unicode/utf16"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/lowcache/mcp-box/servers/internal/serve"
	"github.com/lowcache/mcp-box/servers/internal/servetest"
)

func utf16le(s string) string {
	var b []byte
	for _, unit := range utf16.Encode([]rune(s)) {
		b = append(b, byte(unit), byte(unit>>8))
	}
	return string(b)
}

func utf16be(s string) string {
	b := []byte(utf16le(s))
	for i := 0; i < len(b); i += 2 {
		b[i], b[i+1] = b[i+1], b[i]
	}
	return string(b)
}

// savedForms are ways to store a text, each with the encoding argument it needs.
var savedForms = map[string]struct {
	save     func(string) string
	encoding string
}{
	"plain":           {func(s string) string { return s }, ""},
	"BOM":             {func(s string) string { return "\ufeff" + s }, ""},
	"CRLF":            {strings.NewReplacer("\n", "\r\n").Replace, ""},
	"CR":              {strings.NewReplacer("\n", "\r").Replace, ""},
	"UTF-16LE, CRLF":  {func(s string) string { return utf16le("\ufeff" + strings.ReplaceAll(s, "\n", "\r\n")) }, ""},
	"UTF-16BE":        {func(s string) string { return utf16be("\ufeff" + s) }, ""},
	"UTF-16, no mark": {utf16le, "utf-16le"},
	"Latin-1":         {strings.NewReplacer("é", "\xe9").Replace, "Latin-1"},
}

func TestSavedForms(t *testing.T) {
	for name, form := range savedForms {
		t.Run(name, func(t *testing.T) {
			f := start(t, files{"a": form.save("one\ncafé\nthree\n")})
			call := func(tool string, a args) string { return f.OK(tool, with(a, "encoding", form.encoding)) }
			equal(t, call("read_text_file", args{"path": "a", "head": 2}), "one\ncafé")
			equal(t, call("read_text_file", args{"path": "a", "tail": 2}), "café\nthree")
			equal(t, call("read_text_file", args{"path": "a", "startLine": 2, "endLine": 2}), "café")
			equal(t, strings.Join(strings.Fields(call("read_text_file", args{"path": "a"})), " "), "one café three")
			contains(t, call("edit_file", edits("a", "one\ncafé", "1\nthé\nnew")), "@@ -1,3 +1,4 @@\n-one\n-café\n+1\n+thé\n+new\n three\n")
			equal(t, f.onDisk("a"), form.save("1\nthé\nnew\nthree\n"))
			call("write_file", args{"path": "a", "content": "é\nb\n"})
			equal(t, f.onDisk("a"), form.save("é\nb\n"))
		})
	}
}

func TestUndeclaredEncodings(t *testing.T) {
	for content, want := range map[string]string{
		"\xff\xfe\x00\x00a\x00\x00\x00": "UTF-32", "a\x00\x00\x00\x01": "read_media_file",
	} {
		contains(t, start(t, files{"a": content}).Fail("read_text_file", args{"path": "a"}), want)
	}
	// A guess is good enough to read by, but not to write.
	for content, want := range map[string]string{
		"a caf\xe9\n": `"windows-1252"`, utf16le("a café\n"): "utf-16le", utf16be("a café\n"): "utf-16be",
	} {
		f := start(t, files{"a": content})
		contains(t, f.OK("read_text_file", args{"path": "a"}), "a café\n\n\n[", want)
		contains(t, f.OK("read_multiple_files", args{"paths": []string{"a"}}), "a café\n", want)
		contains(t, f.Fail("edit_file", edits("a", "caf", "thé")), want)
		equal(t, f.onDisk("a"), content)
	}
	ascii := start(t, files{"a": "one\ncaf\xe9\n"})
	contains(t, ascii.OK("edit_file", edits("a", "one", "two")), "+two\n café\n", "not UTF-8")
	equal(t, ascii.onDisk("a"), "two\ncaf\xe9\n")

	f := start(t, files{"latin": "caf\xe9\n", "japanese": "\x93\xfa\x96\x7b", "broken": "\xff\xfea\x00\x00\xd8"})
	equal(t, f.OK("read_text_file", args{"path": "japanese", "encoding": "shift_jis"}), "日本")
	contains(t, f.OK("read_text_file", args{"path": "latin", "encoding": "utf-8"}), "caf\ufffd\n", "shown as U+FFFD")
	contains(t, f.Fail("read_text_file", args{"path": "latin", "encoding": "klingon"}), "unknown encoding")
	contains(t, f.Fail("edit_file", edits("broken", "a", "b")), "not valid utf-16le")
	contains(t, f.Fail("edit_file", with(edits("latin", "caf", "日"), "encoding", "latin1")), "cannot hold '日'")
	contains(t, f.Fail("write_file", args{"path": "latin", "content": "thé"}), "Latin-1", "to convert it")
	f.OK("write_file", args{"path": "latin", "content": "thé", "encoding": "utf-8"})
	equal(t, f.onDisk("latin"), "thé")
}

func TestLineSelection(t *testing.T) {
	wide := "a" + strings.Repeat("日", 700)
	f := start(t, files{
		"ab": "a\nb\n", "bare": "a\nb", "blank": "a\n\n", "empty": "", "wide": wide + "\n" + wide + "b\n",
		"log": strings.Repeat("日本語\r\n", 30000) + "last\r\n",
	})
	for _, c := range []struct {
		args args
		want string
	}{
		{args{"path": "ab", "tail": 1}, "b"}, {args{"path": "bare", "tail": 1}, "b"}, {args{"path": "blank", "tail": 2}, "a\n"},
		{args{"path": "ab", "head": -1}, "a\nb\n"}, {args{"path": "ab", "head": 1, "tail": -1, "endLine": -1}, "a"},
		{args{"path": "ab", "head": 1, "startLine": 2}, "b"}, {args{"path": "ab", "head": 1e300}, "a\nb"},
		{args{"path": "ab", "tail": 1, "startLine": 1, "startColumn": 1}, "b"}, {args{"path": "ab", "tail": 0.5}, "b"},
		{args{"path": "empty", "tail": 3}, ""},
		{args{"path": "ab", "head": 9}, "a\nb"}, {args{"path": "ab", "tail": 9}, "a\nb"},
		{args{"path": "ab", "head": nil, "tail": nil, "startLine": nil}, "a\nb\n"},
		{args{"path": "ab", "startLine": 2}, "b"}, {args{"path": "ab", "endLine": 1}, "a"},
		{args{"path": "wide", "head": 1}, wide}, {args{"path": "wide", "tail": 1}, wide + "b"},
		{args{"path": "log", "tail": 2}, "日本語\nlast"}, {args{"path": "log", "startLine": 30000, "startColumn": 3}, "語\nlast"},
	} {
		equal(t, f.OK("read_text_file", c.args), c.want)
	}
	for want, a := range map[string]args{
		"both": {"head": 1, "tail": 1}, "combined": {"tail": 1, "startLine": 2},
		"before":      {"startLine": 2, "endLine": 1},
		"has 2 lines": {"startLine": 3},
	} {
		contains(t, f.Fail("read_text_file", with(a, "path", "ab")), want)
	}
}

var advised = regexp.MustCompile(`(startLine|startColumn|endLine|offset): (\d+)`)

// pages repeats a call as its notes advise, and returns each text without its note.
func (f fixture) pages(tool string, a args) (texts []string) {
	for range 1000 {
		text, note, _ := strings.Cut(f.OK(tool, a), "\n\n[Cut at the size limit.")
		if texts = append(texts, text); len(text) > minResult {
			f.t.Errorf("a page has %d bytes", len(text))
		}
		if !advised.MatchString(note) {
			return texts
		}
		delete(a, "startColumn")
		for _, m := range advised.FindAllStringSubmatch(note, -1) {
			a[m[1]], _ = strconv.Atoi(m[2])
		}
	}
	f.t.Fatal("the pages do not end")
	return nil
}

func TestCutReadsContinueWithoutLoss(t *testing.T) {
	var content string
	for i := range 300 {
		content += fmt.Sprintf("line %d é\n", i)
		if i%100 == 0 {
			content += strings.Repeat("日本", 900) + "\n"
		}
	}
	f := start(t, files{"a": content, "wide": utf16le("\ufeff" + content), "b": "small"}, "--max-result=1000")
	for _, path := range []string{"a", "wide"} {
		equal(t, strings.ReplaceAll(strings.Join(f.pages("read_text_file", args{"path": path}), ""), "\n", ""), strings.ReplaceAll(content, "\n", ""))
	}
	contains(t, f.OK("read_text_file", args{"path": "a", "tail": 250}), "startLine: 103")
	contains(t, f.OK("read_multiple_files", args{"paths": []string{"a", "missing", "a", "a", "a", "a", "a", "b"}}), "startLine: 2", "missing: Error", "were not read")
}

func TestSpecialAndHugeFiles(t *testing.T) {
	f := start(t, files{"huge": strings.Repeat("line\n", 20000)})
	must(t, os.Truncate(f.dir+"/huge", 1<<34))
	must(t, syscall.Mkfifo(f.dir+"/fifo", 0o644))
	for tool, a := range map[string]args{
		"read_text_file": {}, "read_media_file": {}, "write_file": {"content": "x"}, "edit_file": edits("", "a", "b"), "search_content": {"pattern": "a"},
	} {
		contains(t, f.Fail(tool, with(a, "path", "fifo")), "not a regular file")
	}
	contains(t, f.Fail("list_directory", args{"path": "fifo"}), "not a directory")
	contains(t, f.OK("get_file_info", args{"path": "fifo"}), "isFile: false")
	contains(t, f.OK("read_text_file", args{"path": "huge"}), "startLine: 9601")
	contains(t, f.Fail("read_media_file", args{"path": "huge"}), "16.00 GB", "limit of 7.00 MB")
	contains(t, f.Fail("edit_file", edits("huge", "a", "b")), "limit of 16.00 MB")
	files{"tall": "a" + strings.Repeat("\n", maxEditLines+1)}.create(t, f.dir)
	contains(t, f.Fail("edit_file", edits("tall", "a", "b")), "at most 1000000 lines")
}

func TestMediaOfEverySize(t *testing.T) {
	f := start(t, files{"a.png": ""})
	data, err := json.Marshal(f.Call("read_media_file", args{"path": "a.png"}).Content)
	must(t, err)
	contains(t, string(data), `"type":"resource"`, `"blob":""`)
	for size, repeated := range map[int]bool{1: true, maxMediaTwice: true,
		maxMediaTwice + 1: false, serve.MaxBinary: false} {
		must(t, os.Truncate(f.dir+"/a.png", int64(size)))
		res := f.Call("read_media_file", args{"path": "a.png"})
		if image, ok := res.Content[0].(*mcp.ImageContent); !ok || len(image.Data) != size {
			t.Fatalf("%d bytes: %s", size, servetest.Text(res))
		}
		structured := res.StructuredContent.(map[string]any)
		equal(t, fmt.Sprint(len(structured["content"].([]any)) == 1, structured["note"] == nil),
			fmt.Sprint(repeated, repeated))
	}
}

func TestColumnsFarIntoALine(t *testing.T) {
	line := strings.Repeat("é日x", 100_000)
	f := start(t, files{"a": "first\n" + line + "end\nlast"})
	equal(t, f.OK("read_text_file", args{"path": "a", "startLine": 2, "startColumn": 299_999}), "日xend\nlast")
	contains(t, f.OK("read_text_file", args{"path": "a", "tail": 2}), "é日x", "startLine: 2, startColumn: 24001")
	equal(t, f.OK("read_text_file", args{"path": "a", "startLine": 3}), "last")
}

// Models send every argument, with the emptiest value of its type for those that they do not mean.
func TestFilledInArgumentsChangeNothing(t *testing.T) {
	needProgram(t, "rg")
	content := files{"d/x": "secret\nmore\n", "d/y": "", "d/w": ""}
	listed, err := start(t, nil).ListTools(t.Context(), nil)
	must(t, err)
	for _, tool := range listed.Tools {
		plain, filled := callsOn("d")[tool.Name], callsOn("d")[tool.Name]
		if plain == nil || tool.Name == "get_file_info" {
			continue
		}
		for name, property := range tool.InputSchema.(map[string]any)["properties"].(map[string]any) {
			if filled[name] == nil {
				empty := args{"string": "", "integer": 0, "number": 0, "boolean": false, "array": []string{""}}
				filled[name] = empty[property.(map[string]any)["type"].(string)]
			}
		}
		a, b := start(t, content), start(t, content)
		equal(t, strings.ReplaceAll(b.OK(tool.Name, filled), b.dir, a.dir), a.OK(tool.Name, plain))
		equal(t, snapshot(t, b.dir, false), snapshot(t, a.dir, false))
	}
}

func TestCancelledCallsStop(t *testing.T) {
	dir := newWorkspace(t, files{"a": "text"})
	s, err := newServer(nil, dir, io.Discard)
	must(t, err)
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	for name, call := range map[string]func(context.Context) (string, error){
		"read":   func(ctx context.Context) (string, error) { return s.readText(ctx, readArgs{Path: "a"}) },
		"tree":   func(ctx context.Context) (string, error) { return s.tree(ctx, treeArgs{}) },
		"search": func(ctx context.Context) (string, error) { return s.searchFiles(ctx, searchArgs{Pattern: "*"}) },
		"mkdir":  func(ctx context.Context) (string, error) { return alone(s, s.mkdir)(ctx, pathArgs{"made"}) },
	} {
		if _, err := call(ctx); err == nil {
			t.Errorf("%s ran although it was cancelled", name)
		}
		_, err := call(t.Context())
		must(t, err)
	}
}
