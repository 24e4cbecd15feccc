package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/lowcache/mcp-box/servers/fetch/markdown"
	"github.com/lowcache/mcp-box/servers/internal/serve"
)

const (
	maxBody      = 10 << 20 // bytes, after decompression
	maxErrorBody = 2000
	maxRedirects = 20
	maxDownloads = 6 // at once, which bounds memory; others wait

	// Sites know MCP fetchers by the start of these.
	modelAgent = "ModelContextProtocol/1.0 (Autonomous; +https://github.com/lowcache/mcp-box)"
	userAgent  = "ModelContextProtocol/1.0 (User-Specified; +https://github.com/lowcache/mcp-box)"
)

type fetcher struct {
	config
	network   *network
	converter *converter
	downloads *semaphore.Weighted
	pages     *cache[*page]
	robots    *cache[rules]
}

func newFetcher(cfg config) *fetcher {
	return &fetcher{
		config:    cfg,
		network:   newNetwork(cfg),
		converter: newConverter(),
		downloads: semaphore.NewWeighted(maxDownloads),
		pages:     newCache[*page](15*time.Minute, 48<<20),
		robots:    newCache[rules](time.Hour, 8<<20),
	}
}

type request struct {
	url       string
	raw       bool
	fullPage  bool
	continued bool // reads on in a page, so the earlier download is wanted
	byUser    bool // a person asked, and robots.txt is for robots
}

func (f *fetcher) page(ctx context.Context, r request) (*page, error) {
	u, err := parseURL(r.url)
	if err != nil {
		return nil, err
	}
	key := fmt.Sprint(r.raw, r.fullPage, u)
	if p, ok := f.pages.get(key); ok && r.continued {
		return p, nil
	}
	if err := f.downloads.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	defer f.downloads.Release(1)

	doc, err := f.download(ctx, u, r)
	if err != nil {
		return nil, fmt.Errorf("cannot fetch %s: %w", u.Redacted(), err)
	}
	p, err := f.present(ctx, doc, r)
	if err != nil {
		return nil, err
	}
	f.pages.put(key, p, len(p.text))
	if r.continued {
		again := "The page was downloaded for this call. If it has changed, this part may not fit an earlier one."
		return &page{notes: append([]string{again}, p.notes...), text: p.text, cut: p.cut}, nil
	}
	return p, nil
}

// present turns a download into the text that r asks for.
func (f *fetcher) present(ctx context.Context, doc *document, r request) (*page, error) {
	p := &page{notes: doc.notes, text: doc.text, cut: doc.cut}
	if r.raw || !doc.isHTML {
		p.notes = append(p.notes, fmt.Sprintf("Content type %s, raw content as received:", doc.mediaType))
		return p, nil
	}
	converted, err := f.converter.markdown(ctx, doc, r.fullPage)
	switch {
	case errors.Is(err, errNotConverted):
		p.text = markdown.PlainText(doc.html())
		p.notes = append(p.notes, fmt.Sprintf("Only the plain text is shown, as %v; raw=true shows the source.", err))
	case err != nil:
		return nil, err
	default:
		p.text, p.notes = converted.Text, append(p.notes, converted.Notes...)
	}
	return p, nil
}

// download gets u within the time limit, which covers robots.txt and redirects.
func (f *fetcher) download(ctx context.Context, u *url.URL, r request) (doc *document, err error) {
	ctx, cancel := context.WithTimeout(ctx, f.timeout)
	defer cancel()
	defer func() {
		if err != nil && errors.Is(ctx.Err(), context.DeadlineExceeded) {
			err = fmt.Errorf("timed out after %v (the server's --timeout): %w", f.timeout, err)
		}
	}()

	agent, allowed := cmp.Or(f.userAgent, modelAgent), f.checkRobots
	if r.byUser {
		agent = cmp.Or(f.userAgent, userAgent)
	}
	if r.byUser || f.ignoreRobots {
		allowed = anyURL
	}
	v := f.newVisit(agent, allowed)
	doc, err = v.read(ctx, u)
	if err == nil {
		doc, err = v.followRefreshes(ctx, doc, r.raw)
	}
	if err != nil {
		return nil, err
	}
	if doc.url.String() != u.String() {
		doc.notes = slices.Insert(doc.notes, 0, "Redirected: the text is from "+shownURL(doc.url))
	}
	return doc, nil
}

// statusError includes the start of a body in which an API says what is wrong.
func statusError(resp *http.Response) error {
	msg := statusLine(resp)
	if after := resp.Header.Get("Retry-After"); after != "" {
		msg += fmt.Sprintf(" (Retry-After: %.40s)", after)
	}
	if t := mediaType(resp.Header.Get("Content-Type")); t == "text/plain" || strings.HasSuffix(t, "json") {
		// The status is the error, with or without the body.
		body, err := io.ReadAll(io.LimitReader(resp.Body, maxErrorBody+1))
		if text := strings.TrimSpace(strings.ToValidUTF8(string(body), "\uFFFD")); text != "" {
			msg += ": " + serve.Head(text, maxErrorBody)
		}
		if err != nil || len(body) > maxErrorBody {
			msg += " [the rest is cut]"
		}
	}
	return errors.New(msg)
}
