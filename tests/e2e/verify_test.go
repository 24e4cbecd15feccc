package e2e

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/mount"
)

type createRequest = container.CreateRequest

// through returns the box behind a proxy to the real engine, which edits each container before it is made.
func (b *box) through(edit func(c *createRequest)) *box {
	dir, err := os.MkdirTemp(scratch, "")
	must(b.t, err)
	must(b.t, os.Chmod(dir, 0o755))
	l, err := net.Listen("unix", dir+"/s")
	must(b.t, err)
	b.own(dir + "/s")
	server := &http.Server{Handler: &httputil.ReverseProxy{
		FlushInterval: -1,
		ErrorLog:      log.New(io.Discard, "", 0),
		Transport: &http.Transport{DialContext: func(context.Context, string, string) (net.Conn, error) {
			return net.Dial("unix", strings.TrimPrefix(engineHost, "unix://"))
		}},
		Rewrite: func(r *httputil.ProxyRequest) {
			r.Out.URL.Scheme, r.Out.URL.Host = "http", "engine"
			var c createRequest
			if strings.HasSuffix(r.In.URL.Path, "/containers/create") && json.NewDecoder(r.In.Body).Decode(&c) == nil {
				edit(&c)
				body := marshal(c)
				r.Out.Body, r.Out.ContentLength = io.NopCloser(bytes.NewReader([]byte(body))), int64(len(body))
			}
		},
	}}
	go func() { _ = server.Serve(l) }()
	b.t.Cleanup(func() { _ = server.Close() })
	return b.with("DOCKER_HOST=unix://" + dir + "/s")
}

func TestVerifyPasses(t *testing.T) {
	b := newBox(t)
	needLimits(t)
	b.write(".git/config", "")
	b.run("verify", "shell", "-w", ".", "--mount", ".git:/g").ok("pass", "read-only: /workspace/.git", "/g (ro)").lacks("FAIL")
	b.run("verify", fixtureImage(t, object{"Volumes": object{"/data": object{}}}), "--network", "public").ok().lacks("FAIL")
	b.run("verify", "sqlite", "--profile", "trusted", "--state").ok("as the profile grants", "eth0")
	equal(t, "connections and look-ups", len(b.records("connect"))+len(b.records("denied")), 0)
}

func TestEachProbeFailsWithoutItsProtection(t *testing.T) {
	b := newBox(t)
	needLimits(t)
	b.write("w/.git/config", "")
	extra := b.mkdir("extra")
	for _, c := range []struct {
		probe  string
		weaken func(c *createRequest)
	}{
		{"", func(*createRequest) {}},
		{"read-only-root", func(c *createRequest) { c.HostConfig.ReadonlyRootfs = false }},
		{"capabilities", func(c *createRequest) { c.HostConfig.CapDrop = nil }},
		{"no-new-privileges", func(c *createRequest) { c.HostConfig.SecurityOpt = nil }},
		{"seccomp", func(c *createRequest) {
			c.HostConfig.SecurityOpt = append(c.HostConfig.SecurityOpt, "seccomp=unconfined")
		}},
		{"user", func(c *createRequest) { c.User = strings.Split(c.User, ":")[0] + ":7" }},
		{"mounts", func(c *createRequest) {
			c.HostConfig.Mounts = append(c.HostConfig.Mounts, mount.Mount{Type: "bind", Source: extra, Target: "/extra"})
		}},
		{"mounts", func(c *createRequest) {
			c.HostConfig.Mounts[slices.IndexFunc(c.HostConfig.Mounts, func(m mount.Mount) bool { return m.Target == "/ro" })].ReadOnly = false
		}},
		{"protected-paths", func(c *createRequest) { c.HostConfig.Mounts = c.HostConfig.Mounts[:len(c.HostConfig.Mounts)-1] }},
		{"tmp-noexec", func(c *createRequest) {
			c.HostConfig.Tmpfs["/tmp"] = strings.Replace(c.HostConfig.Tmpfs["/tmp"], "noexec", "exec", 1)
		}},
		{"interfaces", func(c *createRequest) { c.NetworkDisabled, c.HostConfig.NetworkMode = false, "bridge" }},
		{"memory", func(c *createRequest) { c.HostConfig.Memory, c.HostConfig.MemorySwap = 0, 0 }},
		{"memory", func(c *createRequest) { c.HostConfig.MemorySwap *= 2 }},
		{"pids", func(c *createRequest) { c.HostConfig.PidsLimit = new(int64(100000)) }},
		{"cpus", func(c *createRequest) { c.HostConfig.NanoCPUs = 0 }},
	} {
		r := b.through(c.weaken).run("verify", fixtureImage(t, nil), "-w", "w", "--mount", "extra:/ro", "--cpus", "0.9", "--json")
		r.exits(min(len(c.probe), 1))
		equal(t, "the probes that failed", column(r.json().Get("checks.#(pass==false)#").Array(), "name"), c.probe)
	}
}

func TestRunRefusesAnEngineThatLowersTheFloor(t *testing.T) {
	b := newBox(t)
	b.through(func(*createRequest) {}).sh("echo ran").prints("ran")
	b.through(func(c *createRequest) {
		c.HostConfig.SecurityOpt = append(c.HostConfig.SecurityOpt, "seccomp=unconfined")
	}).sh("echo ran").fails(125, "seccomp")
}

// Another sandbox with the same workspace could do this between the launcher's check and the engine's mount.
func TestLinkSwappedInBeforeTheMountIsCaught(t *testing.T) {
	b := newBox(t)
	b.write("w/.vscode/settings.json", "")
	b.write("private/key", "")
	b.sh("ls .vscode", "-w", "w").prints("settings.json")
	b.through(func(*createRequest) {
		_ = os.Rename(b.path("w/.vscode"), b.path("w/moved"))
		_ = os.Symlink(b.path("private"), b.path("w/.vscode"))
	}).sh("ls .vscode/ "+b.path("private"), "-w", "w").fails(125, "another file")
}
