package fts4

import (
	"math"

	"github.com/ncruces/go-sqlite3"
)

// A plan is a string with a letter for each argument of Filter, and at its end perhaps one for the direction.
// The number that goes with it is the column of the MATCH.
const (
	planMatch      = 'm'
	planLanguage   = 'l'
	planEqual      = '='
	planLow        = '>'
	planHigh       = '<'
	planAscending  = 'a'
	planDescending = 'd'
)

// lastResort is the cost of a plan that lacks a value which another order of the join would give it.
const lastResort = 1e50

var comparisons = map[sqlite3.IndexConstraintOp]byte{
	sqlite3.INDEX_CONSTRAINT_EQ: planEqual,
	sqlite3.INDEX_CONSTRAINT_GT: planLow, sqlite3.INDEX_CONSTRAINT_GE: planLow,
	sqlite3.INDEX_CONSTRAINT_LT: planHigh, sqlite3.INDEX_CONSTRAINT_LE: planHigh,
}

func (t *table) isDocid(column int) bool { return column < 0 || column == t.docidColumn() }

// BestIndex leaves SQLite to check everything but the MATCH again, so bounds need not be tight.
func (t *table) BestIndex(info *sqlite3.IndexInfo) error {
	var plan []byte
	used, wanted := map[byte]bool{}, map[byte]bool{}
	for i, c := range info.Constraint {
		var letter byte
		switch {
		case c.Op == sqlite3.INDEX_CONSTRAINT_MATCH && 0 <= c.Column && c.Column <= t.selfColumn():
			letter = planMatch
		case c.Op == sqlite3.INDEX_CONSTRAINT_EQ && c.Column == t.languageColumn():
			letter = planLanguage
		case t.isDocid(c.Column):
			letter = comparisons[c.Op]
		}
		wanted[letter] = true
		if letter == 0 || !c.Usable || used[letter] {
			continue
		}
		plan, used[letter] = append(plan, letter), true
		info.ConstraintUsage[i] = sqlite3.IndexConstraintUsage{ArgvIndex: len(plan), Omit: letter == planMatch}
		if letter == planMatch {
			info.IdxNum = c.Column
		}
	}
	switch {
	case wanted[planMatch] && (!used[planMatch] || wanted[planLanguage] && !used[planLanguage]):
		info.EstimatedCost, info.EstimatedRows = lastResort, math.MaxInt64/2
	case used[planMatch]:
		// A docid does not make it cheaper, which keeps the search in the outer loop of a join.
		info.EstimatedCost = 2
	case used[planEqual]:
		info.EstimatedCost, info.EstimatedRows, info.IdxFlags = 1, 1, sqlite3.INDEX_SCAN_UNIQUE
	case used[planLow] || used[planHigh]:
		info.EstimatedCost, info.EstimatedRows = 1e6, 1e5
	default:
		info.EstimatedCost, info.EstimatedRows = 5e6, 1e6
	}
	if len(info.OrderBy) == 1 && t.isDocid(info.OrderBy[0].Column) {
		direction := byte(planAscending)
		if info.OrderBy[0].Desc {
			direction = planDescending
		}
		plan, info.OrderByConsumed = append(plan, direction), true
	}
	info.IdxStr = string(plan)
	return nil
}

// A request is a plan with its values.
type request struct {
	match     match
	isMatch   bool
	low, high int64 // docids; there are none if low is the greater
	order     order
}

// A match is all that decides the result of a search.
type match struct {
	text     string
	column   int
	language int64
	version  int // of the table
}

func (t *table) readPlan(column int, plan string, args []sqlite3.Value) request {
	if column == t.selfColumn() {
		column = anyColumn
	}
	r := request{low: math.MinInt64, high: math.MaxInt64, order: t.order}
	r.match = match{column: column, version: t.version}
	for i, letter := range plan {
		switch letter {
		case planMatch:
			r.isMatch, r.match.text = true, args[i].Text()
		case planLanguage:
			r.match.language = languageOf(args[i])
		case planAscending:
			r.order = ascending
		case planDescending:
			r.order = descending
		default:
			r.narrow(letter, args[i])
		}
	}
	return r
}

func (r *request) narrow(letter rune, bound sqlite3.Value) {
	// Only an integer equals a docid, so for equality it does no harm to make one of any value.
	if bound.NumericType() != sqlite3.INTEGER && letter != planEqual {
		return
	}
	if letter != planHigh {
		r.low = max(r.low, bound.Int64())
	}
	if letter != planLow {
		r.high = min(r.high, bound.Int64())
	}
}
