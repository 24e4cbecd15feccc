package kube

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/goccy/go-yaml"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/tidwall/gjson"

	mcpbox "github.com/lowcache/mcp-box"
	"github.com/lowcache/mcp-box/launcher/internal/core/admit"
	"github.com/lowcache/mcp-box/launcher/internal/core/policy"
	"github.com/lowcache/mcp-box/launcher/internal/history"
)

func TestAddresses(t *testing.T) {
	for address, want := range map[string]string{
		"kube://": " ", "kube://prod": "prod ", "kube:///team": " team", "kube://prod/team": "prod team",
		"kube://arn:aws:eks:a:1:cluster/prod/": "arn:aws:eks:a:1:cluster/prod ", "kube://a/Team": "error", "kube://a/b?c": "error",
		"kube:team": "error", "kube:///team/": "error", "k8s:///team": "error",
	} {
		context, namespace, err := parse(address)
		if got := context + " " + namespace; got != want && (err == nil || want != "error") {
			t.Errorf("%s gives %q, %v", address, got, err)
		}
	}
}

func FuzzNames(f *testing.F) {
	f.Add("kube://a/b")
	f.Add("notes@0123456789ab+Ann_é")
	f.Fuzz(func(t *testing.T, text string) {
		if _, namespace, err := parse(text); err == nil && strings.ContainsAny(namespace, "/?#%. \n") {
			t.Errorf("the namespace %q would change a request's path", namespace)
		}
		if claim := ClaimName(text); !isLabel(claim) || claim == ClaimName(text+"_") {
			t.Errorf("the claim is %q", claim)
		}
	})
}

func TestSelectors(t *testing.T) {
	labels := gjson.Parse(`{"a": "1", "empty": ""}`).Map()
	term := func(key, operator string) string {
		return fmt.Sprintf(`{"matchExpressions": [{"key": %q, "operator": %q, "values": ["1", ""]}]}`, key, operator)
	}
	for selector, want := range map[string]bool{
		`{}`: true, `{"matchLabels": {"a": "1"}}`: true, `{"matchLabels": {"a": "2"}}`: false, `{"matchLabels": {"b": ""}}`: false,
		term("a", "In"): true, term("b", "In"): false, term("a", "NotIn"): false, term("b", "NotIn"): true,
		term("empty", "Exists"): true, term("b", "Exists"): false, term("a", "DoesNotExist"): false, term("b", "DoesNotExist"): true,
	} {
		if selects(gjson.Parse(selector), labels) != want {
			t.Errorf("%s selects it: %v", selector, !want)
		}
	}
}

func TestAPodThatAWebhookOpenedUpIsRefused(t *testing.T) {
	image := admit.Image{Manifest: "example.com/a@sha256:0"}
	asked := parsed(layout{ID: "id", Policy: policy.Strict(), Image: image, Guest: image, Home: policy.HomeDir}.pod())
	for old, changed := range map[string]string{
		`"containers":[`:     `"containers":[{"name":"sidecar"},`,
		`"initContainers":[`: `"initContainers":[{"name":"proxy"},`,
		`"volumes":[`:        `"volumes":[{"name":"cloud-token"},`,
		`"command":[`:        `"env":[{"name":"KEY"}],"command":[`,
		`"args":[`:           `"lifecycle":{},"args":[`,
		`"dnsPolicy"`:        `"hostNetwork":true,"dnsPolicy"`,
		`"` + labelID + `":`: `"other":`,
	} {
		if checkAdmitted(asked, gjson.Parse(strings.Replace(asked.Raw, old, changed, 1))) == nil {
			t.Errorf("%s passes", changed)
		}
	}
	if err := checkAdmitted(asked, gjson.Parse(strings.Replace(asked.Raw, `"dnsPolicy"`, `"tolerations":[{}],"dnsPolicy"`, 1))); err != nil {
		t.Error(err)
	}
}

