package main

import (
	"fmt"
	"strings"

	"github.com/lowcache/mcp-box/servers/internal/serve"
)

// A capture keeps the start and the end of a stream, in bounded memory.
type capture struct {
	head  []byte // the first serve.MaxText bytes
	tail  []byte // at least the last serve.MaxText bytes; overlaps head in a short stream
	total int64

	redrawn bool // it holds what a terminal would show, which is not all that was written
}

func (c *capture) Write(p []byte) (int, error) {
	c.total += int64(len(p))
	c.head = append(c.head, p[:min(len(p), serve.MaxText-len(c.head))]...)
	c.tail = append(c.tail, p...)
	if len(c.tail) > 4*serve.MaxText {
		c.tail = append(c.tail[:0], c.tail[len(c.tail)-serve.MaxText:]...)
	}
	return len(p), nil
}

// text returns the stream as valid UTF-8. If that is over limit bytes, which
// is at most serve.MaxText, a note stands in for the middle.
func (c *capture) text(limit int) string {
	if all := valid(string(c.head)); c.total <= int64(limit) && len(all) <= limit {
		return all
	}
	// Replacing bad bytes lengthens the text, so the first try may not fit.
	for n := int(min(int64(limit), c.total)) / 2; ; n = n * 3 / 4 {
		head, tail := serve.Head(string(c.head), n), serve.Tail(string(c.tail), n)
		omitted := c.total - int64(len(head)+len(tail))
		if head, tail = valid(head), valid(tail); len(head)+len(tail) <= limit {
			return fmt.Sprintf("%s\n[... %d of %d bytes left out. To see them, send the output to a file and read it in parts. ...]\n%s",
				head, omitted, c.total, tail)
		}
	}
}

func valid(s string) string { return strings.ToValidUTF8(s, "\uFFFD") }
