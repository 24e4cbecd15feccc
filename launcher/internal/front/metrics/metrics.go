// Package metrics counts audit records, and serves the counts as Prometheus reads them.
package metrics

import (
	"fmt"
	"maps"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/tidwall/gjson"
	"golang.org/x/net/netutil"

	"github.com/lowcache/mcp-box/launcher/internal/core/audit"
	"github.com/lowcache/mcp-box/launcher/internal/logs"
	"github.com/lowcache/mcp-box/launcher/internal/ui"
)

// The metrics, with their types and descriptions.
var families = [][3]string{
	{"mcp_box_calls_total", "counter", "Tool calls that have ended, by outcome."},
	{"mcp_box_call_seconds_total", "counter", "The time that those took."},
	{"mcp_box_denials_total", "counter", "Hosts, tools, writes and messages that were refused, by kind."},
	{"mcp_box_starts_total", "counter", "Sandboxes that were started."},
	{"mcp_box_failures_total", "counter", "Sandboxes that died, or could not start."},
	{"mcp_box_sandboxes", "gauge", "Sandboxes that are running or starting."},
}

// Counts is an io.Writer of audit records, one for each write. Its labels are the spec's
// names and fixed words, so neither a server nor a client can add to their number.
type Counts struct {
	mu      sync.Mutex
	values  map[string]float64 // by the name with its labels
	running map[string]bool    // by ID
}

// New starts the counts of some servers at zero.
func New(servers []string) *Counts {
	c := &Counts{values: map[string]float64{}, running: map[string]bool{}}
	for _, server := range servers {
		for _, name := range []string{"starts_total", "failures_total", "sandboxes"} {
			c.add(name, server, "", 0)
		}
	}
	return c
}

func (c *Counts) add(name, server, label string, n float64) {
	c.values[fmt.Sprintf("mcp_box_%s{server=%q%s}", name, server, label)] += n
}

func (c *Counts) Write(record []byte) (int, error) {
	r := gjson.ParseBytes(record)
	id, server := r.Get("id").Str, r.Get("server").Str
	c.mu.Lock()
	defer c.mu.Unlock()
	switch event := r.Get("event").Str; {
	case strings.HasPrefix(server, logs.InstallPrefix):
	case event == audit.Result:
		c.add("calls_total", server, fmt.Sprintf(",outcome=%q", r.Get("outcome").Str), 1)
		c.add("call_seconds_total", server, "", r.Get("duration_ms").Float()/1000)
	case event == audit.Denied:
		c.add("denials_total", server, fmt.Sprintf(",kind=%q", r.Get("kind").Str), 1)
	case event == audit.Start:
		c.add("starts_total", server, "", 1)
		if !c.running[id] {
			c.running[id] = true
			c.add("sandboxes", server, "", 1)
		}
	case event == audit.Sleep || event == audit.End:
		if r.Get("failed").Bool() {
			c.add("failures_total", server, "", 1)
		}
		if c.running[id] {
			delete(c.running, id)
			c.add("sandboxes", server, "", -1)
		}
	}
	return len(record), nil
}

func (c *Counts) ServeHTTP(w http.ResponseWriter, _ *http.Request) {
	c.mu.Lock()
	values := maps.Clone(c.values)
	c.mu.Unlock()
	w.Header().Set("Content-Type", "text/plain; version=0.0.4; charset=utf-8")
	for _, family := range families {
		fmt.Fprintf(w, "# HELP %[1]s %[3]s\n# TYPE %[1]s %[2]s\n", family[0], family[1], family[2])
		for _, series := range slices.Sorted(maps.Keys(values)) {
			if strings.HasPrefix(series, family[0]+"{") {
				fmt.Fprintln(w, series, values[series])
			}
		}
	}
}

// Listen serves /metrics at an address, in the background.
func (c *Counts) Listen(address string) error {
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return ui.Usagef("--metrics: %w; write a free HOST:PORT, such as 127.0.0.1:9811", err)
	}
	routes := http.NewServeMux()
	routes.Handle("GET /metrics", c)
	const timeout = 10 * time.Second
	server := &http.Server{Handler: routes, ReadTimeout: timeout, WriteTimeout: timeout, MaxHeaderBytes: 16 << 10}
	ui.Infof("metrics at http://%s/metrics", listener.Addr())
	go func() { _ = server.Serve(netutil.LimitListener(listener, 64)) }()
	return nil
}
