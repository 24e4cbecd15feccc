package snapshot

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/lowcache/mcp-box/launcher/internal/core/admit"
	"github.com/lowcache/mcp-box/launcher/internal/core/audit"
	"github.com/lowcache/mcp-box/launcher/internal/state"
)

// linger is how long a call that was cancelled has to stop writing.
const linger = 2 * time.Second

// Config is one sandbox to record.
type Config struct {
	ID, Server string
	Folders    []admit.Exposure
	Audit      audit.Recorder
	Warnf      audit.Warner
	Mask       func(string) string
	Off        string // how to do without snapshots
	Waited     bool   // Begin will follow at once, and report a first snapshot that failed
}

// A Recorder takes the snapshots around one sandbox's calls. It implements filter.Tracker.
type Recorder struct {
	Config
	ctx     context.Context // ends with the sandbox, and with it any snapshot that only a later call would need
	cancel  context.CancelFunc
	created time.Time
	first   chan struct{} // closed once the first snapshot has been tried
	busy    atomic.Int32
	gone    atomic.Bool

	mu      sync.Mutex
	journal *journal
	tree    *tree
	lacking error // why the last snapshot is not fit to come before a call
	final   bool  // it was taken after the sandbox had gone
	mark    Hash  // the snapshot at which the last stretch ended
	calls   int
	stretch *stretch // nil between calls
}

// A stretch lasts while any call is under way.
type stretch struct {
	calls, open int
	unreported  map[int]Hash // the snapshot before each call whose result could not name its changes
	cutoff      time.Time    // when its last call ended, if no snapshot could be taken then
	stopPulse   func()
}

// Start begins the first snapshot, and does not wait for it. Close must be called.
func Start(c Config) *Recorder {
	r := &Recorder{Config: c, created: time.Now(), first: make(chan struct{})}
	r.ctx, r.cancel = context.WithCancel(context.Background())
	r.mu.Lock()
	go func() {
		defer close(r.first)
		defer r.mu.Unlock()
		_ = r.snapshot(r.ctx)
		if r.lacking != nil && r.ctx.Err() == nil && !r.Waited {
			r.warn("calls will be refused, since " + r.refusal(r.lacking).Error())
		} else if r.lacking == nil {
			r.nameSkipped()
			collectDaily(r.ctx)
		}
	}()
	return r
}

func (r *Recorder) warn(text string) {
	text = r.Mask(text)
	r.Warnf("%s", text)
	_ = r.Audit.Record(audit.Warning, audit.Fields{"kind": "undo", "reason": text})
}

// nameSkipped warns of what the fixed list does not lead the user to expect.
func (r *Recorder) nameSkipped() {
	var first string
	count := 0
	var visit func(dir string, n *node)
	visit = func(dir string, n *node) {
		if n.Skip != Saved && n.Skip != ByName && n.Skip != NotAFile && !n.isFenced() {
			first, count = cmp.Or(first, fmt.Sprintf("%s%s, since %v", dir, n.Name, n.Skip)), count+1
		}
		if len(n.children) > 0 {
			dir += n.Name + "/"
		}
		for i := range n.children {
			visit(dir, &n.children[i])
		}
	}
	for i := range r.tree.top.children {
		visit("", &r.tree.top.children[i])
	}
	if count > 1 {
		first += fmt.Sprintf("; mcp-box diff %s lists %d more", r.ID, count-1)
	}
	if count > 0 {
		r.warn("undo cannot bring back " + first)
	}
}

