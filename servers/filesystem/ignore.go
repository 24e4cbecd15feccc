//go:build linux

package main

import (
	"context"
	"errors"
	"strings"
)

// ignoreRules tells what .gitignore and its like exclude. ripgrep lists the files that they leave, in the order of a
// walk, so the list is read in step with ours and never held.
type ignoreRules struct {
	off bool  // everything is kept
	err error // why the list ended early

	ctx  context.Context
	stop context.CancelFunc
	rg   *ripgrep
	next string // the first path of the list that the walk has not passed
	done bool
}

func startIgnoreRules(ctx context.Context, p place) (*ignoreRules, error) {
	// ripgrep cannot start in a directory that is closed to us, and the error would seem to be about ripgrep.
	dir, err := p.openDir()
	if err != nil {
		return nil, explain(err, p)
	}
	dir.Close()
	ctx, stop := context.WithCancel(ctx)
	rg, err := startRipgrep(ctx, p.String(), "--files", "--null", "--sort=path", "--hidden", "--glob=!.git",
		"--no-require-git", "--no-ignore-global", "--no-messages", "./")
	if err != nil {
		stop()
		return nil, err
	}
	return &ignoreRules{ctx: ctx, stop: stop, rg: rg}, nil
}

// keep reports whether the rules leave a file or, for a path that ends in "/", any file in a directory. It must be
// asked in the order of a walk.
func (r *ignoreRules) keep(rel string) bool {
	if r.off {
		return true
	}
	for !r.done && walksBefore(r.next, rel) {
		r.advance()
	}
	return r.err != nil || r.next == rel || strings.HasSuffix(rel, "/") && strings.HasPrefix(r.next, rel)
}

func (r *ignoreRules) advance() {
	path, err := r.rg.output.ReadString(0)
	if err == nil {
		r.next = strings.TrimPrefix(strings.TrimSuffix(path, "\x00"), "./")
		return
	}
	r.next, r.done = "", true
	_ = r.rg.wait() // it fails on an unreadable directory, which the walk reports
	if r.ctx.Err() != nil {
		r.err = context.Cause(r.ctx)
	} else if !r.rg.cmd.ProcessState.Exited() {
		r.err = errors.New("ripgrep was killed as it applied .gitignore; pass includeIgnored: true to do without")
	}
}

func (r *ignoreRules) close() {
	r.stop()
	if !r.done {
		_ = r.rg.wait() // it was just killed
	}
}

// walksBefore compares paths name by name, so that a/b comes before a.txt.
func walksBefore(a, b string) bool {
	for i := range min(len(a), len(b)) {
		if a[i] != b[i] {
			return a[i] == '/' || b[i] != '/' && a[i] < b[i]
		}
	}
	return len(a) < len(b)
}
