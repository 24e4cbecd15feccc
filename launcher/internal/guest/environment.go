//go:build linux

package guest

import (
	_ "embed"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/lowcache/mcp-box/launcher/internal/core/wire"
)

// The bundled images link /etc/passwd and /etc/group into accountsDir.
const accountsDir = "/run/mcp-box"

// prepare makes our environment the command's, and writes the files that differ for each sandbox.
func prepare(start wire.Start) error {
	for _, entry := range start.Env {
		name, value, _ := strings.Cut(entry, "=")
		project := os.Getenv("MCP_BOX_PROJECT")
		if project == "" && strings.Contains(value, placeholder+"project}") {
			return fmt.Errorf("%s has %sproject}, which has no value; grant it with --project", name, placeholder)
		}
		value = strings.ReplaceAll(value, placeholder+"project}", project)
		if err := os.Setenv(name, value); err != nil {
			return fmt.Errorf("setting %s: %w", name, err)
		}
	}
	if start.TrustGit {
		trustRepositories()
	}
	writeAccounts()
	linkWorkspace(start.Links)
	return trust(start.CA)
}

// trustRepositories adds a setting to those that git takes from the environment.
func trustRepositories() {
	n, _ := strconv.Atoi(os.Getenv("GIT_CONFIG_COUNT"))
	_ = os.Setenv(fmt.Sprint("GIT_CONFIG_KEY_", n), "safe.directory")
	_ = os.Setenv(fmt.Sprint("GIT_CONFIG_VALUE_", n), "*")
	_ = os.Setenv("GIT_CONFIG_COUNT", fmt.Sprint(n+1))
}

// placeholder starts ${mcp-box:NAME}, which stands for a variable, and ${mcp-box:project}.
const placeholder = "${mcp-box:"

// fillIn replaces the placeholders in a command, so that a secret is in no spec, log or record of the engine's.
func fillIn(command []string) error {
	for i, word := range command {
		pieces := strings.Split(word, placeholder)
		for n, piece := range pieces[1:] {
			name, rest, closed := strings.Cut(piece, "}")
			variable, fix := name, "--secret or --env"
			if name == "project" {
				variable, fix = "MCP_BOX_PROJECT", "--project"
			}
			value, set := os.LookupEnv(variable)
			if !set || !closed {
				return fmt.Errorf("an argument has %s%.100s}, which has no value; grant it with %s", placeholder, name, fix)
			}
			pieces[n+1] = value + rest
		}
		command[i] = strings.Join(pieces, "")
	}
	return nil
}

// linkWorkspace lets the host's paths of the workspace lead to it. The folders on the way are
// closed, since what is written there would be lost. It fails where a mount lies below one of them.
func linkWorkspace(links []string) {
	for _, link := range links {
		_ = os.MkdirAll(filepath.Dir(link), 0o755)
		_ = os.Symlink("/workspace", link)
	}
	for _, link := range links {
		for dir := filepath.Dir(link); dir != "/" && dir != "/tmp" && dir != "/var/tmp"; dir = filepath.Dir(dir) {
			_ = os.Chmod(dir, 0o555)
		}
	}
}

// writeAccounts gives our UID a name. It fails where Podman has done that already.
func writeAccounts() {
	uid, gid := os.Getuid(), os.Getgid()
	passwd := fmt.Sprintf("root:x:0:0::%s:/bin/sh\n", os.Getenv("HOME"))
	if uid != 0 {
		passwd = fmt.Sprintf("root:x:0:0::/:/bin/sh\nsandbox:x:%d:%d::%s:/bin/sh\n", uid, gid, os.Getenv("HOME"))
	}
	group := "root:x:0:\n"
	if gid != 0 {
		group += fmt.Sprintf("sandbox:x:%d:\n", gid)
	}
	_ = os.Mkdir(accountsDir, 0o755)
	_ = os.WriteFile(accountsDir+"/passwd", []byte(passwd), 0o644)
	_ = os.WriteFile(accountsDir+"/group", []byte(group), 0o644)
}

//go:embed sitecustomize.py
var certifiHook []byte

// trust adds certificates to the image's own, for each common TLS library.
func trust(certificates []byte) error {
	if len(certificates) == 0 {
		return nil
	}
	var bundle []byte
	for _, path := range []string{os.Getenv("SSL_CERT_FILE"), "/etc/ssl/certs/ca-certificates.crt",
		"/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/cert.pem"} {
		if own, err := os.ReadFile(path); err == nil {
			bundle = append(own, '\n')
			break
		}
	}
	const path = "/run/mcp-box-ca.crt"
	err := os.WriteFile(path, append(bundle, certificates...), 0o644)
	for _, name := range []string{"SSL_CERT_FILE", "NIX_SSL_CERT_FILE", "CURL_CA_BUNDLE", "GIT_SSL_CAINFO",
		"NODE_EXTRA_CA_CERTS", "REQUESTS_CA_BUNDLE", "AWS_CA_BUNDLE", "PIP_CERT", "DENO_CERT", "CARGO_HTTP_CAINFO"} {
		err = errors.Join(err, os.Setenv(name, path))
	}
	const hooks = "/run/mcp-box-python"
	return errors.Join(err, os.Mkdir(hooks, 0o755), os.WriteFile(hooks+"/sitecustomize.py", certifiHook, 0o644),
		os.Setenv("PYTHONPATH", strings.TrimSuffix(hooks+":"+os.Getenv("PYTHONPATH"), ":")))
}
