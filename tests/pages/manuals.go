package main

import (
	"fmt"
	"io/fs"
	"os"
	"regexp"
	"strings"
)

// maxPage keeps out the few pages that repeat a whole manual, and would outweigh the rest.
const maxPage = 1 << 20

// A manual is the output of one generator.
type manual struct {
	generator string
	folder    string // below usr/share
	content   string // a CSS selector for the element in which the generator puts the main text
}

var manuals = []manual{
	{"Sphinx", "doc/python3.11/html", "div.body"},
	{"MkDocs", "doc/mkdocs/html", "[role=main]"},
	{"Doxygen", "doc/libeigen3-dev/html", "div.header, div.contents"},
	{"DocBook", "doc/postgresql-doc-15/html", "body > div:not(.navheader, .navfooter)"},
	{"Texinfo", "doc/maxima-doc/html", "body"},
	{"Javadoc", "doc/libcommons-lang3-java/api", "main"},
	{"rustdoc", "doc/rust-doc/html/std", "#main-content"},
	{"AsciiDoc", "doc/git-doc", "#header, #content"},
	{"SQLite", "doc/sqlite3", "body"},
	{"mdBook", "doc/rust-doc/html/book", "main"},
	{"GTK-Doc", "gtk-doc/html", "body > div:not(.footer)"},
	{"Erlang", "doc/erlang-doc", "#content"},
	{"Node.js", "doc/nodejs/api", "#apicontent"},
	{"Apache", "doc/apache2-doc/manual", "#page-content"},
}

var redirects = regexp.MustCompile(`(?i)http-equiv=["']?refresh`)

// sample returns the paths of count pages, evenly spaced in alphabetical order.
func (m manual) sample(root string, count int) ([]string, error) {
	files := os.DirFS(root)
	var paths []string
	err := fs.WalkDir(files, "usr/share/"+m.folder, func(path string, d fs.DirEntry, err error) error {
		if err != nil || !d.Type().IsRegular() || !strings.HasSuffix(path, ".html") {
			return err
		}
		source, err := fs.ReadFile(files, path)
		if len(source) <= maxPage && !redirects.Match(source) {
			paths = append(paths, "/"+path)
		}
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("listing the pages of %s: %w", m.generator, err)
	}
	sample := make([]string, min(count, len(paths)))
	for i := range sample {
		sample[i] = paths[i*len(paths)/len(sample)]
	}
	return sample, nil
}
