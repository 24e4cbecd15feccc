package launch

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/lowcache/mcp-box/launcher/internal/logs"
	"github.com/lowcache/mcp-box/launcher/internal/session"
	"github.com/lowcache/mcp-box/launcher/internal/session/hub"
	"github.com/lowcache/mcp-box/launcher/internal/session/lazy"
	"github.com/lowcache/mcp-box/launcher/internal/state"
	"github.com/lowcache/mcp-box/launcher/internal/ui"
)

// rosterInterval is how soon an approved change to the spec applies.
const rosterInterval = 500 * time.Millisecond

// Offer is what serve makes of a spec.
type Offer struct {
	Names      []string // empty for all of its servers
	ProjectDir string
	Idle       time.Duration // for the servers that set none; 0 for no limit
	// MaxSandboxes bounds those of each token. It is 0 if there is just one client, which has none.
	MaxSandboxes int
}

// A Roster gives clients the servers of a spec, as it was last approved.
type Roster struct {
	Offer

	logins map[string]string // as reopen last saw them

	mu      sync.Mutex
	scope   Scope // which only reopen changes
	clients map[*session.Client]func(names, changed []string)

	shared    sync.Mutex
	standings map[Bearer]*Standing
	slots     map[string]*lazy.Slots // by token
}

// A Bearer is a token's name and a server. An empty server is all of them.
type Bearer struct{ Token, Server string }

// Roster follows the spec until ctx ends.
func (s Scope) Roster(ctx context.Context, offer Offer) (*Roster, error) {
	for _, name := range offer.Names {
		if _, present := s.Spec.Server(name); !present {
			return nil, ui.Usagef("%s has no server called %q; %smcp-box list shows them",
				s.Spec.Path, name, ui.DidYouMean(name, s.Spec.Names()))
		}
	}
	r := &Roster{
		Offer: offer, scope: s, standings: map[Bearer]*Standing{}, slots: map[string]*lazy.Slots{},
		clients: map[*session.Client]func(names, changed []string){},
	}
	if err := s.Spec.Approved(); err != nil {
		return nil, err
	}
	r.logins = s.logins()
	go func() {
		for seen, tick := "", time.Tick(rosterInterval); ctx.Err() == nil; <-tick {
			if now := r.scope.Spec.Stamp() + stamp(state.Path(state.Logins)); now != seen {
				seen = now
				r.reopen()
			}
		}
	}()
	return r, nil
}

func (r *Roster) names(s Scope) []string {
	return slices.DeleteFunc(s.Spec.Names(),
		func(name string) bool { return len(r.Names) > 0 && !slices.Contains(r.Names, name) })
}

func (r *Roster) current() (Scope, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.scope, nil
}

// Has reports whether a server is on offer.
func (r *Roster) Has(server string) bool {
	scope, _ := r.current()
	return slices.Contains(r.names(scope), server)
}

func (r *Roster) reopen() {
	next, err := r.scope.Reopen()
	if err != nil {
		ui.Warnf("the servers stay as they were last approved: %v", err)
	}
	names := r.names(next)
	logins := next.logins()
	changed := slices.DeleteFunc(slices.Clone(names), func(name string) bool {
		return next.Entered(name) == r.scope.Entered(name) && logins[name] == r.logins[name]
	})
	r.logins = logins
	same := len(changed) == 0 && slices.Equal(names, r.names(r.scope))
	var updates sync.WaitGroup
	r.mu.Lock()
	r.scope = next
	if !same {
		for _, update := range r.clients {
			updates.Go(func() { update(names, changed) })
		}
	}
	r.mu.Unlock()
	// One client that does not read must not hold up the next change.
	session.Within(10*time.Second, session.Background(updates.Wait))
}

// start makes a server for one client. Its secrets are read once for all the clients of a token.
func (r *Roster) start(ctx context.Context, b Bearer, client session.Client) *lazy.Server {
	r.shared.Lock()
	defer r.shared.Unlock()
	if r.standings[b] == nil {
		r.standings[b] = &Standing{
			request: Request{Server: b.Server, ProjectDir: r.ProjectDir, Token: b.Token}, declared: true, scope: r.current,
		}
	}
	if r.slots[b.Token] == nil && r.MaxSandboxes > 0 {
		r.slots[b.Token] = lazy.NewSlots(r.MaxSandboxes)
	}
	return lazy.New(ctx, lazy.Config{
		Name: b.Server, Token: b.Token, Source: r.standings[b], Label: session.Label(logs.Who(b.Server, b.Token) + ": "),
		Idle: r.Idle, Slots: r.slots[b.Token],
	}, client)
}

// Serve returns the exit status once the client has left.
func (r *Roster) Serve(ctx context.Context, b Bearer, client session.Client) int {
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	r.mu.Lock()
	var serve func() int
	if b.Server == "" {
		h := hub.New(ctx, client, func(ctx context.Context, name string, client session.Client) hub.Server {
			return r.start(ctx, Bearer{b.Token, name}, client)
		}, r.names(r.scope))
		serve, r.clients[&client] = h.Serve, h.Update
	} else {
		s := r.start(ctx, b, client)
		serve, r.clients[&client] = s.Serve, func(names, changed []string) {
			if !slices.Contains(names, b.Server) {
				stop(session.Retired("it was taken out of the spec"))
			} else if slices.Contains(changed, b.Server) {
				s.Refresh()
			}
		}
	}
	r.mu.Unlock()
	defer func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		delete(r.clients, &client)
	}()
	return serve()
}
