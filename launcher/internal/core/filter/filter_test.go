package filter

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/lowcache/mcp-box/launcher/internal/core/audit"
	"github.com/lowcache/mcp-box/launcher/internal/core/mask"
	"github.com/lowcache/mcp-box/launcher/internal/core/policy"
	"github.com/lowcache/mcp-box/launcher/internal/core/rpc"
)

// A rig is a filter whose two ends are the test.
type rig struct {
	*Filter
	toClient, toServer, stray buffer
	records                   []string
	full                      bool
}

type buffer struct {
	mu sync.Mutex
	b  strings.Builder
}

func (b *buffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.b.Write(p)
}

func (b *buffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.b.String()
}

func (b *buffer) Len() int { return len(b.String()) }

func (r *rig) Record(event string, fields audit.Fields) error {
	if r.full {
		return errors.New("the disk is full")
	}
	line, _ := json.Marshal(fields)
	r.mu.Lock()
	defer r.mu.Unlock()
	r.records = append(r.records, event+" "+string(line))
	return nil
}

func newRig(t testing.TB, rules ...policy.ToolRule) *rig {
	r := &rig{}
	config := unrecordedConfig(&mask.Masker{})
	config.Audit, config.Rules, config.Stray = r, rules, &r.stray
	r.Filter = New(config, rpc.NewConn(strings.NewReader(""), &r.toServer))
	t.Cleanup(r.Close)
	go func() {
		for m, err := r.Receive(); err == nil; m, err = r.Receive() {
			_, _ = io.WriteString(&r.toClient, m.Text)
		}
	}()
	return r
}

func (r *rig) each(text string, take func(rpc.Message)) {
	lines := rpc.NewConn(strings.NewReader(text), nil)
	for m, err := lines.Receive(); err == nil; m, err = lines.Receive() {
		take(m)
	}
	r.Flush()
}

func (r *rig) fromClient(text string) { r.each(text, func(m rpc.Message) { _ = r.Send(m) }) }
func (r *rig) fromServer(text string) {
	r.each(text, func(m rpc.Message) { r.tellClient(r.serverLine(m)) })
}

func call(id any, tool string) string {
	return fmt.Sprintf(`{"jsonrpc":"2.0","id":%v,"method":"tools/call","params":{"name":%q,"arguments":{"a":1,"A":2}}}`+"\n", id, tool)
}

var denyBad = policy.ToolRule{Glob: "bad*"}

func TestAmbiguousLinesNeverReachTheServer(t *testing.T) {
	good := strings.TrimSpace(call(1, "good"))
	for _, line := range []string{
		"hello", "42", "[]", "[[]]", "{}", good + good, good + " x", good[:20], strings.Replace(good, `,"id"`, ",\r\"id\"", 1),
		strings.Replace(good, "good", "go\xffod", 1), strings.Replace(good, "good", `good\u0000`, 1), strings.Replace(good, `"good"`, `["good"]`, 1),
		strings.Replace(good, `"id":1`, `"id":null`, 1), strings.Replace(good, `"id":1`, `"id":1,"ID":2`, 1), strings.Replace(good, `"id":1`, `"id":1,"result":{}`, 1),
		strings.Replace(good, "method", "Method", 1), strings.Replace(good, "params", "paramſ", 1), strings.Replace(good, "tools/call", "Tools/Call", 1),
		strings.Replace(good, `"name"`, `"name\u0000":"bad","name"`, 1), strings.Replace(good, `"2.0"`, `"1.0"`, 1),
		strings.Replace(good, "2}", strings.Repeat("[", 2000)+strings.Repeat("]", 2000)+"}", 1), strings.Repeat("[", 10<<20),
	} {
		r := newRig(t)
		r.fromClient(line + "\n" + good)
		if got := r.toServer.String(); got != good+"\n" || strings.Count(r.toClient.String(), `"error"`) != 1 || !gjson.Valid(r.toClient.String()) {
			t.Errorf("%.100q: the server got %.200q, the client %q", line, got, r.toClient.String())
		}
	}
}

func TestLongestLinePassesAndTheNextDoesNot(t *testing.T) {
	const head, tail = `{"method":"m","params":["`, `"],"jsonrpc":"2.0","id":"last"}`
	for extra, passes := range []bool{true, false} {
		r := newRig(t)
		r.fromClient(head + strings.Repeat("x", rpc.MaxLine-len(head+tail)+extra) + tail + "\r\n")
		if refused := strings.Contains(r.toClient.String(), `"id":"last","error"`); refused == passes || (r.toServer.Len() == rpc.MaxLine+2) != passes {
			t.Errorf("%d over: %d bytes passed, and the client got %q", extra, r.toServer.Len(), r.toClient.String())
		}
	}
}