func TestThePodNamesTheVeryImageThatWasRead(t *testing.T) {
	t.Setenv("DOCKER_CONFIG", t.TempDir())
	server := httptest.NewServer(registry.New(registry.Logger(log.New(io.Discard, "", 0))))
	defer server.Close()
	ref := strings.TrimPrefix(server.URL, "http://") + "/a:1"
	tag, _ := name.NewTag(ref)
	index := v1.ImageIndex(empty.Index)
	var first v1.Hash
	for i, variant := range []string{"v99", ""} {
		image, _ := mutate.Config(empty.Image, v1.Config{User: variant})
		index = mutate.AppendManifests(index, mutate.IndexAddendum{
			Add: image, Descriptor: v1.Descriptor{Platform: &v1.Platform{OS: "linux", Architecture: "amd64", Variant: variant}},
		})
		if i == 0 {
			first, _ = image.Digest()
		}
	}
	if err := remote.WriteIndex(tag, index); err != nil {
		t.Fatal(err)
	}
	whole, _ := index.Digest()
	image, err := (&Cluster{architecture: "amd64"}).Image(t.Context(), ref)
	if err != nil || image.User != "v99" || !strings.HasSuffix(image.Manifest, first.Hex) || !strings.HasSuffix(image.Digests[0], whole.Hex) {
		t.Errorf("it is %+v, %v", image, err)
	}

	huge, _ := mutate.Config(empty.Image, v1.Config{User: strings.Repeat("x", maxConfig)})
	if err := remote.Write(tag, huge); err != nil {
		t.Fatal(err)
	}
	if _, err := (&Cluster{}).Image(t.Context(), ref); err == nil || !strings.Contains(err.Error(), "over 4 MiB") {
		t.Errorf("a huge one gives %v", err)
	}
}

func TestKubectlIsNeverOneThatASandboxCouldWrite(t *testing.T) {
	t.Setenv("XDG_STATE_HOME", t.TempDir())
	project, _ := filepath.EvalSymlinks(t.TempDir())
	if err := errors.Join(os.Mkdir(project+"/bin", 0o755), os.WriteFile(project+"/bin/kubectl", nil, 0o755)); err != nil {
		t.Fatal(err)
	}
	t.Setenv("PATH", project+"/bin")
	if _, _, err := findKubectl(); err != nil {
		t.Fatal(err)
	}
	end, _ := history.Begin("id", []admit.Exposure{{Folder: project}})
	end()
	if program, _, err := findKubectl(); err == nil {
		t.Errorf("%s would be run", program)
	}
}

func TestQuantities(t *testing.T) {
	for text, want := range map[string]int64{"209715200": 209715200, "64M": 64e6, "2048k": 2048e3, "1G": 1e9} {
		if got := quantity(text); got != want {
			t.Errorf("%s is %d", text, got)
		}
	}
}

func manifest(t *testing.T, file string, n int) gjson.Result {
	text, err := os.ReadFile("../../../../deploy/" + file)
	if err == nil {
		text, err = yaml.YAMLToJSON([]byte(strings.Split(string(text), "---\n")[n]))
	}
	if err != nil {
		t.Fatal(err)
	}
	return gjson.ParseBytes(text)
}

func TestDeployMatchesTheLauncher(t *testing.T) {
	var granted []string
	for _, rule := range manifest(t, "rbac.yaml", 1).Get("rules").Array() {
		for _, verb := range rule.Get("verbs").Array() {
			granted = append(granted, verb.Str+" "+rule.Get("resources.0").Str)
		}
	}
	if needed := slices.Concat(NeededAlways, NeededForState); !slices.Equal(granted, needed) {
		t.Errorf("the role has %q, and %q are needed", granted, needed)
	}
	deployed, _ := json.Marshal(manifest(t, "network-policy.yaml", 0).Get("spec").Value())
	if own := parsed(denyAll()).Get("spec").Raw; string(deployed) != own {
		t.Errorf("the policy is %s, and the launcher's %s", deployed, own)
	}
	image := manifest(t, "server.yaml", 0).Get("spec.template.spec.containers.0.image").Str
	if want := mcpbox.Registry + "/mcp-box-launcher:" + mcpbox.Version(); image != want {
		t.Errorf("deploy/server.yaml runs %s; set it to %s", image, want)
	}
}
