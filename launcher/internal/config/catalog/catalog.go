// Package catalog knows what well-known servers need. It only proposes: add and
// import write its grants into a spec, where the user sees them.
package catalog

import (
	"bytes"
	"cmp"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"

	mcpbox "github.com/lowcache/mcp-box"
	"github.com/lowcache/mcp-box/launcher/internal/core/policy"
	"github.com/lowcache/mcp-box/launcher/internal/source"
	"github.com/lowcache/mcp-box/launcher/internal/source/kinds"
)

// An Entry is one file of catalog/; docs/catalog.md explains its keys.
type Entry struct {
	Name           string              `toml:"-" json:"name"`
	Description    string              `json:"description"`
	Server         string              `json:"server"`
	Also           []string            `json:"also,omitempty"`
	Base           string              `json:"base,omitempty"`
	Program        string              `json:"program,omitempty"`
	Args           []string            `json:"args,omitempty"`
	InstallScripts bool                `toml:"install-scripts" json:"install_scripts,omitempty"`
	Hosts          []string            `json:"hosts,omitempty"`
	Telemetry      []string            `json:"telemetry,omitempty"`
	Network        string              `json:"network,omitempty"`
	Project        string              `json:"project,omitempty"`
	State          bool                `json:"state,omitempty"`
	Env            map[string]string   `json:"env,omitempty"`
	Settings       map[string]Variable `json:"settings,omitempty"`
	Secrets        map[string]Variable `json:"secrets,omitempty"`
	Note           string              `json:"note,omitempty"`
	Read           string              `json:"read"`
	Tried          string              `json:"tried"`
}

// A Variable is one that the user gives a server.
type Variable struct {
	Required bool     `json:"required,omitempty"`
	About    string   `json:"about,omitempty"`
	Hosts    []string `json:"hosts,omitempty"` // where a secret is sent
	Sent     string   `json:"sent,omitempty"`  // and how
	// HostSetting is the variable whose URL takes the place of Hosts.
	HostSetting string `toml:"host-setting" json:"host_setting,omitempty"`
	Option      string `json:"option,omitempty"` // that gives it as an argument
}

// Names lists the entries.
func Names() (names []string) {
	files, _ := fs.ReadDir(mcpbox.Catalog, "catalog")
	for _, file := range files {
		names = append(names, strings.TrimSuffix(file.Name(), ".toml"))
	}
	slices.Sort(names)
	return names
}

func text(name string) []byte {
	data, _ := mcpbox.Catalog.ReadFile("catalog/" + name + ".toml")
	return data
}

// Named returns the entry with this name.
func Named(name string) (e Entry, found bool) {
	data := text(name)
	if data == nil {
		return e, false
	}
	if err := toml.NewDecoder(bytes.NewReader(data)).DisallowUnknownFields().Decode(&e); err != nil {
		panic(fmt.Sprintf("catalog/%s.toml is damaged: %v", name, err))
	}
	e.Name = name
	return e, true
}

// All returns every entry.
func All() (all []Entry) {
	for _, name := range Names() {
		e, _ := Named(name)
		all = append(all, e)
	}
	return all
}

// Of returns the entry for a server, in any version. Every start asks, so it parses only the files that may match.
func Of(s source.Source) (Entry, bool) {
	d := s.Describe()
	if d.Kind != "npm" && d.Kind != "pypi" && d.Kind != "image" {
		return Entry{}, false
	}
	lastWord := d.ShortName[strings.LastIndexAny(d.ShortName, "-_.")+1:]
	for _, name := range Names() {
		if !bytes.Contains(text(name), []byte(lastWord+`"`)) {
			continue
		}
		e, _ := Named(name)
		for _, word := range append(e.Also, e.Server) {
			if other, err := kinds.Parse(word); err == nil && other.Describe().Kind == d.Kind && other.Describe().Name == d.Name {
				return e, true
			}
		}
	}
	return Entry{}, false
}

// Propose adds what the entry needs to the grants that the user gave a server, which take precedence.
// Only its own package gets its base and program: an image brings all that it needs.
func (e Entry) Propose(s source.Source, g policy.Grants) policy.Grants {
	if own, unknown := kinds.Parse(e.Server); unknown == nil && s.Describe().Installed && s.Describe().Kind == own.Describe().Kind {
		g.Base, g.InstallScripts = cmp.Or(g.Base, e.Base), g.InstallScripts || e.InstallScripts
		if s.Describe().Name == own.Describe().Name {
			g.Program = cmp.Or(g.Program, e.Program)
		}
	}
	readOnly, offline := g.Profile == "readonly", g.Profile == "readonly" || g.Profile == "internet-off"
	if g.Network == "" && !offline {
		if len(g.AllowHosts) == 0 || e.Base == "browser" {
			g.Network = e.Network
		}
		g.AllowHosts = slices.Clone(g.AllowHosts)
		for _, host := range e.Hosts {
			if !policy.Covers(g.AllowHosts, host) {
				g.AllowHosts = append(g.AllowHosts, host)
			}
		}
	}
	if g.Project == "" && g.Workspace == "" && len(g.Mounts) == 0 && e.Project != "" {
		if g.Project = e.Project; readOnly {
			g.Project = "ro"
		}
	}
	g.State = g.State || e.State && !readOnly
	for _, key := range slices.Sorted(maps.Keys(e.Env)) {
		if !Sets(g, key) {
			g.Env = append(slices.Clip(g.Env), key+"="+e.Env[key])
		}
	}
	return g
}

// Sets reports whether the grants give a variable by name.
func Sets(g policy.Grants, key string) bool {
	return slices.ContainsFunc(slices.Concat(g.Env, g.Secrets), func(grant string) bool {
		return grant == key || strings.HasPrefix(grant, key+"=")
	})
}

// Arguments returns the entry's, for a server with these grants, with its placeholders as a spec spells them.
func (e Entry) Arguments(g policy.Grants) (args []string) {
	p, _, _ := policy.Resolve(policy.Request{Flags: g})
	for _, arg := range e.Args {
		if arg == "." && g.Project != "" {
			arg = "${project}"
		} else if arg == "." && len(p.Mounts) > 0 {
			arg = p.Mounts[0].Target
		}
		args = append(args, strings.ReplaceAll(arg, "${", "${mcp-box:"))
	}
	return args
}
