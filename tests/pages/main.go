// Command pages measures how much of real pages the fetch server keeps, against what Chromium shows of them.
//
//	tests/pages/get.sh DIR
//	go run ./tests/pages DIR FETCH [OTHER-FETCH...]
package main

import (
	"errors"
	"flag"
	"fmt"
	"net/http/httptest"
	"os"
	"regexp"
)

var (
	count   = flag.Int("n", 30, "the number of `pages` from each generator")
	only    = flag.String("only", "", "measure the generators that match this `regexp`")
	verbose = flag.Bool("v", false, "list what the first program loses of each page")
)

func main() {
	flag.Parse()
	if err := run(flag.Args()); err != nil {
		fmt.Fprintln(os.Stderr, "pages:", err)
		os.Exit(1)
	}
}

func run(args []string) error {
	if len(args) < 2 {
		return errors.New("usage: pages [flags] DIR FETCH [OTHER-FETCH...]")
	}
	root, programs := args[0], args[1:]
	chosen, err := regexp.Compile(*only)
	if err != nil {
		return err
	}
	site := httptest.NewServer(files(root))
	defer site.Close()

	totals := make([]score, len(programs))
	for _, m := range manuals {
		if !chosen.MatchString(m.generator) {
			continue
		}
		paths, err := m.sample(root, *count)
		if err != nil {
			return err
		}
		views, err := look(root, paths, m.content)
		if err != nil {
			return err
		}
		for i, program := range programs {
			s, err := measure(program, site.URL, paths, views, *verbose && i == 0)
			if err != nil {
				return err
			}
			report(m.generator, program, s)
			totals[i].add(s)
		}
	}
	for i, program := range programs {
		report("all", program, totals[i])
	}
	if totals[0].lostHeadings > 0 || totals[0].lostPercent() > 1 {
		return fmt.Errorf("%s loses a heading, or over 1%% of the text", programs[0])
	}
	return nil
}

func measure(program, site string, paths []string, views []view, listLosses bool) (total score, err error) {
	s, err := start(program)
	if err != nil {
		return total, err
	}
	defer s.Close()
	for i, path := range paths {
		if views[i].Text == "" {
			continue // it lacks the generator's content element, as a search form or a frameset does
		}
		notes, text, err := s.read(site + path)
		if err != nil {
			return total, err
		}
		page, lost := compare(views[i], text)
		page.size += len(notes)
		total.add(page)
		if listLosses && len(lost) > 0 {
			fmt.Printf("  %s: %.2f%% %.40q\n", path, page.lostPercent(), lost[:min(len(lost), 10)])
		}
	}
	return total, nil
}

func report(generator, program string, s score) {
	fmt.Printf("%-9s %4d pages  headings lost %4d of %4d  text lost %5.2f%%  %8d bytes  %s\n",
		generator, s.pages, s.lostHeadings, s.headings, s.lostPercent(), s.size, program)
}
