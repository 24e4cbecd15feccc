//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/ncruces/go-sqlite3"
)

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
	wasBlank, wasWAL := s.db.isBlank(), s.db.isWAL()
	err = s.db.write(ctx, func(c *sqlite3.Conn) error {
		sc.conn = c
		return sc.run(sql)
	})
	switch {
	case err != nil && s.db.isWAL() != wasWAL:
		return nil, fmt.Errorf("nothing was changed but the journal mode: %w", err)
	case err != nil:
		return nil, fmt.Errorf("nothing was changed: %w", s.db.withBlankNote(err))
	case s.notice != "":
		sc.remarks = append(sc.remarks, s.notice)
	case wasBlank && !s.db.isBlank():
		sc.remarks = append(sc.remarks, "This created the database "+s.db.path+". "+s.db.alternatives())
	}
	return sc, nil
}

func (s *server) writeQuery(ctx context.Context, a queryArgs) ([]string, error) {
	const counted, returned = `[{"affected_rows":%d}]`, "Returned:\n"
	sql, err := a.statement()
	if err != nil {
		return nil, err
	}
	// A SELECT needs no right to write, and should not create the file.
	if (s.db.isBlank() || s.db.whyReadOnly(s.db.path) != nil) && isOneSelect(sql) {
		blocks, err := s.readQuery(ctx, a)
		if err != nil {
			return nil, err
		}
		return append([]string{fmt.Sprintf(counted, 0), returned + blocks[0]}, blocks[1:]...), nil
	}
	sc, err := s.runScript(ctx, a, nil)
	if err != nil {
		return nil, err
	}
	blocks := []string{fmt.Sprintf(counted, sc.affected)}
	if r := sc.returned; r != nil {
		getMore := "Every change was made, so do not repeat the call; read_query shows the rest."
		if isOneSelect(sql) {
			getMore = s.howToPage(*r)
		} else if sc.returning {
			getMore = "Every change was made, so do not repeat the call. The rest of what RETURNING gave was not " +
				"kept: a query shows the table as it is now, without deleted rows or earlier values."
		}
		blocks = append(append(blocks, returned+r.String()), r.notes(getMore)...)
	}
	return slices.Concat(blocks, sc.remarks, sc.values.remarks), nil
}

// createTable runs nothing but definitions, so that a user who hides
// write_query has not left a second way to change rows.
func (s *server) createTable(ctx context.Context, a createArgs) ([]string, error) {
	allowed := []string{"CREATE TABLE", "CREATE VIRTUAL TABLE"}
	sc, err := s.runScript(ctx, queryArgs{Query: a.Query, SQL: a.SQL}, func(sql string) error {
		if !startsWith(sql, allowed...) {
			return errors.New("create_table takes CREATE TABLE statements, which CREATE INDEX may follow; " +
				"use write_query for anything else")
		}
		allowed = append(allowed[:2], "CREATE INDEX", "CREATE UNIQUE INDEX")
		return nil
	})
	if err != nil {
		return nil, err
	}
	outcome := "Table created successfully"
	if !sc.schemaChanged && !sc.usedTemp {
		outcome = "The table already exists and was left as it is; describe_table shows its columns."
	}
	return append([]string{outcome}, sc.remarks...), nil
}
