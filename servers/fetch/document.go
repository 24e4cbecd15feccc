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
	"unicode/utf8"

	"golang.org/x/net/html"
	"golang.org/x/net/html/charset"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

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
	cut       bool // there was more than maxBody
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
	doc := &document{url: resp.Request.URL, mediaType: mediaType(contentType)}
	if kind := binaryType(body.Bytes(), contentType); kind != "" {
		if resp.ContentLength > 0 {
			kind += fmt.Sprintf(" (%d bytes)", resp.ContentLength)
		}
		return nil, fmt.Errorf("the content is %s, and only text can be shown; look for an HTML or text version", kind)
	}
	if _, err := body.ReadFrom(io.LimitReader(resp.Body, int64(maxBody+1-body.Len()))); err != nil {
		return nil, fmt.Errorf("reading the answer: %w", err)
	}
	if doc.cut = body.Len() > maxBody; doc.cut {
		body.Truncate(maxBody)
	}

	switch doc.mediaType {
	case "text/html", "application/xhtml+xml":
		doc.isHTML = !json.Valid(body.Bytes()) // many scripts leave their JSON the default type
	case "", "application/octet-stream":
		doc.mediaType = mediaType(http.DetectContentType(bytes.TrimPrefix(body.Bytes(), []byte("\ufeff"))))
		doc.isHTML = doc.mediaType == "text/html"
	}
	doc.text = decode(body.Bytes(), contentType, doc.isHTML)
	return doc, nil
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
	declaredText := strings.HasPrefix(declared, "text/") || strings.HasSuffix(declared, "json") || strings.HasSuffix(declared, "xml")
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

var (
	charsetParam = regexp.MustCompile(`(?i)charset\s*=\s*["']?\s*([\w.:-]+)`)
	xmlEncoding  = regexp.MustCompile(`^<\?xml[^>]*encoding\s*=\s*["']([\w.:-]+)`)
)

// decode returns body as UTF-8. As in a browser, a byte order mark counts
// first, then the header, then the document's own declaration.
func decode(body []byte, contentType string, isHTML bool) string {
	enc, _ := charset.Lookup(submatch(charsetParam, contentType))
	if enc == nil {
		label := submatch(xmlEncoding, string(body[:min(len(body), sniffSize)]))
		if label == "" && isHTML {
			label = metaCharset(body)
		}
		// A declaration that could be read as ASCII is not in UTF-16.
		if declared, name := charset.Lookup(label); !strings.HasPrefix(name, "utf-16") {
			enc = declared
		}
	}
	if enc == nil {
		if enc = unicode.UTF8; !mostlyUTF8(body) {
			enc, _ = charset.Lookup("windows-1252")
		}
	}
	text, _, _ := transform.Bytes(unicode.BOMOverride(enc.NewDecoder()), body) // decoders replace bad bytes
	return strings.ToValidUTF8(string(text), "\uFFFD")
}

func submatch(re *regexp.Regexp, s string) string {
	if m := re.FindStringSubmatch(s); m != nil {
		return m[1]
	}
	return ""
}

// metaCharset looks further than the standard's 1024 bytes, as browsers do.
func metaCharset(body []byte) string {
	z := html.NewTokenizer(bytes.NewReader(body[:min(len(body), 256<<10)]))
	for z.Next() != html.ErrorToken {
		t := z.Token()
		if t.Data != "meta" {
			continue
		}
		meta := &html.Node{Attr: t.Attr}
		if label := attr(meta, "charset"); label != "" {
			return label
		}
		if strings.EqualFold(attr(meta, "http-equiv"), "content-type") {
			return submatch(charsetParam, attr(meta, "content"))
		}
	}
	return ""
}

// mostlyUTF8 forgives a stray byte or a cut character among good ones.
func mostlyUTF8(b []byte) bool {
	balance := 0
	for len(b) > 0 {
		r, size := utf8.DecodeRune(b)
		if size > 1 {
			balance++
		} else if r == utf8.RuneError {
			balance--
		}
		b = b[size:]
	}
	return balance >= 0
}
