package nix_test

import (
	"maps"
	"os/exec"
	"testing"
)

const labelPrefix = "io.github.lowcache.mcp-box."

func labels(policy string) *exec.Cmd {
	return onExpr(`import (root + "/nix/images/builder/labels.nix") { `+policy+` }`, "eval", "--json", "--store", "dummy://")
}

func TestLabels(t *testing.T) {
	needNix(t)
	defaults := map[string]string{
		"schema": "1", "read-only-root": "true", "cap-drop": "ALL", "no-new-privileges": "true",
		"network": "none", "workspace": "rw", "tmpfs": "64m", "memory": "512m", "cpus": "2", "pids": "256",
	}
	for policy, changes := range map[string]map[string]string{
		``: nil,
		`readOnlyRoot = true; capDrop = "ALL"; noNewPrivileges = true; allowHosts = [ ];`: nil,
		`network = "bridge"; workspace = "ro";`:                                           {"network": "bridge", "workspace": "ro"},
		`memory = "16m"; tmpfs = "1024k"; cpus = 0.5; pids = 16;`:                         {"memory": "16m", "tmpfs": "1024k", "cpus": "0.5", "pids": "16"},
		`allowHosts = [ "a.example" "*.b.example:65535" "*:8080" ];`:                      {"allow-hosts": `["a.example","*.b.example:65535","*:8080"]`},
		`configArgs = [ "--name" "a \"b\" é" ];`:                                          {"config-args": `["--name","a \"b\" é"]`},
	} {
		want := map[string]string{}
		for _, set := range []map[string]string{defaults, changes} {
			for name, value := range set {
				want[labelPrefix+name] = value
			}
		}
		if got := decode[map[string]string](t, must(t, labels(policy))); !maps.Equal(got, want) {
			t.Errorf("{ %s }:\n got %v\nwant %v", policy, got, want)
		}
	}
}

func TestBadPolicies(t *testing.T) {
	needNix(t)
	for want, policies := range map[string][]string{
		"below the sandbox's floor": {`readOnlyRoot = false;`, `capDrop = "NET_RAW";`, `noNewPrivileges = false;`},
		"unknown key `privileged`":  {`privileged = true;`, `privileged = true; pids = 0;`},
		"`network` must be one of":  {`network = "host";`, `network = null;`},
		"`workspace` must be":       {`workspace = "/home";`},
		"`memory` must be a size":   {`memory = "15m";`, `memory = "0m";`, `memory = 512;`, `memory = "lots";`},
		"`tmpfs` must be a size":    {`tmpfs = "1023k";`, `tmpfs = "64m,exec";`},
		"`cpus` must be":            {`cpus = 0;`, `cpus = "2";`},
		"`pids` must be":            {`pids = 15;`, `pids = -1;`, `pids = 100.5;`, `privileged = true; pids = 0;`},
		"`configArgs` must be":      {`configArgs = "--db";`, `configArgs = [ ./file ];`},
		"would restrict nothing":    {`network = "bridge"; allowHosts = [ "a.example" ];`},
		"`allowHosts` must be": {
			`allowHosts = "a.example";`, `allowHosts = [ "https://a.example" ];`, `allowHosts = [ "a.example:65536" ];`,
			`allowHosts = [ "192.0.2.1" ];`, `allowHosts = [ "localhost:22" ];`, `allowHosts = [ "db=192.0.2.1:5432" ];`,
		},
	} {
		for _, policy := range policies {
			t.Run(policy, func(t *testing.T) { wantFailure(t, labels(policy), want) })
		}
	}
}
