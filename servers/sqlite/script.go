//go:build linux

package main

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/ncruces/go-sqlite3"
	"github.com/ncruces/go-sqlite3/util/sql3util"

	"github.com/lowcache/mcp-box/servers/internal/serve"
	"github.com/lowcache/mcp-box/servers/sqlite/internal/dbstat"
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

	affected      int64
	schemaChanged bool
	returned      *rows // by the last statement that has columns
	returning     bool  // that statement was a write
	remarks       remarks

	schemaVersion string // when the transaction began
	vacuuming     bool
	begun         bool        // the script said BEGIN and has not said COMMIT
	savepoints    []savepoint // that it has not released
	pragma        pragma      // the statement that is running, if it is one
	refusal       error       // why the authorizer said no

	lastPragmas []pragma // those that no other statement follows
	usedTemp    bool
}

type savepoint struct {
	name     string
	affected int64 // by the statements before it
}

func (s *script) run(sql string) error {
	path := s.conn.Filename("main").String()
	opened, err := os.Stat(path)
	if err != nil {
		return err
	}
	if err := s.remarks.watchQuotes(s.conn, sql); err != nil {
		return err
	}
	for n := 1; skipBlank(sql) != ""; n++ {
		tail, err := s.runOne(skipBlank(sql))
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
		return errors.New("a transaction cannot span calls; send all of its statements in one call, " +
			"which is all or nothing")
	}
	for _, p := range s.lastPragmas {
		s.remarks.onPragma(s.conn, p, true)
	}
	if s.usedTemp {
		s.remarks.onTemporaryObjects(s.conn)
	}
	s.schemaChanged = firstValue(s.conn, "PRAGMA schema_version") != s.schemaVersion
	if err := s.values.finish(); err != nil || s.conn.GetAutocommit() {
		return err
	}
	// SQLite would commit to a file that is no longer there, or leave its log to be applied to the new one.
	if now, err := os.Stat(path); err != nil || !os.SameFile(opened, now) {
		return sqlite3.READONLY_DBMOVED
	}
	return s.own("COMMIT")
}

// own runs a statement of the server's, which the authorizer must not see.
func (s *script) own(sql string) error {
	if err := s.conn.SetAuthorizer(nil); err != nil {
		return err
	}
	return s.conn.Exec(sql)
}

func (s *script) runOne(sql string) (tail string, err error) {
	if s.check != nil {
		if err := s.check(sql); err != nil {
			return "", err
		}
	}
	s.vacuuming, s.pragma = startsWith(sql, "VACUUM"), pragma{}
	if s.conn.GetAutocommit() && !s.vacuuming && !startsWith(sql, outsidePragmas...) {
		if err := s.own("BEGIN IMMEDIATE"); err != nil {
			return "", err
		}
		s.schemaVersion = firstValue(s.conn, "PRAGMA schema_version")
	}
	if err := s.conn.SetAuthorizer(s.authorize); err != nil {
		return "", err
	}
	if startsWith(sql, "CREATE VIRTUAL TABLE") {
		restore, err := dbstat.AllowCreate(s.conn)
		if err != nil {
			return "", err
		}
		defer restore()
	}
	stmt, tail, err := s.prepare(sql)
	if err != nil || stmt == nil {
		return "", err
	}
	defer stmt.Close()
	if s.vacuuming && (!s.conn.GetAutocommit() || skipBlank(tail) != "") {
		return "", errors.New("VACUUM cannot be part of a transaction; send it in a call of its own")
	}
	if err := s.values.bind(stmt); err != nil {
		return "", err
	}
	if err := s.step(stmt, sql); err != nil {
		return "", err
	}
	if !startsWith(sql, "PRAGMA") {
		s.lastPragmas = nil
		return tail, nil
	}
	return tail, s.afterPragma(s.pragma)
}

