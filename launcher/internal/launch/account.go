package launch

import (
	"os"
	"path/filepath"

	"github.com/kballard/go-shellquote"

	"github.com/lowcache/mcp-box/launcher/internal/login"
	"github.com/lowcache/mcp-box/launcher/internal/state"
)

// Account returns the user's login to a remote server. Like --state it belongs to one entry of one
// spec, and to one URL, so that no project's spec can borrow it. roots are those of --ca-file.
func (t *Target) Account(roots []byte) *login.Account {
	return login.Open(state.Hash(t.StateName(), t.Policy.Remote.URL), t.LoginCommand(), t.Policy, roots)
}

// LoginCommand is the line that logs the user in to the server.
func (t *Target) LoginCommand() string {
	if t.Entry.Name != "" {
		return "mcp-box login " + t.Server + t.Spec.Flag()
	}
	return shellquote.Join("mcp-box", "login", t.Server)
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
