package policy

import (
	"fmt"
	"strings"
)

// A Preset is a profile: a named set of changes to the policy.
type Preset struct {
	Name    string  `json:"name"`
	Network Network `json:"network"`
	Summary string  `json:"summary"`

	readOnly bool       // no mount may be writable
	protect  Protection // replaces ProtectAll
	roomy    bool       // higher limits, and programs in /tmp run
}

// Profiles lists the profiles, strictest first.
func Profiles() []Preset {
	return []Preset{
		{Name: "readonly", Network: None, readOnly: true, Summary: "every mount is read-only"},
		{Name: "internet-off", Network: None, Summary: "no network, whatever the labels say"},
		{Name: "internet-on", Network: Public, Summary: "the web, without the LAN or the host"},
		{Name: "dev", Network: Public, protect: ProtectAllButGit, roomy: true,
			Summary: ".git is writable, programs in /tmp run, higher limits"},
		{Name: "trusted", Network: Bridge, protect: ProtectNothing, roomy: true,
			Summary: "as dev, with protected paths writable and an unfiltered network"},
	}
}

func (r *resolver) applyProfile(name string, from Source) error {
	var names []string
	for _, p := range Profiles() {
		names = append(names, p.Name)
		if p.Name != name {
			continue
		}
		r.preset = p
		r.Profile.set(name, from)
		r.setNetwork(p.Network, Profile)
		if p.protect != "" {
			r.Protect.set(p.protect, Profile)
		}
		if p.roomy {
			r.TmpExec.set(true, Profile)
			r.TmpSize.set(max(r.TmpSize.Value, GiB), Profile)
			r.Memory.set(max(r.Memory.Value, 4*GiB), Profile)
			r.CPUs.set(max(r.CPUs.Value, 4), Profile)
			r.Pids.set(max(r.Pids.Value, 2048), Profile)
		}
		return nil
	}
	return fmt.Errorf("there is no profile %q; use one of %s", name, strings.Join(names, ", "))
}

// forbidIf is the error for a grant that a restricting profile rules out.
func (p Preset) forbidIf(contradicts bool) error {
	if contradicts {
		return fmt.Errorf("this contradicts the profile %s; drop one of them", p.Name)
	}
	return nil
}
