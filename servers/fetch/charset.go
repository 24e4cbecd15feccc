package main

import (
	"bytes"
	"fmt"
	"regexp"
	"strings"
	"unicode/utf8"

	"golang.org/x/net/html"
	"golang.org/x/net/html/charset"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

var (
	charsetParam = regexp.MustCompile(`(?i)charset\s*=\s*["']?\s*([\w.:-]+)`)
	xmlEncoding  = regexp.MustCompile(`^<\?xml[^>]*encoding\s*=\s*["']([\w.:-]+)`)
)

// decode returns body as UTF-8, and a note if its characters may be wrong. As in a browser, a byte order mark counts
// first, then the header, then the document's own declaration.
func decode(body []byte, contentType string, isHTML bool) (text, doubt string) {
	label := declaredCharset(body, contentType, isHTML)
	enc, name := charset.Lookup(label)
	isUTF8 := utf8.Valid(body)
	isASCII := isUTF8 && utf8.RuneCount(body) == len(body)
	switch _, marked, certain := charset.DetermineEncoding(body[:min(len(body), 3)], ""); {
	case certain:
		enc, name = charset.Lookup(marked)
	case enc == nil && mostlyUTF8(body):
		enc, name = unicode.UTF8, "utf-8"
		if label != "" && !isASCII {
			doubt = fmt.Sprintf("The charset %.40q is unknown, so the text was read as utf-8.", label)
		}
	case enc == nil:
		enc, name = charset.Lookup("windows-1252")
		doubt = "No known charset is named. The text was read as windows-1252, so letters may be wrong."
	case name != "utf-8" && !strings.HasPrefix(name, "utf-16") && isUTF8 && !isASCII:
		doubt = fmt.Sprintf("The text was read as %s, as declared, but looks like utf-8; letters may be wrong.", name)
	}
	decoded, _, _ := transform.Bytes(unicode.BOMOverride(enc.NewDecoder()), body) // decoders replace bad bytes
	text = strings.ToValidUTF8(string(decoded), "\uFFFD")
	if doubt == "" && strings.Count(text, "\uFFFD") > bytes.Count(body, []byte("\uFFFD")) {
		doubt = fmt.Sprintf("Some bytes are not valid %s, and are shown as \uFFFD.", name)
	}
	return text, doubt
}

// declaredCharset returns the first label that is known, or else one that is not, or "".
func declaredCharset(body []byte, contentType string, isHTML bool) string {
	header := submatch(charsetParam, contentType)
	if enc, _ := charset.Lookup(header); enc != nil {
		return header
	}
	label := submatch(xmlEncoding, string(body[:min(len(body), sniffSize)]))
	if label == "" && isHTML {
		label = metaCharset(body)
	}
	// A declaration that could be read as ASCII is not in UTF-16.
	if _, name := charset.Lookup(label); label == "" || strings.HasPrefix(name, "utf-16") {
		return header
	}
	return label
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
		if label := attr(t, "charset"); label != "" {
			return label
		}
		if strings.EqualFold(attr(t, "http-equiv"), "content-type") {
			return submatch(charsetParam, attr(t, "content"))
		}
	}
	return ""
}

func attr(t html.Token, key string) string {
	for _, a := range t.Attr {
		if a.Key == key {
			return strings.TrimSpace(a.Val)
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
