package inventory

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/lowcache/mcp-box/launcher/internal/backend"
	"github.com/lowcache/mcp-box/launcher/internal/core/policy"
	"github.com/lowcache/mcp-box/launcher/internal/logs"
)

// ErrNoMatch means that no running sandbox goes by a word.
var ErrNoMatch = errors.New("no running sandbox matches")

// Match returns the one running sandbox that word names: by its server, with
// the caller's own first, or else by the start of its ID.
func Match(all []backend.Sandbox, word string) (string, error) {
	for _, matches := range []func(backend.Sandbox) bool{
		func(c backend.Sandbox) bool { return c.Server == word && c.Ours() },
		func(c backend.Sandbox) bool { return c.Server == word },
		func(c backend.Sandbox) bool { return word != "" && strings.HasPrefix(c.ID, word) || c.Name == word },
	} {
		var ids []string
		for _, c := range all {
			if matches(c) {
				ids = append(ids, c.ID)
			}
		}
		if len(ids) == 1 {
			return ids[0], nil
		} else if len(ids) > 1 {
			return "", fmt.Errorf("%q matches %d sandboxes; give one of %s", word, len(ids), strings.Join(ids, ", "))
		}
	}
	return "", fmt.Errorf("%w %q; mcp-box ps lists them", ErrNoMatch, word)
}

// Report is all that is known of one sandbox.
type Report struct {
	ID      string           `json:"id"`
	Server  string           `json:"server"`
	Image   string           `json:"image"`
	Command []string         `json:"command"`
	Policy  *policy.Policy   `json:"policy"`  // nil if its log is another user's, or it has started no sandbox
	Applied *backend.Applied `json:"applied"` // nil once it has ended
}

// Inspect reports on a sandbox, running or ended. e is nil if no engine answers.
func Inspect(ctx context.Context, e backend.Engine, running []backend.Sandbox, word string) (r Report, err error) {
	if r.ID, err = Match(running, word); err == nil {
		known := running[slices.IndexFunc(running, func(s backend.Sandbox) bool { return s.ID == r.ID })]
		word, r.Server, r.Image = r.ID, known.Server, known.Image
		if e != nil {
			r.Applied, err = e.Applied(ctx, r.ID)
		}
		if err != nil && !errors.Is(err, backend.ErrNoSandbox) {
			return r, err
		}
	} else if !errors.Is(err, ErrNoMatch) && !endedHere(running, word) {
		return r, err
	}
	log, err := logs.Find(word)
	if err != nil && r.Applied != nil {
		return r, nil //nolint:nilerr // the engine's account is all there is
	} else if err != nil {
		return r, err
	}
	start, err := log.LastStart()
	if err == nil && !start.Exists() { // a lazy session that has needed no sandbox
		start, err = log.First()
	}
	if err == nil && !start.Exists() {
		err = fmt.Errorf("%s has no start record, so the sandbox never ran; see mcp-box logs %s", log.Path, log.ID)
	} else if err == nil {
		err = json.Unmarshal([]byte(start.Raw), &r)
	}
	return r, err
}

// endedHere reports whether the caller has run this server, and all that still run by its name are other people's.
func endedHere(running []backend.Sandbox, server string) bool {
	return len(logs.OfServer(server)) > 0 &&
		!slices.ContainsFunc(running, func(c backend.Sandbox) bool { return c.Server == server && c.Ours() })
}