// step runs stmt, which is the start of sql, and keeps count of what it returns and changes.
func (s *script) step(stmt *sqlite3.Stmt, sql string) error {
	before := s.conn.TotalChanges()
	r, err := collect(stmt, s.maxRows, serve.MaxText)
	if err == nil && r.more && !stmt.ReadOnly() {
		err = stmt.Exec()
	}
	if stmt.ColumnCount() > 0 {
		if s.returned != nil && len(s.returned.lines) > 0 {
			s.remarks.add("Several statements returned rows, and only those of the last are shown.")
		}
		s.returned, s.returning = &r, !stmt.ReadOnly()
	}
	if !stmt.ReadOnly() && startsWith(sql, "INSERT", "REPLACE", "UPDATE", "DELETE", "WITH") {
		s.affected += s.conn.Changes()
		if s.conn.Changes() == 0 && s.conn.TotalChanges() > before {
			s.remarks.add("Triggers changed rows, which affected_rows does not count.")
		}
	}
	return err
}

func (s *script) afterPragma(p pragma) error {
	s.lastPragmas = append(s.lastPragmas, p)
	s.remarks.onPragma(s.conn, p, false)
	if p.name != "foreign_keys" || p.value == "" {
		return nil
	}
	// SQLite ignores this pragma in a transaction, and the caller does not know of the server's.
	on, _ := sql3util.ParseBool(p.value)
	_, err := s.conn.Config(sqlite3.DBCONFIG_ENABLE_FKEY, on)
	return err
}

// prepare compiles the first statement of sql. The library copies all that it
// is given, which is quadratic over a long script, so it gets growing prefixes
// until SQLite finds the end of a statement before the end of the prefix.
func (s *script) prepare(sql string) (*sqlite3.Stmt, string, error) {
	if rewritten, tail, err := rewriteLimit(s.conn, sql); err != nil {
		return nil, "", err
	} else if rewritten != "" {
		stmt, _, err := s.conn.Prepare(rewritten)
		return stmt, tail, err
	}
	for size := 1024; ; size *= 2 {
		i := strings.IndexByte(sql[min(size, len(sql)):], ';')
		size += i + 2
		if i < 0 || size >= len(sql) {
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
func (s *script) authorize(
	action sqlite3.AuthorizerActionCode, first, second, schema, _ string,
) sqlite3.AuthorizerReturnCode {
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
		return refuse("the SQL ends its transaction with ROLLBACK; " +
			"a transaction cannot span calls, so earlier calls stay committed")
	case action == sqlite3.AUTH_TRANSACTION:
		s.begun, s.savepoints = first == "BEGIN", nil
		return sqlite3.AUTH_IGNORE
	case action == sqlite3.AUTH_SAVEPOINT:
		s.trackSavepoint(first, second)
	case action == sqlite3.AUTH_PRAGMA && strings.EqualFold(first, "journal_mode") &&
		!slices.Contains([]string{"", "delete", "truncate", "persist", "wal"}, strings.ToLower(second)):
		return refuse("journal_mode must be WAL, DELETE, TRUNCATE or PERSIST: " +
			"without a journal on disk, an interrupted write corrupts the database")
	case action == sqlite3.AUTH_PRAGMA && s.pragma.name == "": // and not one that it runs in turn
		s.pragma = pragma{strings.ToLower(first), strings.ToLower(second)}
	case schema == "temp":
		s.usedTemp = true
	}
	return sqlite3.AUTH_OK
}

func (s *script) trackSavepoint(verb, name string) {
	if verb == "BEGIN" {
		s.savepoints = append(s.savepoints, savepoint{name, s.affected})
		return
	}
	for i, point := range slices.Backward(s.savepoints) {
		if !strings.EqualFold(point.name, name) {
			continue
		}
		if verb == "ROLLBACK" {
			s.savepoints, s.affected = s.savepoints[:i+1], point.affected
		} else {
			s.savepoints = s.savepoints[:i]
		}
		return
	}
}
