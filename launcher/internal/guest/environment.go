//go:build linux

package guest

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/lowcache/mcp-box/launcher/internal/core/wire"
)

// The bundled images link /etc/passwd and /etc/group into accountsDir.
const accountsDir = "/run/mcp-box"

// prepare makes our environment the command's, and writes the files that differ for each sandbox.
func prepare(start wire.Start) error {
	for _, entry := range start.Env {
		name, value, _ := strings.Cut(entry, "=")
		if err := os.Setenv(name, value); err != nil {
			return fmt.Errorf("setting %s: %w", name, err)
		}
	}
	writeAccounts()
	return trust(start.CA)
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
		"NODE_EXTRA_CA_CERTS", "REQUESTS_CA_BUNDLE"} {
		err = errors.Join(err, os.Setenv(name, path))
	}
	return err
}
