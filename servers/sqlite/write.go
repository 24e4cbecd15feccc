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

// outsidePragmas fail or do nothing inside a transaction. They change no rows,
// so at the start of a script they run before the transaction begins.
var outsidePragmas = []string{
	"PRAGMA FOREIGN_KEYS", "PRAGMA JOURNAL_MODE", "PRAGMA SYNCHRONOUS", "PRAGMA WAL_CHECKPOINT",
	"PRAGMA PAGE_SIZE", "PRAGMA AUTO_VACUUM", "PRAGMA ENCODING", "PRAGMA TEMP_STORE",
}

// A script is the statements of one call, which run in one transaction.
type script struct {
	conn    *sqlite3.Conn
	values  *binder
	maxRows int
	check   func(sql string) error // if set, may refuse a statement

	affected int64
	returned *rows // by the last statement that has columns

	vacuuming   bool
	begun       bool     // the script said BEGIN and has not said COMMIT
	savepoints  []string // that it has not released
	afterCommit string   // a PRAGMA foreign_keys that came too late to take effect
	refusal     error    // why the authorizer said no
}

func (s *script) run(sql string) error {
	for n := 1; skipBlank(sql) != ""; n++ {
		tail, err := s.runOne(sql, n == 1)
		if s.refusal != nil {
			err = s.refusal
		}
		if err != nil && n > 1 {
			return fmt.Errorf("statement %d: %w", n, err)
		} else if err != nil {
			return err
		}
		sql = tail
	}
	if s.begun || len(s.savepoints) > 0 {
		return errors.New("a transaction cannot span calls; send all of its statements in one call, which is all or nothing")
	}
	if err := s.values.finish(); err != nil || s.conn.GetAutocommit() {
		return err
	}
	if err := s.own("COMMIT"); err != nil {
		return err
	}
	// The changes are in, so a late time-out must not be reported as their failure.
	s.conn.SetInterrupt(context.Background())
	return s.own(s.afterCommit)
}

// own runs a statement of the server's, which the authorizer must not see.
func (s *script) own(sql string) error {
	if err := s.conn.SetAuthorizer(nil); err != nil {
		return err
	}
	return s.conn.Exec(sql)
}

func (s *script) runOne(sql string, first bool) (tail string, err error) {
	if s.check != nil {
		if err := s.check(sql); err != nil {
			return "", err
		}
	}
	s.vacuuming = startsWith(sql, "VACUUM")
	if s.conn.GetAutocommit() && !s.vacuuming && !startsWith(sql, outsidePragmas...) {
		if err := s.own("BEGIN IMMEDIATE"); err != nil {
			return "", err
		}
	}
	if err := s.conn.SetAuthorizer(s.authorize); err != nil {
		return "", err
	}
	stmt, tail, err := s.prepare(skipBlank(sql))
	if err != nil || stmt == nil {
		return "", err
	}
	defer stmt.Close()
	if s.vacuuming && (!first || skipBlank(tail) != "") {
		return "", errors.New("VACUUM cannot be part of a transaction; send it in a call of its own")
	}
	if err := s.values.bind(stmt); err != nil {
		return "", err
	}
	r, err := collect(stmt, s.maxRows, serve.MaxText)
	if err == nil && r.more && !stmt.ReadOnly() {
		err = stmt.Exec()
	}
	if stmt.ColumnCount() > 0 {
		s.returned = &r
	}
	if !stmt.ReadOnly() && startsWith(sql, "INSERT", "REPLACE", "UPDATE", "DELETE", "WITH") {
		s.affected += s.conn.Changes()
	}
	if !s.conn.GetAutocommit() && startsWith(sql, "PRAGMA FOREIGN_KEYS") {
		s.afterCommit = sql[:len(sql)-len(tail)]
	}
	return tail, err
}

// prepare compiles the first statement of sql. The library copies all that it
// is given, which is quadratic over a long script, so it gets growing prefixes
// until SQLite finds the end of a statement before the end of the prefix.
func (s *script) prepare(sql string) (*sqlite3.Stmt, string, error) {
	for size := 1024; ; size *= 2 {
		i := strings.IndexByte(sql[min(size, len(sql)):], ';')
		if size += i + 2; i < 0 || size >= len(sql) {
			return s.conn.Prepare(sql)
		}
		before := *s
		stmt, tail, err := s.conn.Prepare(sql[:size])
		if err == nil && tail != "" {
			return stmt, sql[size-len(tail):], nil
		}
		stmt.Close()
		*s = before
	}
}

