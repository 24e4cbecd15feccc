package logs

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/lowcache/mcp-box/launcher/internal/core/audit"
	"github.com/lowcache/mcp-box/launcher/internal/state"
)

// File is one sandbox's log.
type File struct{ Path, ID, Slug string }

// Files returns the logs whose ID starts with prefix.
func Files(prefix string) (files []File) {
	root := state.Path(state.Audit)
	shards := []string{fmt.Sprintf("%.2s", state.Slug(prefix))}
	if len(prefix) < 2 {
		shards = state.List(root)
	}
	for _, shard := range shards {
		for _, name := range state.List(filepath.Join(root, shard)) {
			base, isLog := strings.CutSuffix(name, ".jsonl")
			if id, slug, _ := strings.Cut(base, "-"); isLog && strings.HasPrefix(id, prefix) {
				files = append(files, File{filepath.Join(root, shard, name), id, slug})
			}
		}
	}
	return files
}

// MaybeCreatedAfter returns every log that was created after t, and few others. It reads only the folders that changed.
func MaybeCreatedAfter(t time.Time) (files []File) {
	for _, shard := range state.List(state.Path(state.Audit)) {
		if info, err := os.Stat(state.Path(state.Audit, shard)); err == nil && info.ModTime().After(t) {
			files = append(files, slices.DeleteFunc(Files(shard), func(f File) bool { return !f.WrittenAfter(t) })...)
		}
	}
	return files
}

// Newest returns the n files that were written last, newest first.
func Newest(files []File, n int) []File {
	written := map[string]time.Time{}
	for _, f := range files {
		if info, err := os.Stat(f.Path); err == nil {
			written[f.ID] = info.ModTime()
		}
	}
	files = slices.SortedFunc(slices.Values(files), func(a, b File) int { return written[b.ID].Compare(written[a.ID]) })
	return files[:min(n, len(files))]
}

// Find returns the log that word names: an ID, a prefix of one, or a server's
// name. Of several that match, the only one still running is meant.
func Find(word string) (File, error) {
	matches := Files(word)
	if len(matches) != 1 || matches[0].ID != word && len(word) < 6 {
		// A name such as "db" is also a prefix; the name is what people mean.
		if named := OfServer(word); len(named) > 0 {
			matches = named
		}
	}
	running := slices.DeleteFunc(slices.Clone(matches), func(f File) bool { return !state.Claimed(f.ID) })
	switch {
	case len(matches) == 0 || word == "":
		return File{}, fmt.Errorf("no sandbox matches %q; "+
			"mcp-box ps lists the running ones, and mcp-box logs the recent ones", word)
	case len(matches) == 1:
		return matches[0], nil
	case len(running) == 1 && running[0].Slug == state.Slug(word):
		return running[0], nil
	}
	var ids []string
	for _, f := range Newest(matches, 5) {
		ids = append(ids, f.ID)
	}
	return File{}, fmt.Errorf("%q matches %d sandboxes; give an ID (newest first: %s)", word, len(matches),
		strings.Join(ids, ", "))
}

// Record is one line of a log.
type Record struct{ gjson.Result }

// Event says what kind of record r is.
func (r Record) Event() string { return r.Get("event").Str }

// Read calls each for every whole record from offset on, and returns where to go
// on from. A line that a full disk cut short is passed over.
func (f File) Read(offset int64, each func(Record)) (int64, error) {
	file, err := os.Open(f.Path)
	if err != nil {
		return offset, err
	}
	defer file.Close()
	if _, err := file.Seek(offset, io.SeekStart); err != nil {
		return offset, err
	}
	for reader := bufio.NewReader(file); ; {
		line, err := reader.ReadString('\n')
		if err == io.EOF {
			return offset, nil
		} else if err != nil {
			return offset, err
		}
		offset += int64(len(line))
		if !gjson.Valid(line) {
			continue
		}
		r := Record{gjson.Parse(strings.TrimSpace(line))}
		if v := r.Get("v").Int(); v > audit.Format {
			return offset, fmt.Errorf("%s has format %d, and this launcher reads up to %d; upgrade mcp-box",
				f.Path, v, audit.Format)
		}
		each(r)
	}
}

// First returns the record that a log begins with, which is empty if there is none.
func (f File) First() (Record, error) {
	file, err := os.Open(f.Path)
	if err != nil {
		return Record{}, err
	}
	defer file.Close()
	line, _ := bufio.NewReader(file).ReadString('\n')
	if !gjson.Valid(line) {
		return Record{}, nil
	}
	return Record{gjson.Parse(line)}, nil
}

// Last returns the last record, unless that is very long.
func (f File) Last() (last Record) {
	if info, err := os.Stat(f.Path); err == nil {
		_, _ = f.Read(max(0, info.Size()-16<<10), func(r Record) { last = r })
	}
	return last
}

// LastStart returns the start record of the log's latest sandbox, which is empty if there was none.
func (f File) LastStart() (start Record, err error) {
	_, err = f.Read(0, func(r Record) {
		if r.Event() == audit.Start {
			start = r
		}
	})
	return start, err
}

const followInterval = 200 * time.Millisecond

