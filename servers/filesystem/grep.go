//go:build linux

package main

import (
	"context"
	"errors"
	"io/fs"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/lowcache/mcp-box/servers/internal/serve"
)

type grepArgs struct {
	Path           string `json:"path,omitempty" jsonschema:"Directory or file to search; the first allowed directory by default"`
	Pattern        string `json:"pattern" jsonschema:"Regular expression in ripgrep's syntax, matched within a line"`
	Glob           string `json:"glob,omitempty" jsonschema:"Search only these files: *.go by name at any depth, src/**/*.ts by path, !*.md for all others"`
	ContextLines   int    `json:"contextLines,omitempty" min:"0" max:"100" jsonschema:"Lines to show before and after each match"`
	IgnoreCase     bool   `json:"ignoreCase,omitempty"`
	IncludeIgnored bool   `json:"includeIgnored,omitempty" jsonschema:"Also search what .gitignore excludes"`
	Encoding       string `json:"encoding,omitempty" jsonschema:"Such as windows-1252, for files that are neither UTF-8 nor marked UTF-16"`
	Offset         int    `json:"offset,omitempty" min:"0" jsonschema:"Where to continue a result that was cut"`
}

func (a grepArgs) validate() error {
	if a.Pattern == "" || strings.ContainsRune(a.Pattern, 0) {
		return errors.New("pattern must not be empty or hold a NUL byte")
	}
	if a.Encoding == "" {
		return nil
	}
	_, err := namedFormat(a.Encoding)
	return err
}

// flags has ripgrep search its input just as it comes.
func (a grepArgs) flags() []string {
	flags := []string{
		"--text", "--encoding=none", "--crlf", "--line-number", "--column", "--no-filename", "--color=never",
		"--line-buffered", "--no-context-separator", "--context=" + strconv.Itoa(a.ContextLines), "--regexp", a.Pattern,
	}
	if a.IgnoreCase {
		flags = append(flags, "--ignore-case")
	}
	return append(flags, "-")
}

// A contentSearch reads files as read_text_file does, and pours their text into one ripgrep. So lines have the same
// numbers in both tools, no line is too long to hold, and what is left out is known.
type contentSearch struct {
	grepArgs
	wanted  *selection
	feed    *feed
	omitted omissions
}

func (s *server) searchContent(ctx context.Context, a grepArgs) (string, error) {
	if err := a.validate(); err != nil {
		return "", err
	}
	p, err := s.resolve(a.Path)
	if err != nil {
		return "", err
	}
	wanted, err := s.selectFiles(p, a.Glob)
	if err != nil {
		return "", err
	}
	info, err := p.root.Lstat(p.rel)
	if err != nil {
		return "", explain(err, p)
	}
	search := contentSearch{grepArgs: a, wanted: wanted}
	pour, dir := search.pourDirectory, p
	if !info.IsDir() {
		pour, dir = search.pourFile, p.parent()
	}

	// ripgrep outlasts the search a little, to finish what it was given.
	running, stop := context.WithTimeout(ctx, searchTime+ripgrepGrace)
	defer stop()
	rg, err := startRipgrep(running, "/", a.flags()...)
	if err != nil {
		return "", err
	}
	search.feed = newFeed(rg.input)
	var note string
	poured := make(chan error)
	go func() {
		pouring, cancel := context.WithTimeoutCause(running, searchTime, errOutOfTime)
		defer cancel()
		var err error
		note, err = pour(pouring, p)
		search.feed.close()
		poured <- err
	}()
	found := matches{page: page{offset: a.Offset, limit: s.limit}, dir: dir.String(), context: a.ContextLines}
	found.collect(rg.output, search.feed)
	if found.full {
		stop()
	}
	rgErr, pourErr := rg.wait(), <-poured

	switch {
	case ctx.Err() != nil:
		return "", ctx.Err()
	case found.full:
	case running.Err() != nil:
		note = remark("Stopped after %v. Search a subdirectory, or simplify the pattern, for the rest.", searchTime)
	case rgErr != nil:
		return "", rgErr
	case pourErr != nil:
		return "", pourErr
	case info.IsDir() && !wanted.matched && strings.TrimSpace(a.Glob) != "":
		note += remark("The glob selected no file, so nothing was searched. One with a / is matched from %s.%s",
			brief(p.String()), bracketAdvice(a.Glob))
	}
	return found.String() + search.omitted.String() + note, nil
}

