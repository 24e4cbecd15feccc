package swap

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/net/http2"

	"github.com/lowcache/mcp-box/launcher/internal/core/policy"
)

const get = "GET / HTTP/1.1\nHost: example.com\nAuthorization: Bearer <key>\n\n"

func TestTheRealValueGoesInOnePlace(t *testing.T) {
	for place, found := range map[string]string{"": "Authorization", ",header=x-key": "X-Key", ",query=key": "?key"} {
		for _, h2 := range []bool{false, true} {
			w := newWorld(t, forExample(place), false, tellPlaces)
			key := url.QueryEscape(w.standIn)
			r, _ := http.NewRequest("POST", "https://example.com/"+key+"?other="+key+"&key="+key, io.MultiReader(strings.NewReader(w.standIn)))
			for _, name := range []string{"Authorization", "X-Key", "User-Agent", "Cookie"} {
				r.Header.Set(name, "token "+w.standIn)
			}
			r.Trailer = http.Header{"X-Key": {w.standIn}}
			response, err := w.client(h2).RoundTrip(r)
			if err != nil {
				t.Fatal(err)
			}
			body, _ := io.ReadAll(response.Body)
			want(t, fmt.Sprint(response.ProtoMajor == 2, " ", string(body)), fmt.Sprint(h2, " real in [", found, "]"))
		}
	}
}

func TestBasicIsSwappedAndTurnedBack(t *testing.T) {
	w := newWorld(t, forExample(""), false, func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprint(w, places(r), " ", r.Header.Get("Authorization"))
	})
	for _, login := range []string{"me:" + w.standIn, "you:" + w.standIn, w.standIn + ":"} {
		encoded := "Basic " + base64.StdEncoding.EncodeToString([]byte(login))
		want(t, w.overTLS(strings.Replace(get, "Bearer <key>", encoded, 1)), "[basic] "+encoded)
	}
}

func TestAQueryKeepsItsOtherBytes(t *testing.T) {
	w := newWorld(t, forExample(",query=key"), false, func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprint(w, r.RequestURI == "/a%2Fb?a=1;b=%zz&&key="+url.QueryEscape(secret)+"&c")
	})
	want(t, w.overTLS("GET /a%2Fb?a=1;b=%zz&&key=<key>&c HTTP/1.1\nHost: example.com\n\n"), "true")
}

func TestARequestForAnotherHostIsNeverSent(t *testing.T) {
	var arrived atomic.Int32
	w := newWorld(t, forExample(""), false, func(w http.ResponseWriter, r *http.Request) { arrived.Add(1); tellPlaces(w, r) })
	conn := tls.Client(w.connect("example.com:443"), w.trust("example.com"))
	defer conn.Close()
	want(t, w.raw(conn, strings.Replace(get, "example.com", "EXAMPLE.com:443", 1)), "real in [Authorization]")
	for _, other := range []string{"other.test", "example.com:8443", "example.com.other.test", "127.0.0.1", "[example.com]"} {
		want(t, w.raw(conn, strings.Replace(get, "example.com", other, 1)), "403", "it names another host")
	}
	want(t, w.raw(conn, strings.Replace(get, "GET /", "GET https://other.test/", 1)), "403", "it names another host")
	want(t, w.raw(conn, strings.Replace(get, "GET /", "GET https:other.test", 1)), "403")
	want(t, w.raw(conn, strings.Replace(get, "GET /", "CONNECT example.com:443", 1)), "403")

	r, _ := http.NewRequest("GET", "https://example.com/", nil)
	r.Host = "other.test"
	if response, err := w.client(true).RoundTrip(r); err != nil || response.StatusCode != 403 || response.ProtoMajor != 2 {
		t.Errorf("another :authority got %v, %v", response, err)
	}
	want(t, w.raw(tls.Client(w.connect("example.com:443"), &tls.Config{ServerName: "other.test", InsecureSkipVerify: true}), get), "remote error")
	want(t, w.raw(w.connect("example.com:443"), get), "403", "never sent over plain HTTP")

	wildcard, _, _ := policy.Resolve(policy.Request{Flags: policy.Grants{Network: "public"}})
	w.policy.Store(&wildcard)
	want(t, w.raw(conn, get), "403", "no longer granted")
	want(t, fmt.Sprint(arrived.Load(), " arrived ", w.recorded()), "1 arrived", "denied", `its TLS asks for "other.test"`)
}