// AwaitFirst returns once the first snapshot has been tried, unless ctx ends first.
func (r *Recorder) AwaitFirst(ctx context.Context) error {
	r.busy.Add(1)
	defer r.busy.Add(-1)
	select {
	case <-r.first:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// Started notes that the server's code is running, so the first snapshot may be too late for some of its changes.
func (r *Recorder) Started() {
	when := time.Now()
	go func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		if r.journal != nil {
			_ = r.journal.write(record{Event: started, Time: when})
		}
	}()
}

// Busy reports whether a call, or its answer, is waiting for a snapshot.
func (r *Recorder) Busy() bool { return r != nil && r.busy.Load() > 0 }

func (r *Recorder) lock() (unlock func()) {
	r.busy.Add(1)
	r.mu.Lock()
	return func() { r.mu.Unlock(); r.busy.Add(-1) }
}

func (r *Recorder) open(ctx context.Context) error {
	if err := Settle(ctx, r.Folders...); err != nil && ctx.Err() == nil {
		r.warn(err.Error())
	}
	if _, err := os.Stat(storePath(openDir, r.ID)); err == nil { // an earlier sandbox's, whatever its folders were
		_ = settle(ctx, r.ID, nil)
	}
	j, err := lockJournal(r.ID)
	for ; errors.Is(err, state.ErrBusy) && ctx.Err() == nil; j, err = lockJournal(r.ID) {
		time.Sleep(pulse) // someone is settling an earlier sandbox of this session
	}
	if err != nil {
		return err
	}
	earlier, err := Read(r.ID)
	if err == nil && earlier.lives != nil && !earlier.Closed {
		err = errors.New("what the last sandbox changed is not recorded yet; see mcp-box doctor")
	} else if err == nil {
		err = cmp.Or(markOpen(r.ID), j.write(record{Event: opened, Version: Format, Server: r.Server, Folders: r.Folders}))
	}
	if err != nil {
		return errors.Join(err, j.file.Close())
	}
	r.journal, r.tree, r.calls = j, newTree(r.Folders), earlier.calls
	r.tree.gentle = func() bool { return !r.Busy() }
	return nil
}

func (r *Recorder) snapshot(ctx context.Context) error {
	if r.final {
		return nil
	} else if r.journal == nil {
		if r.lacking = r.open(ctx); r.lacking != nil {
			return r.lacking
		}
	}
	gone, doubt := r.gone.Load(), time.Time{}
	if gone {
		doubt = r.created.Add(-10 * time.Millisecond)
	}
	result, err := r.journal.snapshot(ctx, r.tree, doubt, newWriter)
	r.lacking, r.final, r.mark = cmp.Or(err, result.lacking), gone && err == nil, cmp.Or(r.mark, r.journal.latest)
	return err
}

func (r *Recorder) refusal(err error) error {
	return errors.New(r.Mask(fmt.Sprintf("no snapshot can be taken for undo: %v, or %s", err, r.Off)))
}

// Prepare implements filter.Tracker.
func (r *Recorder) Prepare() error {
	defer r.lock()()
	if r.ctx.Err() != nil {
		return errors.New("the sandbox has ended")
	}
	err := r.snapshot(r.ctx)
	if err == nil && r.stretch != nil && r.stretch.open == 0 {
		err = r.endStretch()
	}
	if err = cmp.Or(err, r.lacking); err != nil {
		return r.refusal(err)
	}
	return nil
}

// Begin implements filter.Tracker.
func (r *Recorder) Begin(tool, arguments string) (number int, end func(answered bool) audit.Fields, err error) {
	defer r.lock()()
	number = r.calls + 1
	if err = r.lacking; r.journal == nil {
		err = cmp.Or(err, errors.New("the sandbox has ended"))
	} else if err == nil {
		err = r.journal.write(record{Event: called, Call: Call{number, tool, arguments}})
	}
	if err != nil {
		return 0, nil, r.refusal(err)
	}
	if r.stretch == nil {
		r.report(r.mark, audit.Fields{"between": true})
		r.stretch = &stretch{unreported: map[int]Hash{}, stopPulse: keepAlive(r.ID)}
	}
	r.calls, r.stretch.calls, r.stretch.open = number, r.stretch.calls+1, r.stretch.open+1
	before := r.journal.latest
	return number, func(answered bool) audit.Fields { return r.end(number, before, answered) }, nil
}

func (r *Recorder) end(number int, before Hash, hasAnswer bool) audit.Fields {
	defer r.lock()()
	fields, s := audit.Fields{"call": number}, r.stretch
	if s == nil { // Close has ended it
		return fields
	}
	if s.open--; !hasAnswer && !r.gone.Load() {
		s.unreported[number] = before
		calls := s.calls
		time.AfterFunc(linger, func() { r.endQuietStretch(s, calls) })
		return fields
	}
	ended := time.Now()
	err := r.snapshot(context.Background())
	if err == nil && s.open == 0 {
		err = r.endStretch()
	} else if err == nil {
		err = r.journal.write(record{Event: answered, Call: Call{Number: number}})
	}
	changes, unreadable := fieldsOf(before, r.journal.latest, r.Mask)
	if err = cmp.Or(err, unreadable); err != nil {
		if s.unreported[number] = before; s.open == 0 {
			s.cutoff = ended
			s.stopPulse()
		}
		r.warn(fmt.Sprintf("cannot tell yet what call %d changed: %v", number, err))
		return fields
	}
	maps.Copy(fields, changes)
	if s.calls > 1 {
		fields["overlapped"] = true
	}
	return fields
}

// endQuietStretch ends a stretch whose last call got no answer, unless more has happened since.
func (r *Recorder) endQuietStretch(s *stretch, calls int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.stretch != s || s.open > 0 || s.calls != calls {
		return
	}
	if ended := time.Now(); r.snapshot(context.Background()) != nil || r.endStretch() != nil {
		s.cutoff = ended
		s.stopPulse()
	}
}

// endStretch ends the stretch at the last snapshot.
func (r *Recorder) endStretch() error {
	if err := r.journal.write(record{Event: done, Cutoff: r.stretch.cutoff}); err != nil {
		return err
	}
	r.stretch.stopPulse()
	for number, before := range r.stretch.unreported {
		r.report(before, audit.Fields{"call": number})
	}
	r.stretch, r.mark = nil, r.journal.latest
	return nil
}

// report records the changes since a snapshot, where no call's result does.
func (r *Recorder) report(since Hash, about audit.Fields) {
	if fields, err := fieldsOf(since, r.journal.latest, r.Mask); err == nil && (fields["paths"] != 0 || about["call"] != nil) {
		maps.Copy(fields, about)
		_ = r.Audit.Record(audit.Changes, fields)
	}
}

// Gone says that the sandbox can write no more.
func (r *Recorder) Gone() {
	r.gone.Store(true)
	r.cancel()
}

// Close takes the last snapshot. If it cannot, Settle will.
func (r *Recorder) Close() {
	r.Gone()
	defer r.lock()()
	j := r.journal
	if j == nil {
		return
	}
	var err error
	if j.latest != (Hash{}) {
		err = r.snapshot(context.Background())
	}
	if r.stretch != nil {
		r.stretch.stopPulse()
		if err == nil {
			err = r.endStretch()
		}
	}
	if err == nil {
		r.report(r.mark, audit.Fields{"between": true})
		err = j.finish(time.Time{})
	}
	if err != nil {
		r.warn(fmt.Sprintf("cannot tell yet what the server changed last: %v", err))
	}
	_ = j.file.Close()
	r.journal, r.tree, r.stretch, r.final = nil, nil, nil, true
}
