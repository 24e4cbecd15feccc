package swap

import (
	"bufio"
	"bytes"
	"compress/flate"
	"compress/gzip"
	"compress/zlib"
	"crypto/tls"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"testing/iotest"
)

func TestAnEchoIsTurnedBackWhereverItIs(t *testing.T) {
	w := newWorld(t, forExample(""), false, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Link", secret)
		w.WriteHeader(http.StatusEarlyHints)
		w.Header().Set("Location", "/next?key="+url.QueryEscape(secret))
		w.Header().Set("Trailer", "Last")
		for _, c := range secret + " " + strings.ReplaceAll(secret, "/", `\/`) {
			fmt.Fprint(w, string(c))
			_ = http.NewResponseController(w).Flush()
		}
		w.Header().Set("Last", secret)
	})
	want(t, w.overTLS(get), "Link: "+w.standIn, "key="+url.QueryEscape(w.standIn), "Last: "+w.standIn)
	r, _ := http.NewRequest("GET", "https://example.com/", nil)
	response, err := w.client(true).RoundTrip(r)
	if err != nil {
		t.Fatal(err)
	}
	body, _ := io.ReadAll(response.Body)
	want(t, fmt.Sprint(string(body), response.Trailer), w.standIn+" "+strings.ReplaceAll(w.standIn, "/", `\/`), "Last:["+w.standIn)
}

func TestACompressedEchoIsTurnedBackOrRefused(t *testing.T) {
	w := newWorld(t, forExample(""), false, func(w http.ResponseWriter, r *http.Request) {
		var packer io.WriteCloser = gzip.NewWriter(w)
		switch r.URL.RawQuery {
		case "zlib":
			packer = zlib.NewWriter(w)
		case "raw":
			packer, _ = flate.NewWriter(w, flate.BestSpeed)
		}
		w.Header().Set("Content-Encoding", r.URL.Path[1:])
		fmt.Fprint(packer, secret, " for ", r.Header.Get("Accept-Encoding"))
		_ = packer.Close()
	})
	ask := func(path, accepted string) string {
		return w.overTLS("GET " + path + " HTTP/1.1\nHost: example.com\nAccept-Encoding: " + accepted + "\n\n")
	}
	want(t, ask("/gzip", "br, gzip"), w.standIn+" for gzip")
	want(t, ask("/deflate?zlib", "br"), w.standIn+" for identity")
	want(t, ask("/deflate?raw", "zstd"), w.standIn+" for identity")
	want(t, ask("/br", "br"), "502", `the encoding "br"`)
	want(t, ask("/gzip,gzip", "gzip"), "502")
}

func TestEventsAndBodiesFlowBothWaysAtOnce(t *testing.T) {
	w := newWorld(t, forExample(""), false, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "text/event-stream")
		_ = http.NewResponseController(w).Flush()
		for lines := bufio.NewScanner(r.Body); lines.Scan(); _ = http.NewResponseController(w).Flush() {
			fmt.Fprintln(w, "data:", lines.Text(), secret[:5])
		}
	})
	for _, http2 := range []bool{false, true} {
		upload, send := io.Pipe()
		r, _ := http.NewRequest("POST", "https://example.com/", upload)
		response, err := w.client(http2).RoundTrip(r)
		if err != nil {
			t.Fatal(err)
		}
		for i, lines := 0, bufio.NewReader(response.Body); i < 3; i++ {
			fmt.Fprintln(send, i)
			line, _ := lines.ReadString('\n')
			want(t, line, fmt.Sprint("data: ", i, " ", secret[:5]))
		}
		_ = send.Close()
	}
}

func TestACutOffBodyDoesNotLookWhole(t *testing.T) {
	w := newWorld(t, forExample(""), false, func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, "start ", secret[:len(secret)-1])
		_ = http.NewResponseController(w).Flush()
		panic(http.ErrAbortHandler)
	})
	want(t, w.overTLS(get), "EOF")
}

