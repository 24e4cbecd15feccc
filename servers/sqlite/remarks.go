//go:build linux

package main

import (
	"fmt"
	"slices"
	"strings"

	"github.com/ncruces/go-sqlite3"
)

// Remarks are notes on what SQLite does without a word, though the caller may expect otherwise.
type remarks []string

func (r *remarks) add(format string, args ...any) {
	const most = 10
	if text := fmt.Sprintf(format, args...); len(*r) < most && !slices.Contains(*r, text) {
		*r = append(*r, text)
	}
}

// watchQuotes remarks on each "name" in sql that SQLite takes for text. Schemas and queries rely on that, but it
// also makes a misspelt column into a constant.
func (r *remarks) watchQuotes(c *sqlite3.Conn, sql string) error {
	const mostChecks, longestName = 20, 100 // each check reads all of sql
	checks := 0
	return c.ConfigLog(func(_ sqlite3.ExtendedErrorCode, message string) {
		quoted, ok := strings.CutPrefix(message, "double-quoted string literal: ")
		if !ok || len(quoted) > longestName || checks == mostChecks || len(*r) > 2 {
			return
		}
		checks++
		if strings.Contains(sql, quoted) { // and not only in a view or trigger
			r.add("%s is not a column, so SQLite took it as text.", quoted)
		}
	})
}

// lastingPragmas are kept in the file or for the session, or else act at once.
var lastingPragmas = slices.Concat(reportingPragmas, actingPragmas,
	[]string{"application_id", "foreign_keys", "user_version"})

// creationPragmas shape a database only when it is new or vacuumed.
var creationPragmas = []string{"auto_vacuum", "encoding", "page_size"}

// A pragma is a PRAGMA statement's name and value, in lower case.
type pragma struct{ name, value string }

// onPragma remarks on a pragma that had no effect, or none on later calls if it is among the script's last statements.
func (r *remarks) onPragma(c *sqlite3.Conn, p pragma, last bool) {
	switch {
	case firstValue(c, "SELECT count(*) FROM pragma_pragma_list WHERE name = "+sqlite3.Quote(p.name)) == "0":
		r.add("SQLite has no PRAGMA %.100s, and ignored it.", p.name)
	case p.name == "journal_mode" && p.value != "" && p.value != firstValue(c, "PRAGMA journal_mode"):
		r.add("The journal mode did not change. Put PRAGMA journal_mode at the start of a call.")
	case !last || p.value == "" || slices.Contains(lastingPragmas, p.name):
	case p.name == "journal_mode" && (p.value == "wal" || p.value == "delete"):
	case slices.Contains(creationPragmas, p.name):
		r.add("PRAGMA %s takes effect before the first table is created. Later, page_size and auto_vacuum "+
			"need a VACUUM after them in the same call.", p.name)
	default:
		r.add("PRAGMA %s ended with this call. Put it before the statements that need it, in their call.", p.name)
	}
}

// onTemporaryObjects remarks on temporary tables, views and triggers that the script left behind.
func (r *remarks) onTemporaryObjects(c *sqlite3.Conn) {
	names := firstValue(c, "SELECT group_concat(name, ', ') FROM temp.sqlite_schema WHERE type != 'index'")
	if names != "" {
		r.add("These were temporary, and ended with this call: %.500s.", names)
	}
}

// firstValue returns the first value of a query as text, which is empty if there is none or the query fails.
func firstValue(c *sqlite3.Conn, sql string) string {
	stmt, _, err := c.Prepare(sql)
	if err != nil {
		return ""
	}
	defer stmt.Close()
	if !stmt.Step() {
		return ""
	}
	return stmt.ColumnText(0)
}
