package serve

import (
	"strings"
	"unicode/utf8"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

const (
	// MaxText is the most text, in bytes, that one result should carry, short
	// notes aside. Claude Code takes 25,000 tokens, and dense text such as
	// numbers or CJK comes to about two bytes a token.
	MaxText = 48_000
	// MaxBinary is the most image, audio or other binary data, in bytes, that
	// one result should carry. As base64 it stays under the reply limit.
	MaxBinary = 7 << 20
	// maxReply bounds an encoded result, which is otherwise replaced by an
	// error: the TypeScript SDK hangs up on a line over 10 MiB.
	maxReply = 10<<20 - 4096
)

// Text returns a result of one text block.
func Text(s string) *mcp.CallToolResult {
	return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: s}}}
}

// AddNote adds a block of text to res, unless note is empty. Several clients show a model only
// the structured content if there is any, so that gets the note too, beside its data.
func AddNote(res *mcp.CallToolResult, note string) {
	if note == "" {
		return
	}
	res.Content = append(res.Content, &mcp.TextContent{Text: note})
	switch fields := res.StructuredContent.(type) {
	case map[string]string:
		fields["note"] = strings.TrimSpace(fields["note"] + "\n" + note)
	case map[string]any:
		earlier, _ := fields["note"].(string)
		fields["note"] = strings.TrimSpace(earlier + "\n" + note)
	}
}

func failure(msg string) *mcp.CallToolResult {
	if len(msg) > MaxText {
		msg = Head(msg, MaxText/2) + " [...] " + Tail(msg, MaxText/4)
	}
	res := Text(msg)
	res.IsError = true
	return res
}

// Head returns the longest prefix of s of at most n bytes that does not end
// inside a UTF-8 character.
func Head(s string, n int) string {
	if len(s) <= n {
		return s
	}
	start, _ := splitRune(s, max(n, 0))
	return s[:start]
}

// Tail returns the longest suffix of s of at most n bytes that does not start
// inside a UTF-8 character.
func Tail(s string, n int) string {
	if len(s) <= n {
		return s
	}
	_, end := splitRune(s, len(s)-max(n, 0))
	return s[end:]
}

// splitRune returns the bounds of the character that a cut at i would split,
// or i twice if there is none.
func splitRune(s string, i int) (start, end int) {
	for start = i - 1; start >= 0 && start > i-utf8.UTFMax; start-- {
		if _, size := utf8.DecodeRuneInString(s[start:]); start+size > i {
			return start, start + size
		}
	}
	return i, i
}
