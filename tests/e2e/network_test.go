package e2e

import (
	"bufio"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"math/big"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/tidwall/gjson"
)

func portOf(l net.Listener) string { return fmt.Sprint(l.Addr().(*net.TCPAddr).Port) }

func hello(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "hello") }

// web serves on loopback, and returns its port.
func web(t *testing.T, handler http.HandlerFunc) string {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return portOf(server.Listener)
}

// secureWeb serves TLS for api.test and localhost, and returns its port and its certificate.
func secureWeb(t *testing.T, handler http.Handler) (port, certificate string) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	must(t, err)
	template := &x509.Certificate{
		SerialNumber: big.NewInt(1), DNSNames: []string{"api.test", "localhost"}, IsCA: true, BasicConstraintsValid: true,
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(time.Hour),
	}
	template.Subject.CommonName = "test"
	der, err := x509.CreateCertificate(rand.Reader, template, template, &key.PublicKey, key)
	must(t, err)
	server := httptest.NewUnstartedServer(handler)
	server.TLS = &tls.Config{Certificates: []tls.Certificate{{Certificate: [][]byte{der}, PrivateKey: key}}}
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	t.Cleanup(server.Close)
	return portOf(server.Listener), string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}))
}

func tcpServer(t *testing.T, address string, handle func(*net.TCPConn)) string {
	l, err := net.Listen("tcp", address)
	must(t, err)
	t.Cleanup(func() { _ = l.Close() })
	go func() {
		for conn, err := l.Accept(); err == nil; conn, err = l.Accept() {
			go func() { defer conn.Close(); handle(conn.(*net.TCPConn)) }()
		}
	}()
	return portOf(l)
}

// proxy takes every CONNECT to one loopback port, and notes what was asked for.
func proxy(t *testing.T, to string) (url string, asked *syncBuffer) {
	asked = &syncBuffer{}
	port := tcpServer(t, "127.0.0.1:0", func(conn *net.TCPConn) {
		request, err := http.ReadRequest(bufio.NewReader(conn))
		if err != nil {
			return
		}
		fmt.Fprintln(asked, request.Method, request.Host, request.Header.Get("Proxy-Authorization"))
		upstream, err := net.Dial("tcp", "127.0.0.1:"+to)
		if err != nil {
			return
		}
		fmt.Fprint(conn, "HTTP/1.1 200 OK\r\n\r\n")
		go func() { _, _ = io.Copy(upstream, conn); _ = upstream.Close() }()
		_, _ = io.Copy(conn, upstream)
	})
	return "http://127.0.0.1:" + port, asked
}

func TestProgramsReachAGrantedHost(t *testing.T) {
	b := newBox(t)
	git := needProgram(t, "git")
	for _, args := range [][]string{{"init", "-q"}, {"-c", "user.name=t", "-c", "user.email=t@example.com", "commit", "-qm", "the commit", "--allow-empty"}, {"update-server-info"}} {
		b.with("PATH=" + os.Getenv("PATH")).finish(b.program(git, args...)).ok()
	}
	mux := http.NewServeMux()
	mux.HandleFunc("/{$}", hello)
	mux.Handle("/", http.FileServer(http.Dir(b.dir)))
	port, certificate := secureWeb(t, mux)
	url, host := "https://api.test:"+port+"/", []string{"--allow-host", "api.test=127.0.0.1:" + port}
	grants := append([]string{"--ca-file", b.write("ca.pem", certificate)}, host...)

	b.sh("curl -sS "+url).exits(6, "--allow-host api.test")
	b.sh("curl -sS "+url, host...).exits(60) // the certificate is not trusted
	b.sh("curl -sS "+url+"; git clone -q "+url+".git r && git -C r log --format=%s; ls /sys/class/net", grants...).ok("hellothe commit\n").lacks("eth0")
	b.run(b.tool(grants, "get", url)...).prints("hello")
	b.run(slices.Concat([]string{"run", "image:" + imageIDs["node"]}, grants, []string{"--exec", "--", "node", "-e", "fetch(process.argv[1]).then(r => r.text()).then(console.log)", url})...).prints("hello")
	contains(t, column(b.records("connect"), "address"), "127.0.0.1:"+port)
}

func TestOtherNamesAndPortsFail(t *testing.T) {
	b := newBox(t)
	granted, other := web(t, hello), web(t, hello)
	r := b.sh(fmt.Sprintf(`for u in api.test:%[1]s api.test:%[2]s localhost:%[1]s 127.0.0.1:%[1]s one.test two.test ONE.test; do curl -s -o /dev/null http://$u; echo $?; done`, granted, other),
		"--allow-host", "api.test=127.0.0.1:"+granted).prints("0\n7\n7\n7\n6\n6\n6")
	equal(t, "lines about one.test", strings.Count(r.stderr, "--allow-host one.test"), 1)
	b.run("logs", "shell", "--denied").prints("--allow-host one.test\n--allow-host two.test")
	b.sh("curl -s http://localhost:"+other, "--allow-host", "localhost:"+other).prints("hello")
}

func TestRawTCPWithHalfClose(t *testing.T) {
	b := newBox(t)
	count := func(conn *net.TCPConn) { n, _ := io.Copy(io.Discard, conn); fmt.Fprint(conn, n) }
	port := tcpServer(t, "127.0.0.1:0", count)
	addresses := []string{"127.0.0.1:" + port, "[::ffff:127.0.0.1]:" + port}
	if l, err := net.Listen("tcp", "[::1]:0"); err == nil {
		must(t, l.Close())
		addresses = append(addresses, "[::1]:"+tcpServer(t, "[::1]:0", count))
	}
	for _, address := range addresses {
		port := address[strings.LastIndex(address, ":"):]
		b.feed(strings.Repeat("x", 3<<20), b.tool([]string{"--allow-host", "db.test=" + address}, "tcp", "db.test"+port)...).prints(fmt.Sprint(3 << 20))
	}
}

