package docker

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/docker/cli/cli/config"
	"github.com/docker/cli/cli/context/store"
)

// Endpoint is a place where an engine may be listening.
type Endpoint struct {
	Host string `json:"host"`
	How  string `json:"how"` // what named it

	tlsDir     string // holds ca.pem, cert.pem and key.pem; empty for no TLS
	skipVerify bool
}

// Address tells this engine from others.
func (e Endpoint) Address() string { return e.Host }

// Socket returns the endpoint's path if it is a Unix socket.
func (e Endpoint) Socket() (string, bool) { return strings.CutPrefix(e.Host, "unix://") }

// Endpoints returns where to look, in Docker's own order. Whatever the user
// named is the only candidate: falling back would run on the wrong engine.
func Endpoints(hostFlag string) ([]Endpoint, error) {
	if host := cmp.Or(hostFlag, os.Getenv("DOCKER_HOST")); host != "" {
		e := Endpoint{Host: host, How: "DOCKER_HOST"}
		if hostFlag != "" {
			e.How = "--host"
		}
		if strings.HasPrefix(host, "/") {
			e.Host = "unix://" + host
		}
		if os.Getenv("DOCKER_TLS_VERIFY") != "" && strings.HasPrefix(host, "tcp://") {
			e.tlsDir = cmp.Or(os.Getenv("DOCKER_CERT_PATH"), config.Dir())
		}
		return []Endpoint{e}, nil
	}
	name := os.Getenv("DOCKER_CONTEXT")
	if name == "" {
		file, err := config.Load(config.Dir())
		if err != nil {
			return nil, fmt.Errorf("reading Docker's settings: %w; mend that file, or pass --host", err)
		}
		name = file.CurrentContext
	}
	if name != "" && name != "default" {
		e, err := contextEndpoint(name)
		return []Endpoint{e}, err
	}
	return UsualSockets(), nil
}

func contextEndpoint(name string) (Endpoint, error) {
	type docker struct {
		Host          string
		SkipTLSVerify bool
	}
	contexts := store.New(config.ContextStoreDir(),
		store.NewConfig(nil, store.EndpointTypeGetter("docker", func() any { return &docker{} })))
	meta, err := contexts.GetMetadata(name)
	found, ok := meta.Endpoints["docker"].(docker)
	if err != nil || !ok {
		return Endpoint{}, fmt.Errorf("the Docker context %q is missing or unreadable; "+
			"choose another with docker context use, or pass --host", name)
	}
	e := Endpoint{Host: found.Host, How: "context " + name, skipVerify: found.SkipTLSVerify}
	dir := filepath.Join(contexts.GetStorageInfo(name).TLSPath, "docker")
	if _, err := os.Stat(dir); err == nil || e.skipVerify {
		e.tlsDir = dir
	}
	return e, nil
}

// RuntimeDir is $XDG_RUNTIME_DIR, or its usual value, since clients strip it.
func RuntimeDir() string {
	return cmp.Or(os.Getenv("XDG_RUNTIME_DIR"), fmt.Sprintf("/run/user/%d", os.Getuid()))
}

// UsualSockets lists where engines listen when no one says otherwise.
func UsualSockets() (usual []Endpoint) {
	home := filepath.Clean(cmp.Or(os.Getenv("HOME"), filepath.Dir(config.Dir())))
	for _, s := range [][2]string{
		{"Docker", "/var/run/docker.sock"},
		{"Docker Desktop", home + "/.docker/run/docker.sock"},
		{"Docker Desktop", home + "/.docker/desktop/docker.sock"},
		{"Colima", home + "/.colima/default/docker.sock"},
		{"Colima", home + "/.config/colima/default/docker.sock"},
		{"OrbStack", home + "/.orbstack/run/docker.sock"},
		{"Rancher Desktop", home + "/.rd/docker.sock"},
		{"rootless Docker", RuntimeDir() + "/docker.sock"},
		{"rootless Podman", RuntimeDir() + "/podman/podman.sock"},
		{"Podman", home + "/.local/share/containers/podman/machine/podman.sock"},
		{"Podman", "/run/podman/podman.sock"},
	} {
		usual = append(usual, Endpoint{Host: "unix://" + s[1], How: "the usual socket of " + s[0]})
	}
	return usual
}