// authorize keeps a script to one file and inside the server's transaction.
// The script's own BEGIN and COMMIT, as in a dump, are accepted and do nothing.
func (s *script) authorize(action sqlite3.AuthorizerActionCode, first, second, _, _ string) sqlite3.AuthorizerReturnCode {
	refuse := func(why string) sqlite3.AuthorizerReturnCode {
		s.refusal = errors.New(why)
		return sqlite3.AUTH_DENY
	}
	switch {
	case action == sqlite3.AUTH_ATTACH && (!s.vacuuming || first != ""):
		return refuse("ATTACH and VACUUM INTO are not allowed: this server works on one database file")
	case s.vacuuming:
		// VACUUM runs its own transaction on a nameless temporary database.
	case action == sqlite3.AUTH_TRANSACTION && first == "ROLLBACK":
		return refuse("the SQL ends its transaction with ROLLBACK; a transaction cannot span calls, so earlier calls stay committed")
	case action == sqlite3.AUTH_TRANSACTION:
		s.begun, s.savepoints = first == "BEGIN", nil
		return sqlite3.AUTH_IGNORE
	case action == sqlite3.AUTH_SAVEPOINT && first == "BEGIN":
		s.savepoints = append(s.savepoints, strings.ToLower(second))
	case action == sqlite3.AUTH_SAVEPOINT && first == "RELEASE":
		if i := slices.Index(s.savepoints, strings.ToLower(second)); i >= 0 {
			s.savepoints = s.savepoints[:i]
		}
	case action == sqlite3.AUTH_PRAGMA && strings.EqualFold(first, "journal_mode") &&
		!slices.Contains([]string{"", "delete", "truncate", "persist", "wal"}, strings.ToLower(second)):
		return refuse("journal_mode must be WAL, DELETE, TRUNCATE or PERSIST: without a journal on disk, an interrupted write corrupts the database")
	}
	return sqlite3.AUTH_OK
}

func (s *server) runScript(ctx context.Context, a queryArgs, check func(string) error) (*script, error) {
	sql, err := a.statement()
	if err != nil {
		return nil, err
	}
	values, err := newBinder(a.Params)
	if err != nil {
		return nil, err
	}
	sc := &script{values: values, maxRows: s.maxRows, check: check}
	err = s.db.write(ctx, func(c *sqlite3.Conn) error {
		sc.conn = c
		return sc.run(sql)
	})
	if err != nil {
		return nil, fmt.Errorf("nothing was changed: %w", err)
	}
	return sc, nil
}

func (s *server) writeQuery(ctx context.Context, a queryArgs) ([]string, error) {
	sc, err := s.runScript(ctx, a, nil)
	if err != nil {
		return nil, err
	}
	blocks := []string{fmt.Sprintf(`[{"affected_rows":%d}]`, sc.affected)}
	if sc.returned != nil {
		blocks = append(blocks, "Returned:\n"+sc.returned.String())
		blocks = append(blocks, sc.returned.notes("Every change was made, so do not repeat the call; read_query shows the rest.")...)
	}
	return s.withNotice(blocks), nil
}

// createTable runs nothing but definitions, so that a user who hides
// write_query has not left a second way to change rows.
func (s *server) createTable(ctx context.Context, a createArgs) ([]string, error) {
	allowed := []string{"CREATE TABLE", "CREATE VIRTUAL TABLE"}
	_, err := s.runScript(ctx, queryArgs{Query: a.Query, SQL: a.SQL}, func(sql string) error {
		if !startsWith(sql, allowed...) {
			return errors.New("create_table takes CREATE TABLE statements, which CREATE INDEX may follow; use write_query for anything else")
		}
		allowed = append(allowed[:2], "CREATE INDEX", "CREATE UNIQUE INDEX")
		return nil
	})
	return s.withNotice([]string{"Table created successfully"}), err
}

func (s *server) withNotice(blocks []string) []string {
	if s.notice != "" {
		return append(blocks, s.notice)
	}
	return blocks
}
