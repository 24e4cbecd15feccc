// Package fts4 gives a connection the modules fts3, fts4, fts4aux and fts3tokenize, which the driver lacks.
//
// It keeps to the file format in https://sqlite.org/fts3.html, so that SQLite and it can take turns on one table.
// Where that page is silent, it does what SQLite is seen to do, and the tests compare the two.
//
// A table has one index of whole terms and one for each prefix length, all repeated for each language. An index is a
// list of segments, each a b-tree from term to doclist that is written once. Writes gather in memory, become a new
// segment, and are later merged with older ones.
package fts4

import (
	"errors"
	"fmt"
	"strings"

	"github.com/ncruces/go-sqlite3"
)

// Register adds the modules and their functions to c.
//
//nolint:staticcheck // the method that replaces CreateModule needs Go 1.27
func Register(c *sqlite3.Conn) error {
	m := &module{tables: map[tableKey]*table{}, writers: map[tableKey]*table{}}
	return errors.Join(
		sqlite3.CreateModule(c, "fts3", m.create, m.connect),
		sqlite3.CreateModule(c, "fts4", m.create, m.connect),
		sqlite3.CreateModule(c, "fts4aux", m.connectTerms, m.connectTerms),
		sqlite3.CreateModule(c, "fts3tokenize", connectTokens, connectTokens),
		// The driver's FindFunction gives a function that can be called only once, so these are ordinary functions.
		// FTS5 still overrides snippet for its own tables.
		createFunction(c, "snippet", 6, sqlite3.INNOCUOUS, snippet),
		createFunction(c, "offsets", 1, sqlite3.INNOCUOUS, offsets),
		createFunction(c, "matchinfo", 2, sqlite3.INNOCUOUS, matchinfo),
		createFunction(c, "optimize", 1, 0, optimize),
	)
}

// A module knows the tables of one connection. After a change of schema SQLite connects to a table again, while the
// earlier instance stays in the transaction, so one name can have several instances.
type module struct {
	tables  map[tableKey]*table // the newest instance
	writers map[tableKey]*table // the only instance that may have pending terms

	optimized bool // whether the last optimize command had anything to do
}

type tableKey struct{ schema, name string }

func keyOf(schema, name string) tableKey { return tableKey{lowerASCII(schema), lowerASCII(name)} }

// A codedError has a message of our own, and a result code for SQLite to act on.
type codedError struct {
	message string
	code    sqlite3.ExtendedErrorCode
}

func (e codedError) Error() string { return e.message }
func (e codedError) Unwrap() error { return e.code }

var errCorrupt error = codedError{
	"the full-text index is damaged or disagrees with its content; " +
		"for a table t, INSERT INTO t(t) VALUES ('rebuild') remakes it",
	sqlite3.CORRUPT_VTAB,
}

func constraintError(format string, args ...any) error {
	return codedError{fmt.Sprintf(format, args...), sqlite3.CONSTRAINT_VTAB}
}

// lowerASCII folds case as SQLite does, leaving other bytes alone even if they are not UTF-8.
func lowerASCII(s string) string { return string(appendLower(nil, s)) }

func appendLower(to []byte, s string) []byte {
	for _, b := range []byte(s) {
		if 'A' <= b && b <= 'Z' {
			b += 'a' - 'A'
		}
		to = append(to, b)
	}
	return to
}

func sameName(a, b string) bool { return len(a) == len(b) && lowerASCII(a) == lowerASCII(b) }

// beforeNUL returns as much of s as SQLite indexes or searches for.
func beforeNUL(s string) string {
	s, _, _ = strings.Cut(s, "\x00")
	return s
}
