//go:build kube

package e2e

import (
	"encoding/base64"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/tidwall/gjson"
)

func TestKubeAPodHasTheFloorAndHoldsNoSecret(t *testing.T) {
	k := newTenant(t)
	const secret, marker = "a-secret-for-a-pod", "said-only-on-the-stream"
	k.kubectl("create", "service", "clusterip", "neighbour", "--tcp", "80")
	p := k.with("T="+secret).connect("run", "shell", "--secret", "T=env:T", "-e", "PLAIN=a-plain-value", "--memory", "200m", "--cpus", "0.5")
	sh := func(script string) string {
		return p.call("run_command", object{"command": script}).Get("result.content.0.text").Str
	}
	contains(t, sh(`echo $T $PLAIN `+marker+`; echo `+marker+` >&2; id -u; touch /tmp/a /workspace/a ~/a && echo written; ulimit -Hc`),
		"a-plain-value", "65532\nwritten\n0")
	equal(t, "the secret, unmasked", strings.Contains(sh("echo $T"), secret), false)
	equal(t, "service variables", regexp.MustCompile("KUBERNETES|NEIGHBOUR").FindString(sh("env")), "")
	refused := sh(`exec 2>&1; touch /a; ls /run/secrets /var/run/secrets; for f in /proc/1/fd/1 /dev/termination-log /.mcp-box-*/locked/file; do ` +
		`echo ` + marker + ` >$f && echo OPEN $f; done; chmod 700 /.mcp-box-*/locked && echo OPEN; cat /proc/[0-9]*/environ`)
	if contains(t, refused, "Read-only file system", "No such file"); regexp.MustCompile("OPEN|KUBERNETES").MatchString(refused) {
		t.Errorf("the server can write to the node: %s", refused)
	}

	pod := k.pod()
	for _, text := range []string{secret, "a-plain-value", "serviceaccount"} {
		equal(t, "the pod's having "+text, strings.Contains(pod.Get("spec").Raw, text), false)
	}
	id := k.run("ps", "--json").ok().json().Get("0.id").Str
	applied := k.run("inspect", id, "--json").ok().json().Get("applied")
	equal(t, "what was applied", applied.Get("[user,memory,cpus,read_only_root,cap_drop].@ugly").Raw, `["65532:65532",209715200,0.5,true,["ALL"]]`)
	equal(t, "the policy", gjson.Get(k.kubectl("get", "networkpolicy", "-o", "json"), "items.0.spec.policyTypes.@ugly").Raw, `["Ingress","Egress"]`)

	// A pod that does write its output shows that the search can find it.
	k.apply(fmt.Sprintf(`{apiVersion: v1, kind: Pod, metadata: {name: loud}, spec: {restartPolicy: Never,
  securityContext: {runAsNonRoot: true, runAsUser: 1, seccompProfile: {type: RuntimeDefault}},
  containers: [{name: c, image: %q, command: [echo, said-by-another-pod],
    securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}}]}}`, pod.Get("spec.containers.0.image").Str))
	eventually(t, time.Minute, "that pod's log", func() bool { return len(grep(clusterDir+"/pod-logs", "said-by-another-pod")) > 0 })
	k.kubectl("delete", "pod", "loud")
	logs, _ := filepath.Glob(clusterDir + "/pod-logs/" + k.namespace + "_mcp-box-*/*/*")
	parts, _ := filepath.Glob(clusterDir + "/*.log")
	equal(t, "the sandbox's logs", len(logs), 2)
	for _, log := range logs {
		equal(t, log, k.read(log), "")
	}
	for _, log := range parts {
		equal(t, "the stream in "+log, strings.Contains(k.read(log), marker), false)
	}

	k.run("stop", id).ok()
	equal(t, "pods after stop", len(k.pods()), 0)
	p.wait()
	contains(t, column(k.records("end"), "cause"), "the pod was deleted")
}

