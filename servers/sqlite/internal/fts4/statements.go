package fts4

import (
	"errors"
	"fmt"

	"github.com/ncruces/go-sqlite3"
)

// statements runs a table's own SQL, and prepares each text only once.
//
// That SQL must not need a statement journal, as an UPDATE of several rows does. Pending terms are written while
// SQLite is opening a savepoint, and a journal would start the savepoint in the middle of that writing.
type statements struct {
	conn *sqlite3.Conn
	idle map[string]*sqlite3.Stmt
}

// A statement is on loan until it is released.
type statement struct {
	*sqlite3.Stmt
	sql   string
	owner *statements
}

func (s *statements) start(sql string, args ...any) (*statement, error) {
	stmt := s.idle[sql]
	delete(s.idle, sql)
	if stmt == nil {
		var err error
		if stmt, _, err = s.conn.Prepare(sql); err != nil {
			return nil, err
		}
	}
	loan := &statement{stmt, sql, s}
	for i, arg := range args {
		if err := loan.bind(i+1, arg); err != nil {
			loan.release()
			return nil, err
		}
	}
	return loan, nil
}

func (s *statement) bind(n int, arg any) error {
	switch arg := arg.(type) {
	case nil:
		return s.BindNull(n)
	case int64:
		return s.BindInt64(n, arg)
	case string:
		return s.BindText(n, arg)
	case []byte:
		return s.BindBlob(n, arg)
	case sqlite3.Value:
		return s.BindValue(n, arg)
	}
	return fmt.Errorf("cannot bind a %T", arg)
}

// release does nothing to nil.
func (s *statement) release() {
	if s == nil {
		return
	}
	if errors.Join(s.Reset(), s.ClearBindings()) != nil || s.owner.idle[s.sql] != nil {
		s.Close()
		return
	}
	s.owner.idle[s.sql] = s.Stmt
}

// each calls visit for each row of sql.
func (s *statements) each(visit func(*statement), sql string, args ...any) error {
	stmt, err := s.start(sql, args...)
	if err != nil {
		return err
	}
	defer stmt.release()
	for stmt.Step() {
		visit(stmt)
	}
	return stmt.Err()
}

func (s *statements) exec(sql string, args ...any) error {
	return s.each(func(*statement) {}, sql, args...)
}

// integer returns the one value that sql gives, or 0.
func (s *statements) integer(sql string, args ...any) (n int64, err error) {
	err = s.each(func(row *statement) { n = row.ColumnInt64(0) }, sql, args...)
	return n, err
}

// blob returns the one value that sql gives, or nil.
func (s *statements) blob(sql string, args ...any) (b []byte, err error) {
	err = s.each(func(row *statement) { b = row.ColumnBlob(0, nil) }, sql, args...)
	return b, err
}

func (s *statements) close() {
	for _, stmt := range s.idle {
		stmt.Close()
	}
	clear(s.idle)
}
