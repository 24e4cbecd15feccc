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
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/docker/cli/cli/connhelper"
	"github.com/docker/docker/api/types"
	"github.com/docker/docker/api/types/versions"
	"github.com/docker/docker/client"

	"github.com/lowcache/mcp-box/launcher/internal/backend"
)

// Dial connects to the engine that hostFlag names, or else to the user's usual one.
func Dial(ctx context.Context, hostFlag string) (*Engine, error) {
	endpoints, err := Endpoints(hostFlag)
	if err != nil {
		return nil, err
	}
	return connectFirst(ctx, endpoints)
}

// DialAndSweep also clears up after dead launchers, and returns the sandboxes that remain.
func DialAndSweep(ctx context.Context, hostFlag string) (*Engine, []backend.Sandbox, error) {
	e, err := Dial(ctx, hostFlag)
	if err != nil {
		return nil, nil, err
	}
	running, err := e.Sweep(ctx)
	return e, running, err
}

// connectFirst returns the first of endpoints that answers.
func connectFirst(ctx context.Context, endpoints []Endpoint) (*Engine, error) {
	failure := errors.New("no Docker engine was found; " +
		"start Docker or Podman's socket, or name one with --host or DOCKER_HOST")
	if hasPodman() {
		failure = errors.New("no Docker engine was found, and Podman's socket is off; " + startPodman)
	}
	for _, endpoint := range endpoints {
		e := &Engine{Endpoint: endpoint}
		err := e.connect(ctx)
		if u, ok := errors.AsType[*url.Error](err); ok {
			err = u.Err
		}
		switch {
		case err == nil:
			return e, nil
		case errors.Is(err, fs.ErrPermission) && endpoint.Host == rootsPodman: // whose folder is closed, on or off
			if len(endpoints) == 1 {
				failure = fmt.Errorf("only root can use %s; name your own Podman's socket instead, and %s",
					endpoint.Host, startPodman)
			}
		case errors.Is(err, fs.ErrPermission):
			failure = fmt.Errorf("permission denied on the Docker engine's socket %s; "+
				"join the group that owns it (sudo usermod -aG docker $USER, then log in again), "+
				"or use a rootless engine", endpoint.Host)
			if hasPodman() {
				failure = fmt.Errorf("%w, such as your Podman: %s", failure, startPodman)
			}
		case len(endpoints) == 1:
			failure = fmt.Errorf("no Docker engine answers at %s (from %s): %w; "+
				"%s, or name another with --host", endpoint.Host, endpoint.How, err, howToStart(endpoint))
		}
	}
	return nil, failure
}

const (
	rootsPodman = "unix:///run/podman/podman.sock"
	startPodman = "turn it on with systemctl --user enable --now podman.socket"
)

// hasPodman also looks where a client's PATH may not.
func hasPodman() bool {
	return runtime.GOOS == "linux" && slices.ContainsFunc(
		[]string{"podman", "/usr/bin/podman", "/run/current-system/sw/bin/podman"}, func(name string) bool {
			_, err := exec.LookPath(name)
			return err == nil
		})
}

func howToStart(e Endpoint) string {
	if e.Host == "unix://"+RuntimeDir()+"/podman/podman.sock" {
		return startPodman
	}
	return "start it"
}

func (e *Engine) connect(ctx context.Context) error {
	transport := &http.Transport{MaxIdleConnsPerHost: 4, IdleConnTimeout: 10 * time.Second}
	e.transport, e.baseURL = transport, "http://engine"
	options := []client.Opt{client.WithHTTPClient(&http.Client{Transport: transport}),
		client.WithAPIVersionNegotiation()}
	helper, err := connhelper.GetConnectionHelper(e.Host)
	if err != nil {
		return err
	} else if helper != nil {
		options = append(options, client.WithHost(helper.Host), client.WithDialContext(helper.Dialer))
	} else {
		options = append(options, client.WithHost(e.Host))
	}
	if address, tcp := strings.CutPrefix(e.Host, "tcp://"); tcp {
		e.baseURL = "http://" + address
		if e.tlsDir != "" {
			e.baseURL = "https://" + address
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
	request, err := http.NewRequestWithContext(ctx, http.MethodHead, e.baseURL+"/_ping", nil)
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
