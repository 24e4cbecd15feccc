package metrics

import (
	"fmt"
	"net/http/httptest"
	"strings"
	"testing"
)

func TestTheGaugeFollowsSandboxes(t *testing.T) {
	c := New([]string{"a", "quiet"})
	for _, record := range []string{
		`"id":"1","event":"sleep"`, `"id":"1","event":"start"`, `"id":"1","event":"sleep","failed":true`, `"id":"1","event":"start"`,
		`"id":"2","event":"start"`, `"id":"2","event":"result","outcome":"ok","duration_ms":1500`, `"id":"2","event":"denied","kind":"tool"`,
		`"id":"2","event":"sleep"`, `"id":"2","event":"end"`,
	} {
		_, _ = fmt.Fprintf(c, `{"server":"a",%s}`, record)
	}
	page := httptest.NewRecorder()
	c.ServeHTTP(page, nil)
	for _, want := range []string{
		`sandboxes{server="a"} 1`, `sandboxes{server="quiet"} 0`, `starts_total{server="a"} 3`, `failures_total{server="a"} 1`,
		`calls_total{server="a",outcome="ok"} 1`, `call_seconds_total{server="a"} 1.5`, `denials_total{server="a",kind="tool"} 1`,
	} {
		if !strings.Contains(page.Body.String(), "\nmcp_box_"+want+"\n") {
			t.Errorf("want %s in:\n%s", want, page.Body)
		}
	}
}
