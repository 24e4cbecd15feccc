//go:build kube

package e2e

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/tidwall/gjson"
)

// These tests run in the network of the cluster that scripts/cluster.sh makes, and so reach nothing else.
const clusterRegistry = "10.88.0.1:5000"

var (
	clusterDir = os.Getenv("MCP_BOX_TEST_CLUSTER")
	namespaces atomic.Int32
)

// A tenant is a box whose sandboxes are pods in a namespace of its own, which enforces the restricted level.
type tenant struct {
	*box
	namespace string
	onDocker  *box
}

func kubectl(t *testing.T, input string, args ...string) string {
	t.Helper()
	var stderr bytes.Buffer
	cmd := exec.Command("kubectl", args...)
	cmd.Stdin, cmd.Stderr = strings.NewReader(input), &stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("kubectl %q: %v: %s", args, err, &stderr)
	}
	return string(out)
}

func newTenant(t *testing.T) *tenant { t.Helper(); t.Parallel(); return serialTenant(t) }

func serialTenant(t *testing.T) *tenant {
	t.Helper()
	need(t, clusterDir != "", "a cluster: run make test-kube")
	k := &tenant{onDocker: serialBox(t), namespace: fmt.Sprint("test-", os.Getpid(), "-", namespaces.Add(1))}
	k.box = k.onDocker.with("DOCKER_HOST=kube:///"+k.namespace, "PATH="+clusterDir+"/bin", "MCP_BOX_REGISTRY="+clusterRegistry)
	k.write(k.home+"/.kube/config", k.read(clusterDir+"/kubeconfig"))
	k.apply(fmt.Sprintf(`{apiVersion: v1, kind: Namespace, metadata: {name: %s, labels: {pod-security.kubernetes.io/enforce: restricted}}}`, k.namespace))
	t.Cleanup(func() { kubectl(t, "", "delete", "namespace", k.namespace, "--wait=false") })
	eventually(t, time.Minute, "the service account", func() bool { return k.kubectl("get", "serviceaccounts", "-o", "name") != "" })
	return k
}

func (k *tenant) kubectl(args ...string) string {
	k.t.Helper()
	return kubectl(k.t, "", append([]string{"-n", k.namespace}, args...)...)
}

func (k *tenant) apply(manifest string) {
	k.t.Helper()
	kubectl(k.t, "---\n"+manifest, "-n", k.namespace, "apply", "-f", "-")
}

func (k *tenant) pods() []gjson.Result {
	k.t.Helper()
	return gjson.Get(k.kubectl("get", "pods", "-o", "json"), "items").Array()
}

func (k *tenant) pod() (pod gjson.Result) {
	k.t.Helper()
	eventually(k.t, time.Minute, "one running pod", func() bool {
		pods := k.pods()
		if len(pods) == 1 {
			pod = pods[0]
		}
		return len(pods) == 1 && pod.Get("status.phase").Str == "Running"
	})
	return pod
}

func (k *tenant) awaitNoPods(limit time.Duration) {
	k.t.Helper()
	eventually(k.t, limit, "no pod is left", func() bool { return len(k.pods()) == 0 })
}

// firewall runs iptables, which here has only the cluster's own network to act on.
func firewall(t *testing.T, args ...string) {
	t.Helper()
	if out, err := exec.Command("iptables", append([]string{"-w"}, args...)...).CombinedOutput(); err != nil {
		t.Fatalf("iptables %q: %v: %s", args, err, out)
	}
}

// rule puts one at the top of a chain, until remove is called or the test ends.
func rule(t *testing.T, words string) (remove func()) {
	firewall(t, append([]string{"-I"}, strings.Fields(words)...)...)
	remove = sync.OnceFunc(func() { firewall(t, append([]string{"-D"}, strings.Fields(words)...)...) })
	t.Cleanup(remove)
	return remove
}

// pushedFixture puts the fixture in the cluster's registry, and returns its SERVER word.
func pushedFixture(t *testing.T, tag string, config object) string {
	t.Helper()
	ref := clusterRegistry + "/fixture:" + tag
	archive := fixtureArchive(t, "unused:tag", config)
	image, err := tarball.Image(func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(archive)), nil }, nil)
	must(t, err)
	parsed, err := name.NewTag(ref)
	must(t, err)
	must(t, remote.Write(parsed, image, remote.WithContext(context.Background())))
	return "image:" + ref
}
