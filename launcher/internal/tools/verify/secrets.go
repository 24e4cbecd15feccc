package verify

import (
	"fmt"
	"slices"
	"strings"

	"github.com/lowcache/mcp-box/launcher/internal/core/mask"
	"github.com/lowcache/mcp-box/launcher/internal/core/swap"
	"github.com/lowcache/mcp-box/launcher/internal/core/wire"
	"github.com/lowcache/mcp-box/launcher/internal/login"
	"github.com/lowcache/mcp-box/launcher/internal/session"
)

// sought stands for each secret that must be nowhere in the sandbox.
func sought(c session.Config) (all []wire.Fingerprint) {
	add := func(name, value string) {
		if core := swap.Core(value); !mask.TooShort(core) {
			all = append(all, wire.FingerprintOf(name, core))
		}
	}
	for _, v := range c.Plan.Withheld() {
		if v.Secret {
			add(v.Name, v.Text)
		}
	}
	if account, isRemote := c.Login.(*login.Account); isRemote {
		for _, token := range account.Secrets() {
			add("the login", token)
		}
	}
	return all
}

// secrets is a check only if some are kept from the sandbox.
func (e evidence) secrets() []Check {
	if len(e.sought) == 0 {
		return nil
	}
	var names, problems []string
	for _, f := range e.sought {
		names = append(names, f.Name)
	}
	search := e.Findings.Search
	for _, name := range slices.Compact(slices.Clone(names)) {
		if place := search.Found[name]; place != "" {
			problems = append(problems, fmt.Sprintf("the real value of %s is in %s; remove it there, or use --hide", name, place))
		}
	}
	if search.Files == 0 {
		problems = append(problems, "the sandbox could not be searched")
	} else if len(search.Unread) > 0 {
		problems = append(problems, "could not search "+strings.Join(search.Unread, ", "))
	}
	return []Check{result("real-secrets", problems, fmt.Sprintf("%s: in none of the sandbox's %d variables and %d files",
		strings.Join(slices.Compact(names), ", "), search.Variables, search.Files))}
}
