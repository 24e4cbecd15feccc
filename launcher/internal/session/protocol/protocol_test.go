package protocol

import (
	"encoding/json"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/lowcache/mcp-box/launcher/internal/core/rpc"
)

func TestSet(t *testing.T) {
	for _, c := range []struct {
		object, value string
		keys          []string
		want          string
	}{
		{`{"a": 1e400, "b":2}`, "3", []string{"b"}, `{"a":1e400,"b":3}`},
		{`{"a":1}`, "", []string{"a"}, `{}`},
		{`{"a":1}`, "", []string{"b", "c"}, `{"a":1}`},
		{`null`, "1", []string{"a.b/c", "*"}, `{"a.b/c":{"*":1}}`},
		{`{"uri":1,"x":0,"URI":2,"ur\u0069":3,"uri\u0000":4}`, "5", []string{"uri"}, `{"uri":5,"x":0}`},
	} {
		if got := Set(c.object, c.value, c.keys...); got != c.want {
			t.Errorf("%s with %v as %q is %s, want %s", c.object, c.keys, c.value, got, c.want)
		}
	}
}

// Whatever else an object holds, a parser that ignores case and takes the last key reads what was set.
func FuzzSet(f *testing.F) {
	f.Add(`{"name":"a","NAME":"b","meta":{"name":1,"Name":2}}`)
	f.Add(`[{"name":1}]`)
	f.Fuzz(func(t *testing.T, object string) {
		if _, _, err := rpc.Split(object); err != nil || !json.Valid([]byte(object)) {
			return
		}
		edited := Set(Set(object, `"ours"`, "name"), "7", "meta", "name")
		var read struct {
			Name string
			Meta struct{ Name int }
		}
		if err := json.Unmarshal([]byte(edited), &read); err != nil || read.Name != "ours" || read.Meta.Name != 7 || gjson.Get(edited, "name").Str != "ours" {
			t.Errorf("%s became %s: %v", object, edited, err)
		}
	})
}
