//go:build linux

package main

import (
	"context"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/ncruces/go-sqlite3"

	"github.com/lowcache/mcp-box/servers/internal/serve"
)

// A section is one block of a schema tool's result. The first has the shape
// that the reference server gives; the others have a heading, and are left out
// when they are empty.
type section struct{ heading, sql string }

var tableSections = []section{
	{"", `SELECT name FROM sqlite_schema WHERE type = 'table' AND name NOT GLOB 'sqlite_*' ORDER BY name`},
	{"Views:\n", `SELECT name FROM sqlite_schema WHERE type = 'view' ORDER BY name`},
}

var describeSections = []section{
	// Unlike table_info, table_xinfo includes generated columns.
	{"", `SELECT cid, name, type, "notnull", dflt_value, pk FROM pragma_table_xinfo(?1) WHERE hidden != 1`},
	{"Generated columns, which cannot be written:\n", `SELECT name, iif(hidden = 3, 'STORED', 'VIRTUAL') AS kind
		FROM pragma_table_xinfo(?1) WHERE hidden > 1`},
	{"Indexes:\n", `SELECT name, "unique", origin, partial,
		(SELECT group_concat(coalesce(name, '(expression)'), ', ' ORDER BY seqno)
			FROM pragma_index_info(i.name)) AS columns,
		(SELECT sql FROM sqlite_schema WHERE type = 'index' AND name = i.name) AS sql
		FROM pragma_index_list(?1) AS i ORDER BY name`},
	{"Foreign keys:\n", `SELECT id, seq, "from", "table", "to", on_update, on_delete
		FROM pragma_foreign_key_list(?1) ORDER BY id, seq`},
}

func (s *server) listTables(ctx context.Context, _ struct{}) ([]string, error) {
	blocks, err := s.report(ctx, tableSections, nil)
	return append(blocks, s.db.blankNote()...), err
}

type describeArgs struct {
	TableName string `json:"table_name" jsonschema:"Name of a table or view, without quotes"`
}

func (s *server) describeTable(ctx context.Context, a describeArgs) ([]string, error) {
	// The reference server pastes the name into SQL, so its callers quote names that need it.
	asInSQL := unquote(strings.TrimPrefix(strings.TrimSpace(a.TableName), "main."))
	for _, name := range slices.Compact([]string{a.TableName, asInSQL}) {
		blocks, err := s.report(ctx, describeSections, []any{name})
		if err != nil || blocks[0] != (rows{}).String() {
			return blocks, err
		}
	}
	return nil, s.db.withBlankNote(fmt.Errorf("no such table: %s; list_tables shows what exists", a.TableName))
}

func (s *server) report(ctx context.Context, sections []section, params []any) (blocks []string, err error) {
	// Later sections always get this much, so that each can at least begin.
	const leastRoom = 2000
	err = s.db.read(ctx, func(c *sqlite3.Conn) error {
		blocks = nil
		room := serve.MaxText - len(sections)*leastRoom
		for i, section := range sections {
			r, err := query(c, section.sql, &binder{list: params}, math.MaxInt, max(room, leastRoom))
			if err != nil {
				return err
			}
			if i == 0 || len(r.lines) > 0 {
				blocks = append(blocks, section.heading+r.String())
				getMore := fmt.Sprintf("For the rest, call read_query with: %s LIMIT -1 OFFSET %d",
					section.sql, len(r.lines))
				blocks = append(blocks, r.notes(getMore)...)
			}
			room -= len(r.String())
		}
		return nil
	})
	return append(blocks, s.db.staleNote()...), err
}
