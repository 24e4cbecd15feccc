package pypi

import (
	"cmp"
	"context"
	"embed"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"slices"

	"github.com/lowcache/mcp-box/launcher/internal/config/lock"
	"github.com/lowcache/mcp-box/launcher/internal/core/admit"
	"github.com/lowcache/mcp-box/launcher/internal/core/policy"
	"github.com/lowcache/mcp-box/launcher/internal/source"
	"github.com/lowcache/mcp-box/launcher/internal/source/bundled"
	"github.com/lowcache/mcp-box/launcher/internal/source/trees"
	"github.com/lowcache/mcp-box/launcher/internal/state"
	"github.com/lowcache/mcp-box/launcher/internal/ui"
)

//go:embed steps/*.py
var steps embed.FS

// An install makes one environment. Its steps, and what each has:
//
//	survey   the base; says what Python it has
//	declared the project, read-only; lists a script's dependencies
//	default  uv's default index, if that is in use; says where it keeps its files
//	install  the indexes and their credentials; unpacks wheels, and runs nothing of theirs
//	         or, to build: the network and no credentials, while relay has the credentials and no package
//	finish   the base; compiles bytecode
type install struct {
	Environment
	logName      string
	requirements []requirement
	pinned       lock.Tree // exactly this tree, if set
	policy       policy.Policy
	hidden       func() ([]string, error)
	base         admit.Program
	env          source.Env

	dir    string
	python admit.Image // ours, with uv
}

func (i *install) builds() bool { return i.policy.InstallScripts.Value }

func (i *install) lines() []string {
	lines := []string{}
	for _, r := range i.requirements {
		lines = append(lines, r.line)
	}
	return lines
}

// step returns a sandbox with no network and no files, in which a step gets input as its argument.
// -I and -S keep Python from running anything but the step.
func (i *install) step(name string, image admit.Image, input any) *source.Job {
	text, _ := steps.ReadFile("steps/" + name + ".py")
	return source.NewJob(i.logName, i.policy, image, "python3", "-I", "-S", "-c", string(text), canonical(input))
}

func (i *install) ask(ctx context.Context, job *source.Job, answer any) error {
	output, err := job.Run(ctx, i.env)
	if err != nil {
		return err
	}
	return json.Unmarshal([]byte(output), answer)
}

func (i *install) fill(ctx context.Context, dir string) (id string, err error) {
	i.dir = dir
	ui.Infof("installing %s, in a sandbox that reaches only your Python indexes", i.Title)
	s, err := loadSettings(i.env.Host)
	if err != nil {
		return "", err
	}
	target, err := i.survey(ctx, s)
	if err != nil {
		return "", err
	}
	request := map[string]any{"requirements": i.lines(), "pinned": i.pinned, "builds": i.builds(), "target": target}
	if err := trees.Write(dir, i.env.Host.Caller, map[string]any{"request.json": request}); err != nil {
		return "", err
	}
	if err := i.readDeclared(ctx, s); err != nil {
		return "", err
	}
	packages, err := i.installPackages(ctx, s)
	if err != nil {
		return "", err
	}
	m := manifest{}
	input := map[string]any{"main": "", "repository": ""}
	if i.main != nil {
		input["main"], input["repository"] = i.main.name, i.main.repository
	}
	if err := i.ask(ctx, i.step("finish", i.base.Image, input).Mount(dir, Dir, true), &m); err != nil {
		return "", fmt.Errorf("cannot set up the environment of %s on its base; try without --base: %w", i.Title, err)
	}
	m.Format, m.Packages = manifestFormat, packages
	if id = i.treeID(packages); i.pinned == nil && i.builds() {
		id = state.Hash(id, state.NewID()) // code that is not in the list may have run, so no lock may take this for it
	}
	return id, trees.Write(dir, i.env.Host.Caller, map[string]any{
		manifestFile: m, "request.json": nil, "declared.json": nil, "resolved.json": nil,
	})
}

// A target is a foreign base's Python, in the words of uv's options.
type target struct {
	Python   string `json:"python"`
	Platform string `json:"platform"`
}

