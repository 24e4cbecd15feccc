package fts4

import (
	"errors"
	"fmt"

	"github.com/ncruces/go-sqlite3"
)

// Update is given the old rowid, and then, unless it is to delete, the new rowid and each column.
func (t *table) Update(args ...sqlite3.Value) (int64, error) {
	old, isInsert := args[0].Int64(), args[0].Type() == sqlite3.NULL
	if len(args) == 1 {
		return 0, t.change(func() error { return t.remove(old) })
	}
	replace := t.db.conn.VTabOnConflict() == sqlite3.VTAB_REPLACE
	rowid, values := args[1], args[2:]
	if command := values[t.selfColumn()]; isInsert && command.Type() != sqlite3.NULL {
		return t.db.conn.LastInsertRowID(), t.command(command.Text())
	}

	// OR IGNORE and OR FAIL undo nothing, so each constraint is checked before the first change.
	if docid := values[t.docidColumn()]; docid.Type() != sqlite3.NULL {
		if isInsert && rowid.Type() != sqlite3.NULL && !t.external {
			return 0, errors.New("give rowid or docid, not both")
		}
		rowid = docid
	}
	var d document
	if t.language != "" {
		if d.language = languageOf(values[t.languageColumn()]); d.language < 0 {
			return 0, t.negativeLanguage()
		}
	}
	taken, err := t.checkDocid(rowid)
	if err != nil {
		return 0, err
	}
	d.docid = rowid.Int64()
	taken = taken && (isInsert || d.docid != old)
	if taken && !replace {
		return 0, constraintError("UNIQUE constraint failed: %s.docid", t.name)
	}

	err = t.change(func() error {
		if taken {
			if err := t.remove(d.docid); err != nil {
				return err
			}
		}
		if !isInsert {
			if err := t.remove(old); err != nil {
				return err
			}
		}
		return t.insert(&d, rowid, values[:len(t.columns)])
	})
	return d.docid, err
}

func (t *table) negativeLanguage() error {
	return constraintError("%s.%s must not be negative", t.name, t.language)
}

// checkDocid refuses what cannot be the docid of a new row, and reports whether a row has it already.
func (t *table) checkDocid(docid sqlite3.Value) (taken bool, err error) {
	if t.external {
		if docid.Type() != sqlite3.INTEGER {
			return false, constraintError("%s keeps no content of its own, so each row needs an integer docid", t.name)
		}
		return false, nil
	}
	switch kind := docid.NumericType(); {
	case kind == sqlite3.NULL:
		return false, nil
	case kind != sqlite3.INTEGER && (kind != sqlite3.FLOAT || docid.Float() != float64(docid.Int64())):
		return false, fmt.Errorf("datatype mismatch: %s.docid must be an integer", t.name)
	}
	found, err := t.db.integer("SELECT 1 FROM "+t.contentTable+" WHERE rowid = ?", docid)
	return found == 1, err
}

// insert stores and indexes a row, and completes d.
func (t *table) insert(d *document, docid sqlite3.Value, values []sqlite3.Value) error {
	if !t.external {
		args := []any{docid}
		for _, value := range values {
			args = append(args, value)
		}
		if t.language != "" {
			args = append(args, d.language)
		}
		if err := t.db.exec(t.insertContent, args...); err != nil {
			return err
		}
		d.docid = t.db.conn.LastInsertRowID()
	}
	// This comes second because reading a value as text can change its type.
	d.texts = make([]string, len(values))
	for i, value := range values {
		if t.indexed[i] {
			d.texts[i] = value.Text()
		}
	}
	return t.index(*d)
}

func (t *table) index(d document) error {
	sizes, err := t.record(d, false)
	if err != nil || !t.docsize {
		return err
	}
	return t.db.exec("REPLACE INTO "+t.docsizeTable+" VALUES (?, ?)", d.docid, encodeCounts(sizes))
}

// remove deletes a row if the content has it. The terms to take out of the index can be learnt nowhere else.
func (t *table) remove(docid int64) error {
	row, err := t.findContent(docid)
	if row == nil {
		return err
	}
	d := t.documentAt(row)
	row.release()
	if _, err := t.record(d, true); err != nil {
		return err
	}
	if t.docsize {
		if err := t.db.exec("DELETE FROM "+t.docsizeTable+" WHERE docid = ?", docid); err != nil {
			return err
		}
	}
	if t.external {
		return nil
	}
	if err := t.db.exec("DELETE FROM "+t.contentTable+" WHERE rowid = ?", docid); err != nil {
		return err
	}
	if left, err := t.db.integer("SELECT 1 FROM " + t.contentTable + " LIMIT 1"); err != nil || left == 1 {
		return err
	}
	return t.clearIndex()
}

// clearIndex leaves the index as that of an empty table.
func (t *table) clearIndex() error {
	t.pending = pending{}
	tables := []string{t.segmentsTable, t.segdirTable}
	if t.docsize {
		tables = append(tables, t.docsizeTable)
	}
	if t.fts4 {
		t.pending.totals = make([]uint64, len(t.columns)+2)
	}
	for _, name := range tables {
		if err := t.db.exec("DELETE FROM " + name); err != nil {
			return err
		}
	}
	return nil
}