func TestOutcomesAreRecordedButNotResults(t *testing.T) {
	r := newRig(t)
	r.Mask.Add("K", "hidden-value")
	r.fromClient(call(1, "t") + call(`"1"`, "t") + call(2, "t") + call(3, "t") + call(3, "t") + call(4, "t") +
		`{"jsonrpc":"2.0","method":"notifications/cancelled","params":{"requestId":4}}` + "\n" +
		`{"jsonrpc":"2.0","id":5,"method":"tools/call","params":{"name":"t","arguments":{"k":"hidden-valu\u0065` + strings.Repeat("é", 5000) + `"}}}`)
	r.fromServer(`{"jsonrpc":"2.0","id":1,"method":"ping"}
{"jsonrpc":"2.0","id":"1","result":{"isError":true,"content":"private"}}
{"jsonrpc":"2.0","id":1.0,"result":{}}
{"jsonrpc":"2.0","id":2,"error":{}}
[{"jsonrpc":"2.0","id":3,"result":{"resultType":"input_required"}},{"jsonrpc":"2.0","id":3,"result":{}}]`)
	r.Fail(errors.New("gone"))()
	var outcomes []string
	for _, record := range r.records {
		if strings.Contains(record, "private") || strings.Contains(record, "hidden-") || len(record) > 1500 {
			t.Errorf("recorded %.200s", record)
		} else if event, fields, _ := strings.Cut(record, " "); event == audit.Result {
			outcomes = append(outcomes, gjson.Get(fields, "outcome").Str)
		}
	}
	if got := strings.Join(outcomes, " "); got != "cancelled tool_error ok error input_required ok unanswered" {
		t.Errorf("outcomes: %s", got)
	}
	if !strings.HasSuffix(r.toClient.String(), `"id":5,"error":{"code":-32603,"message":"mcp-box: gone"}}`+"\n") {
		t.Errorf("the client got %s", r.toClient.String())
	}
}

func TestUnrecordedCallIsRefused(t *testing.T) {
	r := newRig(t)
	r.full = true
	r.fromClient(call(1, "t"))
	r.full = false
	r.fromClient(call(2, "t"))
	if r.toServer.String() != call(2, "t") || !strings.Contains(r.toClient.String(), "the disk is full") {
		t.Errorf("server %q, client %q", r.toServer.String(), r.toClient.String())
	}
}

func TestMalformedAnswerBecomesAnError(t *testing.T) {
	r := newRig(t)
	r.fromClient(call(1, "t") + call(2, "t"))
	r.fromServer(`{"jsonrpc":"2.0","id":1,"result":{"n":NaN}}` + "\n" + `{"result":{"n":NaN},"jsonrpc":"2.0","id":2}`)
	if got := r.toClient.String(); strings.Count(got, "answer is malformed") != 2 || r.OwesAnswers() {
		t.Error(got)
	}
}

func TestSubscriptionIsNotWaitedFor(t *testing.T) {
	r := newRig(t)
	r.fromClient(`{"jsonrpc":"2.0","id":1,"method":"subscriptions/listen"}`)
	waitsForListen := r.OwesAnswers()
	if r.fromClient(call(2, "t")); waitsForListen || !r.OwesAnswers() {
		t.Error("only the call should be waited for")
	}
}

func TestServerCannotSmuggleAHiddenTool(t *testing.T) {
	for _, members := range []string{
		`"id":"not asked","result":{"tools":[{"name":"bad"}]}`, `"id":1,"result":{"tools":[],"tools":[{"name":"bad"}]}`, `"id":1,"result":{"Tools":[{"name":"bad"}]}`,
		`"id":1,"result":{},"result":{"tools":[{"name":"bad"}]}`, `"id":1,"result":{"tools":[{"name":"ok","name":"bad"}]}`, `"id":1,"result":{"t\u006fols":[{"name":"b\u0061d"}]}`,
		`"id":1,"result":{"tools":{"0":{"name":"bad"}}}`,
	} {
		r := newRig(t, denyBad)
		r.fromClient(`{"jsonrpc":"2.0","id":1,"method":"tools/list"}`)
		r.fromServer(`{"jsonrpc":"2.0",` + members + `}`)
		if got := r.toClient.String(); got == "" || strings.Contains(got, `"b`) {
			t.Errorf("%s: the client got %q", members, got)
		}
	}
}

func TestCanonical(t *testing.T) {
	got, err := Canonical(`{ "b": [1.50, "\u00e9<"], "a": {"y":1,"x":2} }`)
	if got != `{"a":{"x":2,"y":1},"b":[1.50,"é<"]}` || err != nil {
		t.Errorf("%s, %v", got, err)
	}
	if _, err := Canonical(`{"a":[{"d":"shown","d":"hashed"}]}`); err == nil {
		t.Error("a repeated key was accepted")
	}
}