func TestKubeTheNetworkFailsClosed(t *testing.T) {
	k := serialTenant(t) // since it opens the firewall to all
	const reach = "curl -sk -m 2 https://10.96.0.1/version"
	k.sh(reach).exits(28)
	running := k.connect("run", "shell")

	closeAgain := rule(t, "PODS -j ACCEPT")
	k.sh("echo the command ran").fails(125, "can reach the cluster's API", "is not enforced")
	k.run("verify", "shell").exits(1, "can reach the cluster's API")
	running.wait()
	contains(t, running.stderr.String(), "came to reach the cluster's API")
	closeAgain()

	for _, address := range []string{"10.96.0.1", "10.88.0.1"} { // its service's, and its own
		closeAgain = rule(t, "PODS -m conntrack --ctorigdst "+address+" -j ACCEPT")
		k.sh("echo the command ran").fails(125, "API at "+address)
		closeAgain()
	}
	rule(t, "PODS -j REJECT")
	k.sh("echo the command ran").prints("the command ran")

	k.apply(`{apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, metadata: {name: open}, spec: {podSelector: {}, egress: [{ports: [{port: 53}]}]}}`)
	k.sh("true").fails(125, "the NetworkPolicy open would allow")
	k.run("doctor").exits(1, "the NetworkPolicy open would allow")
	k.kubectl("patch", "networkpolicy", "open", "--type=merge", "-p", `{"spec":{"podSelector":{"matchLabels":{"app":"other"}}}}`)
	k.sh("true").ok()
	k.awaitNoPods(30 * time.Second)
}

func TestKubeTheGateStandInsRulesAndTheLockHold(t *testing.T) {
	k := newTenant(t)
	port, certificate := secureWeb(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprint(w, r.Header.Get("Authorization") == "Bearer "+realToken)
	}))
	b, get := k.with("T="+realToken), `curl -sS -H "Authorization: Bearer $T" https://api.test/ && echo " ${#T}" && echo "$T" | base64`
	grants := []string{"--ca-file", k.write("ca.pem", certificate), "--secret", "T=env:T"}
	b.sh(get, grants...).exits(6, "--allow-host api.test")
	b.sh(get, append(grants, "--allow-host", "api.test:443=127.0.0.1:"+port, "--secret-for", "T=api.test")...).
		ok(fmt.Sprint("true ", len(realToken))).lacks(base64.StdEncoding.EncodeToString([]byte(realToken[:24])))
	equal(t, "the requests", column(k.records("request"), "host"), "api.test")

	far := web(t, streamable(farServer(""), false).ServeHTTP)
	k.run("call", "url:http://localhost:"+far, "greet", `{"who":"you"}`).prints("hello you")
	k.run("call", "sqlite", "read_query", `{"query":"SELECT 6*7"}`).ok("42")
	k.run("call", "filesystem", "list_allowed_directories").ok("/workspace")
	k.run("call", "fetch", "--allow-host", "localhost:"+far, "fetch", `{"url":"http://localhost:1/"}`).exits(1, "--allow-host localhost:1")

	server := pushedFixture(t, k.namespace, object{"Volumes": object{"/data": object{}}})
	k.write(k.home+"/.config/mcp-box/mcp-box.yaml", "version: 1\nservers: {f: {server: '"+server+"', deny-tools: [write_*]}}\n")
	k.run("lock").ok("wrote")
	contains(t, k.read(k.home+"/.config/mcp-box/mcp-box.lock"), "fixture@sha256:")
	pushedFixture(t, k.namespace, object{"Cmd": []string{"fail", "the tag has moved"}})
	p := k.connect("run", "f")
	equal(t, "the tools", strings.Contains(p.tools(), "write_a"), false)
	contains(t, p.call("write_a", nil).Raw, "not available")
	p.text("read_a", nil)
	contains(t, k.pod().Get("spec.containers.0.volumeMounts.#.mountPath").Raw, "/data")
	equal(t, "the status", p.close(), 0)
	k.run("tools", server).exits(125, "the tag has moved")
}

