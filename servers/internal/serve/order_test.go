package serve

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/tidwall/gjson"
)

// counter adds slowly, and reads slowly or at once.
func counter() *Server {
	type delay struct {
		Millis int `json:"ms,omitempty"`
	}
	s, count := New("counter", ""), 0
	var together sync.WaitGroup
	together.Add(2)
	AddTool(s, Tool{Name: "add"}, func(ctx context.Context, in delay) (*mcp.CallToolResult, error) {
		select {
		case <-time.After(time.Duration(in.Millis) * time.Millisecond):
			count++
		case <-ctx.Done():
		}
		return Text("done"), nil
	})
	AddTool(s, Tool{Name: "get", ReadOnly: true}, func(_ context.Context, in delay) (*mcp.CallToolResult, error) {
		time.Sleep(time.Duration(in.Millis) * time.Millisecond)
		return Text(fmt.Sprint("count ", count)), nil
	})
	AddTool(s, Tool{Name: "meet", ReadOnly: true}, func(context.Context, delay) (*mcp.CallToolResult, error) {
		together.Done()
		together.Wait()
		return Text("met"), nil
	})
	return s
}

func use(id int, tool string, millis int) string {
	return request(fmt.Sprint(id), "tools/call", fmt.Sprintf(`"name":%q,"arguments":{"ms":%d}`, tool, millis))
}

func answers(out string) map[int64]string {
	texts := map[int64]string{}
	for line := range strings.Lines(out) {
		texts[gjson.Get(line, "id").Int()] = gjson.Get(line, "[result.content.0.text,error.message]|0").Str
	}
	return texts
}

func TestCallsTakeEffectInTheOrderSent(t *testing.T) {
	lines := []string{initialize("2025-11-25")}
	for i := range 20 {
		lines = append(lines, use(2*i+1, "add", i%3), use(2*i+2, "get", i%2*3))
	}
	got := answers(exchange(t, counter(), lines...))
	for i := range int64(20) {
		if want := fmt.Sprint("count ", i+1); got[2*i+2] != want {
			t.Errorf("read %d gave %q, want %q", i, got[2*i+2], want)
		}
	}
}

func TestReadsRunTogether(t *testing.T) {
	got := answers(exchange(t, counter(), initialize("2025-11-25"), use(1, "add", 5), use(2, "meet", 0), use(3, "meet", 0)))
	if got[2] != "met" || got[3] != "met" {
		t.Error(got)
	}
}

func TestAQueuedCallCanBeCancelledAndHoldsUpNoPing(t *testing.T) {
	out := exchange(t, counter(), initialize("2025-11-25"),
		use(1, "add", 60_000), use(2, "add", 0), use(3, "get", 0), cancellation("2"), ping, cancellation("1"))
	got := answers(out)
	if !strings.Contains(got[2], "did nothing") || got[3] != "count 0" || !strings.Contains(out, pong) {
		t.Error(out)
	}
}

func TestALongCallSendsProgressOnlyIfAsked(t *testing.T) {
	s := worker()
	s.heartbeat = 5 * time.Millisecond
	out := exchange(t, s, initialize("2025-11-25"),
		work("1", `{"ms":200}`, `"_meta":{"progressToken":"p"}`), work("2", `{"ms":300}`))
	last, answered := 0.0, false
	for line := range strings.Lines(out) {
		answered = answered || gjson.Get(line, "id").Raw == "1"
		if params := gjson.Get(line, "params"); params.Exists() {
			if answered || params.Get("progressToken").Str != "p" || params.Get("progress").Num <= last {
				t.Errorf("out of place: %s", line)
			}
			last = params.Get("progress").Num
		}
	}
	if last == 0 {
		t.Errorf("no progress in:\n%s", out)
	}
}