func TestPlainHTTPOnlyToLoopback(t *testing.T) {
	for grant, result := range map[string]string{
		"example.com:80=127.0.0.1:1": "real in [Authorization]", "example.com:80=192.0.2.1:80": "403", "example.com": "403",
	} {
		grants := policy.Grants{AllowHosts: []string{grant}, SecretsFor: []string{"KEY=example.com:80"}}
		w := newWorld(t, policy.Request{Flags: grants}, true, tellPlaces)
		want(t, w.raw(w.connect("example.com:80"), get), result)
	}
}

func TestTheHostsCertificateIsVerified(t *testing.T) {
	unreached := func(http.ResponseWriter, *http.Request) { t.Error("a request arrived") }
	w := newWorld(t, forExample(""), false, unreached, func(c *Config) { c.Roots = nil })
	want(t, w.overTLS(get), "502", "certificate", "--ca-file")

	grants := policy.Grants{AllowHosts: []string{"other.test"}, SecretsFor: []string{"KEY=other.test"}}
	w = newWorld(t, policy.Request{Flags: grants}, false, unreached)
	conn := tls.Client(w.connect("other.test:443"), w.trust("other.test"))
	want(t, w.raw(conn, strings.Replace(get, "example.com", "other.test", 1)), "502", "not other.test")
}

func TestTheCAIsLimitedToItsNames(t *testing.T) {
	w := newWorld(t, forExample(""), false, tellPlaces)
	block, rest := pem.Decode(w.Issuer())
	ca, err := x509.ParseCertificate(block.Bytes)
	if err != nil || len(rest) > 0 || !ca.PermittedDNSDomainsCritical || fmt.Sprint(ca.PermittedDNSDomains, ca.PermittedIPRanges) != "[example.com] [127.0.0.1/32]" {
		t.Errorf("the CA is %+v, %v", ca, err)
	}
}

func TestARequestIsRecordedBeforeItPasses(t *testing.T) {
	var arrived atomic.Int32
	w := newWorld(t, forExample(""), false, func(w http.ResponseWriter, r *http.Request) {
		arrived.Add(1)
		http.Redirect(w, r, "/next", http.StatusFound)
	})
	want(t, w.overTLS("PUT /a?private=1 HTTP/1.1\nHost: example.com\nAuthorization: <key>\nX-A: private\nContent-Length: 7\n\nprivate"), "302", "/next")
	const fields = "map[host:example.com method:PUT path:/a port:443 secrets:[KEY]"
	if got := w.recorded(); got != "request "+fields+"]\nresponse "+fields+" status:302]\n" {
		t.Errorf("the records are:\n%s", got)
	}
	w.full.Store(true)
	want(t, fmt.Sprint(w.overTLS(get), arrived.Load(), " arrived"), "502", "the disk is full", "1 arrived")
}

func TestAMisplacedStandInIsNamed(t *testing.T) {
	w := newWorld(t, forExample(""), false, tellPlaces)
	want(t, w.overTLS(strings.Replace(get, "Authorization", "X-Key", 1))+w.recorded(), "real in []", "--secret-for KEY=example.com,header=X-Key")
}

func TestOpenRequestsAreBounded(t *testing.T) {
	arrived, release := make(chan struct{}), make(chan struct{})
	w := newWorld(t, forExample(""), false, func(http.ResponseWriter, *http.Request) { arrived <- struct{}{}; <-release })
	defer close(release)
	client := w.client(true)
	for range maxOpenRequests {
		go func() {
			r, _ := http.NewRequest("GET", "https://example.com/", nil)
			_, _ = client.RoundTrip(r)
		}()
		<-arrived
	}
	want(t, w.overTLS(get)+w.recorded(), "EOF", "256 are open already")
}

func TestRefusalsThatAreNeverReadCountAsOpen(t *testing.T) {
	w := newWorld(t, forExample(""), false, tellPlaces)
	config := w.trust("example.com")
	config.NextProtos = []string{"h2"}
	for range 3 {
		conn := tls.Client(w.connect("example.com:443"), config)
		defer conn.Close()
		fmt.Fprint(conn, http2.ClientPreface)
		framer := http2.NewFramer(conn, conn)
		_ = framer.WriteSettings(http2.Setting{ID: http2.SettingInitialWindowSize})
		for id := uint32(1); id < 200; id += 2 { // GET https://a/, as HPACK has it
			_ = framer.WriteHeaders(http2.HeadersFrameParam{StreamID: id, BlockFragment: []byte("\x82\x87\x84\x01\x01a"), EndHeaders: true, EndStream: true})
		}
	}
	for deadline := time.Now().Add(time.Minute); !strings.Contains(w.recorded(), "256 are open already"); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("300 requests wait, and %d count", len(w.open))
		}
	}
}

