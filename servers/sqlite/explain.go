//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/ncruces/go-sqlite3"
	"golang.org/x/sys/unix"
)

var (
	errNotARead = errors.New("read_query only reads this one database, and the statement would change something " +
		"or open another file; use write_query for changes")
	errDiskFull = errors.New("the disk is full")
)

const notHere = "; if the program that made the database added it, what depends on it works only there, " +
	"and the other tables work here"

// advice follows an error that holds the phrase.
var advice = []struct{ phrase, text string }{
	{"no such table", "; list_tables shows what exists"},
	{"no such column", "; describe_table shows a table's columns"},
	{"no such module", notHere},
	{"no such tokenizer", notHere},
	{"unknown tokenizer", notHere},
	{"unknown function", notHere},
	{"no such collation", notHere + ". To read such a table, put NOT INDEXED after its name, " +
		"and COLLATE NOCASE or COLLATE BINARY after the column where it is compared or sorted"},
	{"no query solution", "; an index that the query needs may use a collation that this server lacks"},
}

// explain words a failure so that a model can act on it.
func (d *database) explain(ctx context.Context, err error) error {
	if err == nil {
		return nil
	}
	text := strings.NewReplacer("sqlite3: SQL logic error: ", "", "sqlite3: ", "").Replace(err.Error())
	temp, inTempFile := errors.AsType[*tempError](err)
	switch {
	case errors.Is(ctx.Err(), context.DeadlineExceeded):
		text = fmt.Sprintf("%v; narrow the query, bound its recursion or add an index "+
			"(the user can raise the limit by adding --timeout 1h to the server's arguments)", context.Cause(ctx))
	case ctx.Err() != nil:
		text = "cancelled"
	case inTempFile && outOfRoom(temp.cause):
		text = d.explainTempFull(temp.folder)
	case errors.Is(err, errDiskFull):
		text = d.explainFull()
	case errors.Is(err, sqlite3.BUSY):
		text += "; another program is holding a transaction open, so try again later"
	case errors.Is(err, sqlite3.NOMEM):
		text = fmt.Sprintf("the statement needs more than %d MiB of memory; work on less at a time",
			connectionMemory>>20)
	case errors.Is(err, sqlite3.NOTADB):
		text = d.path + " is not a SQLite database, or is encrypted; the user can name another with --db"
	case errors.Is(err, sqlite3.CORRUPT):
		text += "; " + d.path + " is damaged or incomplete, and PRAGMA integrity_check may say where"
	case errors.Is(err, sqlite3.READONLY_DBMOVED):
		text = d.path + " was replaced or removed during the call; check what it now holds, then try again"
	case errors.Is(err, sqlite3.READONLY_ROLLBACK):
		text = "an interrupted write must be rolled back before the database can be read, and it is read-only here; " +
			"the user can do that by querying it once with sqlite3 on the host"
	default:
		for _, a := range advice {
			if strings.Contains(text, a.phrase) {
				return errors.New(text + a.text)
			}
		}
	}
	return errors.New(text)
}

// diskIsFull reports whether err came from a lack of room for the database at path or its journals. SQLite says so
// only of a write; a journal or WAL index that cannot be created gives a vaguer error, at times without its cause.
func diskIsFull(err error, path string) bool {
	if errors.Is(err, sqlite3.FULL) || outOfRoom(err) {
		return true
	}
	const nearlyNothing = 64 << 10
	var disk unix.Statfs_t
	folder := filepath.Dir(path)
	vague := errors.Is(err, sqlite3.IOERR) || errors.Is(err, sqlite3.CANTOPEN)
	return vague && unix.Access(folder, unix.W_OK) == nil && unix.Statfs(folder, &disk) == nil &&
		(disk.Blocks > 0 && freeBytes(folder) < nearlyNothing || disk.Files > 0 && disk.Ffree == 0)
}

func outOfRoom(err error) bool { return errors.Is(err, unix.ENOSPC) || errors.Is(err, unix.EDQUOT) }

func (d *database) explainFull() string {
	if inMemory(d.path) {
		return d.path + " is in a temporary folder of the sandbox, which is full; " +
			"the user can put it on a disk with --workspace DIR and a --db in that"
	}
	return "the disk that holds " + d.path + " is full, or its quota is used up; the user must free space on it"
}

func (d *database) explainTempFull(folder string) string {
	const purpose = "the temporary files in which SQLite sorts and vacuums"
	if inMemory(folder) {
		return fmt.Sprintf("%s is full: it is a small folder in memory, and the best place here for %s. "+
			"Narrow the query, or the user can give them a disk with --state, or with a --workspace without :ro",
			folder, purpose)
	}
	return fmt.Sprintf("the disk that holds %s is full, with %s; they are removed again. "+
		"The user must free space on it: up to twice the size of %s", folder, purpose, filepath.Base(d.path))
}
