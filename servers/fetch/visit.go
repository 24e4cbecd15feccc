package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/cookiejar"
	"net/url"
)

// A permission returns an error unless agent may fetch u.
type permission func(ctx context.Context, u *url.URL, agent string) error

func anyURL(context.Context, *url.URL, string) error { return nil }

// A visit is the way from one URL to its page. Redirects of every kind share its rules, cookies and count.
type visit struct {
	client     *http.Client
	agent      string
	allowed    permission
	redirects  int
	redirected *url.URL // the target of the last one
}

func (f *fetcher) newVisit(agent string, allowed permission) *visit {
	v := &visit{agent: agent, allowed: allowed}
	// Some sites redirect until their cookie comes back. None outlives the call.
	jar, _ := cookiejar.New(nil) // never fails
	v.client = &http.Client{Transport: f.network, Jar: jar}
	v.client.CheckRedirect = func(next *http.Request, _ []*http.Request) error {
		next.Header.Del("Referer") // the last URL may hold a token
		if err := v.redirect(next.URL); err != nil {
			return err
		}
		return allowed(next.Context(), next.URL, agent)
	}
	return v
}

// redirect counts a step to u, and normalizes u.
func (v *visit) redirect(u *url.URL) error {
	v.redirected = u
	v.redirects++
	if v.redirects > maxRedirects {
		return fmt.Errorf("more than %d redirects", maxRedirects)
	}
	return normalizeURL(u)
}

// get sends a GET and follows HTTP redirects, asking for permission before each request.
func (v *visit) get(ctx context.Context, u *url.URL) (*http.Response, error) {
	if err := v.allowed(ctx, u, v.agent); err != nil {
		return nil, v.explain(err)
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, u.String(), nil)
	if err != nil {
		return nil, v.explain(err)
	}
	req.Header.Set("User-Agent", v.agent)
	req.Header.Set("Accept", "*/*")
	resp, err := v.client.Do(req)
	if wrapper, ok := errors.AsType[*url.Error](err); ok {
		err = wrapper.Err // without the method and URL, which the caller names
	}
	return resp, v.explain(err)
}

// read gets u and reads the answer.
func (v *visit) read(ctx context.Context, u *url.URL) (*document, error) {
	resp, err := v.get(ctx, u)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	if resp.StatusCode >= 400 {
		return nil, v.explain(statusError(resp))
	}
	doc, err := readDocument(resp)
	return doc, v.explain(err)
}

// explain adds to an error, which may be nil, the URL at which it happened.
func (v *visit) explain(err error) error {
	if err == nil || v.redirected == nil {
		return err
	}
	return fmt.Errorf("redirected to %s: %w", shownURL(v.redirected), err)
}

// followRefreshes returns the page that a browser would settle on. With raw, the caller wants the source of this one.
func (v *visit) followRefreshes(ctx context.Context, doc *document, raw bool) (*document, error) {
	for {
		r := findRefresh(doc)
		if r == nil {
			return doc, nil
		}
		if raw || !r.isRedirect() {
			doc.note(fmt.Sprintf("After %d s a browser may go on to %s (not followed).", r.seconds, shownURL(r.target)))
			return doc, nil
		}
		err := v.explain(v.redirect(r.target))
		if err == nil {
			doc, err = v.read(ctx, r.target)
		}
		if err != nil {
			return nil, fmt.Errorf("%w; raw=true shows the page that redirects", err)
		}
	}
}
