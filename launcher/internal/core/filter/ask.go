package filter

import (
	"crypto/rand"
	"errors"
	"fmt"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/lowcache/mcp-box/launcher/internal/core/mask"
	"github.com/lowcache/mcp-box/launcher/internal/core/rpc"
)

const (
	maxPages   = 1000
	metaPrefix = "io.modelcontextprotocol/"
)

// errAnswered marks an error that the server itself gave.
var errAnswered = errors.New("the server answered")

// ask sends a request of the filter's own, of which the client sees nothing.
// It waits until the answer comes or giveUp is closed.
func (f *Filter) ask(giveUp <-chan struct{}, method, params string) (gjson.Result, error) {
	id := gjson.Parse(`"mcp-box-` + rand.Text() + `"`)
	q := &request{method: method, answer: make(chan rpc.Envelope, 1)}
	if err := f.expect(id, q); err != nil {
		return gjson.Result{}, err
	}
	f.tellServer(rpc.AsLine(fmt.Sprintf(`{"jsonrpc":"2.0","id":%s,"method":%q,"params":%s}`, id.Raw, method, params)))
	select {
	case m, ok := <-q.answer:
		if !ok {
			return gjson.Result{}, fmt.Errorf("the server gave no usable answer to %s", method)
		} else if result := m.Members.Get("result"); result.Exists() {
			return result, nil
		}
		complaint := m.Members.Get("error").Get("message").Str
		if cause, ofBridge := strings.CutPrefix(complaint, "mcp-box: "); ofBridge {
			return gjson.Result{}, errors.New(mask.Recorded(f.Mask.String(cause), 1<<10))
		}
		return gjson.Result{}, fmt.Errorf("%w %s with: %s", errAnswered, method, f.brief(complaint))
	case <-giveUp:
		// It stays pending, so that a late answer does not reach the client.
		return gjson.Result{}, fmt.Errorf("the server did not answer %s in time", method)
	}
}

// protocolMeta keeps the part of a request's _meta that says which revision it
// speaks. That is empty on revisions with a handshake.
func protocolMeta(meta gjson.Result) (members []string) {
	meta.ForEach(func(key, value gjson.Result) bool {
		switch key.Str {
		case metaPrefix + "protocolVersion", metaPrefix + "clientCapabilities", metaPrefix + "clientInfo":
			members = append(members, key.Raw+":"+value.Raw)
		}
		return true
	})
	return members
}

// listTools calls each for every tool on every page.
func (f *Filter) listTools(giveUp <-chan struct{}, meta []string, each func(tool gjson.Result) error) error {
	var params []string
	if meta != nil {
		params = []string{`"_meta":{` + strings.Join(meta, ",") + "}"}
	}
	cursor := []string{}
	for range maxPages {
		value, err := f.ask(giveUp, "tools/list", "{"+strings.Join(append(cursor, params...), ",")+"}")
		if err != nil {
			return err
		}
		result, _ := rpc.ReadObject(value)
		result.Get("tools").ForEach(func(_, tool gjson.Result) bool {
			err = each(tool)
			return err == nil
		})
		next := result.Get("nextCursor")
		// With a handshake, SDKs end a list with "" too; without one, that is a cursor.
		if err != nil || isLastPage(result) || next.Raw == `""` && meta == nil {
			return err
		}
		cursor = []string{`"cursor":` + next.Raw}
	}
	return fmt.Errorf("the server's list of tools has over %d pages", maxPages)
}
