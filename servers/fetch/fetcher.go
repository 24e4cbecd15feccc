package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/lowcache/mcp-box/servers/internal/serve"
)

const (
	maxBody      = 10 << 20 // bytes, after decompression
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
	continued bool // reads on in a page, so the earlier download is wanted
	byUser    bool // a person asked, and robots.txt is for robots
}

func (f *fetcher) page(ctx context.Context, r request) (*page, error) {
	u, err := parseURL(r.url)
	if err != nil {
		return nil, err
	}
	key := strconv.FormatBool(r.raw) + " " + u.String()
	if p, ok := f.pages.get(key); ok && r.continued {
		return p, nil
	}
	if err := f.downloads.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	defer f.downloads.Release(1)

	doc, err := f.download(ctx, u, r.byUser)
	if err != nil {
		return nil, fmt.Errorf("cannot fetch %s: %w", u.Redacted(), err)
	}
	p := &page{text: doc.text, cut: doc.cut}
	if r.raw || !doc.isHTML {
		p.preface = fmt.Sprintf("Content type %s, raw content as received:\n", doc.mediaType)
	} else if p.text, err = f.converter.markdown(ctx, doc.text, doc.url); errors.Is(err, errNotConverted) {
		p.preface, p.text = fmt.Sprintf("Only the plain text is shown, as %v.\n", err), plainText(doc.text)
	} else if err != nil {
		return nil, err
	}
	f.pages.put(key, p, len(p.text))
	return p, nil
}

// download gets u within the time limit, which covers robots.txt and redirects.
func (f *fetcher) download(ctx context.Context, u *url.URL, byUser bool) (doc *document, err error) {
	ctx, cancel := context.WithTimeout(ctx, f.timeout)
	defer cancel()
	defer func() {
		if err != nil && errors.Is(ctx.Err(), context.DeadlineExceeded) {
			err = fmt.Errorf("timed out after %v (the server's --timeout): %w", f.timeout, err)
		}
	}()

	agent, allowed := cmp.Or(f.userAgent, modelAgent), f.checkRobots
	if byUser {
		agent = cmp.Or(f.userAgent, userAgent)
	}
	if byUser || f.ignoreRobots {
		allowed = anyURL
	}
	resp, err := f.get(ctx, u, agent, allowed)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	if resp.StatusCode >= 400 {
		return nil, statusError(resp)
	}
	return readDocument(resp)
}

func anyURL(context.Context, *url.URL, string) error { return nil }

// get sends a GET and follows redirects, asking allowed before each request.
func (f *fetcher) get(ctx context.Context, u *url.URL, agent string, allowed func(context.Context, *url.URL, string) error) (*http.Response, error) {
	if err := allowed(ctx, u, agent); err != nil {
		return nil, err
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, u.String(), nil)
	if err != nil {
		return nil, err
	}
	req.Header.Set("User-Agent", agent)
	req.Header.Set("Accept", "*/*")
	// Some sites redirect until their cookie comes back. None outlives the call.
	jar, err := cookiejar.New(nil)
	if err != nil {
		return nil, err
	}
	var redirected *url.URL
	client := &http.Client{Transport: f.network, Jar: jar, CheckRedirect: func(next *http.Request, via []*http.Request) error {
		redirected = next.URL
		if len(via) > maxRedirects {
			return fmt.Errorf("more than %d redirects", maxRedirects)
		}
		next.Header.Del("Referer") // the last URL may hold a token
		if err := normalizeURL(next.URL); err != nil {
			return err
		}
		return allowed(ctx, next.URL, agent)
	}}
	resp, err := client.Do(req)
	if wrapper, ok := errors.AsType[*url.Error](err); ok {
		err = wrapper.Err // without the method and URL, which the caller names
	}
	if err != nil && redirected != nil {
		err = fmt.Errorf("redirected to %s: %w", serve.Head(redirected.Redacted(), 500), err)
	}
	return resp, err
}

// statusError includes the start of a body in which an API says what is wrong.
func statusError(resp *http.Response) error {
	msg := strings.TrimSpace(fmt.Sprintf("status code %d %s", resp.StatusCode, http.StatusText(resp.StatusCode)))
	if after := resp.Header.Get("Retry-After"); after != "" {
		msg += fmt.Sprintf(" (Retry-After: %.40s)", after)
	}
	if t := mediaType(resp.Header.Get("Content-Type")); t == "text/plain" || strings.HasSuffix(t, "json") {
		body, _ := io.ReadAll(io.LimitReader(resp.Body, 500)) // the status is the error, with or without it
		if text := strings.TrimSpace(strings.ToValidUTF8(string(body), "")); text != "" {
			msg += ": " + text
		}
	}
	return errors.New(msg)
}