func TestKubeStreamsCarryAnythingAndCommandsEndAsOnDocker(t *testing.T) {
	k := newTenant(t)
	data := make([]byte, 20<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	equal(t, "20 MiB, there and back", k.feed(string(data), "run", "shell", "--", "cat").ok().stdout == string(data), true)
	k.sh("sleep 1000 & echo out; echo err >&2; exit 7").exits(7, "out", "err")
	k.sh("tail /dev/zero", "--memory", "64m").exits(137, "out of memory")
	k.sh("cat /dev/zero >/tmp/a; sleep 2").exits(0, "/tmp is full")
	k.sh("true", "--pids", "50").ok("cannot be limited")
	k.awaitNoPods(30 * time.Second)
}

func TestKubeAPodGoesWithItsKilledLauncher(t *testing.T) {
	k := newTenant(t)
	p := k.connect("run", "shell")
	k.pod()
	must(t, p.cmd.Process.Kill())
	k.awaitNoPods(30 * time.Second)

	// Also one that has yet to start.
	p = k.open("run", "shell", "--memory", "10t")
	eventually(t, time.Minute, "the pod", func() bool { return len(k.pods()) == 1 })
	must(t, p.cmd.Process.Kill())
	k.awaitNoPods(30 * time.Second)
}

// cutOff gives the tenant a way to the API through a relay, which cut silences without closing.
func (k *tenant) cutOff() (cut func(bool)) {
	var silent atomic.Bool
	carry := func(to, from net.Conn) {
		for buffer := make([]byte, 32<<10); ; {
			n, err := from.Read(buffer)
			if silent.Load() {
				return
			} else if _, _ = to.Write(buffer[:n]); err != nil {
				_ = to.Close()
				return
			}
		}
	}
	port := tcpServer(k.t, "10.88.0.1:0", func(conn *net.TCPConn) {
		if api, err := net.Dial("tcp", "10.88.0.1:6443"); err == nil {
			k.t.Cleanup(func() { _ = api.Close() })
			go carry(api, conn)
			carry(conn, api)
			<-k.t.Context().Done()
		}
	})
	k.write(k.home+"/.kube/config", strings.Replace(k.read(clusterDir+"/kubeconfig"), ":6443", ":"+port, 1))
	return silent.Store
}

func TestKubeAPodEndsWhenItsConnectionIsCut(t *testing.T) {
	k := newTenant(t)
	cut := k.cutOff()
	p := k.connect("run", "shell")
	time.Sleep(30 * time.Second) // a connection that is only idle lasts
	p.text("run_command", object{"command": "true"})
	cut(true)
	eventually(t, 45*time.Second, "the pod's end", func() bool { return k.pods()[0].Get("status.phase").Str == "Failed" })
	equal(t, "the status", p.wait(), 125)
	contains(t, p.stderr.String(), "the connection to the sandbox was lost")
	cut(false)
	k.run("ps").ok()
	k.awaitNoPods(30 * time.Second)
}

func TestKubeAPodThatCannotStartHasTheClustersReason(t *testing.T) {
	k := newTenant(t)
	k.sh("true", "--memory", "10t").fails(125, "cannot be scheduled", "Insufficient memory")
	k.run("tools", "image:"+clusterRegistry+"/absent:1").fails(125, "cannot be read there", "--push")
	// The launcher can read this registry, and the node cannot.
	registry, _ := url.Parse("http://" + clusterRegistry)
	hidden := web(t, func(w http.ResponseWriter, r *http.Request) {
		if strings.Contains(r.UserAgent(), "containerd") {
			http.Error(w, "not for nodes", http.StatusForbidden)
			return
		}
		httputil.NewSingleHostReverseProxy(registry).ServeHTTP(w, r)
	})
	server := strings.Replace(pushedFixture(t, k.namespace, nil), clusterRegistry, "localhost:"+hidden, 1)
	k.run("tools", server).fails(125, "the node cannot pull an image", "403")
	k.sh("true", "--runtime", "absent").fails(125, "the cluster refused", "RuntimeClass")
	k.sh("true", "--user", "0").fails(125, "does not run as root")
	k.awaitNoPods(30 * time.Second)
}

func TestKubeAnEvictedPodIsReplaced(t *testing.T) {
	k := newTenant(t)
	p := k.connect("run", "shell", "--lazy")
	p.sh("touch /tmp/first")
	name := k.pod().Get("metadata.name").Str
	p.post("tools/call", callParams("run_command", object{"command": "sleep 100"})...)
	eventually(t, time.Minute, "the call", func() bool { return len(k.records("call")) == 2 })
	kubectl(t, `{"apiVersion":"policy/v1","kind":"Eviction","metadata":{"name":"`+name+`"}}`,
		"create", "--raw", "/api/v1/namespaces/"+k.namespace+"/pods/"+name+"/eviction", "-f", "-")
	contains(t, gjson.Get(p.line(), "error.message").Str, "EvictionByEvictionAPI")
	contains(t, p.call("run_command", object{"command": "ls /tmp/first"}).Raw, "No such file", lostNote, "EvictionByEvictionAPI")
	p.close()
}

func TestKubeStateIsAClaim(t *testing.T) {
	k := newTenant(t)
	volume := clusterDir + "/volumes/" + k.namespace
	must(t, os.MkdirAll(volume, 0o755))
	k.apply(fmt.Sprintf(`{apiVersion: v1, kind: PersistentVolume, metadata: {name: %s}, spec: {capacity: {storage: 1Gi},
  accessModes: [ReadWriteOnce], local: {path: %q},
  nodeAffinity: {required: {nodeSelectorTerms: [{matchExpressions: [{key: kubernetes.io/os, operator: Exists}]}]}}}}`, k.namespace, volume))
	t.Cleanup(func() { kubectl(t, "", "delete", "pv", k.namespace, "--wait=false") })
	const count = "echo >>~/n; wc -l <~/n"
	k.sh(count, "--state").prints("1")
	k.sh(count).prints("1")
	k.sh(count, "--state").prints("2")
	equal(t, "the file in the volume", k.read(volume+"/n"), "\n\n")
	equal(t, "a folder on this machine", k.exists(k.state("servers")), false)
	checks := k.run("verify", "shell", "--state", "--json").exits(1, "podPidsLimit", "noexec", "can write /home/sandbox").json()
	equal(t, "the checks that fail", checks.Get("..0.#(pass==false)#.name|@ugly").Raw+checks.Get("checks.#(pass==false)#.name|@ugly").Raw, `["tmp-noexec","pids"]`)
	k.run("doctor").ok("no process limit", "a NetworkPolicy denies")
	k.run("prune", "--state", "sqlite").fails(125, "not found")
	k.run("prune", "--state", "shell").ok("removed  state")
	eventually(t, time.Minute, "the claim goes", func() bool { return k.kubectl("get", "pvc", "-o", "name") == "" })
}

func TestKubeRefusesWhatIsOnThisMachine(t *testing.T) {
	k := newTenant(t)
	k.sh("true", "-w", "new").fails(2, "a pod cannot have", "--state")
	equal(t, "the workspace", k.exists("new"), false)
	k.sh("true", "--project", "ro").fails(2, "a pod cannot have the project")
	k.sh("true", "--mount", k.write("f", "")).fails(2, "a pod cannot have")
	k.sh("true", "--network", "bridge").fails(2, "--network public")
	for _, server := range []string{"npm:demo", "pypi:demo", "script:" + k.write("s.js", ""), "archive:f", "nix:nixpkgs#hello"} {
		k.run("tools", server).fails(2, "--push REF")
	}
	k.run("ps", "-H", "kube://absent").fails(125, "absent")
	k.run("ps", "-H", "kube://test/Not_One").fails(125, "is not a namespace")
	k.run("tools", "shell", "-H", "kube://test/absent").fails(125, "kubectl create namespace absent")
	k.run("doctor", "-H", "kube://test/absent").exits(1, "kubectl create namespace absent")
	k.run("check", "-f", k.write("bad.yaml", "version: 1\nservers: {n: {server: 'npm:demo', base: dev}}\n")).exits(1, "build npm:demo --base dev --push")
	k.with("PATH=/nonexistent").run("ps").fails(125, "needs kubectl")
	equal(t, "pods", len(k.pods()), 0)

	k.run("add", "shell", "--client", "cursor", "--yes").ok().lacks("  --project")
	entry := gjson.Get(k.read(k.home+"/.cursor/mcp.json"), "mcpServers.shell")
	contains(t, entry.Raw, "kube:///"+k.namespace, clusterDir+"/bin")
	contains(t, k.run("run", "shell", "--dry-run", "--json").ok().json().Get("pod.spec").Raw, "RuntimeDefault")
}

func TestKubeUsesAContextAndItsPlugin(t *testing.T) {
	k := newTenant(t)
	config := k.read(clusterDir + "/kubeconfig")
	token := regexp.MustCompile(`token: (\w+)`).FindStringSubmatch(config)
	plugin := k.write("plugin", `echo '{"apiVersion":"client.authentication.k8s.io/v1","kind":"ExecCredential","status":{"token":"'$1'"}}'`)
	const context = "arn:aws:eks:eu-west-1:1:cluster/team"
	use := func(secret string) *box {
		return k.with("KUBECONFIG=" + k.write("my config", strings.NewReplacer(
			token[0], "exec: {apiVersion: client.authentication.k8s.io/v1, interactiveMode: Never, command: /bin/sh, args: ["+plugin+", '"+secret+"']}",
			"{name: test, context: {", "{name: '"+context+"', context: {namespace: "+k.namespace+", ").Replace(config)))
	}
	use(token[1]).sh("echo in", "-H", "kube://"+context+"/").prints("in")
	equal(t, "the namespace that it used", k.kubectl("get", "networkpolicy", "-o", "name") != "", true)
	use("wrong").sh("echo in", "-H", "kube://"+context+"/").fails(125, "log in to it again")
}

func TestKubeRunsWhatBuildPushed(t *testing.T) {
	k := newTenant(t)
	b := newPythonIndex(t, k.onDocker).configure(newNpmRegistry(t, k.onDocker).configure(k.onDocker))
	push := func(server, name string, more ...string) string {
		t.Helper()
		ref := fmt.Sprint(clusterRegistry, "/", k.namespace, "/", name, ":1")
		return "image:" + b.run(append([]string{"build", server, "--push", ref, "--json"}, more...)...).ok().json().Get("0.pushed").Str
	}
	npm := push("npm:demo", "npm")
	k.run("tools", npm).ok("t")
	seen := k.run("run", npm, "--exec", "--", "demo", "report").ok().lacks(registryToken).json()
	equal(t, "what the package sees", seen.Get("[dep,write]").Raw, `["1.0.0","EROFS"]`)
	seen = k.report("demo", push("pypi:demo", "pypi"))
	equal(t, "the Python packages", versions(seen)+seen.Get("compiled").Raw, `{"demo":"2.0","dep":"1.0"}true`)

	b.write("my app/package.json", "{}")
	b.write("my app/.env", "KEY=not-for-a-registry")
	b.write("my app/.git/config", "")
	must(t, os.Chmod(b.write("my app/lib/word.js", `module.exports = "baked"`), 0o600))
	must(t, os.Symlink(b.write("outside", "not-for-a-registry"), b.path("my app/link")))
	script := "script:" + b.write("my app/main.js", `console.log(require("./lib/word"), require("fs").readdirSync(".").join(), process.argv[2])`)
	image := push(script, "script")
	k.run("run", image, "--exec", "--", "node", "main.js", "x").prints("baked lib,link,main.js,package.json x")
	k.feed("", "run", image, "--", "an-argument").exits(0, "package.json an-argument")
	k.run("run", image, "--exec", "--", "cat", "link").exits(1, "No such file")
	equal(t, "the image of the same files", push(script, "script"), image)
	must(t, os.Link(b.write("my app/token", "a-token-not-for-a-registry"), b.path("my app/lib/copy")))
	b.write(b.home+"/.config/mcp-box/mcp-box.yaml", fmt.Sprintf("version: 1\nservers: {app: {server: %q, secrets: {T: 'file:%s'}}}\n", script, b.path("my app/token")))
	equal(t, "the image, once the project has a secret's file", push("app", "script"), image)
	k.run("call", push("sqlite", "sqlite", "--base", "node", "--missing"), "read_query", `{"query":"SELECT 6*7"}`).ok("42")
	b.write("my app/tls.key", "")
	b.run("build", "app", "--push", clusterRegistry+"/refused:1").exits(125, "may be a private key")
	equal(t, "the image, with that hidden", push("app", "script", "--hide", "*.key"), image)
	b.run("build", script, "--push", "no-registry:1").fails(2, "is not a registry")
}

func TestKubeDeployServesATool(t *testing.T) {
	k := newTenant(t)
	const token = "a-token-for-the-deployment"
	must(t, os.CopyFS(k.path("base"), os.DirFS("../../deploy")))
	k.write("kustomization.yaml", `resources: [base]
images: [{name: ghcr.io/lowcache/mcp-box-launcher, newName: "`+clusterRegistry+`/mcp-box-launcher"}]
secretGenerator: [{name: mcp-box, namespace: mcp-box, literals: [token=`+token+`]}]
patches:
  - target: {kind: Deployment}
    patch: |
      - {op: add, path: /spec/template/spec/containers/0/env/-, value: {name: MCP_BOX_REGISTRY, value: "`+clusterRegistry+`"}}
`)
	kubectl(t, "", "apply", "-k", k.dir)
	t.Cleanup(func() { kubectl(t, "", "delete", "-k", k.dir) })
	var address string
	eventually(t, 2*time.Minute, "the server's address", func() bool {
		address = kubectl(t, "", "-n", "mcp-box", "get", "pods", "-o", "jsonpath={..status.podIP}")
		return address != ""
	})
	rule(t, "PODS -s "+address+" -j ACCEPT") // no policy selects it
	kubectl(t, "", "-n", "mcp-box", "rollout", "status", "deployment/mcp-box", "--timeout=2m")
	sandboxes := &tenant{box: k.box, namespace: "mcp-box-sandboxes"}

	connect := func() *mcp.ClientSession {
		transport := &mcp.StreamableClientTransport{Endpoint: "http://" + address + ":8811/mcp", HTTPClient: &http.Client{Transport: asTeam(token)}}
		session, err := mcp.NewClient(&mcp.Implementation{Name: "test", Version: "1"}, nil).Connect(t.Context(), transport, nil)
		must(t, err)
		return session
	}
	call := func(session *mcp.ClientSession, script string) string {
		result, err := session.CallTool(t.Context(), &mcp.CallToolParams{Name: "shell__run_command", Arguments: object{"command": script}})
		must(t, err)
		return result.Content[0].(*mcp.TextContent).Text
	}
	session := connect()
	contains(t, call(session, "echo $((6*7))"), "42")
	call(session, "curl -s https://not-granted.test")
	response, err := http.Get("http://" + address + ":9811/metrics")
	must(t, err)
	metrics, _ := io.ReadAll(response.Body)
	contains(t, string(metrics), `mcp_box_calls_total{server="shell",outcome="ok"} 2`, `mcp_box_denials_total{server="shell",kind="host"} 1`,
		`mcp_box_sandboxes{server="shell"} 1`, `mcp_box_starts_total{server="shell"} 1`)
	contains(t, kubectl(t, "", "-n", "mcp-box", "logs", "deployment/mcp-box"), `"event":"call"`, `"token":"team"`, `"tool":"run_command"`)
	inside := func(args ...string) string {
		return kubectl(t, "", append([]string{"-n", "mcp-box", "exec", "deployment/mcp-box", "--", "mcp-box"}, args...)...)
	}
	contains(t, inside("doctor"), "this pod's service account", "allowed all that sandboxes need")
	for _, action := range []string{"get secrets", "get pods/log", "create networkpolicies", "create pods -n mcp-box"} {
		asked := exec.Command("kubectl", strings.Fields("auth can-i --as system:serviceaccount:mcp-box:mcp-box -n mcp-box-sandboxes "+action)...)
		answer, _ := asked.Output()
		equal(t, action, strings.TrimSpace(string(answer)), "no")
	}

	// A replica that is killed leaves pods, which the next one removes.
	equal(t, "whether it has sandboxes", len(sandboxes.pods()) > 0, true)
	id := strings.TrimPrefix(kubectl(t, "", "-n", "mcp-box", "get", "pods", "-o", "jsonpath={..containerStatuses[0].containerID}"), "containerd://")
	must(t, exec.Command("sh", "-c", `exec nsenter -m -p -t "$(cut -d' ' -f1 /proc/$1/task/$1/children)" ctr -n k8s.io tasks kill -s KILL "$2"`,
		"sh", strings.TrimSpace(k.read(clusterDir+"/pid")), id).Run())
	sandboxes.awaitNoPods(90 * time.Second)
	contains(t, call(connect(), "echo again"), "again")
}

// asTeam sends a token, and the name of the service.
type asTeam string

func (token asTeam) RoundTrip(r *http.Request) (*http.Response, error) {
	r = r.Clone(r.Context())
	r.Host = "mcp-box.mcp-box:8811"
	r.Header.Set("Authorization", "Bearer "+string(token))
	return http.DefaultTransport.RoundTrip(r)
}