// survey chooses the image to install in, and completes the settings. It returns nil if that image is the base.
func (i *install) survey(ctx context.Context, s *settings) (t *target, err error) {
	var found struct {
		target
		DefaultIndex string `json:"default_index"` // empty without uv
	}
	if err := i.ask(ctx, i.step("survey", i.base.Image, nil), &found); err != nil {
		return nil, fmt.Errorf("the base has no usable python3; choose another with --base: %w", err)
	}
	if i.builds() && found.DefaultIndex == "" {
		return nil, errors.New("the base has no uv, which --install-scripts builds with; use --base dev, or one with uv")
	}
	if !i.base.Bundled && !i.builds() {
		t = new(found.target)
	}
	if i.python, err = bundled.Python.InsteadOfForeign(ctx, i.env, i.base); err == nil && !i.base.Bundled {
		err = i.ask(ctx, i.step("survey", i.python, nil), &found) // a foreign image must not name a host to grant
	}
	if err != nil {
		return nil, err
	}
	if !s.useDefault(found.DefaultIndex) {
		return t, nil
	}
	usual, err := url.Parse(found.DefaultIndex)
	if err != nil {
		return nil, err
	}
	job := i.step("default", i.python, found.DefaultIndex)
	job.Flags.AllowHosts, job.CA = []string{source.Reach(usual, 0)}, s.certificates
	if err := i.ask(ctx, job, &s.fileHosts); err != nil {
		return nil, fmt.Errorf("cannot reach the default Python index; "+
			"check the network, or name another in uv's or pip's settings: %w", err)
	}
	return t, nil
}

// readDeclared turns a project's files into plain requirements. They may have been written
// by a sandbox, so this has no credentials, and what is hidden from the server is hidden from it.
func (i *install) readDeclared(ctx context.Context, s *settings) error {
	if i.Declared == "" {
		return nil
	}
	job := i.step("declared", i.python, map[string]any{"file": i.Declared, "workspace": i.Workspace, "indexes": s.known()})
	job.Code, job.Flags.UnsafeMount = i.Shown, i.policy.UnsafeMount.Value
	var err error
	if job.Hidden, err = i.hidden(); err != nil {
		return err
	}
	if _, err := job.Mount(i.dir, Dir, true).Run(ctx, i.env); err != nil {
		return fmt.Errorf("cannot read the dependencies in %s: %w", i.Declared, err)
	}
	return nil
}

func (i *install) installPackages(ctx context.Context, s *settings) (packages lock.Tree, err error) {
	a, err := s.access()
	if err != nil {
		return nil, err
	}
	if i.builds() {
		err = i.build(ctx, a)
	} else {
		_, err = i.withCredentials("install", a).Mount(i.dir, Dir, true).Run(ctx, i.env)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot install %s: %w", i.Title, err)
	}
	if packages = i.pinned; packages == nil {
		if err := trees.ReadJSON(i.dir, "resolved.json", &packages); err != nil || packages == nil {
			return nil, fmt.Errorf("the install of %s left no list of its packages; try again", i.Title)
		}
		packages[""] = i.asked()
	}
	return packages, cmp.Or(checkTree(packages, "the index"), trees.Write(i.dir, i.env.Host.Caller,
		map[string]any{".cache": nil}))
}

// withCredentials is a step in our own image that reaches the indexes. The hosts that
// the user granted by name are there for an index that keeps its files elsewhere.
func (i *install) withCredentials(step string, a access) *source.Job {
	job := i.step(step, i.python, a)
	job.Env, job.CA, job.Flags.AllowHosts = a.credentials, a.certificates, slices.Clone(a.hosts)
	for _, h := range i.policy.Hosts {
		if h.MayBePrivate() {
			job.Flags.AllowHosts = append(job.Flags.AllowHosts, h.Grant)
		}
	}
	return job
}

// build runs packages' code, so it gets an index that needs a login only by way of the relay:
// it leaves the name of a page or a file in one folder, and finds the answer in another.
func (i *install) build(ctx context.Context, a access) error {
	ui.Infof("building what has no wheel, in a sandbox with no credentials")
	job := i.step("install", i.base.Image, a).Mount(i.dir, Dir, true)
	job.CA, job.Flags.AllowHosts = a.certificates, slices.Clone(a.openHosts)
	for _, r := range i.requirements { // never a host that only a lock or a project's file names
		if u, err := url.Parse(r.repository); err == nil && u.Host != "" {
			job.Flags.AllowHosts = append(job.Flags.AllowHosts, source.Reach(u, 0))
		}
	}
	job.ShareNetwork(i.policy)
	if len(a.credentials) == 0 {
		_, err := job.Run(ctx, i.env)
		return err
	}
	asks, answers := i.dir+".asks", i.dir+".answers"
	if err := cmp.Or(trees.Write(asks, i.env.Host.Caller, nil), trees.Write(answers, i.env.Host.Caller, nil)); err != nil {
		return err
	}
	relay := i.withCredentials("relay", a).Mount(asks, "/opt/asks", false).Mount(answers, "/opt/answers", true)
	job.Mount(asks, "/opt/asks", true).Mount(answers, "/opt/answers", false)

	ctx, stop := context.WithCancelCause(ctx)
	relayed := make(chan struct{})
	go func() {
		defer close(relayed)
		_, err := relay.Run(ctx, i.env)
		stop(fmt.Errorf("the relay to your indexes ended: %w", err))
	}()
	_, err := job.Run(ctx, i.env)
	stop(nil)
	<-relayed
	return err
}
