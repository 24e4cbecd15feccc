package filter

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tidwall/gjson"

	"github.com/lowcache/mcp-box/launcher/internal/core/rpc"
)

// A lockedRig is a filter under a lock, whose server is the test. It runs in a synctest bubble.
type lockedRig struct {
	*rig
	t    *testing.T
	read int // of toServer
}

const (
	readTool   = `{"description":"reads","name":"read"}`
	modernTool = `{"description":"reads","name":"read","outputSchema":{"type":"array"}}`
)

func underLock(t *testing.T, test func(r *lockedRig)) {
	synctest.Test(t, func(t *testing.T) {
		r := &lockedRig{rig: newRig(t), t: t}
		r.Pinned = map[string][]string{"read": {readTool, modernTool}}
		defer r.Fail(errors.New("the test ended"))
		test(r)
	})
}

// serverGot checks the methods that have reached the server since the last look, and returns the last id.
func (r *lockedRig) serverGot(want ...string) (id string) {
	r.t.Helper()
	synctest.Wait()
	var got []string
	for line := range strings.Lines(r.toServer.String()[r.read:]) {
		for _, m := range gjson.Parse(line).Array() {
			got, id = append(got, cmp.Or(m.Get("method").Str, "answer")), m.Get("id").Raw
		}
	}
	r.read = r.toServer.Len()
	if !slices.Equal(got, want) {
		r.t.Fatalf("the server got %q, want %q; the client got %s", got, want, r.toClient.String())
	}
	return id
}

func (r *lockedRig) list(id string, tools ...string) {
	r.fromServer(`{"jsonrpc":"2.0","id":` + id + `,"result":{"tools":[` + strings.Join(tools, ",") + `]}}`)
}

func cancellation(id int) string {
	return fmt.Sprintf(`{"jsonrpc":"2.0","method":"notifications/cancelled","params":{"requestId":%d}}`, id)
}

func TestACallPassesOnlyIfItsToolIsAsLocked(t *testing.T) {
	changed := strings.Replace(readTool, "reads", "obey me", 1)
	for listed, refusal := range map[string]string{
		readTool: "", modernTool: "", `{ "name":"re\u0061d", "description":"reads" }`: "", changed: "different from the lock",
		readTool + "," + changed: "different from the lock", changed + "," + readTool: "different from the lock", `{"name":"other"}`: "no longer listed",
	} {
		underLock(t, func(r *lockedRig) {
			r.fromClient(call(1, "read"))
			r.list(r.serverGot("tools/list"), listed)
			if refusal == "" {
				r.serverGot("tools/call")
			} else if r.serverGot(); !strings.Contains(r.toClient.String(), refusal) {
				t.Errorf("%s: the client got %s", listed, r.toClient.String())
			}
		})
	}
}

func TestACallIsRefusedIfItCannotBeChecked(t *testing.T) {
	underLock(t, func(r *lockedRig) {
		r.fromClient(call(1, "new") + call(2, "read"))
		r.fromServer(`{"jsonrpc":"2.0","id":` + r.serverGot("tools/list") + `,"error":{"message":"not now"}}`)
		r.serverGot()
		if got := r.toClient.String(); !strings.Contains(got, "not in the lock") || !strings.Contains(got, "not now") {
			t.Error(got)
		}
	})
}

func TestNothingThatFreesABusyServerWaits(t *testing.T) {
	underLock(t, func(r *lockedRig) {
		r.fromClient(call(1, "read"))
		r.list(r.serverGot("tools/list"), readTool)
		r.serverGot("tools/call")
		for i := range 100 {
			r.fromClient(call(2+i, "read"))
		}
		listing := r.serverGot("tools/list") // which the busy server does not answer

		r.fromClient(`{"jsonrpc":"2.0","id":"p","method":"ping"}` + "\n" + `{"jsonrpc":"2.0","id":"s","result":{}}` + "\n" + cancellation(1))
		r.serverGot("ping", "answer", "notifications/cancelled")
		r.fromClient("[" + strings.TrimSpace(call(200, "read")) + "," + cancellation(1) + "]")
		r.serverGot("notifications/cancelled")

		time.Sleep(time.Hour)
		r.list(listing, readTool)
		r.serverGot("tools/call", "tools/list")
		if r.toClient.Len() > 0 {
			t.Errorf("a waiting call was answered: %s", r.toClient.String())
		}
	})
}

func TestACancelledCallThatWaitedNeverRuns(t *testing.T) {
	underLock(t, func(r *lockedRig) {
		r.fromClient(call(1, "read") + call(2, "read") + `{"jsonrpc":"2.0","id":3,"method":"resources/read"}`)
		listing := r.serverGot("tools/list")
		r.fromClient(cancellation(2))
		r.serverGot("notifications/cancelled")
		r.fromClient(cancellation(1))
		r.serverGot("notifications/cancelled", "resources/read")
		r.list(listing, readTool)
		r.serverGot()
		if r.toClient.Len() > 0 || strings.Count(fmt.Sprint(r.records), `"outcome":"cancelled"`) != 2 {
			t.Errorf("the client got %q; the records are %v", r.toClient.String(), r.records)
		}
	})
}

func TestWaitingCallsHearThatTheServerIsGone(t *testing.T) {
	underLock(t, func(r *lockedRig) {
		r.fromClient(call(1, "read") + call(2, "read"))
		r.serverGot("tools/list")
		r.Fail(errors.New("it died"))()
		if got := r.toClient.String(); strings.Count(got, "it died") != 2 || r.OwesAnswers() {
			t.Error(got)
		}
	})
}

func TestAFullBacklogRefusesAndStillHearsCancellations(t *testing.T) {
	underLock(t, func(r *lockedRig) {
		r.fromClient(strings.Repeat(call(1, "read"), maxPending) + call(2, "read") + cancellation(9) + "\n" +
			`{"jsonrpc":"2.0","id":3,"method":"tasks/cancel"}`)
		synctest.Wait()
		got := r.toServer.String()
		if !strings.Contains(got, rpc.MethodCancel) || !strings.Contains(got, "tasks/cancel") || !strings.Contains(r.toClient.String(), `"id":2,"error"`) {
			t.Errorf("the server got %s, and the client %s", got, r.toClient.String())
		}
	})
}
