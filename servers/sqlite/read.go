//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/ncruces/go-sqlite3"

	"github.com/lowcache/mcp-box/servers/internal/serve"
)

var (
	// These pragmas only report, even with an argument. Any other that has one
	// changes a setting.
	reportingPragmas = []string{
		"foreign_key_check", "foreign_key_list", "index_info", "index_list", "index_xinfo",
		"integrity_check", "quick_check", "table_info", "table_list", "table_xinfo",
	}
	// These act even without one.
	actingPragmas = []string{"incremental_vacuum", "optimize", "wal_checkpoint"}
)

// authorizeRead refuses what query_only lets through: opening other files, and
// changing settings, query_only itself among them. It leaves INSERT and the like
// to query_only, as virtual tables prepare them even when they are only read.
func authorizeRead(action sqlite3.AuthorizerActionCode, name, argument, _, _ string) sqlite3.AuthorizerReturnCode {
	switch action {
	case sqlite3.AUTH_ATTACH, sqlite3.AUTH_DETACH, sqlite3.AUTH_TRANSACTION, sqlite3.AUTH_SAVEPOINT:
		return sqlite3.AUTH_DENY
	case sqlite3.AUTH_PRAGMA:
		name = strings.ToLower(name)
		if slices.Contains(actingPragmas, name) || argument != "" && !slices.Contains(reportingPragmas, name) {
			return sqlite3.AUTH_DENY
		}
	}
	return sqlite3.AUTH_OK
}

// query runs one reading statement.
func query(c *sqlite3.Conn, sql string, values *binder, maxRows, maxBytes int) (r rows, err error) {
	defer func() {
		// A function that writes, such as optimize, is stopped only by query_only.
		if errors.Is(err, sqlite3.AUTH) || errors.Is(err, sqlite3.ExtendedErrorCode(sqlite3.READONLY)) {
			err = errNotARead
		}
	}()
	stmt, tail, err := c.Prepare(sql)
	if err != nil {
		return r, err
	}
	defer stmt.Close()
	// SQLite counts these two as writers for what they look like, not what they do.
	harmless := startsWith(sql, "EXPLAIN", "PRAGMA JOURNAL_MODE")
	switch {
	case stmt == nil:
		return r, errNoStatement
	case skipBlank(tail) != "":
		return r, errors.New("read_query takes one statement; send each in a call of its own")
	case !stmt.ReadOnly() && !harmless:
		return r, errNotARead
	}
	if err := values.bind(stmt); err != nil {
		return r, err
	}
	if err := values.finish(); err != nil {
		return r, err
	}
	if page, found := findDeepPage(stmt, sql); found {
		return page.collect(c, values.bound, maxRows, maxBytes)
	}
	return collect(stmt, maxRows, maxBytes)
}

func (s *server) readQuery(ctx context.Context, a queryArgs) ([]string, error) {
	sql, err := a.statement()
	if err != nil {
		return nil, err
	}
	var r rows
	var notes remarks
	var values *binder
	err = s.db.read(ctx, func(c *sqlite3.Conn) (err error) {
		if err := notes.watchQuotes(c, sql); err != nil {
			return err
		}
		if values, err = newBinder(a.Params); err != nil {
			return err
		}
		r, err = query(c, sql, values, s.maxRows, serve.MaxText)
		return err
	})
	if err != nil {
		return nil, s.db.withBlankNote(err)
	}
	// These are all that a query can read in a blank database.
	if lower := strings.ToLower(sql); strings.Contains(lower, "sqlite_") || strings.Contains(lower, "pragma") {
		notes = append(notes, s.db.blankNote()...)
	}
	return slices.Concat([]string{r.String()}, r.notes(s.howToPage(r)), notes, values.remarks,
		s.db.staleNote()), nil
}

// howToPage advises a LIMIT, with which SQLite sorts only the rows that it needs. It is one
// more than a result holds, so that the next result says in turn whether there are more.
func (s *server) howToPage(r rows) string {
	return fmt.Sprintf("For the next rows, repeat the query with an ORDER BY and LIMIT %d OFFSET %d "+
		"(added to any offset it has), or narrow it.", s.maxRows+1, len(r.lines))
}
