//go:build linux

package main

import (
	"context"
	"io/fs"
	"strings"
)

const noMatches = "No matches found"

type searchArgs struct {
	Path            string   `json:"path"`
	Pattern         string   `json:"pattern" jsonschema:"Glob on the path relative to path: *.go is the top level only, **/*.go is any depth"`
	ExcludePatterns []string `json:"excludePatterns,omitempty" jsonschema:"Globs to leave out, such as **/node_modules"`
	Offset          int      `json:"offset,omitempty" min:"0" jsonschema:"Where to continue a result that was cut"`
}

func (s *server) searchFiles(ctx context.Context, a searchArgs) (string, error) {
	p, err := s.resolve(a.Path)
	if err != nil {
		return "", err
	}
	wanted, err := s.globIn(p, a.Pattern)
	if err != nil {
		return "", err
	}
	excluded, err := s.globsIn(p, a.ExcludePatterns)
	if err != nil {
		return "", err
	}
	out := page{offset: a.Offset, limit: s.limit}
	dir, deepest := strings.TrimSuffix(p.String(), "/")+"/", wanted.depth()
	note, err := walk(ctx, p, func(at stop) error {
		if excluded.match(at.rel) {
			return fs.SkipDir
		}
		if wanted.match(at.rel) && !out.add(printable(dir+at.rel)) {
			return fs.SkipAll
		}
		if at.depth >= deepest {
			return fs.SkipDir
		}
		return nil
	})
	return out.result(noMatches+noMatchNote(a.Pattern, p)) + note, err
}
