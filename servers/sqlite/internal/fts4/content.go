package fts4

import (
	"errors"
	"fmt"
	"strings"

	"github.com/ncruces/go-sqlite3"
)

// A document is a row as the index sees it.
type document struct {
	docid, language int64
	texts           []string // by column; empty for one that is not indexed
}

// storedName returns what %_content calls a column.
func (t *table) storedName(column int) string { return fmt.Sprintf("c%d%s", column, t.columns[column]) }

// composeContentSQL makes selectContent give the docid, the columns and then the language.
func (t *table) composeContentSQL() {
	call := func(function, argument string) string {
		if function == "" {
			return argument
		}
		return sqlite3.QuoteIdentifier(function) + "(" + argument + ")"
	}
	from, language := t.contentTable, "langid"
	if t.external {
		from, language = qualified(t.schema, t.content), t.language
	}
	reads, writes := []string{"x.rowid"}, []string{"?"}
	for i, name := range t.columns {
		if !t.external {
			name = t.storedName(i)
		}
		reads = append(reads, call(t.uncompress, "x."+sqlite3.QuoteIdentifier(name)))
		writes = append(writes, call(t.compress, "?"))
	}
	if t.language != "" {
		reads, writes = append(reads, "x."+sqlite3.QuoteIdentifier(language)), append(writes, "?")
	}
	t.selectContent = "SELECT " + strings.Join(reads, ", ") + " FROM " + from + " AS x "
	t.insertContent = "INSERT INTO " + t.contentTable + " VALUES (" + strings.Join(writes, ", ") + ")"
}

func (t *table) contentless() bool { return t.external && t.content == "" }

// readContent starts to read the rows that clause picks. [table.step] gets each.
func (t *table) readContent(clause string, args ...any) (*statement, error) {
	switch {
	case t.contentless():
		return nil, fmt.Errorf("%s is contentless: it takes INSERT, and gives docid and matchinfo for a MATCH", t.name)
	case t.reading:
		return nil, errors.New("the content of " + t.name + " is taken from itself")
	}
	return t.db.start(t.selectContent+clause, args...)
}

func (t *table) step(rows *statement) (bool, error) {
	t.reading = true
	defer func() { t.reading = false }()
	return rows.Step(), rows.Err()
}

// findContent returns a statement that is on the row, or nil if there is no such row.
func (t *table) findContent(docid int64) (*statement, error) {
	row, err := t.readContent("WHERE x.rowid = ?", docid)
	if err != nil {
		return nil, err
	}
	if found, err := t.step(row); !found {
		row.release()
		return nil, err
	}
	return row, nil
}

// matchedContent is findContent for a docid that the index gave. Only another table may lack the row.
func (t *table) matchedContent(docid int64) (*statement, error) {
	row, err := t.findContent(docid)
	if row == nil && err == nil && !t.external {
		return nil, errCorrupt
	}
	return row, err
}

func (t *table) documentAt(row *statement) document {
	d := document{docid: row.ColumnInt64(0), texts: make([]string, len(t.columns))}
	for i := range t.columns {
		if t.indexed[i] {
			d.texts[i] = row.ColumnText(i + 1)
		}
	}
	if t.language != "" {
		d.language = languageOf(row.ColumnValue(len(t.columns) + 1))
	}
	return d
}

// languageOf keeps the 32 bits that a language has.
func languageOf(v sqlite3.Value) int64 { return int64(int32(v.Int64())) }

func (t *table) eachDocument(visit func(document) error) error {
	rows, err := t.readContent("")
	if err != nil {
		return err
	}
	defer rows.release()
	for {
		if found, err := t.step(rows); !found {
			return err
		}
		if err := visit(t.documentAt(rows)); err != nil {
			return err
		}
	}
}
