//go:build linux

package main

import (
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/ncruces/go-sqlite3"
)

// skipBlank returns sql without the space, comments and semicolons at its start.
func skipBlank(sql string) string {
	for {
		sql = strings.TrimLeft(sql, " \t\r\n\f;\ufeff")
		switch {
		case strings.HasPrefix(sql, "--"):
			_, sql, _ = strings.Cut(sql, "\n")
		case strings.HasPrefix(sql, "/*"):
			_, sql, _ = strings.Cut(sql[2:], "*/")
		default:
			return sql
		}
	}
}

// startsWith reports whether sql opens with one of the upper-case phrases. It
// tells what kind a statement is; SQLite alone decides where one ends and
// whether it writes.
func startsWith(sql string, phrases ...string) bool {
	var words string
	for range 3 {
		sql = strings.TrimPrefix(skipBlank(sql), ".")
		rest := strings.TrimLeftFunc(sql, func(r rune) bool {
			return r == '_' || 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z'
		})
		if word := strings.ToUpper(sql[:len(sql)-len(rest)]); word != "MAIN" {
			words += word + " "
		}
		sql = rest
	}
	return slices.ContainsFunc(phrases, func(phrase string) bool { return strings.HasPrefix(words, phrase+" ") })
}

// A binder hands out a call's params to its statements.
type binder struct {
	list []any // taken in order
	used int

	named  map[string]any
	unused map[string]any
}

func newBinder(params any) (*binder, error) {
	switch params := params.(type) {
	case nil:
		return &binder{}, nil
	case []any:
		return &binder{list: params}, nil
	case map[string]any:
		return &binder{named: params, unused: maps.Clone(params)}, nil
	}
	return nil, errors.New("params must be an array, for ? placeholders, or an object, for :name placeholders")
}

func (b *binder) bind(stmt *sqlite3.Stmt) error {
	for i := 1; i <= stmt.BindCount(); i++ {
		value, err := b.next(stmt.BindName(i))
		if err == nil {
			err = bindValue(stmt, i, value)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (b *binder) next(name string) (any, error) {
	if b.named == nil {
		if b.used++; b.used > len(b.list) {
			return nil, fmt.Errorf("the SQL has more placeholders than the %d values in params", len(b.list))
		}
		return b.list[b.used-1], nil
	}
	if name == "" {
		return nil, errors.New("for ? placeholders, params must be an array")
	}
	for _, key := range []string{name, name[1:]} {
		if value, ok := b.named[key]; ok {
			delete(b.unused, key)
			return value, nil
		}
	}
	return nil, fmt.Errorf("params has no value for %s", name)
}

// finish refuses values that no placeholder took.
func (b *binder) finish() error {
	if b.used < len(b.list) {
		return fmt.Errorf("params has %d values, but the SQL has %d placeholders", len(b.list), b.used)
	}
	if len(b.unused) > 0 {
		return fmt.Errorf("the SQL has no placeholder for %q in params", slices.Sorted(maps.Keys(b.unused)))
	}
	return nil
}

func bindValue(stmt *sqlite3.Stmt, i int, value any) error {
	switch v := value.(type) {
	case nil:
		return stmt.BindNull(i)
	case bool:
		return stmt.BindBool(i, v)
	case string:
		return stmt.BindText(i, v)
	case json.Number:
		if strings.ContainsAny(v.String(), ".eE") {
			f, _ := v.Float64() // infinite when out of range, as in SQL
			return stmt.BindFloat(i, f)
		}
		n, err := v.Int64()
		if err != nil {
			return fmt.Errorf("%s in params does not fit in 64 bits; send it as a string", v)
		}
		return stmt.BindInt64(i, n)
	case map[string]any:
		if digits, ok := v["blob"].(string); ok && len(v) == 1 {
			blob, err := hex.DecodeString(digits)
			if err != nil {
				return errors.New(`a blob in params must be pairs of hex digits, as in {"blob":"00ff"}`)
			}
			if len(blob) == 0 {
				return stmt.BindZeroBlob(i, 0)
			}
			return stmt.BindBlob(i, blob)
		}
	}
	return stmt.BindText(i, jsonText(value))
}
