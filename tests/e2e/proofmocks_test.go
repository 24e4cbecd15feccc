package e2e

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"crypto/sha512"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/http"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"github.com/lowcache/mcp-box/tests/npm"
)

// mockAPI answers one path, and only to the bearer of the token.
func mockAPI(path, token string, answer any) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		switch {
		case r.Header.Get("Authorization") != "Bearer "+token:
			http.Error(w, `{"message":"the mock did not get its token"}`, http.StatusUnauthorized)
		case r.URL.Path != path:
			http.Error(w, `{"message":"the mock has no such path"}`, http.StatusNotFound)
		default:
			fmt.Fprint(w, marshal(answer))
		}
	}
}

// behindMocks gives the launcher a proxy that takes each HOST:PORT of mocks to a loopback port,
// and notes and refuses all else.
func (b *box) behindMocks(mocks map[string]string) (_ *box, address string, refused *syncBuffer) {
	refused = &syncBuffer{}
	address = "http://127.0.0.1:" + tcpServer(b.t, "127.0.0.1:0", func(conn *net.TCPConn) {
		request, err := http.ReadRequest(bufio.NewReader(conn))
		if err != nil {
			return
		}
		port := mocks[request.Host]
		if port == "" {
			fmt.Fprintln(refused, request.Host)
			fmt.Fprint(conn, "HTTP/1.1 403 Forbidden\r\n\r\n")
			return
		}
		upstream, err := net.Dial("tcp", "127.0.0.1:"+port)
		if err != nil {
			return
		}
		fmt.Fprint(conn, "HTTP/1.1 200 OK\r\n\r\n")
		go func() { _, _ = io.Copy(upstream, conn); _ = upstream.Close() }()
		_, _ = io.Copy(conn, upstream)
	})
	return b.with("HTTPS_PROXY=" + address), address, refused
}

// withPinnedNpm gives the box a registry on loopback that has the packages of tests/npm, repacked.
// So they are downloaded once for all runs, and their dependencies are pinned too.
func (b *box) withPinnedNpm() *box {
	modules, r := npm.Modules(b.t), newNpmRegistry(b.t, b)
	installed := gjson.Get(b.read(modules+"/.package-lock.json"), "packages").Map()
	for path := range installed {
		dir := filepath.Join(modules, "..", path)
		var manifest object
		must(b.t, json.Unmarshal([]byte(b.read(dir+"/package.json")), &manifest))
		r.add(manifest, packageFiles(b.t, dir)...)
	}
	return r.configure(b)
}

// packageFiles reads an installed package, less its dependencies.
func packageFiles(t *testing.T, dir string) (files []entry) {
	must(t, fs.WalkDir(os.DirFS(dir), ".", func(path string, d fs.DirEntry, err error) error {
		if path == "node_modules" {
			return fs.SkipDir
		} else if err != nil || !d.Type().IsRegular() {
			return err
		}
		data, err := os.ReadFile(filepath.Join(dir, path))
		files = append(files, entry{name: "package/" + path, data: data})
		return err
	}))
	return files
}

// add publishes a package with files of its own.
func (r *npmRegistry) add(manifest object, files ...entry) {
	r.mu.Lock()
	defer r.mu.Unlock()
	var file bytes.Buffer
	w, _ := gzip.NewWriterLevel(&file, gzip.BestSpeed)
	_, _ = w.Write(tarOf(files...))
	_ = w.Close()
	name, version := fmt.Sprint(manifest["name"]), fmt.Sprint(manifest["version"])
	path, sum := fmt.Sprintf("/%s/-/%s-%s.tgz", name, filepath.Base(name), version), sha512.Sum512(file.Bytes())
	manifest["dist"] = object{"tarball": r.url + path, "integrity": "sha512-" + base64.StdEncoding.EncodeToString(sum[:])}
	if r.files[path] = file.Bytes(); r.versions[name] == nil {
		r.versions[name] = object{}
	}
	r.versions[name][version] = manifest
}

// unhurried is program without its three minutes. The program is interrupted when the test ends.
func (b *box) unhurried(path string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(b.t.Context(), path, args...)
	cmd.Dir, cmd.Env, cmd.SysProcAttr, cmd.WaitDelay = b.dir, b.env, &syscall.SysProcAttr{Credential: b.as}, 30*time.Second
	cmd.Cancel = func() error { return cmd.Process.Signal(os.Interrupt) }
	return cmd
}

// postgres starts Debian's server on loopback, with one user, app, and returns its port.
// Each line of statements is run first.
func postgres(t *testing.T, password, statements string) (port string) {
	found, _ := filepath.Glob("/usr/lib/postgresql/*/bin/initdb")
	need(t, len(found) > 0, "Debian's postgresql")
	bin, b := filepath.Dir(found[0]), serialBox(t)
	if b.as != nil { // initdb wants a user with a name
		nobody, err := user.Lookup("nobody")
		must(t, err)
		uid, _ := strconv.ParseUint(nobody.Uid, 10, 32)
		gid, _ := strconv.ParseUint(nobody.Gid, 10, 32)
		b.as = &syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}
	}
	data := b.mkdir("data")
	b.finish(b.program(bin+"/initdb", "-D", data, "-U", "app", "--pwfile", b.write("password", password),
		"--auth", "scram-sha-256", "--encoding", "UTF8", "--no-locale", "--no-sync")).ok()
	fill := b.program(bin+"/postgres", "--single", "-F", "-D", data, "-c", "exit_on_error=on", "postgres")
	fill.Stdin = strings.NewReader(statements + "\n")
	b.finish(fill).ok()

	free, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	port = portOf(free)
	must(t, free.Close())
	server, log := b.unhurried(bin+"/postgres", "-F", "-D", data, "-h", "127.0.0.1", "-p", port, "-k", ""), &syncBuffer{}
	server.Stderr = log
	must(t, server.Start())
	t.Cleanup(func() {
		if _ = server.Wait(); t.Failed() {
			t.Logf("Postgres said:\n%s", log)
		}
	})
	eventually(t, time.Minute, "Postgres is ready", func() bool { return strings.Contains(log.String(), "ready to accept connections") })
	return port
}
