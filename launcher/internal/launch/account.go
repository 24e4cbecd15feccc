package launch

import (
	"os"
	"path/filepath"

	"github.com/kballard/go-shellquote"

	"github.com/lowcache/mcp-box/launcher/internal/core/policy"
	"github.com/lowcache/mcp-box/launcher/internal/login"
	"github.com/lowcache/mcp-box/launcher/internal/state"
)

// Account returns the user's login to a remote server. Like --state it belongs to one entry of one
// spec, and to one URL, so that no project's spec can borrow it. roots are those of --ca-file.
func (t *Target) Account(roots []byte) *login.Account {
	return login.Open(state.Hash(t.StateName(), t.Policy.Remote.URL), t.LoginCommand(), t.Policy, roots)
}

// AccountWithRoots is Account, for a server that has not been admitted.
func (t *Target) AccountWithRoots() (_ *login.Account, err error) {
	var roots []byte
	if err = t.Spec.Approved(); err == nil && t.Policy.CAFile.Value != "" {
		roots, err = t.Machine.Certificates(t.Policy.CAFile.Value)
	}
	return t.Account(roots), err
}

// LoginCommand is the line that logs the user in to the server.
func (t *Target) LoginCommand() string {
	if t.Entry.Name != "" {
		return "mcp-box login " + t.Server + t.Spec.Flag()
	}
	reach := policy.Grants{AllowHosts: t.Grants.AllowHosts, CAFile: t.Grants.CAFile}
	return shellquote.Join(append([]string{"mcp-box", "login", t.Server}, reach.Flags()...)...)
}

// hideLogins is for a sandbox that may mount the state folder. A cover needs the folder to be there before any login is.
func (t *Target) hideLogins() error {
	folder := state.Path(state.Logins)
	if err := os.MkdirAll(folder, 0o700); err != nil {
		return state.Unwritable(err)
	}
	folder, err := filepath.EvalSymlinks(folder)
	t.asked.Hidden = []string{folder}
	return err
}

// logins identifies the login of each of the spec's remote servers, whose tools may come and go with it.
func (s Scope) logins() map[string]string {
	ids := map[string]string{}
	for _, server := range s.Spec.Servers {
		if server.Source.Describe().URL == "" {
			continue
		} else if t, err := s.Lookup(Request{Server: server.Name}); err == nil {
			ids[server.Name] = t.Account(nil).ID()
		}
	}
	return ids
}
