// Package docker is the only package that talks to Docker or Podman. It speaks
// the Engine API itself, so the docker program is never needed.
package docker

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/docker/cli/cli/connhelper"
	"github.com/docker/docker/api/types"
	"github.com/docker/docker/api/types/versions"
	"github.com/docker/docker/client"
)

const (
	pingTimeout = 10 * time.Second
	oldestAPI   = "1.40" // the first with non-recursive binds
)

// Engine is a connection to one engine.
type Engine struct {
	Endpoint
	Podman bool
	api    *client.Client
}

// Connect returns the first of endpoints that answers.
func Connect(ctx context.Context, endpoints []Endpoint) (*Engine, error) {
	failure := errors.New("no Docker engine was found; start Docker or Podman's socket, or name one with --host or DOCKER_HOST")
	for _, endpoint := range endpoints {
		e := &Engine{Endpoint: endpoint}
		err := e.connect(ctx)
		if u, ok := errors.AsType[*url.Error](err); ok {
			err = u.Err
		}
		switch {
		case err == nil:
			return e, nil
		case errors.Is(err, fs.ErrPermission):
			failure = fmt.Errorf("permission denied on the Docker engine's socket %s; join the group that owns it (sudo usermod -aG docker $USER, then log in again), or use a rootless engine", endpoint.Host)
		case len(endpoints) == 1:
			failure = fmt.Errorf("no Docker engine answers at %s (from %s): %w; start it, or name another with --host", endpoint.Host, endpoint.How, err)
		}
	}
	return nil, failure
}

func (e *Engine) connect(ctx context.Context) error {
	transport, ping := &http.Transport{MaxIdleConnsPerHost: 4}, "http://engine/_ping"
	options := []client.Opt{client.WithHTTPClient(&http.Client{Transport: transport}), client.WithAPIVersionNegotiation()}
	helper, err := connhelper.GetConnectionHelper(e.Host)
	if err != nil {
		return err
	} else if helper != nil {
		options = append(options, client.WithHost(helper.Host), client.WithDialContext(helper.Dialer))
	} else {
		options = append(options, client.WithHost(e.Host))
	}
	if address, tcp := strings.CutPrefix(e.Host, "tcp://"); tcp {
		ping = "http://" + address + "/_ping"
		if e.tlsDir != "" {
			ping = "https://" + address + "/_ping"
			if transport.TLSClientConfig, err = e.tlsConfig(); err != nil {
				return err
			}
		}
	}
	if e.api, err = client.NewClientWithOpts(options...); err != nil {
		return err
	}

	// The client's own Ping hides the cause of a failure, and Podman's header.
	ctx, cancel := context.WithTimeout(ctx, pingTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodHead, ping, nil)
	if err != nil {
		return err
	}
	response, err := transport.RoundTrip(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	version := response.Header.Get("Api-Version")
	if versions.LessThan(version, oldestAPI) {
		return fmt.Errorf("its API version is %q, and %s is the oldest that works", version, oldestAPI)
	}
	e.Podman = response.Header.Get("Libpod-Api-Version") != ""
	e.api.NegotiateAPIVersionPing(types.Ping{APIVersion: version})
	return nil
}

func (e Endpoint) tlsConfig() (*tls.Config, error) {
	c := &tls.Config{MinVersion: tls.VersionTLS12, InsecureSkipVerify: e.skipVerify}
	if ca, err := os.ReadFile(filepath.Join(e.tlsDir, "ca.pem")); err == nil {
		c.RootCAs = x509.NewCertPool()
		c.RootCAs.AppendCertsFromPEM(ca)
	}
	pair, err := tls.LoadX509KeyPair(filepath.Join(e.tlsDir, "cert.pem"), filepath.Join(e.tlsDir, "key.pem"))
	if errors.Is(err, fs.ErrNotExist) {
		return c, nil
	}
	c.Certificates = []tls.Certificate{pair}
	return c, err
}

// Info is what an engine says of itself.
type Info struct {
	Version      string
	Rootless     bool
	Remapped     bool // userns-remap: files are not the caller's
	SELinux      bool
	Seccomp      bool
	Unenforced   []string // limits that it accepts and ignores
	Architecture string
}

// Info is slow on both engines; keep it off the path of a start.
func (e *Engine) Info(ctx context.Context) (Info, error) {
	raw, err := e.api.Info(ctx)
	has := func(option string) bool {
		return slices.ContainsFunc(raw.SecurityOptions, func(o string) bool {
			return strings.HasPrefix(o, "name="+option) && !strings.Contains(o, "unconfined")
		})
	}
	info := Info{
		Version: raw.ServerVersion, Architecture: raw.Architecture,
		Rootless: has("rootless"), Remapped: has("userns"), SELinux: has("selinux"), Seccomp: has("seccomp"),
	}
	// Podman reports false for limits that it does enforce, so it is judged by its cgroups.
	podman := !info.Rootless || raw.CgroupVersion == "2"
	for name, docker := range map[string]bool{"memory": raw.MemoryLimit, "swap": raw.SwapLimit, "pids": raw.PidsLimit, "cpus": raw.CPUCfsQuota} {
		if e.Podman && !podman || !e.Podman && !docker {
			info.Unenforced = append(info.Unenforced, name)
		}
	}
	slices.Sort(info.Unenforced)
	return info, err
}

// Rootless reports whether root in a container is the engine's own user. A
// socket that root owns answers that without asking.
func (e *Engine) Rootless(ctx context.Context) (bool, error) {
	if path, ok := e.Socket(); ok {
		if file, err := os.Stat(path); err == nil && file.Sys().(*syscall.Stat_t).Uid == 0 {
			return false, nil
		}
	}
	info, err := e.Info(ctx)
	return info.Rootless, err
}

// alive reports whether the engine still answers.
func (e *Engine) alive() bool {
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	_, err := e.api.Ping(ctx)
	return err == nil
}

// cause is the engine's own words, without the client's preamble.
func cause(err error) error {
	if err == nil || errors.Is(err, context.Canceled) {
		return err
	}
	return errors.New(strings.TrimPrefix(err.Error(), "Error response from daemon: "))
}
