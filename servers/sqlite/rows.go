//go:build linux

package main

import (
	"encoding/json"
	"fmt"
	"math"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/ncruces/go-sqlite3"

	"github.com/lowcache/mcp-box/servers/internal/serve"
)

// rows is the start of a statement's result, as JSON objects.
type rows struct {
	lines     []string
	more      bool // rows were left out
	shortened bool // values were
}

// collect steps through stmt until it ends, or maxRows or maxBytes is reached.
// The first row is always included, with long values cut short if need be.
func collect(stmt *sqlite3.Stmt, maxRows, maxBytes int) (rows, error) {
	var r rows
	var keys []string
	for room := maxBytes; stmt.Step(); {
		if keys == nil {
			keys = columnKeys(stmt)
		}
		line, whole := encodeRow(stmt, keys, room)
		if len(r.lines) > 0 && (len(r.lines) == maxRows || !whole || len(line) > room) {
			r.more = true
			break
		}
		for each := room; len(line) > room && each > 0; {
			each = each * 3 / 4
			line, whole = encodeRow(stmt, keys, each)
		}
		if len(line) > room {
			return r, fmt.Errorf("a row of these %d columns is over the limit of %d bytes; select fewer",
				len(keys), maxBytes)
		}
		r.lines, r.shortened = append(r.lines, line), r.shortened || !whole
		room -= len(line) + len(",\n")
	}
	return r, stmt.Err()
}

func (r rows) String() string { return "[" + strings.Join(r.lines, ",\n") + "]" }

// notes says what was left out. getMore is how to get further rows.
func (r rows) notes(getMore string) []string {
	var notes []string
	if r.more {
		notes = append(notes, fmt.Sprintf("Only the first %d rows are shown. %s", len(r.lines), getMore))
	}
	if r.shortened {
		notes = append(notes, `Values with "total_bytes" are cut short. `+
			`Read them in parts with substr(column, start, length).`)
	}
	return notes
}

// columnKeys returns the quoted names of the columns. A repeated name gets a
// suffix, as it would in a subquery: id, id:1, id:2.
func columnKeys(stmt *sqlite3.Stmt) []string {
	keys := make([]string, stmt.ColumnCount())
	original, taken := map[string]bool{}, map[string]bool{}
	for i := range keys {
		original[stmt.ColumnName(i)] = true
	}
	for i := range keys {
		name := stmt.ColumnName(i)
		key := name
		for n := 1; taken[key] || key != name && original[key]; n++ {
			key = name + ":" + strconv.Itoa(n)
		}
		keys[i], taken[key] = jsonText(key), true
	}
	return keys
}

// encodeRow reports whether no value was longer than each bytes.
func encodeRow(stmt *sqlite3.Stmt, keys []string, each int) (line string, whole bool) {
	whole = true
	fields := make([]string, len(keys))
	for i, key := range keys {
		value := "null"
		switch kind := stmt.ColumnType(i); kind {
		case sqlite3.INTEGER:
			value = strconv.FormatInt(stmt.ColumnInt64(i), 10)
		case sqlite3.FLOAT:
			value = encodeFloat(stmt.ColumnFloat(i))
		case sqlite3.TEXT, sqlite3.BLOB:
			read := stmt.ColumnRawText
			if kind == sqlite3.BLOB {
				read = stmt.ColumnRawBlob
			}
			data := read(i)
			value, whole = encodeBytes(kind, data, each), whole && len(data) <= each
		}
		fields[i] = key + ":" + value
	}
	return "{" + strings.Join(fields, ",") + "}", whole
}

// encodeFloat keeps a real distinct from an integer, and writes infinity as
// SQLite's own JSON functions do.
func encodeFloat(f float64) string {
	if math.IsInf(f, 0) {
		return strconv.Itoa(int(math.Copysign(9, f))) + "e999"
	}
	text := jsonText(f)
	if !strings.ContainsAny(text, ".e") {
		text += ".0"
	}
	return text
}

func encodeBytes(kind sqlite3.Datatype, data []byte, limit int) string {
	head, total := string(data[:min(len(data), limit+utf8.UTFMax)]), ""
	if len(data) > limit {
		head, total = serve.Head(head, limit), fmt.Sprintf(`,"total_bytes":%d`, len(data))
	}
	switch {
	case kind == sqlite3.BLOB:
		return fmt.Sprintf(`{"blob":"%x"%s}`, head, total)
	case !utf8.ValidString(head):
		return fmt.Sprintf(`{"invalid_utf8":"%x"%s}`, head, total)
	case total != "":
		return `{"text":` + jsonText(head) + total + "}"
	}
	return jsonText(head)
}

// jsonText encodes a string, a finite number or decoded JSON, none of which can fail.
func jsonText(v any) string {
	var b strings.Builder
	e := json.NewEncoder(&b)
	e.SetEscapeHTML(false)
	_ = e.Encode(v)
	return strings.TrimSuffix(b.String(), "\n")
}