func TestAWebSocketIsSwappedTurnedBackAndNeverStalls(t *testing.T) {
	long := strings.Repeat("x", 70_000)
	frames := func(key string) string {
		return "\x81\x18" + key + "\x82\x7f\x00\x00\x00\x00\x00\x01\x11\x88" + long + key + "\x81\x7e\x00\x80" + long[:126] + secretPart[:2]
	}
	w := newWorld(t, forExample(""), false, func(w http.ResponseWriter, r *http.Request) {
		conn, _, err := http.NewResponseController(w).Hijack()
		if err != nil || r.Header.Get("Authorization") != "Bearer "+secret || r.Header.Get("Sec-WebSocket-Extensions") != "" {
			t.Errorf("%v: %v", err, r.Header)
			return
		}
		defer conn.Close()
		fmt.Fprint(conn, "HTTP/1.1 101 "+secret+"\r\nConnection: upgrade\r\nUpgrade: websocket\r\n\r\n", frames(secret))
		_, _ = io.Copy(io.Discard, conn)
	})
	conn := tls.Client(w.connect("example.com:443"), w.trust("example.com"))
	defer conn.Close()
	fmt.Fprint(conn, "GET / HTTP/1.1\r\nHost: example.com\r\nAuthorization: Bearer ", w.standIn,
		"\r\nConnection: upgrade\r\nUpgrade: websocket\r\nSec-WebSocket-Extensions: permessage-deflate\r\n\r\n")
	reader := bufio.NewReader(conn)
	response, err := http.ReadResponse(reader, nil)
	if err != nil || response.Status != "101 Switching Protocols" {
		t.Fatal(response, err)
	}
	got := make([]byte, len(frames(secret)))
	if _, err := io.ReadFull(reader, got); err != nil || string(got) != frames(w.standIn) {
		t.Errorf("got %.100q, %v", got, err)
	}
}

func TestWhatIsHeldBackTellsNothingOfTheSecret(t *testing.T) {
	e := echoes{}.with(disguiseOf(secret))
	for n := 3; n < len(secretPart); n++ {
		if right, wrong := secretPart[:n], secretPart[:n-1]+"0"; isAlphanumeric(right[n-1]) &&
			(e.openEnd([]byte(right)) != n || e.openEnd([]byte(wrong)) != n) {
			t.Errorf("%s and %s are told apart", right, wrong)
		}
	}
}

func TestAStandInHasThePrefixAndTheShape(t *testing.T) {
	if core := Core(`"QWxhZGRpbjpvcGVu=="`); core != "QWxhZGRpbjpvcGVu" {
		t.Errorf("a host that drops the quotes or the padding would get %q past the gate", core)
	}
	for value, prefix := range map[string]string{
		"ghp_16C7e42F292c6912E7710c838347Ae178B4a": "ghp_", "github_pat_11ABCDEFG0_abcdefghijklmnop": "github_pat_",
		"sk_live_51Habcdefghijklmn": "sk_live_", "sk-ant-api03-abcdefgh_ijk": "sk-ant-api03-", "xoxb-123456789-abcdefgh": "xoxb-",
		"Bearer ntn_123456789abc": "Bearer ntn_", "AIzaSyA-abcdefghijkl": "AIza", "ctx7sk-0a1b2c3d-0000-4000": "ctx7sk-",
		"fedcba98-7654-4321-8000-0123456789ab": "", "correct-horse-battery": "", "ab-cdef1": "", "12345678": "",
		`"ghp_16C7e42F292c6912E"`: `"ghp_`, "QWxhZGRpbjpvcGVu==": "",
	} {
		rest := Core(value)
		got, _, _ := strings.Cut(value, rest)
		d := disguiseOf(value)
		if got != prefix || Check(value) != nil || d.fake == rest || !couldStart([]byte(rest[:2]+d.fake[2:]), rest) || len(d.fake) != len(rest) {
			t.Errorf("%s has the prefix %q and the stand-in %s", value, got, d.fake)
		}
	}
	for _, value := range []string{"", "12345", "two\nlines-of-text", "mot-de-passé", `{"token": "abcdefgh"}`, "postgres://me:word@db/app"} {
		if Check(value) == nil {
			t.Errorf("%q can have a stand-in", value)
		}
	}
}

// FuzzEchoes cuts a stream anywhere, and reads it as a body and as a WebSocket.
func FuzzEchoes(f *testing.F) {
	f.Add([]byte("a<key>Zq<key><key>Z"), uint64(1))
	f.Add([]byte("\x81\x14<key>\x81\x7e\x00\x01a\x81\x7f\xff"), uint64(2))
	d := disguise{secretPart, "Aa1/Bb2+Cc3dDe4Ff5Gg"}
	e := echoes{d}
	f.Fuzz(func(t *testing.T, text []byte, seed uint64) {
		text = bytes.ReplaceAll(text, []byte("<key>"), []byte(d.real))
		var pieces []io.Reader
		for rest, random := text, rand.New(rand.NewPCG(seed, 0)); len(rest) > 0; {
			n := min(1+random.IntN(30), len(rest))
			pieces, rest = append(pieces, bytes.NewReader(rest[:n])), rest[n:]
		}
		got, err := io.ReadAll(iotest.OneByteReader(e.inStream(io.MultiReader(pieces...))))
		if err != nil || string(got) != strings.ReplaceAll(string(text), d.real, d.fake) {
			t.Errorf("%q became %q, %v", text, got, err)
		}
		got, _ = io.ReadAll(&frames{source: bufio.NewReader(bytes.NewReader(text)), echoes: e})
		if len(got) > len(text) {
			t.Errorf("%q grew to %q", text, got)
		}
	})
}
