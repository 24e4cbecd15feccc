package launch

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"sync"
	"time"

	mcpbox "github.com/lowcache/mcp-box"
	"github.com/lowcache/mcp-box/launcher/internal/backend/docker"
	"github.com/lowcache/mcp-box/launcher/internal/core/admit"
	"github.com/lowcache/mcp-box/launcher/internal/core/filter"
	"github.com/lowcache/mcp-box/launcher/internal/core/mask"
	"github.com/lowcache/mcp-box/launcher/internal/host"
	"github.com/lowcache/mcp-box/launcher/internal/session/lazy"
	"github.com/lowcache/mcp-box/launcher/internal/source"
	"github.com/lowcache/mcp-box/launcher/internal/state"
)

// engineGlance is how long the engine has to say which image it would run. After that, a record is taken on trust.
const engineGlance = 150 * time.Millisecond

// Standing is a server that can be started again and again. It implements lazy.Source.
//
// Its grants and secrets stay the same until the user approves a change to its entry. Each
// sandbox is admitted afresh, since the folders that those grants name may have changed.
type Standing struct {
	request  Request
	declared bool                  // by the spec
	scope    func() (Scope, error) // with the spec that was last approved

	mu     sync.Mutex
	target *Target // nil until its secrets are read
	values []admit.Value
}

// Stand reads the secrets, and so finds what would stop every start.
func (t *Target) Stand(ctx context.Context) (*Standing, error) {
	scope, seen, unknown := t.Scope, t.Spec.StampWhenRead(), error(nil)
	s := &Standing{request: t.Request, declared: t.Entry.Name != ""}
	s.scope = func() (Scope, error) {
		if s.declared && t.Spec.Stamp() != seen {
			seen = t.Spec.Stamp()
			// No copy is kept of a trusted spec, so what it said before it broke is not known.
			scope, unknown = scope.Reopen()
			if !scope.Spec.Trusted() {
				unknown = nil
			}
		}
		return scope, unknown
	}
	return s, s.adopt(ctx, t)
}

func (s *Standing) adopt(ctx context.Context, t *Target) (err error) {
	if err := t.Spec.Approved(); err != nil { // before a secret's command runs
		return err
	}
	if s.target == nil || s.target.Entered(t.Server) != t.Entered(t.Server) {
		s.target = nil
		if s.values, err = t.draft.ReadValues(ctx); err != nil {
			return err
		}
	}
	s.target = t
	return nil
}

// check looks at the spec and the folders as they are now.
func (s *Standing) check(ctx context.Context) (*Target, []admit.Value, error) {
	scope, err := s.scope()
	if err != nil {
		return nil, nil, err
	} else if _, present := scope.Spec.Server(s.request.Server); s.declared && !present {
		return nil, nil, fmt.Errorf("%s no longer has a server called %s; add it again, or take it out of the client",
			scope.Spec.Path, s.request.Server)
	}
	scope.Machine = host.Describe(scope.Host)
	t, err := scope.Target(s.request)
	if err == nil {
		err = s.adopt(ctx, t)
	}
	return t, s.values, err
}

// latest is check, unless the spec is the one that was last checked.
func (s *Standing) latest(ctx context.Context) (*Target, []admit.Value, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if scope, err := s.scope(); err != nil || s.target == nil || s.target.Spec != scope.Spec {
		return s.check(ctx)
	}
	return s.target, s.values, nil
}

// Shelf implements lazy.Source. Whatever is wrong with the server is left for Admit to say.
func (s *Standing) Shelf(ctx context.Context) lazy.Shelf {
	t, values, err := s.latest(ctx)
	if err != nil {
		return lazy.Shelf{}
	}
	if t.InCluster() { // whose registry is not worth a wait
		return t.shelf(ctx, nil, values)
	}
	ctx, cancel := context.WithTimeout(ctx, engineGlance)
	defer cancel()
	if e, err := docker.Dial(ctx, t.Host); err == nil {
		defer e.Close()
		return t.shelf(ctx, e, values)
	}
	return t.shelf(ctx, nil, values)
}

// Admit implements lazy.Source.
func (s *Standing) Admit(ctx context.Context) (lazy.Admitted, error) {
	s.mu.Lock()
	t, values, err := s.check(ctx)
	s.mu.Unlock()
	if err != nil {
		return lazy.Admitted{}, err
	}
	p, err := t.prepare(ctx, values)
	if err != nil {
		return lazy.Admitted{}, err
	}
	return lazy.Admitted{Config: p.Config, Shelf: t.shelf(ctx, p.connection.engine, values), Release: p.Close}, nil
}

// shelf says where the server's answers are recorded. e is nil if no engine answers.
func (t *Target) shelf(ctx context.Context, e source.Engine, values []admit.Value) lazy.Shelf {
	words, isCommand := t.words()
	masker, plain, secrets := &mask.Masker{}, []admit.Value{}, ""
	for _, v := range values {
		if v.Secret {
			masker.Add(v.Name, v.Text)
			secrets = state.Hash(secrets, v.Name, v.Text)
		} else {
			plain = append(plain, v)
		}
	}
	if t.Policy.Remote.URL != "" { // whose tools may depend on who asks
		secrets = state.Hash(secrets, fmt.Sprint(t.Policy.Headers), t.Account(nil).ID())
	}
	// Two bytes of a hash show that a secret has changed, and are too few to confirm a guess at it.
	chosen, _ := json.Marshal([]any{
		mcpbox.Version(), t.Source.String(), words, isCommand, t.Policy, plain, fmt.Sprintf("%.4s", secrets),
		t.Pin, t.asked.Tools, t.asked.StateHome, t.asked.Code,
	})
	shelf := lazy.Shelf{
		Key: state.Hash(string(chosen))[:32], Files: t.fileStamp(),
		Screen: filter.Screen(t.Policy.Tools, t.asked.Tools, masker), Mask: masker,
	}
	if e == nil {
		return shelf
	}
	found, err := t.Find(ctx, e)
	if ctx.Err() == nil {
		shelf.Image = state.Hash(found.Image.ID, found.ServerImage, found.Version, stamp(found.Tree),
			fmt.Sprint(err == nil))
	}
	return shelf
}

// Reopen returns the scope with the spec that the user last approved, and why that is not the one on disk, if it is not.
func (s Scope) Reopen() (next Scope, why error) {
	next = s
	next.Machine = host.Describe(s.Host)
	if why = next.load(s.Spec.Path); why == nil {
		why = next.Spec.Approved()
	}
	if why == nil {
		return next, nil
	}
	// A sandbox that can write the file must not be able to hold off a revocation by spoiling it.
	if err := next.use(cmp.Or(s.Spec.LastApproved(), s.Spec)); err != nil {
		return s, why
	}
	return next, why
}

// Entered stands for all that the spec and its lock say of a server, but for the hosts, which a running sandbox follows.
func (s Scope) Entered(name string) string {
	entry, _ := s.Spec.Server(name)
	entry.Grants.AllowHosts = nil
	parts := []any{fmt.Sprint(entry.Source), entry.Args, entry.Exec, entry.Grants}
	if s.Lock != nil {
		parts = append(parts, s.Lock.Servers[name])
	}
	text, _ := json.Marshal(parts)
	return state.Hash(string(text))
}
