package markdown

import (
	"strings"

	"golang.org/x/net/html"
)

// PlainText returns the words of a page, a line for each block. It builds no tree, so its cost follows the page's
// size whatever the page holds.
func PlainText(source string) string {
	var w writer
	skipping, inPre := false, false
	for z := html.NewTokenizer(strings.NewReader(source)); z.Next() != html.ErrorToken; {
		t := z.Token()
		isStart := t.Type != html.EndTagToken
		switch name := t.Data; {
		case t.Type == html.TextToken && !skipping:
			w.plain(t.Data, inPre)
		case t.Type == html.TextToken || t.Type == html.CommentToken || t.Type == html.DoctypeToken:
		case name == "script" || name == "style" || name == "iframe":
			skipping = isStart
		case name == "noscript":
			z.NextIsNotRawText()
		case name == "td" || name == "th" || boxes[name]:
			w.pause(space)
		case blocks[name] || name == "br" || name == "title":
			inPre = name == "pre" && isStart || name != "pre" && inPre
			w.pause(newLine)
		case name == "img":
			w.plain(" "+attr(&html.Node{Attr: t.Attr}, "alt")+" ", false)
		case codeMarks[tagMarks[name]].open == "":
		case isStart:
			w.write(codeMarks[tagMarks[name]].open)
		default:
			w.write(codeMarks[tagMarks[name]].close)
		}
	}
	return string(w.out)
}

// plain adds text without escapes.
func (w *writer) plain(s string, keepSpace bool) {
	if keepSpace {
		w.write(s)
		return
	}
	for i, word := range strings.Split(lineBreaksAsSpaces.Replace(s), " ") {
		if i > 0 {
			w.pause(space)
		}
		if word != "" {
			w.write(word)
		}
	}
}

var lineBreaksAsSpaces = strings.NewReplacer("\t", " ", "\r", " ", "\n", " ")
