package importer

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	"github.com/lowcache/mcp-box/launcher/internal/config/spec"
	"github.com/lowcache/mcp-box/launcher/internal/config/specedit"
	"github.com/lowcache/mcp-box/launcher/internal/host"
	"github.com/lowcache/mcp-box/launcher/internal/source/bundled"
	"github.com/lowcache/mcp-box/launcher/internal/state"
	"github.com/lowcache/mcp-box/launcher/internal/tools/clients"
	"github.com/lowcache/mcp-box/launcher/internal/tools/setup"
)

// Plan is what importing a client's file would do.
type Plan struct {
	Source
	Servers   []Server
	Skipped   []Skipped
	Sandboxed []string // entries that run mcp-box already

	entries   []clients.Existing
	file      *spec.File // nil if the spec does not exist
	misplaced string     // the key that the servers are under, if the client does not read it
}

// Skipped is an entry that is left as it is.
type Skipped struct {
	Entry  string `json:"entry"`
	Reason string `json:"reason"`
}

// NewPlan converts the entries of a client's file. It changes nothing.
func NewPlan(from Source) (p *Plan, err error) {
	if err := clients.CheckInProject(from.Path, from.Project); err != nil {
		return nil, err
	}
	p = &Plan{Source: from}
	p.Client, p.misplaced = from.Client.AsWritten(from.Path)
	if p.entries, err = p.Client.Read(from.Path); errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%s does not exist; choose the file with --scope or --path", from.Path)
	} else if err != nil {
		return nil, err
	}
	edit, err := specedit.Open(host.Describe(from.Host), from.Spec)
	if err != nil {
		return nil, err
	}
	p.file = edit.Before
	for _, e := range p.entries {
		if e.RunsLauncher() {
			p.Sandboxed = append(p.Sandboxed, e.Name)
			continue
		}
		s, err := Convert(e, p.Source)
		if err == nil {
			s, err = p.name(s)
		}
		if err != nil {
			p.Skipped = append(p.Skipped, Skipped{e.Name, err.Error()})
		} else {
			p.Servers = append(p.Servers, s)
		}
	}
	return p, nil
}

// name gives s the first name that is free, or that already means the same server.
func (p *Plan) name(s Server) (Server, error) {
	base := cmp.Or(strings.Trim(fmt.Sprintf("%.40s", state.Slug(s.Entry)), "._-"), "server")
	first := base
	if spec.ValidName(s.Entry) {
		first = s.Entry
	}
	clash := ""
	undo, undoNote := setup.ProposeUndo(s.Grants)
	for attempt := 0; ; attempt++ {
		name := first
		if attempt > 0 {
			name = strings.TrimSuffix(fmt.Sprintf("%s-%s-%d", base, p.Client.Name, attempt), "-1")
		}
		old, present := p.file.Server(name)
		named := s.named(name)
		named.Grants.Lazy = !present || old.Grants.Lazy
		named.Grants.Undo = !present && undo || old.Grants.Undo
		if present && old.Grants.SecretsFor == nil { // it is the same server without them
			named.Grants.SecretsFor = nil
		}
		parsed, err := p.parse(named)
		if err != nil {
			return s, err
		}
		switch {
		case present && !specedit.EntryOf(old).Equal(specedit.EntryOf(parsed)):
			clash = cmp.Or(clash, "the spec already has a different server called "+name)
		case !present && slices.Contains(bundled.ServerNames(), name):
			clash = cmp.Or(clash, name+" is a bundled server, which a server of that name would hide")
		case slices.ContainsFunc(p.Servers, func(other Server) bool { return strings.EqualFold(other.Name, name) }):
			clash = cmp.Or(clash, "another entry is imported as "+name)
		case named.secrets.Clash(name):
			clash = cmp.Or(clash, "a server called "+name+" has other secrets")
		default:
			if named.present = present; clash != "" {
				named.Notes = append([]string{fmt.Sprintf("it is called %s in the spec: %s", name, clash)}, named.Notes...)
			}
			if undoNote != "" && !present {
				named.Notes = append(named.Notes, undoNote)
			}
			return named, nil
		}
	}
}

// named returns s with a name, and the files of its secrets, which depend on it.
func (s Server) named(name string) Server {
	s.Name, s.Grants.Secrets = name, slices.Concat(s.Grants.Secrets, s.secrets.Grants(name))
	return s
}

// written returns s as the spec will have it.
func (p *Plan) written(s Server) specedit.Entry {
	return setup.Portable(specedit.Entry{Name: s.Name, Server: s.Server, Args: s.Args, Exec: s.Exec, Grants: s.Grants}, p.Spec)
}

// parse returns s as the launcher will read it from the spec.
func (p *Plan) parse(s Server) (spec.Server, error) {
	servers, err := spec.Parse(p.Spec, []byte(specedit.Text(p.written(s))))
	if err != nil || len(servers) != 1 || !specedit.EntryOf(servers[0]).Equal(p.written(s)) {
		return spec.Server{}, errors.New("a spec cannot hold its settings as they are")
	}
	return servers[0], nil
}

// edit returns the spec with the new servers in it.
func (p *Plan) edit() (*specedit.Edit, error) {
	edit, err := specedit.Open(host.Describe(p.Host), p.Spec)
	if err != nil {
		return nil, err
	}
	if (edit.Before == nil) != (p.file == nil) || p.file != nil && !bytes.Equal(edit.Before.Text(), p.file.Text()) {
		return nil, fmt.Errorf("%s changed during the import; try again", p.Spec)
	}
	var added []specedit.Entry
	for _, s := range p.Servers {
		if !s.present {
			added = append(added, p.written(s))
		}
	}
	if len(added) > 0 {
		err = cmp.Or(edit.Check(), edit.Add(added...))
	}
	if err != nil {
		return nil, fmt.Errorf("cannot add to the spec: %w", err)
	}
	return edit, p.file.Approved()
}

// Leave gives up on every server.
func (p *Plan) Leave(reason string) {
	for _, s := range p.Servers {
		p.Skipped = append(p.Skipped, Skipped{s.Entry, reason})
	}
	p.Servers = nil
}