func TestPublicAndWildcardsThroughAProxy(t *testing.T) {
	b := newBox(t)
	port := web(t, hello)
	url, asked := proxy(t, port)
	b = b.with("HTTPS_PROXY="+strings.Replace(url, "//", "//me:pass@", 1), "NO_PROXY=direct.test")
	const script = `for u in a.example.test example.test a.example.test:8080 intranet; do curl -s -o /dev/null http://$u; echo $?; done`
	b.sh(script, "--allow-host", "*.example.test").prints("0\n6\n7\n6")
	b.sh(script, "--network", "public").prints("0\n0\n7\n6")
	b.sh(script, "--profile", "internet-on", "--allow-host", "*:8080").prints("0\n0\n0\n6")
	b.run("run", "fetch", "--", "curl", "-sS", "http://b.test").prints("hello")
	b.run("run", "fetch", "--profile", "internet-off", "--", "curl", "-sS", "http://c.test").exits(6)
	b.sh("curl -sS http://direct.test:"+port, "--allow-host", "direct.test=127.0.0.1:"+port).prints("hello")
	b.with("HTTPS_PROXY=http://me:50%off@proxy.test").sh("curl -sS http://direct.test:"+port, "--allow-host", "direct.test=127.0.0.1:"+port).exits(56, "HTTPS_PROXY is not a URL")
	contains(t, asked.String(), "CONNECT a.example.test:80 Basic bWU6cGFzcw==", "CONNECT a.example.test:8080")
	equal(t, "the proxy saw a denied or exempt name", strings.Contains(asked.String(), "c.test") || strings.Contains(asked.String(), "direct.test"), false)
	equal(t, "files with the proxy's password", len(grep(b.state(), "me:pass")), 0)
}

func TestBridgeHasAnInterface(t *testing.T) {
	b := newBox(t)
	if engineKind == "rootless" {
		t.Skip("a rootless engine may have no bridge")
	}
	b.sh("ls /sys/class/net").ok().lacks("eth0")
	b.sh("ls /sys/class/net", "--network", "bridge").ok("eth0")
}

func TestLargeDownloadNeitherGrowsNorStalls(t *testing.T) {
	b := newBox(t)
	calls := make(chan struct{})
	port := web(t, func(w http.ResponseWriter, _ *http.Request) {
		// The download cannot end until calls have been answered in the middle of it.
		for i, chunk := 0, make([]byte, 1<<20); i < 1024; i++ {
			if _, _ = w.Write(chunk); i == 1000 {
				<-calls
			}
		}
	})
	p := b.connect(fixtureArgs(t, "--allow-host", "localhost:"+port)...)
	p.staysFlat(func() {
		p.post("tools/call", callParams("act", object{"do": "download", "on": "http://localhost:" + port})...)
		for range 200 {
			equal(t, "an answer during the download", p.text("echo", nil), "echo")
		}
		close(calls)
		equal(t, "the download", gjson.Get(p.line(), "result.content.0.text").Str, fmt.Sprint(1<<30, nil))
	})
}

func TestAbandonedDownloadIsCutOff(t *testing.T) {
	b := newBox(t)
	ended := make(chan struct{})
	port := web(t, func(w http.ResponseWriter, _ *http.Request) {
		defer close(ended)
		for chunk, err := make([]byte, 1<<16), error(nil); err == nil; {
			_, err = w.Write(chunk)
		}
	})
	p := b.connect("run", "shell", "--allow-host", "localhost:"+port)
	contains(t, p.text("run_command", object{"command": "curl -s localhost:" + port + " | head -c 100000 | wc -c"}), "100000")
	select {
	case <-ended:
	case <-time.After(30 * time.Second):
		t.Error("the gate went on downloading")
	}
}

func TestTwoHundredConnectionsAtOnce(t *testing.T) {
	b := newBox(t)
	var arrivals sync.WaitGroup
	arrivals.Add(200)
	port := tcpServer(t, "127.0.0.1:0", func(conn *net.TCPConn) {
		arrivals.Done()
		arrivals.Wait()
		fmt.Fprint(conn, "all here")
	})
	b.run(b.tool([]string{"--allow-host", "db.test=127.0.0.1:" + port}, "crowd", "db.test:"+port, "200")...).prints("200")
}

// This one runs alone: it holds the launcher to a deadline.
func TestOpenConnectionsDoNotDelayTheEnd(t *testing.T) {
	b := serialBox(t)
	var open atomic.Int32
	port := tcpServer(t, "127.0.0.1:0", func(conn *net.TCPConn) {
		open.Add(1)
		_, _ = io.Copy(io.Discard, conn)
		open.Add(-1)
	})
	for _, signal := range []syscall.Signal{syscall.SIGKILL, syscall.SIGTERM} {
		p := b.open(b.tool([]string{"--allow-host", "db.test=127.0.0.1:" + port}, "crowd", "db.test:"+port, "600")...)
		eventually(t, time.Minute, "the cap of 512 connections is reached", func() bool { return open.Load() == 512 })
		must(t, p.cmd.Process.Signal(signal))
		b.awaitNoContainer()
		eventually(t, promised, "the connections close", func() bool { return open.Load() == 0 })
	}
}
