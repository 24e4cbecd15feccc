package importer

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/lowcache/mcp-box/launcher/internal/atomicfile"
	"github.com/lowcache/mcp-box/launcher/internal/config/spec"
	"github.com/lowcache/mcp-box/launcher/internal/core/safetext"
	"github.com/lowcache/mcp-box/launcher/internal/host"
	"github.com/lowcache/mcp-box/launcher/internal/source/bundled"
	"github.com/lowcache/mcp-box/launcher/internal/state"
	"github.com/lowcache/mcp-box/launcher/internal/tools/clients"
)

// Plan is what importing a client's file would do.
type Plan struct {
	Source
	Spec      string // the spec's path
	Servers   []Server
	Skipped   []Skipped
	Sandboxed []string // entries that run mcp-box already

	entries []clients.Existing
	file    *spec.File // nil if the spec does not exist
	data    []byte     // the spec's text
}

// Skipped is an entry that is left as it is.
type Skipped struct {
	Entry  string `json:"entry"`
	Reason string `json:"reason"`
}

// NewPlan converts the entries of a client's file, for the spec at the absolute
// specPath. It changes nothing.
func NewPlan(from Source, specPath string) (p *Plan, err error) {
	p = &Plan{Source: from, Spec: specPath}
	if p.entries, err = from.Client.Read(from.Path); errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%s does not exist; choose the file with --scope or --path", from.Path)
	} else if err != nil {
		return nil, err
	}
	if _, err := os.Lstat(specPath); err == nil {
		// Read first: if it changes before Load, Apply sees that it has.
		if p.file, err = spec.Load(host.Describe(from.Host), specPath); err != nil {
			return nil, err
		}
		p.data = p.file.Text()
	}
	for _, e := range p.entries {
		if e.RunsLauncher() {
			p.Sandboxed = append(p.Sandboxed, e.Name)
			continue
		}
		s, err := Convert(e, from)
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

// maxSpec is the largest spec that the launcher reads.
const maxSpec = 1 << 20

// name gives s the first name that is free, or that already means the same server.
func (p *Plan) name(s Server) (Server, error) {
	base := cmp.Or(strings.Trim(fmt.Sprintf("%.40s", state.Slug(s.Entry)), "._-"), "server")
	first := base
	if spec.ValidName(s.Entry) {
		first = s.Entry
	}
	clash := ""
	for attempt := 0; ; attempt++ {
		name := first
		if attempt > 0 {
			name = strings.TrimSuffix(fmt.Sprintf("%s-%s-%d", base, p.Client.Name, attempt), "-1")
		}
		named := s.named(name)
		parsed, err := p.parse(named)
		if err != nil {
			return s, err
		}
		old, present := p.file.Server(name)
		switch {
		case present && !sameServer(old, parsed):
			clash = cmp.Or(clash, "the spec already has a different server called "+name)
		case !present && slices.Contains(bundled.ServerNames(), name):
			clash = cmp.Or(clash, name+" is a bundled server, which a server of that name would hide")
		case slices.ContainsFunc(p.Servers, func(other Server) bool { return strings.EqualFold(other.Name, name) }):
			clash = cmp.Or(clash, "another entry is imported as "+name)
		case named.otherSecrets():
			clash = cmp.Or(clash, "a server called "+name+" has other secrets")
		default:
			if named.present = present; clash != "" {
				named.Notes = append([]string{fmt.Sprintf("it is called %s in the spec: %s", name, clash)}, named.Notes...)
			}
			return named, nil
		}
	}
}

// named returns s with a name, and the files of its secrets, which depend on it.
func (s Server) named(name string) Server {
	s.Name, s.Grants.Secrets = name, slices.Clone(s.Grants.Secrets)
	for _, key := range slices.Sorted(maps.Keys(s.secrets)) {
		s.Grants.Secrets = append(s.Grants.Secrets, key+"=file:"+s.secretFile(key))
	}
	return s
}

func (s Server) secretFile(key string) string {
	return filepath.Join(state.ConfigDir(), "secrets", s.Name, key)
}

// otherSecrets reports whether writing s's secrets would replace different ones.
func (s Server) otherSecrets() bool {
	for key, value := range s.secrets {
		if old, err := os.ReadFile(s.secretFile(key)); err == nil && strings.TrimRight(string(old), "\r\n") != strings.TrimRight(value, "\n") {
			return true
		}
	}
	return false
}

// parse returns s as the launcher will read it from the spec.
func (p *Plan) parse(s Server) (spec.Server, error) {
	servers, err := spec.Parse(p.Spec, []byte(proposal([]Server{s})))
	if err != nil || len(servers) != 1 || !slices.Equal(servers[0].Args, s.Args) || !slices.Equal(servers[0].Grants.Flags(), s.Grants.Flags()) {
		return spec.Server{}, errors.New("a spec cannot hold its settings as they are")
	}
	return servers[0], nil
}

func proposal(servers []Server) string {
	return "version: 1\nservers:\n" + strings.Join(block(servers, "  "), "\n") + "\n"
}

func sameServer(a, b spec.Server) bool {
	return a.Name == b.Name && a.Source == b.Source && a.Exec == b.Exec &&
		slices.Equal(a.Args, b.Args) && slices.Equal(a.Grants.Flags(), b.Grants.Flags())
}

// merged returns the spec's text with the new servers in it, having checked
// that it then holds the old servers and the new ones, and nothing else.
func (p *Plan) merged() ([]byte, error) {
	added := slices.DeleteFunc(slices.Clone(p.Servers), func(s Server) bool { return s.present })
	if len(added) == 0 {
		return p.data, nil
	}
	system := filepath.Join(state.SystemConfigDir, filepath.Base(p.Spec))
	switch {
	case atomicfile.InNixStore(p.Spec):
		return nil, errors.New("it leads into the Nix store; add the servers to your Nix configuration, or name another spec with -f")
	case p.file == nil && p.Spec == spec.DefaultPath() && exists(system):
		return nil, fmt.Errorf("creating it would hide the servers of %s; name another spec with -f", system)
	}
	old, err := safetext.Decode(p.data)
	if err != nil {
		return nil, err
	}
	text, err := merge(string(old), added)
	if err != nil {
		return nil, err
	}
	if bytes.Contains(p.data, []byte("\r\n")) {
		text = strings.ReplaceAll(text, "\n", "\r\n")
	}
	if bytes.HasPrefix(p.data, []byte("\ufeff")) {
		text = "\ufeff" + text
	}
	if len(text) > maxSpec {
		return nil, fmt.Errorf("it would be over %d KiB; name another spec with -f", maxSpec>>10)
	}

	var want []spec.Server
	if p.file != nil {
		want = slices.Clone(p.file.Servers)
	}
	for _, s := range added {
		parsed, _ := p.parse(s) // name has checked it
		want = append(want, parsed)
	}
	got, err := spec.Parse(p.Spec, []byte(text))
	byName := func(a, b spec.Server) int { return strings.Compare(a.Name, b.Name) }
	slices.SortFunc(got, byName)
	slices.SortFunc(want, byName)
	if err != nil || !slices.EqualFunc(got, want, sameServer) {
		return nil, errLayout
	}
	return []byte(text), nil
}
