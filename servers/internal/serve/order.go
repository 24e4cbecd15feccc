package serve

import (
	"slices"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/tidwall/gjson"
)

// An access is what a request does to the server's data, and so what it has to wait for.
type access int

const (
	unordered access = iota // waits for nothing
	reads                   // waits for the writes that were sent before it
	writes                  // waits for the reads and writes that were sent before it
)

func (s *Server) accessOf(req *jsonrpc.Request) access {
	switch req.Method {
	case "tools/call":
		return s.access[gjson.GetBytes(req.Params, "name").Str]
	case "resources/read":
		return reads
	}
	return unordered
}

// turns holds back the calls that a client sent without waiting for earlier ones. The SDK would run them in any order.
type turns struct {
	queue   []*call
	running [writes + 1]int
}

// next takes a call that may start from the queue, and returns its request, or nil.
func (t *turns) next() *jsonrpc.Request {
	for i, call := range t.queue {
		free := t.running[writes] == 0 && (call.access == reads || t.running[reads] == 0)
		if call.access == unordered || i == 0 && free {
			req := call.queued
			call.queued, t.queue = nil, slices.Delete(t.queue, i, i+1)
			t.running[call.access]++
			return req
		}
	}
	return nil
}

func (t *turns) finish(ended *call) {
	if ended.queued == nil {
		t.running[ended.access]--
	} else {
		t.queue = slices.DeleteFunc(t.queue, func(c *call) bool { return c == ended })
	}
}

// startReady hands the SDK every call whose turn it is.
func (c *conn) startReady() {
	c.starting.Lock()
	defer c.starting.Unlock()
	for {
		c.mu.Lock()
		req := c.turns.next()
		c.mu.Unlock()
		if req == nil {
			return
		}
		c.deliver(req)
	}
}
