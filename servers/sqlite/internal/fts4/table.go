package fts4

import (
	"fmt"
	"slices"
	"strings"

	"github.com/ncruces/go-sqlite3"
)

// A table is one instance of an FTS3 or FTS4 table. After the user's columns it has the hidden ones: one named
// like the table, docid, and the language if there is one.
type table struct {
	options
	module       *module
	db           statements
	schema, name string
	indexed      []bool // by column

	// The quoted names of the shadow tables.
	contentTable, segmentsTable, segdirTable, docsizeTable, statTable string
	selectContent, insertContent                                      string

	pending pending
	version int   // changes whenever the index may have
	failure error // what stopped a write half-way; only a rollback clears it
	watched bool  // whether SQLite will tell this instance of a rollback to a savepoint
	reading bool  // whether a read of the content is under way
	writing bool  // and the same for a write
}

func (m *module) connect(c *sqlite3.Conn, kind, schema, name string, args ...string) (*table, error) {
	o, err := parseOptions(sameName(kind, "fts4"), args)
	if err != nil {
		return nil, err
	}
	t := &table{options: o, module: m, db: statements{c, map[string]*sqlite3.Stmt{}}, schema: schema, name: name}
	t.contentTable, t.segmentsTable, t.segdirTable = t.shadow("content"), t.shadow("segments"), t.shadow("segdir")
	t.docsizeTable, t.statTable = t.shadow("docsize"), t.shadow("stat")
	if err := t.findColumns(); err != nil {
		return nil, err
	}
	t.composeContentSQL()
	if err := t.declare(); err != nil {
		return nil, err
	}
	m.tables[t.key()] = t
	return t, nil
}

func (t *table) key() tableKey { return keyOf(t.schema, t.name) }

func (t *table) shadow(suffix string) string { return qualified(t.schema, t.name+"_"+suffix) }

func qualified(schema, name string) string {
	return sqlite3.QuoteIdentifier(schema) + "." + sqlite3.QuoteIdentifier(name)
}

func (t *table) findColumns() error {
	if len(t.columns) == 0 && t.external {
		stmt, _, err := t.db.conn.Prepare("SELECT * FROM " + qualified(t.schema, t.content))
		if err != nil {
			return err
		}
		defer stmt.Close()
		for i := range stmt.ColumnCount() {
			if name := stmt.ColumnName(i); t.language == "" || !sameName(name, t.language) {
				t.columns = append(t.columns, name)
			}
		}
	}
	if len(t.columns) == 0 {
		t.columns = []string{"content"}
	}
	t.indexed = slices.Repeat([]bool{true}, len(t.columns))
	for _, name := range t.notIndexed {
		i := slices.IndexFunc(t.columns, func(column string) bool { return sameName(column, name) })
		if i < 0 {
			return fmt.Errorf("no such column: %s", name)
		}
		t.indexed[i] = false
	}
	return nil
}

func (t *table) declare() error {
	var columns []string
	for _, name := range t.columns {
		columns = append(columns, sqlite3.QuoteIdentifier(name))
	}
	columns = append(columns, sqlite3.QuoteIdentifier(t.name)+" HIDDEN", "docid HIDDEN")
	if t.language != "" {
		columns = append(columns, sqlite3.QuoteIdentifier(t.language)+" HIDDEN")
	}
	if err := t.db.conn.DeclareVTab("CREATE TABLE x(" + strings.Join(columns, ", ") + ")"); err != nil {
		return err
	}
	if err := t.db.conn.VTabConfig(sqlite3.VTAB_INNOCUOUS); err != nil {
		return err
	}
	return t.db.conn.VTabConfig(sqlite3.VTAB_CONSTRAINT_SUPPORT, true)
}

func (t *table) selfColumn() int     { return len(t.columns) }
func (t *table) docidColumn() int    { return len(t.columns) + 1 }
func (t *table) languageColumn() int { return len(t.columns) + 2 }

const statColumns = "id INTEGER PRIMARY KEY, value BLOB"

// A shadowTable is an ordinary table in which a full-text table keeps its data.
//
// They are not declared to SQLite as such, because the driver would claim every table whose name starts with this
// one's and an underscore, and so make the user's own read-only.
type shadowTable struct{ suffix, columns string }

func (t *table) shadowTables() []shadowTable {
	var tables []shadowTable
	if !t.external {
		columns := "docid INTEGER PRIMARY KEY"
		for i := range t.columns {
			columns += ", " + sqlite3.Quote(t.storedName(i))
		}
		if t.language != "" {
			columns += ", langid"
		}
		tables = append(tables, shadowTable{"content", columns})
	}
	tables = append(tables, shadowTable{"segments", "blockid INTEGER PRIMARY KEY, block BLOB"},
		shadowTable{"segdir", "level INTEGER,idx INTEGER,start_block INTEGER,leaves_end_block INTEGER," +
			"end_block INTEGER,root BLOB,PRIMARY KEY(level, idx)"})
	if t.docsize {
		tables = append(tables, shadowTable{"docsize", "docid INTEGER PRIMARY KEY, size BLOB"})
	}
	if t.fts4 {
		tables = append(tables, shadowTable{"stat", statColumns})
	}
	return tables
}

func (m *module) create(c *sqlite3.Conn, kind, schema, name string, args ...string) (*table, error) {
	t, err := m.connect(c, kind, schema, name, args...)
	if err != nil {
		return nil, err
	}
	for _, shadow := range t.shadowTables() {
		if err := t.createShadow("CREATE TABLE", shadow); err != nil {
			t.Close()
			return nil, err
		}
	}
	return t, nil
}

func (t *table) createShadow(verb string, shadow shadowTable) error {
	return t.db.conn.Exec(fmt.Sprintf("%s %s.%s(%s)",
		verb, sqlite3.QuoteIdentifier(t.schema), sqlite3.Quote(t.name+"_"+shadow.suffix), shadow.columns))
}

// eachShadow runs the SQL that compose gives for the suffix of each shadow table that exists.
func (t *table) eachShadow(compose func(suffix string) string) error {
	if err := t.flush(); err != nil {
		return err
	}
	tables := t.shadowTables()
	if !t.fts4 { // where the merge commands may have added it
		tables = append(tables, shadowTable{suffix: "stat"})
	}
	for _, shadow := range tables {
		found, err := t.db.integer("SELECT 1 FROM "+qualified(t.schema, "sqlite_master")+
			" WHERE type = 'table' AND name = ? COLLATE NOCASE", t.name+"_"+shadow.suffix)
		if err == nil && found == 1 {
			err = t.db.conn.Exec(compose(shadow.suffix))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (t *table) Destroy() error {
	return t.eachShadow(func(suffix string) string { return "DROP TABLE " + t.shadow(suffix) })
}

func (t *table) Rename(name string) error {
	return t.eachShadow(func(suffix string) string {
		return "ALTER TABLE " + t.shadow(suffix) + " RENAME TO " + sqlite3.Quote(name+"_"+suffix)
	})
}

func (t *table) Close() error {
	for _, known := range []map[tableKey]*table{t.module.tables, t.module.writers} {
		if known[t.key()] == t {
			delete(known, t.key())
		}
	}
	t.db.close()
	return nil
}
