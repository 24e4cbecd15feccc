package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"time"
)

// A view is what Chromium shows of a page's main text.
type view struct {
	Text     string
	Headings []string
}

// viewer loads each page in a frame, with its style sheets and without its scripts, and posts the views.
const viewer = `<!doctype html><iframe sandbox="allow-same-origin" width=1280 height=900></iframe><script>
(async (paths, selector) => {
  const frame = document.querySelector("iframe"), views = [];
  for (const path of paths) {
    await new Promise(done => { frame.onload = done; frame.src = path; });
    // Otherwise what is scrolled out of view may have no text.
    const style = "<style>* { content-visibility: visible !important }</style>";
    frame.contentDocument.head.insertAdjacentHTML("beforeend", style);
    const found = [...frame.contentDocument.querySelectorAll(selector)];
    const parts = found.filter(e => !e.parentElement.closest(selector));
    const headings = parts.flatMap(e => [...e.querySelectorAll("h1, h2, h3, h4, h5, h6")]);
    views.push({
      Text: parts.map(e => e.innerText).join("\n"),
      Headings: headings.filter(h => h.checkVisibility()).map(h => h.innerText),
    });
  }
  await fetch("/views", {method: "POST", body: JSON.stringify(views)});
})(...%s)</script>`

// files serves a folder, without the redirect that http.FileServer has for index.html.
func files(root string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		f, err := os.Open(filepath.Join(root, r.URL.Path))
		if err != nil {
			http.NotFound(w, r)
			return
		}
		defer f.Close()
		if filepath.Ext(r.URL.Path) == ".html" {
			w.Header().Set("Content-Type", "text/html") // the page names its charset
		}
		w.Header().Set("Content-Security-Policy", "default-src 'self' 'unsafe-inline' data:")
		http.ServeContent(w, r, r.URL.Path, time.Time{}, f)
	}
}

// look returns a view for each path.
func look(root string, paths []string, selector string) ([]view, error) {
	arguments, err := json.Marshal([]any{paths, selector})
	if err != nil {
		return nil, err
	}
	var views []view
	posted := make(chan error, 1)
	mux := http.NewServeMux()
	mux.Handle("/", files(root))
	mux.HandleFunc("/viewer", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintf(w, viewer, arguments) })
	mux.HandleFunc("/views", func(_ http.ResponseWriter, r *http.Request) {
		posted <- json.NewDecoder(r.Body).Decode(&views)
	})
	site := httptest.NewServer(mux)
	defer site.Close()

	profile, err := os.MkdirTemp("", "pages")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(profile)
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Minute)
	browser := exec.CommandContext(ctx, "chromium", "--headless", "--no-sandbox", "--user-data-dir="+profile,
		"--remote-debugging-port=0", // keeps it running once the viewer has loaded
		"--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", site.URL+"/viewer")
	browser.Cancel = func() error { return browser.Process.Signal(syscall.SIGTERM) }
	defer func() {
		cancel()
		_ = browser.Wait()
	}()
	if err := browser.Start(); err != nil {
		return nil, err
	}
	select {
	case err := <-posted:
		return views, err
	case <-ctx.Done():
		return nil, errors.New("chromium did not report on the pages")
	}
}