// pourFile searches a file that the caller named, whatever would exclude it from a directory's search.
func (s *contentSearch) pourFile(ctx context.Context, p place) (note string, err error) {
	t, err := openText(p, s.Encoding)
	if err != nil {
		return "", explain(err, p)
	}
	defer t.file.Close()
	if err := s.pour(ctx, t, p.base()); errors.Is(err, errOutOfTime) {
		return remark("Stopped after %v, before the end of the file.", searchTime), nil
	} else if err != nil {
		return "", explain(err, p)
	}
	return "", nil
}

func (s *contentSearch) pourDirectory(ctx context.Context, p place) (note string, err error) {
	rules := &ignoreRules{off: true}
	if !s.IncludeIgnored {
		if rules, err = startIgnoreRules(ctx, p); err != nil {
			return "", err
		}
		defer rules.close()
	}
	var excluded string // the outermost directory around the walk in which the rules leave no file
	var reported bool   // whether that has been found to hold a wanted file
	return walk(ctx, p, func(at stop) error {
		if !strings.HasPrefix(at.rel, excluded) {
			excluded, reported = "", false
		}
		switch {
		case reported:
			return fs.SkipDir
		case at.name == ".git":
			s.omitted.add(gitFiles, at.rel)
			return fs.SkipDir
		case at.kind.IsDir():
			if excluded == "" && !rules.keep(at.rel+"/") {
				excluded = at.rel + "/"
			}
		case at.kind&fs.ModeSymlink != 0 && (s.wanted.match(at.rel) || leadsToDirectory(p.join(at.rel))):
			s.omitted.add(links, at.rel)
		case !at.kind.IsRegular() || !s.wanted.match(at.rel):
		case excluded != "":
			s.omitted.add(ignored, excluded)
			reported = true
		case !rules.keep(at.rel):
			s.omitted.add(ignored, at.rel)
		default:
			return s.pourEntry(ctx, at)
		}
		return rules.err
	})
}

// leadsToDirectory is also true if that cannot be told from inside the root.
func leadsToDirectory(link place) bool {
	info, err := link.root.Stat(link.rel)
	return err == nil && info.IsDir() || err != nil && !errors.Is(err, fs.ErrNotExist)
}

// pourEntry notes a file that cannot be searched, and fails only if the whole search must end.
func (s *contentSearch) pourEntry(ctx context.Context, at stop) error {
	file, size, err := asRegular(at.in.open(at.name, neverWait))
	if err == nil {
		defer file.Close()
		t := &textFile{file: file, size: size}
		if err = s.chooseFormat(t); err == nil {
			err = s.pour(ctx, t, at.rel)
		}
	}
	switch {
	case errors.Is(err, errFeedClosed), errors.Is(err, errOutOfTime):
		return err
	case errors.Is(err, errBinary):
		s.omitted.add(binary, at.rel)
	case err != nil:
		s.omitted.add(unreadable, at.rel)
	}
	return nil
}

// chooseFormat applies the caller's encoding only to files that can be in it, since a directory holds all kinds.
func (s *contentSearch) chooseFormat(t *textFile) error {
	err := t.recognise("")
	if s.Encoding == "" {
		return err
	}
	named, _ := namedFormat(s.Encoding) // it has been validated
	wide := strings.HasPrefix(named.name, "utf-16")
	valid := utf8.ValidString(serve.Head(t.sample, sampleSize-utf8.UTFMax))
	switch {
	case err != nil && !wide, t.guessed && !wide:
		return err
	case err == nil && !t.guessed && valid && (wide || !isASCII(t.sample)):
		return nil
	}
	return t.recognise(s.Encoding)
}

func (s *contentSearch) pour(ctx context.Context, t *textFile, rel string) error {
	flaws, err := s.feed.add(ctx, t, rel)
	if flaws.badBytes {
		s.omitted.add(otherEncoding, rel)
	}
	if flaws.longLines {
		s.omitted.add(longLines, rel)
	}
	return err
}
