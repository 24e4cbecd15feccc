package main

import (
	"bufio"
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strings"

	"github.com/lowcache/mcp-box/launcher/internal/core/policy"
	"github.com/lowcache/mcp-box/launcher/internal/core/safetext"
	"github.com/lowcache/mcp-box/launcher/internal/launch"
	"github.com/lowcache/mcp-box/launcher/internal/login"
	"github.com/lowcache/mcp-box/launcher/internal/ui"
)

type accountFlags struct {
	Name string `arg:"" help:"A url: server's name in the spec, or url:URL."`
	specFlag
	AllowHost []string `sep:"none" placeholder:"HOST[:PORT]" help:"A private host that the login may reach, besides those of the spec."`
	CAFile    string   `name:"ca-file" placeholder:"FILE" help:"Also trust the certificates in this PEM file."`
	jsonFlag
}

// account opens a server's login. secrets are read as a server's own are.
func (f accountFlags) account(in *invocation, secrets ...string) (*launch.Target, *login.Account, error) {
	scope, err := f.open(in, f.Name)
	if err != nil {
		return nil, nil, err
	}
	scope.Lock = nil // which cannot list the server's tools before this
	grants := policy.Grants{AllowHosts: f.AllowHost, CAFile: f.CAFile, Secrets: secrets}
	t, err := scope.Target(launch.Request{Server: f.Name, Grants: grants})
	if err != nil {
		return nil, nil, err
	} else if t.Policy.Remote.URL == "" {
		return nil, nil, ui.Usagef("only a url: server has a login, and %s is not one; give it a token with --secret", t.Server)
	}
	account, err := t.AccountWithRoots()
	return t, account, err
}

type loginCmd struct {
	accountFlags
	ClientID     string   `name:"client-id" placeholder:"ID" help:"A client that you registered with the issuer, or the URL of its metadata document."`
	ClientSecret string   `placeholder:"SOURCE" help:"That client's secret, from env:VAR, file:PATH or cmd:COMMAND."`
	RedirectURI  string   `name:"redirect-uri" placeholder:"URL" help:"That client's redirect URI, such as http://localhost:8765/callback."`
	Scope        []string `sep:"none" placeholder:"SCOPES" help:"Ask for these scopes and those of the last login, and not for the server's own choice."`
	NoBrowser    bool     `help:"Only print the address to open."`
}

func (loginCmd) Help() string {
	return "The tokens stay in the state folder, and the gate adds one to each request. A running server needs no restart." +
		examples("login linear", "login github-remote --client-id ID --client-secret file:~/secret")
}

func (c *loginCmd) Run(in *invocation) error {
	const secretName = "client-secret"
	var secrets []string
	if c.ClientSecret != "" && c.ClientID == "" {
		return ui.Usagef("--client-secret belongs to a client; add --client-id")
	} else if c.ClientSecret != "" {
		if kind, _, _ := strings.Cut(c.ClientSecret, ":"); !slices.Contains([]string{"env", "file", "cmd"}, kind) {
			return ui.Usagef("--client-secret takes a source, since a command line is no place for a secret; " +
				"write env:VAR, file:PATH or cmd:COMMAND")
		}
		secrets = []string{secretName + "=" + c.ClientSecret}
	}
	t, account, err := c.account(in, secrets...)
	if err != nil {
		return err
	} else if t.Policy.HasAuthorization() {
		return ui.Usagef("%s has an Authorization header, which takes the place of a login; drop that first", t.Server)
	}
	read, err := t.ReadValues(in.ctx)
	if err != nil {
		return err
	}
	values := map[string]string{}
	for _, v := range read {
		values[v.Name] = v.Text
	}
	var roots []byte
	if c.CAFile != "" {
		roots, _ = t.Machine.Certificates(t.Policy.CAFile.Value) // account has checked it
	}
	result, err := account.Login(in.ctx, login.Request{
		Hosts: c.AllowHost, Roots: roots,
		URL:      policy.Fill(t.Policy.Remote.URL, func(key string) string { return values[key] }),
		ClientID: c.ClientID, ClientSecret: values[secretName], Redirect: c.RedirectURI,
		Scopes: strings.Fields(strings.Join(c.Scope, " ")), Show: c.show, Pasted: typedLines(),
	})
	if err != nil {
		return fmt.Errorf("cannot log in to %s: %w", t.Server, err)
	}
	ui.Infof("logged in to %s", t.Server)
	if !result.Refreshable {
		ui.Infof("its issuer gave no refresh token, so it will ask again when this one expires")
	}
	return c.report(map[string]any{
		"name": t.Server, "issuer": result.Issuer, "scopes": result.Scopes, "refreshable": result.Refreshable,
	})
}

func (c *loginCmd) show(address string) {
	fmt.Fprintf(os.Stderr, "Open this address to log in:\n\n  %s\n\n"+
		"If the browser is on another machine, paste the address that it ends at here.\n", safetext.Clean(address))
	opener := cmp.Or(os.Getenv("BROWSER"), map[string]string{"darwin": "open"}[runtime.GOOS])
	if opener == "" && os.Getenv("DISPLAY")+os.Getenv("WAYLAND_DISPLAY") != "" {
		opener = "xdg-open"
	}
	if opener == "" || c.NoBrowser {
		return
	}
	if err := exec.Command(opener, address).Start(); err != nil {
		ui.Warnf("no browser could be started: %v", err)
	}
}

func typedLines() <-chan string {
	typed := make(chan string)
	go func() {
		for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
			typed <- lines.Text()
		}
	}()
	return typed
}

type logoutCmd struct{ accountFlags }

func (logoutCmd) Help() string {
	return "It also asks the issuer to revoke them." + examples("logout linear")
}

func (c *logoutCmd) Run(in *invocation) error {
	t, account, err := c.account(in)
	if err != nil {
		return err
	}
	existed, notRevoked, err := account.Logout(in.ctx)
	if err != nil {
		return err
	}
	reportLogout(t.Server, existed, notRevoked)
	return c.report(map[string]any{"name": t.Server, "was_logged_in": existed, "revoked": existed && notRevoked == nil})
}

func reportLogout(name string, existed bool, notRevoked error) {
	switch {
	case !existed:
		ui.Infof("there was no login to %s", name)
	case notRevoked != nil:
		ui.Warnf("logged out of %s, but its tokens were not revoked: %v; end them in your account there", name, notRevoked)
	default:
		ui.Infof("logged out of %s", name)
	}
}
