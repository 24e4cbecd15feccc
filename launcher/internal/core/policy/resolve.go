package policy

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
)

// Request is all that decides a policy.
type Request struct {
	Labels  map[string]string // the image's
	Bundled bool              // the labels may widen the default
	// ServerLabels are those of a bundled server that has the image as its base.
	ServerLabels map[string]string
	ProjectDir   string // the folder that the client works in, if that is known
	Code         string // what a local server is part of, to show read-only at its own path
	URL          string // of a remote server
	Spec         Grants
	Flags        Grants
}

// Resolve applies the defaults, the labels, the profile, the spec and the flags,
// in that order. Notes are for the user: what was asked for and not given.
func Resolve(req Request) (p Policy, notes []string, err error) {
	r := &resolver{Policy: Strict(), workspaceMode: "rw"}
	if err := r.applyImages(req); err != nil {
		return p, nil, err
	}
	profile := Setting[string]{req.Flags.Profile, Flag}
	if profile.Value == "" {
		profile.set(req.Spec.Profile, Spec)
	}
	if profile.Value != "" {
		if err := r.applyProfile(profile.Value, profile.From); err != nil {
			return p, nil, &GrantError{profile.From, "profile", err}
		}
	}
	if err := r.addRemote(req.URL); err != nil {
		return p, nil, err
	}
	if err := r.applyGrants(req.Spec, Spec); err != nil {
		return p, nil, err
	}
	if err := r.applyGrants(req.Flags, Flag); err != nil {
		return p, nil, err
	}
	r.denyAliases()
	r.narrowToRemote()
	r.placeStandIns()
	// Its files count as memory that no kill frees, so a full /tmp must leave the guest room to say so.
	r.TmpSize.Value = min(r.TmpSize.Value, r.Memory.Value/2)
	if err := cmp.Or(r.addProject(req.ProjectDir), r.addCode(req.Code)); err != nil {
		return p, nil, err
	}
	for _, w := range r.ungranted {
		if !r.grants(w.flag) {
			note := fmt.Sprintf("the image asks for %s; grant it with %s", w.what, w.flag)
			if w.flag == "--profile dev" {
				note += ", which also opens the public network and .git"
			}
			r.notes = append(r.notes, note)
		}
	}
	return r.Policy, r.notes, nil
}

type resolver struct {
	Policy
	bundled       bool
	preset        Preset
	workspaceMode string // what a workspace given with no :ro or :rw gets
	ungranted     []labelRequest
	aliases       []string // of tools
	notes         []string
}

// A labelRequest is what a foreign image's label asks for beyond the default.
type labelRequest struct{ what, flag string }

// grants reports whether the policy already has the effect of flag.
func (r *resolver) grants(flag string) bool {
	return slices.ContainsFunc(r.Hosts, func(h Host) bool { return HostFlag(h.Grant) == flag }) ||
		slices.Contains([]string{
			"--network " + string(r.Network.Value),
			"--profile " + r.Profile.Value,
			"--memory " + FormatSize(r.Memory.Value),
			"--cpus " + strconv.FormatFloat(r.CPUs.Value, 'f', -1, 64),
			"--pids " + strconv.FormatInt(r.Pids.Value, 10),
		}, flag)
}

