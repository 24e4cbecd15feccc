//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/ncruces/go-sqlite3"
)

var errNotARead = errors.New("read_query only reads this one database, and the statement would change something or open another file; use write_query for changes")

// explain words a failure so that a model can act on it.
func (d *database) explain(ctx context.Context, err error) error {
	if err == nil {
		return nil
	}
	text := strings.NewReplacer("sqlite3: SQL logic error: ", "", "sqlite3: ", "").Replace(err.Error())
	switch {
	case errors.Is(ctx.Err(), context.DeadlineExceeded):
		text = fmt.Sprintf("stopped at the time limit of %v; narrow the query, bound its recursion or add an index (the user can raise the limit with --timeout)", d.timeout)
	case ctx.Err() != nil:
		text = "cancelled"
	case errors.Is(err, sqlite3.BUSY):
		text += "; another program is holding a transaction open, so try again later"
	case errors.Is(err, sqlite3.NOMEM):
		text = fmt.Sprintf("the statement needs more than %d MiB of memory; work on less at a time", connectionMemory>>20)
	case errors.Is(err, sqlite3.NOTADB):
		text = d.path + " is not a SQLite database, or is encrypted; the user can name another with --db"
	case errors.Is(err, sqlite3.READONLY_ROLLBACK):
		text = "an interrupted write must be rolled back before the database can be read, and it is read-only here; the user can do that by querying it once with sqlite3 on the host"
	case errors.Is(err, sqlite3.FULL):
		text += "; the workspace is full, or /tmp is, where SQLite sorts large results"
	case strings.Contains(text, "no such table"):
		text += "; list_tables shows what exists"
	case strings.Contains(text, "no such column"):
		text += "; describe_table shows a table's columns"
	}
	return errors.New(text)
}
