package undo

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/tidwall/gjson"

	"github.com/lowcache/mcp-box/launcher/internal/core/admit"
	"github.com/lowcache/mcp-box/launcher/internal/core/audit"
	"github.com/lowcache/mcp-box/launcher/internal/history"
	"github.com/lowcache/mcp-box/launcher/internal/logs"
	"github.com/lowcache/mcp-box/launcher/internal/session/snapshot"
	"github.com/lowcache/mcp-box/launcher/internal/state"
)

// A Writer is a lazy session whose sandbox can write in a folder, and so must sleep during an undo.
type Writer struct{ ID, Server string }

// writers returns an error if any sandbox can write there that cannot be put to sleep.
// One could swap a path between a check and a change, or write to a database that is being replaced.
func writers(folders []admit.Exposure) (all []Writer, err error) {
	logs.CloseAbandoned()
	for _, id := range state.Claims() {
		for _, log := range logs.Files(id) {
			var start logs.Record
			calls := 0
			if _, err := log.Read(0, func(r logs.Record) {
				switch r.Event() {
				case audit.Start:
					start, calls = r, 0
				case audit.Sleep, audit.End:
					start = logs.Record{}
				case audit.Call:
					calls++
				case audit.Result:
					calls--
				}
			}); err != nil {
				return nil, err
			}
			sources := start.Get("policy.mounts.#(writable==true)#.source").Array()
			w := Writer{id, start.Get("server").Str}
			switch {
			case !slices.ContainsFunc(sources, func(source gjson.Result) bool { return snapshot.Overlap(folders, source.Str) }):
			case !slices.Contains(state.Stoppable(), id):
				return nil, fmt.Errorf("%s is running, and can write there; end it first with mcp-box stop %s", w.Server, id)
			case calls > 0:
				return nil, fmt.Errorf("%s is in the middle of a call, and can write there; wait for that, "+
					"or end it with mcp-box stop %s", w.Server, id)
			default:
				all = append(all, w)
			}
		}
	}
	return all, nil
}

const sleepTimeout = time.Minute

// awaitNoWriters puts them to sleep, and waits for the sandboxes of killed launchers to go.
func awaitNoWriters(ctx context.Context, folders []admit.Exposure) error {
	for began := time.Now(); ctx.Err() == nil; time.Sleep(50 * time.Millisecond) {
		awake, err := writers(folders)
		if err != nil {
			return err
		} else if len(awake) == 0 && !isDying(folders) {
			return nil
		} else if time.Since(began) > sleepTimeout && len(awake) > 0 {
			return fmt.Errorf("%s has not gone to sleep, so nothing was changed; end it with mcp-box stop %s", awake[0].Server, awake[0].ID)
		}
		for _, w := range awake {
			state.AskToSleep(w.ID)
		}
	}
	return context.Cause(ctx)
}

func isDying(folders []admit.Exposure) bool {
	var past history.Store
	for _, folder := range folders {
		exposures, _ := past.Exposures(folder.Folder)
		for _, e := range exposures {
			if slices.ContainsFunc(e.Runs, func(r admit.Run) bool { left := time.Until(r.To); return left > 0 && left < time.Second }) {
				return true
			}
		}
	}
	return false
}