func (r *resolver) applyGrants(g Grants, from Source) error {
	var failed error
	each := func(flag string, values []string, apply func(string, Source) error) {
		for _, value := range values {
			if failed != nil {
				return
			}
			if err := apply(value, from); err != nil {
				failed = &GrantError{from, flag, err}
			}
		}
	}
	one := func(flag, value string, apply func(string, Source) error) {
		if value != "" {
			each(flag, []string{value}, apply)
		}
	}
	one("workspace", g.Workspace, r.addWorkspace)
	one("project", g.Project, r.grantProject)
	each("mount", g.Mounts, r.addMount)
	each("hide", g.Hide, r.addHide)
	one("network", g.Network, r.grantNetwork)
	each("allow-host", g.AllowHosts, r.addHost)
	each("env", g.Env, r.addVariable(parseEnv))
	each("secret", g.Secrets, r.addVariable(parseSecret))
	each("secret-for", g.SecretsFor, r.addStandIn)
	each("header", g.Headers, r.addHeader)
	each("allow-tool", g.AllowTools, r.addToolRule(true))
	each("deny-tool", g.DenyTools, r.addToolRule(false))
	one("memory", g.Memory, setter(&r.Memory, parseMemory))
	one("cpus", g.CPUs, setter(&r.CPUs, parseCPUs))
	one("pids", g.Pids, setter(&r.Pids, parsePids))
	one("user", g.User, setter(&r.User, parseUser))
	one("runtime", g.Runtime, setter(&r.Runtime, parseRuntime))
	one("program", g.Program, setter(&r.Program, parseProgram))
	one("idle", g.Idle, setter(&r.Idle, parseIdle))
	if failed != nil {
		return failed
	}

	if err := r.preset.forbidIf(r.preset.readOnly); err != nil && g.State {
		return &GrantError{from, "state", err}
	} else if err != nil && g.AllowGitWrite {
		return &GrantError{from, "allow-git-write", err}
	}
	if g.AllowGitWrite && r.Protect.Value == ProtectAll {
		r.Protect.set(ProtectAllButGit, from)
	}
	turnOn := func(s *Setting[bool], asked bool) {
		if asked {
			s.set(true, from)
		}
	}
	turnOn(&r.State, g.State)
	turnOn(&r.Undo, g.Undo)
	turnOn(&r.Lazy, g.Lazy || g.Idle != "")
	turnOn(&r.UnsafeMount, g.UnsafeMount)
	turnOn(&r.InstallScripts, g.InstallScripts)
	if g.CAFile != "" {
		r.CAFile.set(g.CAFile, from)
	}
	if g.Base != "" {
		r.Base.set(g.Base, from)
	}
	for _, name := range g.With {
		r.With = append(r.With, Setting[string]{name, from})
	}
	for _, file := range g.EnvFiles {
		r.EnvFiles = append(r.EnvFiles, Setting[string]{file, from})
	}
	return nil
}

func setter[T any](s *Setting[T], parse func(string) (T, error)) func(string, Source) error {
	return func(text string, from Source) error {
		value, err := parse(text)
		s.set(value, from)
		return err
	}
}

// setNetwork drops the earlier hosts unless the mode is Public, to which they add.
func (r *resolver) setNetwork(mode Network, from Source) {
	r.Network.set(mode, from)
	if mode != Public {
		r.Hosts = []Host{}
	}
}

func (r *resolver) grantNetwork(text string, from Source) error {
	mode, err := parseNetwork(text)
	if err != nil {
		return err
	}
	r.setNetwork(mode, from)
	return r.preset.forbidIf(r.preset.Network == None && mode != None)
}

func (r *resolver) addHost(text string, from Source) error {
	host, err := ParseHost(text, from)
	if err != nil {
		return err
	}
	if r.Network.Value == Bridge {
		return errors.New("the bridge network is not filtered, so a host list would mislead; " +
			"add --network none or --network public")
	}
	r.Hosts = append(r.Hosts, host)
	return r.preset.forbidIf(r.preset.Network == None)
}

func (r *resolver) addVariable(parse func(string) (Variable, error)) func(string, Source) error {
	return func(text string, from Source) error {
		v, err := parse(text)
		if err != nil {
			return err
		}
		v.From = from
		i := slices.IndexFunc(r.Variables, func(old Variable) bool { return old.Name == v.Name })
		switch {
		case i < 0:
			r.Variables = append(r.Variables, v)
		case r.Variables[i].From == from && r.Variables[i].Secret != v.Secret:
			return fmt.Errorf("%s is both a plain variable and a secret; keep one", v.Name)
		default:
			r.Variables[i] = v
		}
		return nil
	}
}