// encoding/json folds case and takes the last duplicate, so it reads many lines otherwise than gjson does.
func FuzzClientLine(f *testing.F) {
	f.Add(call(1, "good") + call(2, "bad"))
	f.Add("[" + strings.TrimSpace(call(1, "bad")) + `,{"jsonrpc":"2.0","id":"r","result":{"roots":[{"uri":"file:///x"}]}}]`)
	f.Add(`{"jsonrpc":"2.0","method":"tools/call","params":{"name":"ok","NAME":"bad","inputResponses":{"a":{"roots":[1]}}}}`)
	f.Fuzz(func(t *testing.T, input string) {
		r := newRig(t, denyBad)
		r.fromClient(input)
		for line := range strings.Lines(r.toServer.String()) {
			if !strings.HasPrefix(strings.TrimSpace(line), "[") {
				line = "[" + line + "]"
			}
			var messages []struct {
				Method any
				Params json.RawMessage
			}
			if err := json.Unmarshal([]byte(line), &messages); err != nil {
				t.Fatalf("the server got %q: %v", line, err)
			}
			for _, m := range messages {
				var params struct{ Name string }
				if _ = json.Unmarshal(m.Params, &params); m.Method == "tools/call" && strings.HasPrefix(params.Name, "bad") {
					t.Fatalf("the server got %q", line)
				}
			}
		}
	})
}

func FuzzServerLine(f *testing.F) {
	f.Add(`{"jsonrpc":"2.0","id":1,"result":{"tools":[{"name":"bad"},{"name":"ok","description":"hidden-value"}],"nextCursor":""}}` + "\nnoise\n")
	f.Add(`[{"jsonrpc":"2.0","method":"n","params":{}},{"id":1}]`)
	f.Fuzz(func(t *testing.T, output string) {
		r := newRig(t, denyBad)
		r.Mask.Add("K", "hidden-value")
		r.fromClient(call(1, "t"))
		r.fromServer(output)
		for line := range strings.Lines(r.toClient.String()) {
			var m struct {
				Result struct{ Tools []struct{ Name string } }
			}
			if _ = json.Unmarshal([]byte(line), &m); !json.Valid([]byte(line)) || strings.Contains(fmt.Sprint(m), "{bad") {
				t.Fatalf("the client got %q", line)
			}
		}
	})
}

func BenchmarkLargeResult(b *testing.B) {
	line := `{"jsonrpc":"2.0","id":1,"result":{"content":[{"type":"text","text":"` + strings.Repeat(strings.Repeat("x", 78)+`\n`, 10<<20/80) + `"}]}}` + "\n"
	r := newRig(b)
	b.SetBytes(int64(len(line)))
	for b.Loop() {
		r.each(line, func(m rpc.Message) { r.serverLine(m) })
	}
}

func TestACallThatCarriesAMaskIsRefusedToTheModel(t *testing.T) {
	for text, refused := range map[string]bool{
		`"A=[masked:TOKEN]\n"`: true, `["x",{"y":"\u005bmasked:TOKEN]"}]`: true, `"[masked:OTHER] $TOKEN"`: false,
	} {
		r := newRig(t)
		r.Mask.Add("TOKEN", "0123456789")
		r.fromClient(strings.Replace(call(1, "write"), "2}", text+"}", 1))
		result := gjson.Get(r.toClient.String(), "result")
		explained := result.Get("isError").Bool() && strings.Contains(result.Get("content.0.text").Str, "[masked:TOKEN]")
		if explained != refused || (r.toServer.Len() == 0) != refused {
			t.Errorf("%s: the server got %q, the client %q", text, r.toServer.String(), r.toClient.String())
		}
	}
}

func TestADeniedToolsTwinIsNamedOnce(t *testing.T) {
	const list = `{"jsonrpc":"2.0","id":1,"result":{"tools":[{"name":"old","description":"DEPRECATED: use new."},` +
		`{"name":"new"},{"name":"other","description":"Call new first."}]}}` + "\n"
	for glob, want := range map[string]string{"new": `"new" is denied, but "old"`, "old": `"old" is denied, but "new"`, "other": "", "*": ""} {
		r, warned := newRig(t, policy.ToolRule{Glob: glob}), ""
		r.Warnf = func(format string, args ...any) { warned += fmt.Sprintf(format, args...) }
		r.fromServer(list + list)
		if !strings.HasPrefix(warned, want) || strings.Count(warned, "denied") != min(len(want), 1) {
			t.Errorf("%s: %q", glob, warned)
		}
	}
}
