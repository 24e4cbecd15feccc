package importer

import (
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/kballard/go-shellquote"

	"github.com/lowcache/mcp-box/launcher/internal/core/policy"
	"github.com/lowcache/mcp-box/launcher/internal/core/safetext"
)

// Report is a plan as it is shown. Its JSON form is public.
type Report struct {
	Client    string         `json:"client"`
	Path      string         `json:"path"`
	Spec      string         `json:"spec"`
	Written   bool           `json:"written"`
	Backup    string         `json:"backup,omitempty"`
	Servers   []ServerReport `json:"servers"`
	Skipped   []Skipped      `json:"skipped"`
	Sandboxed []string       `json:"already_sandboxed"`
	Notes     []string       `json:"notes"`
	Proposal  string         `json:"proposal,omitempty"` // a spec of just these servers
}

// ServerReport says what one converted server gets.
type ServerReport struct {
	Entry       string   `json:"entry"`
	Name        string   `json:"name"`
	Server      string   `json:"server"`
	CanReach    []string `json:"can_reach"`
	CannotReach []string `json:"cannot_reach"`
	Secrets     []string `json:"secrets"` // names
	Hosts       []string `json:"suggested_hosts"`
	Notes       []string `json:"notes"`

	offline bool
}

// Report describes the plan, and what Apply made of it if it was called.
func (p *Plan) Report(r Result) Report {
	report := Report{
		Client: p.Client.Name, Path: p.Path, Spec: p.Spec, Written: r.Backup != "", Backup: r.Backup,
		Notes: []string{}, Servers: []ServerReport{}, Skipped: append([]Skipped{}, p.Skipped...), Sandboxed: append([]string{}, p.Sandboxed...),
	}
	for _, s := range p.Servers {
		report.Servers = append(report.Servers, s.report())
	}
	if len(p.Servers) > 0 {
		report.Proposal = proposal(p.Servers)
	}
	if _, err := p.merged(); err != nil {
		report.Notes = append(report.Notes, fmt.Sprintf("--write cannot add to %s: %v", p.Spec, err))
	}
	if p.file != nil && p.file.Lock != nil && slices.ContainsFunc(p.Servers, func(s Server) bool { return !s.present }) {
		report.Notes = append(report.Notes, "the spec has a lock, so new servers start only after: "+shellquote.Join("mcp-box", "lock", "-f", p.Spec))
	}
	dirs, _ := p.Client.LocalProjects(p.Path)
	for _, dir := range dirs {
		report.Notes = append(report.Notes, fmt.Sprintf("the file also has servers for %s alone; import them from that folder, with --scope local", dir))
	}
	return report
}

func (s Server) report() ServerReport {
	r := ServerReport{
		Entry: s.Entry, Name: s.Name, Server: s.Server, CanReach: []string{}, Secrets: []string{},
		Hosts: append([]string{}, s.Hosts...), Notes: append([]string{}, s.Notes...),
	}
	p, _, _ := policy.Resolve(policy.Request{Spec: s.Grants}) // Convert has checked it
	for _, m := range p.Mounts {
		text := m.Source
		if m.Target != m.Source {
			text += " as " + m.Target
		}
		r.CanReach = append(r.CanReach, text+map[bool]string{true: " (read and write)", false: " (read-only)"}[m.Writable])
	}
	if p.State.Value {
		r.CanReach = append(r.CanReach, "a private home folder that lasts between runs")
	}
	if r.offline = p.Network.Value == policy.None; r.offline {
		r.CannotReach = []string{"the network"}
	} else {
		r.CanReach = append(r.CanReach, "the whole network, unfiltered (bridge)")
	}
	r.CannotReach = append(r.CannotReach, map[bool]string{true: "your files", false: "your other files"}[len(p.Mounts) == 0], "your other variables")
	for _, v := range p.Variables {
		if v.Secret {
			r.Secrets = append(r.Secrets, v.Name)
		}
	}
	for _, file := range p.EnvFiles {
		r.CanReach = append(r.CanReach, "the variables in "+file.Value)
	}
	return r
}

// Print writes the report for people.
func (r Report) Print(w io.Writer) {
	line := func(format string, args ...any) { fmt.Fprintln(w, safetext.Clean(fmt.Sprintf(format, args...))) }
	rows := func(label string, texts ...string) {
		for _, text := range texts {
			if text != "" {
				line("  %-14s%s", label, text)
				label = ""
			}
		}
	}
	line("%s: %d converted, %d left as they are, %d already sandboxed", r.Path, len(r.Servers), len(r.Skipped), len(r.Sandboxed))
	offline, secrets := false, false
	for _, s := range r.Servers {
		line("")
		line("%s -> %s", s.Entry, s.Server)
		if len(s.CanReach) == 0 {
			s.CanReach = []string{"nothing outside its sandbox"}
		}
		rows("can reach", s.CanReach...)
		rows("cannot reach", strings.Join(s.CannotReach, ", "))
		rows("secrets", strings.Join(s.Secrets, ", "))
		if s.offline && len(s.Hosts) > 0 {
			quoted := make([]string, len(s.Hosts))
			for i, host := range s.Hosts {
				quoted[i] = strconv.Quote(host)
			}
			rows("may need", "allow-hosts: ["+strings.Join(quoted, ", ")+"], which its settings name")
		}
		rows("note", s.Notes...)
		offline, secrets = offline || s.offline, secrets || len(s.Secrets) > 0
	}
	for _, s := range r.Skipped {
		line("")
		line("%s is not converted", s.Entry)
		rows("because", strings.Split(s.Reason, "\n")...)
	}
	line("")
	for _, note := range r.Notes {
		line("Note: %s", note)
	}
	if len(r.Servers) == 0 {
		line("Nothing was changed.")
		return
	}
	if !r.Written {
		line("Proposed for %s:", r.Spec)
		line("")
		for text := range strings.SplitSeq(r.Proposal, "\n") {
			line("%s", text)
		}
	}
	if offline {
		line("To let a server reach a host, add allow-hosts: [api.example.com] to it in %s.", r.Spec)
		line("mcp-box logs shows the hosts that it was refused.")
	}
	if !r.Written {
		line("Nothing was changed. To apply this, add --write.")
		return
	}
	line("The servers are in %s, and their entries now run mcp-box. Restart the client.", r.Spec)
	if secrets {
		line("The backup %s still holds the old credentials: delete it once the servers work.", r.Backup)
	} else {
		line("The old file, with any credentials that it held, is kept as %s.", r.Backup)
	}
}
