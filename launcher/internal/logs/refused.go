package logs

import (
	"slices"
	"strings"

	"github.com/kballard/go-shellquote"

	"github.com/lowcache/mcp-box/launcher/internal/core/audit"
	"github.com/lowcache/mcp-box/launcher/internal/core/policy"
)

// Refused is what the sandboxes of one server were denied.
type Refused struct {
	Server, Spec string
	Hosts        []string // as --allow-host takes them
	Unneeded     []string // hosts that it works without
	Writes       []string // the flags that would allow each
}

// ReadRefused gathers the refusals in some logs, by server, in their order.
func ReadRefused(files []File) (all []*Refused, err error) {
	for _, f := range files {
		var current *Refused
		add := func(list *[]string, item string) {
			if item != "" && !slices.Contains(*list, item) {
				*list = append(*list, item)
			}
		}
		_, err := f.Read(0, func(r Record) {
			server, spec := r.Get("server").Str, r.Get("spec").Str
			if r.Event() == audit.Start {
				i := slices.IndexFunc(all, func(old *Refused) bool { return old.Server == server && old.Spec == spec })
				if i < 0 {
					i, all = len(all), append(all, &Refused{Server: server, Spec: spec})
				}
				current = all[i]
				for _, host := range r.Get("unneeded_hosts").Array() {
					add(&current.Unneeded, host.Str)
				}
			} else if current != nil && r.Event() == audit.Denied {
				words, _ := shellquote.Split(r.Get("flag").Str)
				add(&current.Hosts, strings.Join(words[min(1, len(words)):], ""))
				add(&current.Writes, r.Get("grant").Str)
			}
		})
		if err != nil {
			return nil, err
		}
	}
	for _, r := range all {
		asked, unneeded := r.Hosts, r.Unneeded
		isUnneeded := func(host string) bool { return policy.Covers(unneeded, host) }
		r.Unneeded = slices.DeleteFunc(slices.Clone(asked), func(host string) bool { return !isUnneeded(host) })
		r.Hosts = slices.DeleteFunc(asked, isUnneeded)
	}
	return all, nil
}
