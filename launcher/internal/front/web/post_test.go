package web

import (
	"encoding/json"
	"reflect"
	"strings"
	"testing"
)

// A body that is accepted reaches the server as one line with the same meaning.
func FuzzBody(f *testing.F) {
	f.Add("\ufeff{\r\n\"jsonrpc\":\"2.0\",\n\"id\":1,\"method\":\"ping\"}\n")
	f.Add(`[{"jsonrpc":"2.0","method":"a"},{"jsonrpc":"2.0","id":"x","result":{}}]`)
	f.Add("{\"jsonrpc\":\"2.0\",\"method\":\"a\nb\"}")
	f.Add("")
	f.Fuzz(func(t *testing.T, text string) {
		b, err := parseBody(text)
		if err != nil {
			return
		}
		var sent, passed any
		_, _ = json.Unmarshal([]byte(strings.TrimPrefix(text, "\ufeff")), &sent), json.Unmarshal([]byte(b.line.Text), &passed)
		if strings.IndexAny(b.line.Text, "\r\n") != len(b.line.Text)-1 || !reflect.DeepEqual(sent, passed) || len(b.members) == 0 {
			t.Errorf("%q became %q", text, b.line.Text)
		}
	})
}
