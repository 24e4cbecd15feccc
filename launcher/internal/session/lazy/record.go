package lazy

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/lowcache/mcp-box/launcher/internal/core/mask"
	"github.com/lowcache/mcp-box/launcher/internal/core/rpc"
	"github.com/lowcache/mcp-box/launcher/internal/session/protocol"
	"github.com/lowcache/mcp-box/launcher/internal/state"
)

// Format is the "version" of a record. One of any other version is ignored, and made again.
const Format = 1

const (
	maxRecord  = 16 << 20
	maxEntries = 256
	maxClients = 32 // records on one shelf
	maxAge     = 30 * 24 * time.Hour
)

// A Shelf is where the records of one server are kept, one for each kind of client.
// The zero Shelf has none, and keeps none.
type Shelf struct {
	// Key stands for all that the user chose: the server, its arguments, grants, secrets and lock.
	Key string
	// Files and Image stand for what those led to. A record that was made of others is ignored.
	// Image is empty if the engine could not be asked.
	Files, Image string
	// Screen returns a response as the filter would pass it on.
	Screen func(response string) string
	// Mask finds the secrets that the filter leaves in a definition, since they may be ordinary words.
	Mask *mask.Masker
}

// A question is a request whose answer can be recorded, without its id and _meta.
type question struct{ method, params string }

type entry struct {
	question
	protocol.Answer
}

// A header is the first line of a record. Each further line is an entry.
type header struct {
	Version int    `json:"version"`
	Files   string `json:"files"`
	Image   string `json:"image"`
	Sum     string `json:"sum"` // of the entries
}

func (s Shelf) path(client string) string { return state.Path(state.Answers, s.Key, client) }

// empty reports whether no client at all has a record.
func (s Shelf) empty() bool {
	return !slices.ContainsFunc(state.List(s.path("")), func(client string) bool { return s.read(client) != nil })
}

// read returns nothing of a record that is damaged or out of date.
func (s Shelf) read(client string) (entries []entry) {
	info, err := os.Lstat(s.path(client))
	if s.Key == "" || err != nil || !info.Mode().IsRegular() || info.Size() > maxRecord ||
		time.Since(info.ModTime()) > maxAge {
		return nil
	}
	data, _ := os.ReadFile(s.path(client))
	first, body, _ := strings.Cut(string(data), "\n")
	var h header
	if json.Unmarshal([]byte(first), &h) != nil || h.Version != Format || h.Sum != state.Hash(body) ||
		h.Files != s.Files || s.Image != "" && h.Image != s.Image {
		return nil
	}
	for line := range strings.Lines(body) {
		parts := gjson.GetMany(line, "method", "params", "result", "error")
		entries = append(entries,
			entry{question{parts[0].Str, parts[1].Raw}, protocol.Answer{Result: parts[2].Raw, Error: parts[3].Raw}})
	}
	return entries
}

// find returns the recorded answer to a question, under the rules as they are now.
func (s Shelf) find(client string, q question) (protocol.Answer, bool) {
	for _, e := range s.read(client) {
		if e.question == q {
			screened, err := rpc.Read(gjson.Parse(s.Screen(e.To("0"))))
			return protocol.AnswerIn(screened), err == nil
		}
	}
	return protocol.Answer{}, false
}

// put records an answer, or with an empty one forgets the question. A failure only costs the next session a start.
func (s Shelf) put(client string, e entry) {
	if s.Key == "" {
		return
	}
	if text := e.Result + e.Error; s.Mask.String(s.Mask.JSON(text, false)) != text {
		e.Answer = protocol.Answer{}
	}
	entries := s.read(client)
	if slices.Contains(entries, e) {
		_ = os.Chtimes(s.path(client), time.Time{}, time.Now())
		return
	} else if entries == nil {
		s.makeRoom()
	}
	// The cursors of an earlier first page may lead anywhere.
	entries = slices.DeleteFunc(entries, func(old entry) bool {
		return old.question == e.question || old.method == e.method && e.params == "{}"
	})
	if e.Answer != (protocol.Answer{}) && len(entries) < maxEntries {
		entries = append(entries, e)
	}
	var body strings.Builder
	for _, e := range entries {
		line := `{"method":` + protocol.Quote(e.method) + `,"params":` + e.params + "}"
		body.WriteString(protocol.Set(protocol.Set(line, e.Result, "result"), e.Error, "error") + "\n")
	}
	first, _ := json.Marshal(header{Format, s.Files, s.Image, state.Hash(body.String())})
	if body.Len() > maxRecord || replace(s.path(client), string(first)+"\n"+body.String()) != nil {
		_ = os.Remove(s.path(client))
	}
}

// replace does not wait for the disk, since the sum shows a file that a crash left incomplete.
func replace(path, text string) error {
	file, err := state.Open(path+"."+state.NewID(), os.O_WRONLY|os.O_EXCL)
	if err != nil {
		return err
	}
	defer os.Remove(file.Name())
	_, _ = file.WriteString(text)
	if err := file.Close(); err != nil {
		return err
	}
	return os.Rename(file.Name(), path)
}

// makeRoom removes every server's expired records, and the oldest of this one's if it has too many.
func (s Shelf) makeRoom() {
	files, _ := filepath.Glob(state.Path(state.Answers, "*", "*"))
	written := map[string]time.Time{}
	for _, file := range files {
		if info, err := os.Lstat(file); err == nil {
			written[file] = info.ModTime()
		}
	}
	slices.SortFunc(files, func(a, b string) int { return written[b].Compare(written[a]) })
	kept := 0
	for _, file := range files {
		ours := filepath.Dir(file) == s.path("")
		if ours {
			kept++
		}
		if time.Since(written[file]) > maxAge || ours && kept >= maxClients {
			_, _ = os.RemoveAll(file), os.Remove(filepath.Dir(file))
		}
	}
}
