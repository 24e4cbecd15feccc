package fts4

import (
	"bytes"
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/ncruces/go-sqlite3"
)

const failed = "failed"

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// set changes a variable until the end of the test.
func set(t testing.TB, variable *int, value int) {
	old := *variable
	t.Cleanup(func() { *variable = old })
	*variable = value
}

func open(t testing.TB, path string) *sqlite3.Conn {
	t.Helper()
	c, err := sqlite3.Open(path)
	must(t, err)
	must(t, Register(c))
	must(t, c.Exec("PRAGMA synchronous=OFF"))
	return c
}

func inMemory(t testing.TB, setup string) *sqlite3.Conn {
	t.Helper()
	c := open(t, ":memory:")
	t.Cleanup(func() { must(t, c.Close()) })
	must(t, c.Exec(setup))
	return c
}

// rowsOf returns the rows of one statement as the sqlite3 program prints them.
func rowsOf(c *sqlite3.Conn, sql string) (string, error) {
	stmt, _, err := c.Prepare(sql)
	if err != nil {
		return "", err
	}
	defer stmt.Close()
	var out strings.Builder
	for stmt.Step() {
		values := make([]string, stmt.ColumnCount())
		for i := range values {
			values[i] = stmt.ColumnText(i)
		}
		out.WriteString(strings.Join(values, "|") + "\n")
	}
	return out.String(), stmt.Err()
}

// ours returns what each statement gives with this package.
func ours(t testing.TB, path string, script []string) []string {
	t.Helper()
	c := open(t, path)
	results := make([]string, len(script))
	for i, sql := range script {
		var err error
		if results[i], err = rowsOf(c, sql); err != nil {
			results[i] = failed
		}
	}
	must(t, c.Close())
	return results
}

var errorLine = regexp.MustCompile(`(?m)^\w* ?[Ee]rror:? near line (\d+):`)

// theirs returns what each statement, which must be one line, gives with the sqlite3 program.
func theirs(t testing.TB, path string, script []string) []string {
	t.Helper()
	if _, err := exec.LookPath("sqlite3"); err != nil && os.Getenv("MCP_BOX_TEST_STRICT") != "1" {
		t.Skip("needs the sqlite3 program")
	}
	const end = "~end~"
	var stderr bytes.Buffer
	cmd := exec.Command("sqlite3", "-batch", "-init", os.DevNull, "-cmd", "PRAGMA synchronous=OFF", path)
	cmd.Stdin = strings.NewReader(strings.Join(script, ";\n.print "+end+"\n") + ";\n")
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	results := strings.Split(string(out), end+"\n")
	if len(results) != len(script) || err != nil && stderr.Len() == 0 {
		t.Fatalf("sqlite3: %v: %s", err, &stderr)
	}
	for _, found := range errorLine.FindAllStringSubmatch(stderr.String(), -1) {
		line, _ := strconv.Atoi(found[1])
		results[line/2] = failed
	}
	return results
}

// agree reports the first line on which each result differs.
func agree(t testing.TB, what string, script, got, want []string) {
	t.Helper()
	for i, sql := range script {
		a, b := append(strings.Split(got[i], "\n"), "no more"), append(strings.Split(want[i], "\n"), "no more")
		for n := range min(len(a), len(b)) {
			if a[n] != b[n] {
				t.Errorf("%s: %.400s\n got: %.400s\nwant: %.400s", what, sql, a[n], b[n])
				break
			}
		}
	}
}

// sameAsSQLite runs a script on an empty database with each.
func sameAsSQLite(t testing.TB, script ...string) {
	t.Helper()
	agree(t, "in memory", script, ours(t, ":memory:", script), theirs(t, ":memory:", script))
}
