package web

import (
	"cmp"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/lowcache/mcp-box/launcher/internal/core/rpc"
	"github.com/lowcache/mcp-box/launcher/internal/session/protocol"
)

const (
	// streamAfter is how long an answer may take and still come as plain JSON, with a status of its own.
	streamAfter = 5 * time.Second
	keepAlive   = 15 * time.Second
	// A client that reads more slowly than this loses its stream.
	writeTimeout, slowestRead = 10 * time.Second, 100 << 10
)

// An outlet is one HTTP response.
type outlet struct {
	deliveries chan delivery
	closed     chan struct{}
	first      []string // what was held for it
	owed       int      // answers, after which it ends

	events  bool // the client takes an event stream
	batch   bool
	listens bool // it stays open for news
	opens   bool // its session ends unless the answer is a result
}

// A delivery with no text stands for a request that was cancelled.
type delivery struct {
	text    string
	answers bool
}

func newOutlet(events, batch bool) *outlet {
	return &outlet{deliveries: make(chan delivery), closed: make(chan struct{}), events: events, batch: batch}
}

func (o *outlet) pass(d delivery) {
	select {
	case o.deliveries <- d:
	case <-o.closed:
	}
}

func allowWriting(w http.ResponseWriter, size int) {
	_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(writeTimeout + time.Duration(size/slowestRead)*time.Second))
}

// A reply is written as JSON unless it has become an event stream.
type reply struct {
	w         http.ResponseWriter
	streaming bool
	answers   []string
	err       error
}

func (r *reply) write(text string) {
	allowWriting(r.w, len(text))
	if !r.streaming {
		r.streaming = true
		r.w.Header().Set("Content-Type", "text/event-stream")
		r.w.Header().Set("X-Accel-Buffering", "no")
		for _, answer := range r.answers {
			r.event(answer)
		}
	}
	_, err := io.WriteString(r.w, text)
	r.err = cmp.Or(r.err, err, http.NewResponseController(r.w).Flush())
}

func (r *reply) event(message string) { r.write("event: message\ndata: " + message + "\n\n") }

func (r *reply) add(d delivery) {
	if d.answers && d.text != "" && !r.streaming {
		r.answers = append(r.answers, d.text)
	} else if d.text != "" {
		r.event(d.text)
	}
}

// stream answers one HTTP request with what comes through its outlet.
func (l *link) stream(w http.ResponseWriter, request *http.Request, out *outlet) {
	_ = http.NewResponseController(w).SetReadDeadline(time.Time{})
	r, quiet, greeted := &reply{w: w}, time.NewTimer(streamAfter), false
	defer quiet.Stop()
	if out.events && !l.modern() && !out.opens { // whose status cannot depend on the answer
		r.write(": open\n\n")
	}
	for _, message := range out.first {
		r.event(message)
	}
	for owed := out.owed; owed > 0 && r.err == nil; {
		select {
		case d := <-out.deliveries:
			r.add(d)
			if d.answers {
				owed, greeted = owed-1, out.opens && gjson.Get(d.text, "result").Exists()
			}
		case <-quiet.C:
			quiet.Reset(keepAlive)
			if out.events {
				r.write(": waiting\n\n")
			}
		case <-l.done:
			owed = 0
		case <-request.Context().Done():
			r.err = request.Context().Err()
		}
	}
	close(out.closed)
	for _, id := range l.close(out) {
		r.add(delivery{rpc.ErrorReply(id, rpc.CodeInternal, "the session has ended"), true})
	}
	if out.opens && !greeted {
		w.Header().Del(sessionHeader)
		l.end("its handshake failed")
	}
	allowWriting(w, 0)
	switch {
	case r.streaming:
	case len(r.answers) == 0:
		w.WriteHeader(http.StatusAccepted)
	default:
		respond(w, l.status(r.answers[0]), strings.TrimSpace(rpc.Join(r.answers, out.batch)))
	}
}

// status is 200 but for the few errors that the modern era gives a status to.
func (l *link) status(answer string) int {
	const missingCapability = -32021
	switch code := gjson.Get(answer, "error.code").Int(); {
	case !l.modern():
	case code == rpc.CodeNoMethod:
		return http.StatusNotFound
	case code == protocol.CodeVersion || code == missingCapability:
		return http.StatusBadRequest
	}
	return http.StatusOK
}
