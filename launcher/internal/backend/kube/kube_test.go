package kube

import (
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/goccy/go-yaml"
	"github.com/tidwall/gjson"

	mcpbox "github.com/lowcache/mcp-box"
	"github.com/lowcache/mcp-box/launcher/internal/core/admit"
	"github.com/lowcache/mcp-box/launcher/internal/core/policy"
)

func TestAddresses(t *testing.T) {
	for address, want := range map[string]string{
		"kube://": " ", "kube://prod": "prod ", "kube:///team": " team", "kube://prod/team": "prod team",
		"kube://arn:aws:eks:a:1:cluster/prod/": "arn:aws:eks:a:1:cluster/prod ", "kube://a/Team": "error", "kube://a/b?c": "error",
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
	image := admit.Image{Digests: []string{"example.com/a@sha256:0"}}
	asked := parsed(layout{ID: "id", Policy: policy.Strict(), Image: image, Guest: image, Home: policy.HomeDir}.pod())
	for old, changed := range map[string]string{
		`"containers":[`:     `"containers":[{"name":"sidecar"},`,
		`"initContainers":[`: `"initContainers":[{"name":"proxy"},`,
		`"volumes":[`:        `"volumes":[{"name":"cloud-token"},`,
		`"command":[`:        `"env":[{"name":"KEY"}],"command":[`,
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
