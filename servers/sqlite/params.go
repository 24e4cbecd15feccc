//go:build linux

package main

import (
	"cmp"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/ncruces/go-sqlite3"
)

// A binder hands out a call's params to its statements.
type binder struct {
	list []any // taken in order
	used int

	named  map[string]any
	unused map[string]any

	bound   map[int]any // to the last statement, by index
	remarks remarks
}

func newBinder(params any) (*binder, error) {
	switch params := params.(type) {
	case nil:
		return &binder{}, nil
	case bool, json.Number:
		if params == false || params == json.Number("0") { // a model's way to fill in the field
			return &binder{}, nil
		}
	case string:
		return binderFromText(params)
	case []any:
		return &binder{list: params}, nil
	case map[string]any:
		return &binder{named: params, unused: maps.Clone(params)}, nil
	}
	return nil, errParams
}

var errParams = errors.New("params must be an array, for ? placeholders, or an object, for :name placeholders")

// binderFromText takes params from a model that sends every argument as a string.
func binderFromText(text string) (*binder, error) {
	if strings.TrimSpace(text) == "" {
		return &binder{}, nil
	}
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.UseNumber()
	var params any
	if !json.Valid([]byte(text)) || decoder.Decode(&params) != nil {
		return nil, errParams
	}
	return newBinder(params)
}

func (b *binder) bind(stmt *sqlite3.Stmt) error {
	if stmt.BindCount() > 0 && !stmt.ReadOnly() && b.holdsRows(stmt) && !usesJSON(stmt.SQL()) {
		return errRows
	}
	b.bound = map[int]any{}
	for _, i := range bindOrder(stmt) {
		value, err := b.next(stmt.BindName(i))
		if err == nil {
			b.bound[i] = value
			err = bindValue(stmt, i, value)
		}
		if err != nil {
			return err
		}
	}
	if slices.ContainsFunc(slices.Collect(maps.Values(b.bound)), isArray) &&
		(!usesJSON(stmt.SQL()) || inOnePlaceholder().MatchString(stmt.SQL())) {
		b.remarks.add("An array in params was bound as one value, its JSON text. " + listAdvice)
	}
	return nil
}

const listAdvice = "To match any of its items, write IN (SELECT value FROM json_each(?))."

//nolint:staticcheck // a model reads it, as whole sentences
var errRows = errors.New("params looks like a list of rows, but a statement runs once, with one value for each " +
	"placeholder. For several rows, write VALUES (?, ?), (?, ?) or repeat the statement, with one flat array. " +
	"To store an array as JSON, write json(?). " + listAdvice)

var (
	jsonSyntax       = lazyRegexp(`(?i)\bjsonb?(_\w+)?\s*\(|->`)
	inOnePlaceholder = lazyRegexp(`(?i)\bIN\s*\(\s*[?:@$]\w*\s*\)`)
)

// lazyRegexp keeps compiling out of the server's start.
func lazyRegexp(expression string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(expression) })
}

func usesJSON(sql string) bool { return jsonSyntax().MatchString(sql) }

func isArray(value any) bool {
	_, ok := value.([]any)
	return ok
}

// holdsRows reports whether params has the form that Python's executemany takes: nothing but arrays with an item
// for each placeholder, or objects with a value for the statement's first :name.
func (b *binder) holdsRows(stmt *sqlite3.Stmt) bool {
	name := strings.TrimLeft(stmt.BindName(1), ":@$")
	for _, value := range b.list {
		object, _ := value.(map[string]any)
		_, hasName := object[name]
		row, _ := value.([]any)
		isRow := len(row) == stmt.BindCount() && len(row)*len(b.list) > 1
		if !isRow && (!hasName || name == "blob") {
			return false
		}
	}
	return len(b.list) > 0
}

// bindOrder returns the indexes of the placeholders in the order in which they take values. To SQLite $2 and $1 are
// mere names, taken as they come, but whoever writes them means the numbers.
func bindOrder(stmt *sqlite3.Stmt) []int {
	order := make([]int, stmt.BindCount())
	numbers := map[int]int{}
	for i := range order {
		order[i] = i + 1
		if n, err := strconv.Atoi(strings.TrimLeft(stmt.BindName(i+1), "$:@")); err == nil {
			numbers[i+1] = n
		}
	}
	if len(numbers) == len(order) {
		slices.SortStableFunc(order, func(a, b int) int { return cmp.Compare(numbers[a], numbers[b]) })
	}
	return order
}

func (b *binder) next(name string) (any, error) {
	if b.named == nil {
		b.used++
		if b.used > len(b.list) {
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

// finish refuses values that no placeholder took, unless they only fill in the field, as in [""] or [null].
func (b *binder) finish() error {
	isValue := func(v any) bool { return v != nil && v != "" }
	if b.used == 0 && len(b.unused) == len(b.named) &&
		!slices.ContainsFunc(slices.AppendSeq(b.list, maps.Values(b.named)), isValue) {
		return nil
	}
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
