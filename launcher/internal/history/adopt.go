package history

import (
	"errors"
	"io/fs"
	"os"
	"strings"
	"time"

	"github.com/lowcache/mcp-box/launcher/internal/core/admit"
	"github.com/lowcache/mcp-box/launcher/internal/core/policy"
	"github.com/lowcache/mcp-box/launcher/internal/logs"
	"github.com/lowcache/mcp-box/launcher/internal/state"
)

// AdoptOldLogs learns of the folders that release 0.1 made writable, and may still
// if a client's entry names it. It kept no history, but its audit logs have each
// sandbox's mounts. The times are not taken over: the user's own edits from then
// would all be in doubt.
func AdoptOldLogs() error {
	// The marker's time is that of the last look. It lags, since a log is created before its first record.
	marker, now := state.Path(state.Written, "adopted"), time.Now().Add(-2*time.Second)
	var since time.Time
	if info, err := os.Stat(marker); err == nil && info.ModTime().Before(time.Now()) {
		since = info.ModTime()
	}
	files := logs.MaybeCreatedAfter(since)
	if len(files) == 0 {
		return nil
	}
	readAll := true
	for _, f := range files {
		start, err := f.First()
		readAll = readAll && !errors.As(err, new(*fs.PathError))
		if err := adopt(start); err != nil {
			return err
		}
	}
	if !readAll {
		return nil // and look at them again next time
	}
	if file, err := state.Open(marker, os.O_WRONLY); err == nil { // without it, the next look is only slower
		_, _ = file.Close(), os.Chtimes(marker, now, now)
	}
	return nil
}

func adopt(start logs.Record) error {
	if !strings.HasPrefix(start.Get("launcher").Str, "0.1.") {
		return nil
	}
	for _, m := range start.Get("policy.mounts").Array() {
		role, source := policy.Role(m.Get("role").Str), m.Get("source").Str
		if !m.Get("writable").Bool() || role == policy.RolePackage || policy.Within(state.Dir(), source) {
			continue
		}
		if _, err := write(admit.Exposure{Folder: source}); err != nil {
			return err
		}
	}
	return nil
}
