package fts4

import (
	"flag"
	"fmt"
	"path/filepath"
	"slices"
	"testing"
)

var largeRows = flag.Int("rows", 20000, "the size of the table in TestALargeTable")

// One statement must be written as many segments, not held in memory, and those must be merged as they pile up.
func TestALargeTable(t *testing.T) {
	set(t, &maxPendingBytes, min(maxPendingBytes, 4**largeRows))
	path := filepath.Join(t.TempDir(), "db")
	c := open(t, path)
	must(t, c.Exec(fmt.Sprintf(createS+`INSERT INTO s(docid, a) SELECT value * 7919 %% 10000019,
		printf('all w%%d m%%d and n%%d', value, value %% 1000, value %% 7) FROM generate_series(1, %d);
		DELETE FROM s WHERE s MATCH 'm1*'`, *largeRows)))
	gives(t, c, "SELECT max(level) > 0, max(idx) < 16 FROM s_segdir", "1|1")
	must(t, c.Close())
	checks := []string{
		"SELECT count(*), sum(docid) FROM s WHERE s MATCH 'w*'",
		`SELECT docid, snippet(s) FROM s WHERE s MATCH '"and n3" m7* NOT w2*' ORDER BY docid DESC LIMIT 300`,
		"INSERT INTO s(s) VALUES ('optimize')", "INSERT INTO s(s) VALUES ('integrity-check')",
	}
	got := ours(t, path, checks)
	if slices.Contains(got, failed) {
		t.Errorf("%s fails", checks[slices.Index(got, failed)])
	}
	agree(t, "reading", checks, got, theirs(t, path, checks))
}
