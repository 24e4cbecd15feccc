package kube

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/lowcache/mcp-box/launcher/internal/state"
)

// A Cluster is one namespace of a cluster. A process has one for each address, for as long as it runs.
type Cluster struct {
	address   string
	Namespace string
	How       string // who the launcher is to the cluster
	Version   string

	api          *api
	launcher     string // labels this process's pods
	architecture string
	endpoints    []string // of the API server itself, as it says
	images       sync.Map // of knownImage, by reference

	mu   sync.Mutex
	pods int
}

var clusters = struct {
	sync.Mutex
	byAddress map[string]*Cluster
}{byAddress: map[string]*Cluster{}}

// sweepInterval is how soon a launcher that is running removes the pods that a dead one left.
const sweepInterval = 30 * time.Second

// Dial connects to the cluster that a kube:// address names.
func Dial(ctx context.Context, address string) (*Cluster, error) {
	clusters.Lock()
	defer clusters.Unlock()
	if c := clusters.byAddress[address]; c != nil {
		if conn, err := c.api.dial(ctx); err == nil { // or else kubectl has ended
			_ = conn.Close()
			return c, nil
		}
	}
	contextName, namespace, err := parse(address)
	if err != nil {
		return nil, err
	}
	c := &Cluster{address: address, launcher: state.NewID()}
	stop := func() {}
	if contextName == "" && isInside() {
		c.api, c.Namespace, err = asServiceAccount()
		c.How = "this pod's service account"
	} else {
		c.api, c.Namespace, stop, err = throughKubectl(ctx, contextName, c.launcher)
		c.How = "kubectl, with " + cmp.Or(contextName, "the current context")
	}
	if err != nil {
		return nil, err
	}
	c.Namespace = cmp.Or(namespace, c.Namespace, "default")
	if err := c.greet(ctx); err != nil {
		if stop(); hasCode(err, http.StatusUnauthorized) {
			return nil, fmt.Errorf("the cluster at %s does not know you: %w; log in to it again", address, err)
		}
		return nil, fmt.Errorf("no cluster answers at %s: %w; check it with kubectl version", address, err)
	}
	clusters.byAddress[address] = c
	go c.sweepWhileCurrent()
	return c, nil
}

func (c *Cluster) sweepWhileCurrent() {
	for wait := time.Second; ; wait = sweepInterval {
		time.Sleep(wait)
		clusters.Lock()
		current := clusters.byAddress[c.address] == c
		if clusters.Unlock(); !current {
			return
		}
		_, _ = c.Sweep(context.Background())
	}
}

func (c *Cluster) greet(ctx context.Context) error {
	var asked errgroup.Group
	asked.Go(func() error {
		version, err := c.api.get(ctx, "/version/")
		c.Version = version.Get("gitVersion").Str
		_, c.architecture, _ = strings.Cut(version.Get("platform").Str, "/")
		return err
	})
	asked.Go(func() error {
		found, err := c.api.get(ctx, "/api/")
		for _, address := range found.Get("serverAddressByClientCIDRs.#.serverAddress").Array() {
			c.endpoints = append(c.endpoints, address.Str)
		}
		return err
	})
	return asked.Wait()
}

const accountDir = "/var/run/secrets/kubernetes.io/serviceaccount"

// isInside prefers a kubeconfig, as kubectl does.
func isInside() bool {
	_, noConfig := os.Stat(filepath.Join(state.Home(), ".kube", "config"))
	return os.Getenv("KUBERNETES_SERVICE_HOST") != "" && os.Getenv("KUBECONFIG") == "" && noConfig != nil
}

func asServiceAccount() (a *api, namespace string, err error) {
	read := func(name string) string {
		text, _ := os.ReadFile(filepath.Join(accountDir, name))
		return strings.TrimSpace(string(text))
	}
	roots := x509.NewCertPool()
	if !roots.AppendCertsFromPEM([]byte(read("ca.crt"))) || read("token") == "" {
		return nil, "", fmt.Errorf("this pod has no service account's token in %s; set automountServiceAccountToken", accountDir)
	}
	dialer := tls.Dialer{Config: &tls.Config{RootCAs: roots, MinVersion: tls.VersionTLS12}}
	address := net.JoinHostPort(os.Getenv("KUBERNETES_SERVICE_HOST"), os.Getenv("KUBERNETES_SERVICE_PORT"))
	a = &api{
		dial:      func(ctx context.Context) (net.Conn, error) { return dialer.DialContext(ctx, "tcp", address) },
		token:     func() string { return read("token") }, // which the kubelet renews
		complaint: func() string { return "" }, hold: func(string, bool) {},
	}
	return a.ready(), read("namespace"), nil
}

// Address implements source.Engine.
func (c *Cluster) Address() string { return c.address }

// Close does nothing: the connection serves the whole process.
func (c *Cluster) Close() {}

func (c *Cluster) path(kind string) string { return "/api/v1/namespaces/" + c.Namespace + "/" + kind }

// count notes that a pod is about to be created, or has been deleted.
func (c *Cluster) count(change int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.pods += change
	c.api.hold(c.Namespace, c.pods > 0)
}
