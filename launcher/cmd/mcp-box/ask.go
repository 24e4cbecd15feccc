package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"golang.org/x/term"

	"github.com/lowcache/mcp-box/launcher/internal/core/safetext"
	"github.com/lowcache/mcp-box/launcher/internal/front/stdio"
	"github.com/lowcache/mcp-box/launcher/internal/ui"
)

type yesFlag struct {
	Yes bool `short:"y" help:"Go ahead without asking."`
}

// agree shows what a command will do, and returns nil if it may. Standard output is left to --json.
func (f yesFlag) agree(in *invocation, lines []string, question string) error {
	switch {
	case f.accepts(in, lines, question):
		return nil
	case !stdio.IsTerminal(os.Stdin):
		return ui.Usagef("there is no terminal to ask on, so nothing was changed; add --yes")
	}
	ui.Infof("nothing was changed")
	return findings(false)
}

func (f yesFlag) accepts(in *invocation, lines []string, question string) bool {
	for _, line := range lines {
		fmt.Fprintln(os.Stderr, safetext.Clean(line))
	}
	return f.Yes || confirm(in.ctx, question)
}

func indented(prefix string, lines []string) (all []string) {
	for _, line := range lines {
		all = append(all, prefix+line)
	}
	return all
}

// confirm asks only a person: with no terminal the answer is no.
func confirm(ctx context.Context, question string) bool {
	if !stdio.IsTerminal(os.Stdin) {
		return false
	}
	fmt.Fprint(os.Stderr, question, " [y/N] ")
	answer := await(ctx, func() ([]byte, error) {
		line := make([]byte, 256) // a terminal gives one line at a time
		n, err := os.Stdin.Read(line)
		return line[:n], err
	})
	return strings.EqualFold(answer, "y") || strings.EqualFold(answer, "yes")
}

func askSecret(ctx context.Context, key string) (string, error) {
	fd := int(os.Stdin.Fd())
	before, err := term.GetState(fd)
	if err != nil {
		return "", err
	}
	defer func() { _ = term.Restore(fd, before) }() // also after an interrupt
	fmt.Fprintf(os.Stderr, "%s (not shown): ", key)
	defer fmt.Fprintln(os.Stderr)
	if value := await(ctx, func() ([]byte, error) { return term.ReadPassword(fd) }); value != "" {
		return value, nil
	}
	return "", errors.New("no secret was given, so nothing was changed")
}

// await returns what the user types, or nothing if they interrupt.
func await(ctx context.Context, read func() ([]byte, error)) string {
	typed := make(chan string, 1)
	go func() {
		line, _ := read()
		typed <- strings.TrimSpace(string(line))
	}()
	select {
	case line := <-typed:
		return line
	case <-ctx.Done():
		return ""
	}
}
