package fts4

import "errors"

// Pending terms are written out before each savepoint, so those in memory are always younger than every savepoint,
// and any rollback discards them all.

func (t *table) Begin() error {
	t.watched = true
	return nil
}

func (t *table) Savepoint(int) error {
	t.watched = true
	if writer := t.module.writers[t.key()]; writer != nil && writer.writing {
		return nil // the savepoint is that of a statement of our own
	}
	return t.flush()
}

func (t *table) Sync() error          { return t.flush() }
func (t *table) Release(int) error    { return nil }
func (t *table) Commit() error        { return nil }
func (t *table) RollbackTo(int) error { return t.Rollback() }

func (t *table) Rollback() error {
	t.pending, t.failure = pending{}, nil
	t.version++
	return nil
}

// flush puts into the index what any instance of the table has pending.
func (t *table) flush() error {
	if writer := t.module.writers[t.key()]; writer != nil {
		return writer.write(writer.writePending)
	}
	return t.failure
}

// change runs f, which alters the table and may leave terms pending.
func (t *table) change(f func() error) error {
	if t.module.writers[t.key()] != t {
		if err := t.flush(); err != nil {
			return err
		}
		t.module.writers[t.key()] = t
	}
	t.version++
	return t.write(func() error {
		// SQLite sends no word of savepoints that are older than the table itself, until a newer one is opened.
		if err := f(); err != nil || t.watched {
			return err
		}
		return t.writePending()
	})
}

// write runs f so that, if it stops half-way, the transaction cannot commit.
func (t *table) write(f func() error) error {
	switch {
	case t.failure != nil:
		return t.failure
	case t.writing:
		return errors.New(t.name + " is used by its own content, or by a trigger on one of its shadow tables")
	}
	t.writing = true
	defer func() { t.writing = false }()
	defer t.db.conn.SetLastInsertRowID(t.db.conn.LastInsertRowID())
	t.failure = f()
	return t.failure
}
