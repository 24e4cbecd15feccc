package main

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"regexp"
	"strings"

	"golang.org/x/net/html"
	"golang.org/x/net/html/charset"

	"github.com/lowcache/mcp-box/servers/internal/serve"
)

// sniffSize is how much of a body is enough to tell text from other data.
const sniffSize = 1024

// A document is the text of a response.
type document struct {
	url       *url.URL // after redirects
	mediaType string
	text      string // valid UTF-8
	isHTML    bool
	cut       bool     // there was more than maxBody
	refresh   string   // the Refresh header
	notes     []string // on how text may differ from what the site has
}

// readDocument reads a body, or only the start of one that is not text.
func readDocument(resp *http.Response) (*document, error) {
	// The transport undoes gzip, the only encoding that it asks for.
	switch enc := strings.ToLower(resp.Header.Get("Content-Encoding")); enc {
	case "br", "zstd", "deflate", "compress":
		return nil, fmt.Errorf("the site compressed its answer with %s, which was not offered", enc)
	}
	var body bytes.Buffer
	if _, err := body.ReadFrom(io.LimitReader(resp.Body, sniffSize)); err != nil {
		return nil, fmt.Errorf("reading the answer: %w", err)
	}
	contentType := resp.Header.Get("Content-Type")
	doc := &document{url: resp.Request.URL, mediaType: mediaType(contentType), refresh: resp.Header.Get("Refresh")}
	if kind := binaryType(body.Bytes(), contentType); kind != "" {
		if resp.ContentLength > 0 {
			kind += fmt.Sprintf(" (%d bytes)", resp.ContentLength)
		}
		return nil, fmt.Errorf("the content is %s, and only text can be shown; look for an HTML or text version", kind)
	}
	if _, err := body.ReadFrom(io.LimitReader(resp.Body, int64(maxBody+1-body.Len()))); err != nil {
		return nil, fmt.Errorf("reading the answer: %w", err)
	}
	doc.note(statusNote(resp))
	doc.cut = body.Len() > maxBody
	if doc.cut {
		body.Truncate(maxBody)
		doc.note(fmt.Sprintf("Only the first %d MiB of the page were downloaded.", maxBody>>20))
	}

	switch doc.mediaType {
	case "text/html", "application/xhtml+xml":
		doc.isHTML = !json.Valid(body.Bytes()) // many scripts leave their JSON the default type
	case "", "application/octet-stream":
		doc.mediaType = mediaType(http.DetectContentType(bytes.TrimPrefix(body.Bytes(), []byte("\ufeff"))))
		doc.isHTML = doc.mediaType == "text/html"
	}
	text, doubt := decode(body.Bytes(), contentType, doc.isHTML)
	doc.text = text
	doc.note(doubt)
	return doc, nil
}

func (d *document) note(s string) {
	if s != "" {
		d.notes = append(d.notes, s)
	}
}

// statusNote names a status that is no error, but with which the body may not be the page that was asked for.
func statusNote(resp *http.Response) string {
	switch resp.StatusCode {
	case http.StatusOK:
		return ""
	case http.StatusPartialContent:
		return fmt.Sprintf("The site sent only a part (Content-Range: %.60s).", resp.Header.Get("Content-Range"))
	}
	return "The site answered with " + statusLine(resp) + "."
}

func statusLine(resp *http.Response) string {
	return strings.TrimSpace(fmt.Sprintf("status code %d %s", resp.StatusCode, http.StatusText(resp.StatusCode)))
}

func mediaType(contentType string) string {
	t, _, _ := strings.Cut(contentType, ";")
	return serve.Head(strings.ToLower(strings.TrimSpace(t)), 100)
}

// binaryType names the type of a body that starts with start, or returns "" if
// it is text. The bytes count for more than the label, which sites get wrong
// both ways: TypeScript is served as video, archives as text/plain.
func binaryType(start []byte, contentType string) string {
	declared, sniffed := mediaType(contentType), mediaType(http.DetectContentType(start))
	_, encoding, _ := charset.DetermineEncoding(start, contentType)
	declaredText := strings.HasPrefix(declared, "text/") ||
		strings.HasSuffix(declared, "json") || strings.HasSuffix(declared, "xml")
	switch {
	case declared == "application/pdf" || sniffed == "application/pdf":
		return "application/pdf"
	case strings.HasPrefix(encoding, "utf-16"):
		return ""
	case bytes.IndexByte(start, 0) < 0 && (declaredText || strings.HasPrefix(sniffed, "text/") || mostlyUTF8(start)):
		return ""
	case declaredText || declared == "application/octet-stream":
		return sniffed
	}
	return cmp.Or(declared, sniffed)
}

// selfClosing matches a tag such as <script src="a.js"/>, with its name and attributes.
var selfClosing = regexp.MustCompile(`<([a-zA-Z][\w:-]*)((?:\s+[\w:.-]+\s*=\s*(?:"[^"<]*"|'[^'<]*'))*)\s*/>`)

// html returns the text for an HTML parser. That knows nothing of XHTML, and would take all that follows
// <script/> for the script.
func (d *document) html() string {
	if d.mediaType != "application/xhtml+xml" {
		return d.text
	}
	closed := selfClosing.ReplaceAllString(d.text, "<$1$2></$1>")
	closed = strings.ReplaceAll(closed, "</br>", "") // which HTML reads as a second <br>
	return cdata.ReplaceAllStringFunc(closed, func(section string) string {
		return html.EscapeString(section[len("<![CDATA[") : len(section)-len("]]>")])
	})
}

var cdata = regexp.MustCompile(`(?s)<!\[CDATA\[.*?\]\]>`)
