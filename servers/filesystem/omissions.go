//go:build linux

package main

import (
	"fmt"
	"strings"
)

// An omission is a reason why search_content did not search something, or not fully.
type omission int

const (
	ignored omission = iota
	unreadable
	binary
	links
	gitFiles
	otherEncoding
	longLines
	omissionKinds
)

var omissionNotes = [omissionKinds]string{
	ignored:       "Not searched, as ignored by .gitignore or the like: %s. Pass includeIgnored: true.",
	unreadable:    "Not searched, as they could not be read (hidden by mcp-box, or not permitted): %s.",
	binary:        `Not searched, as binary: %s. Give one as path, with encoding: "utf-8".`,
	links:         "Not searched, as links: %s. Give one as path.",
	gitFiles:      "Not searched, as git's own: %s. Give one as path.",
	otherEncoding: `Not UTF-8, so only ASCII text can match: %s. Pass encoding, such as "windows-1252".`,
	longLines: "Lines over 1 MiB were searched in pieces, so context, and a match longer than 16 KiB, " +
		"can be missing: %s.",
}

// omissions counts the paths for each reason, and keeps the first few.
type omissions [omissionKinds]struct {
	count    int
	examples []string
}

func (o *omissions) add(why omission, path string) {
	const maxExamples = 3
	o[why].count++
	if o[why].count <= maxExamples {
		o[why].examples = append(o[why].examples, brief(path))
	}
}

func (o *omissions) String() string {
	var lines []string
	for why, paths := range o {
		if paths.count == 0 {
			continue
		}
		list := strings.Join(paths.examples, ", ")
		if more := paths.count - len(paths.examples); more > 0 {
			list += fmt.Sprintf(" and %d more", more)
		}
		lines = append(lines, fmt.Sprintf(omissionNotes[why], list))
	}
	if len(lines) == 0 {
		return ""
	}
	return remark("%s", strings.Join(lines, "\n"))
}
