// Package review checks a spec, lays out what it grants, and works out its lock.
package review

import (
	"errors"
	"strings"

	"github.com/kballard/go-shellquote"

	"github.com/lowcache/mcp-box/launcher/internal/launch"
)

// Check validates what the spec's parser cannot: where links lead, and the lock.
// Mount refusals depend on the machine that runs the server, so they are left to run.
func Check(c launch.Scope) error {
	var errs []error
	for _, s := range c.Spec.Servers {
		_, err := c.Lookup(launch.Request{Server: s.Name})
		errs = append(errs, err)
	}
	return errors.Join(errs...)
}

// Grants lays out all that the spec and its lock make happen, secrets' commands
// included: those run on the host.
func Grants(c launch.Scope) (rows [][]string) {
	for _, s := range c.Spec.Servers {
		rows = append(rows, []string{s.Name, s.Source.String()})
		add := func(text string) { rows = append(rows, []string{"", text}) }
		if c.Lock != nil && c.Lock.Servers[s.Name].Source != "" {
			add("locked to " + c.Lock.Servers[s.Name].Image.String())
		}
		flags := s.Grants.Flags()
		if len(flags) == 0 {
			add("no grants")
		}
		for len(flags) > 0 {
			n := 1
			if len(flags) > 1 && !strings.HasPrefix(flags[1], "-") {
				n = 2
			}
			add(shellquote.Join(flags[:n]...))
			flags = flags[n:]
		}
		if s.Exec {
			add("--exec")
		}
		if len(s.Args) > 0 {
			add("-- " + shellquote.Join(s.Args...))
		}
	}
	return rows
}
