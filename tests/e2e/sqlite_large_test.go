package e2e

import (
	"fmt"
	"os"
	"testing"
	"time"
)

// Even the short form, at 100 MB, needs more room than a sandbox's /tmp has. The full one is 2.1 GB.
func TestStressSqliteSortsIndexesAndVacuums(t *testing.T) {
	b := newBox(t)
	rows := size(100_000, 2_100_000)
	timed := func(p *peer, tool, sql string) string {
		began := time.Now()
		text := p.text(tool, object{"query": sql})
		t.Logf("%v: %.50s", time.Since(began).Round(100*time.Millisecond), sql)
		return text
	}
	// A session for each step, as one may outlast the suite's limit for a command.
	write := func(sql string) {
		p := b.connect("run", "sqlite", "-w", "data")
		timed(p, "write_query", sql)
		equal(t, "the exit status", p.close(), 0)
	}
	b.mkdir("data")
	write("create table t(n integer primary key, key, filling)")
	const batch = 700_000
	for done := 0; done < rows; done += batch {
		write(fmt.Sprintf("insert into t select value, (value * 7919) %% %d, zeroblob(990) "+
			"from generate_series(%d, %d)",
			rows, done+1, min(done+batch, rows)))
	}

	const sql = "select key, filling from t order by key desc"
	sort := object{"query": sql}
	last := fmt.Sprintf(`[{"key":%d,`, rows-1)
	contains(t, timed(b.connect("run", "sqlite", "-w", "data"), "read_query", sql), last)
	contains(t, b.connect("run", "sqlite", "-w", "data:ro").call("read_query", sort).Raw, "is full", "--state")
	contains(t, b.connect("run", "sqlite", "-w", "data:ro", "--state").text("read_query", sort), last)

	lastPage := fmt.Sprintf("select key, filling from t order by key limit 1 offset %d", rows-1)
	contains(t, timed(b.connect("run", "sqlite", "-w", "data"), "read_query", lastPage), last)

	write("create index i on t(key, substr(filling, 1, 500))")
	write("drop index i")
	write("vacuum")
	p := b.connect("run", "sqlite", "-w", "data")
	contains(t, timed(p, "read_query", "select count(*) n, (select * from pragma_freelist_count) free from t"),
		fmt.Sprintf(`{"n":%d,"free":0}`, rows))
	left, err := os.ReadDir(b.path("data"))
	must(t, err)
	equal(t, "the files in the workspace", len(left), 1)
}