func TestEverySpellingOfAHostSharesItsConnections(t *testing.T) {
	w := newWorld(t, forExample(""), false, func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, "from ", r.RemoteAddr) })
	_, first, _ := strings.Cut(w.overTLS(get), "from ")
	want(t, w.overTLS(strings.Replace(get, "example.com", "eXample.com.:443", 1)), "from "+first)
}

type oneToken struct{ rejected atomic.Value }

func (l *oneToken) Token(context.Context) (string, error) { return secret, nil }
func (l *oneToken) Rejected(token string)                 { l.rejected.Store(token) }

func TestARemoteServerGetsHeadersAndTheLogin(t *testing.T) {
	echo := func(w http.ResponseWriter, r *http.Request) {
		found := places(r)
		slices.Sort(found)
		http.Error(w, fmt.Sprint(found, r.TLS != nil, r.Header), http.StatusUnauthorized)
	}
	login := &oneToken{}
	logIn := func(c *Config) { c.Login = login }
	const post = "POST /mcp HTTP/1.1\nHost: example.com\nX-Key: forged\nContent-Length: 0\n\n"
	w := newWorld(t, policy.Request{URL: "https://example.com/mcp", Flags: policy.Grants{Headers: []string{"x-key: a ${KEY}"}}}, false, echo, logIn)
	want(t, w.raw(w.connect("example.com:443"), post), "[Authorization X-Key] true", "X-Key:[a ghp_")
	want(t, w.raw(w.connect("example.com:443"), strings.Replace(post, "example.com", "other.test", 1)), "403")
	if login.rejected.Load() != secret || w.Issuer() != nil || w.StandIns() != nil {
		t.Errorf("rejected %v, with %q and %q for the sandbox", login.rejected.Load(), w.Issuer(), w.StandIns())
	}
	w = newWorld(t, policy.Request{URL: "http://example.com/mcp"}, true, echo, logIn)
	want(t, w.raw(w.connect("example.com:80"), post), "[] false")
}

// FuzzRequests sends any bytes to a host that repeats all that it gets.
func FuzzRequests(f *testing.F) {
	for _, seed := range []string{
		get, get + get, "POST /<key>?a=<key> HTTP/1.1\nHost: example.com\nAuthorization: <key>\nTransfer-Encoding: chunked\nTrailer: A\n\n1\na\n0\nA: <key>\n\n",
		"TRACE http://example.com/ HTTP/1.0\nAuthorization: a<key><key>\nAccept-Encoding: br\n\n",
		"GET / HTTP/1.1\nHost: example.com\nConnection: upgrade, authorization\nUpgrade: h2c\nExpect: 100-continue\nAuthorization: <key>\n\n",
		"PRI * HTTP/2.0\n\nSM\n\n", "\x16\x03\x01\x00\x05hello",
	} {
		f.Add(seed)
	}
	var wrong atomic.Value
	grants := policy.Grants{AllowHosts: []string{"example.com:80=127.0.0.1:1"}, SecretsFor: []string{"KEY=example.com:80"}}
	w := newWorld(f, policy.Request{Flags: grants}, true, func(w http.ResponseWriter, r *http.Request) {
		found := slices.DeleteFunc(places(r), func(place string) bool { return place == "Authorization" || place == "basic" })
		if len(found) > 0 || !strings.HasPrefix(strings.ToLower(r.Host), "example.com") || r.URL.Host != "" {
			wrong.Store(fmt.Sprint(r.Host, r.URL, found))
		}
		w.Header()["Echo"] = r.Header["Authorization"]
		fmt.Fprint(w, r.RequestURI, r.Header)
	})
	f.Fuzz(func(t *testing.T, text string) {
		if strings.Contains(text, secretPart[:6]) {
			t.Skip()
		}
		w.TB = t
		conn := w.connect("example.com:80")
		defer conn.Close()
		_, _ = io.WriteString(conn, strings.NewReplacer("\n", "\r\n", "<key>", w.standIn).Replace(text))
		time.AfterFunc(2*time.Millisecond, func() { _ = conn.CloseWrite() })
		_ = conn.SetDeadline(time.Now().Add(5 * time.Second))
		back, _ := io.ReadAll(conn)
		want(t, string(back)+w.recorded())
		w.mu.Lock()
		w.records = ""
		w.mu.Unlock()
		if wrong.Load() != nil {
			t.Errorf("the host got %v", wrong.Load())
		}
	})
}