// Follow reads files and then what is added to them. With all set it takes up
// new sandboxes too, until ctx ends; otherwise it returns once files have ended.
func Follow(ctx context.Context, files []File, all bool, each func(Record)) error {
	offsets, known := map[string]int64{}, map[string]bool{}
	since := time.Now()
	for _, f := range files {
		known[f.ID] = true
	}
	for first := true; ; first = false {
		if all {
			// Any that has a claim, or was written since we began, is news.
			for _, f := range Files("") {
				if !known[f.ID] && (!first || state.Claimed(f.ID) || f.WrittenAfter(since)) {
					files = append(files, f)
				}
				known[f.ID] = true
			}
		}
		CloseAbandoned()
		var open []File
		for _, f := range files {
			running := state.Claimed(f.ID) // before reading, so that the last record is not missed
			var err error
			if offsets[f.ID], err = f.Read(offsets[f.ID], each); err != nil {
				return err
			}
			if running {
				open = append(open, f)
			}
		}
		files = open
		if len(files) == 0 && !all {
			return nil
		}
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(followInterval):
		}
	}
}

// LastWritten returns when a sandbox's log was last written or kept fresh, or the present if it has no log.
func LastWritten(id string) time.Time {
	for _, f := range Files(id) {
		if info, err := os.Stat(f.Path); err == nil {
			return info.ModTime()
		}
	}
	return time.Now()
}

// WrittenAfter reports whether the log has a record from after t.
func (f File) WrittenAfter(t time.Time) bool {
	info, err := os.Stat(f.Path)
	return err == nil && info.ModTime().After(t)
}

// String is the record as one line for people, not yet cleaned for a terminal.
func (r Record) String() string {
	get := func(path string) string { return r.Get(path).String() }
	var detail string
	switch r.Event() {
	case audit.Start:
		detail = fmt.Sprintf("image %.19s, network %s", get("image"), get("policy.network.value"))
	case audit.Call:
		detail = get("tool") + " " + get("arguments")
		if r.Get("call").Exists() {
			detail = get("call") + ": " + detail
		}
	case audit.Changes:
		detail = "by call " + get("call")
		if r.Get("between").Bool() {
			detail = "between calls"
		} else if r.Get("undo_of").Exists() {
			detail = fmt.Sprintf("to %s paths, to take back %s", get("paths"), get("undo_of"))
			break
		}
		detail += r.changes()
	case audit.Result:
		detail = fmt.Sprintf("%s %s in %s ms", get("tool"), get("outcome"), get("duration_ms")) + r.changes()
	case audit.Connect:
		detail = fmt.Sprintf("%s:%s at %s", get("host"), get("port"), get("address"))
	case audit.Request, audit.Response:
		detail = strings.TrimSpace(fmt.Sprintf("%s %s:%s%s %s", get("method"), get("host"), get("port"), get("path"), get("status")))
		if secrets := r.Get("secrets").Array(); len(secrets) > 0 && r.Event() == audit.Request {
			detail += fmt.Sprint(" with ", secrets)
		}
	case audit.Denied:
		what := cmp.Or(get("host"), get("tool"), get("path"))
		if port := get("port"); port != "" && port != "0" {
			what += ":" + port
		}
		detail = fmt.Sprintf("%s %s: %s", get("kind"), what, get("reason"))
	case audit.Grant:
		detail = fmt.Sprintf("network %s, hosts %s", get("network.value"), get("allow_hosts.#.grant"))
	case audit.Sleep, audit.End:
		detail = get("cause")
	default:
		detail = get("reason")
	}
	when := r.Get("time").Time().Local().Format("2006-01-02 15:04:05.000")
	return fmt.Sprintf("%s  %s  %s  %-8s  %s", when, get("id"), Who(get("server"), get("token")), r.Event(), detail)
}

// changes names the first few paths of each list.
func (r Record) changes() (text string) {
	shown := 0
	for _, verb := range []string{"added", "changed", "deleted"} {
		var paths []string
		for _, p := range r.Get(verb).Array() {
			if len(paths) < 3 {
				paths, shown = append(paths, p.Str), shown+1
			}
		}
		if paths != nil {
			text += "; " + verb + " " + strings.Join(paths, ", ")
		}
	}
	if more := int(r.Get("paths").Int()) - shown; more > 0 {
		text += fmt.Sprintf("; and %d more", more)
	}
	return text
}

// Who names a server for people, with the token that it runs for, if any.
func Who(server, token string) string {
	if token == "" {
		return server
	}
	return server + " for " + token
}

// InstallPrefix starts the server's name in the log of an install's step. No server of a spec can have such a name.
const InstallPrefix = "(install) "

// IsInstall reports whether the log is of an install's step, of this release or an earlier one.
func (f File) IsInstall() bool {
	return strings.HasPrefix(f.Slug, state.Slug(InstallPrefix)) || f.Slug == "npm-install"
}

// OfServer returns the logs of all sandboxes that a server's name stands for.
func OfServer(name string) []File {
	return slices.DeleteFunc(Files(""), func(f File) bool { return f.Slug != state.Slug(name) })
}

// Recent returns, oldest first, the log that word names as Find has it, or else the
// last n of the server with that name. With no word they are the last n of any server.
func Recent(word string, n int, installs bool) (files []File, err error) {
	if word == "" {
		files = slices.DeleteFunc(Files(""), func(f File) bool { return f.IsInstall() && !installs })
	} else if one, err := Find(word); err == nil {
		return []File{one}, nil
	} else if files = OfServer(word); len(files) == 0 {
		return nil, err
	}
	files = Newest(files, n)
	slices.Reverse(files)
	return files, nil
}
