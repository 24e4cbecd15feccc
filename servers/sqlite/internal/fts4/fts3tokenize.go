package fts4

import (
	"errors"
	"iter"

	"github.com/ncruces/go-sqlite3"
)

// A tokensTable is an fts3tokenize table: it has a row for each token of the input that a query names.
type tokensTable struct{ tokenizer tokenizer }

func connectTokens(c *sqlite3.Conn, _, _, _ string, args ...string) (t *tokensTable, err error) {
	t = &tokensTable{defaultTokenizer}
	for i := range args {
		args[i] = unquote(args[i])
	}
	if len(args) > 0 {
		if t.tokenizer, err = newTokenizer(args[0], args[1:]); err != nil {
			return nil, err
		}
	}
	return t, c.DeclareVTab("CREATE TABLE x(input, token, start, end, position)")
}

// Destroy has nothing to remove. Having it tells the driver that these tables are made with CREATE.
func (*tokensTable) Destroy() error { return nil }

func (*tokensTable) BestIndex(info *sqlite3.IndexInfo) error {
	info.EstimatedCost = lastResort
	for i, c := range info.Constraint {
		if c.Usable && c.Column == 0 && c.Op == sqlite3.INDEX_CONSTRAINT_EQ {
			info.ConstraintUsage[i] = sqlite3.IndexConstraintUsage{ArgvIndex: 1, Omit: true}
			info.EstimatedCost = 1
			break
		}
	}
	return nil
}

func (t *tokensTable) Open() (sqlite3.VTabCursor, error) {
	return &tokensCursor{tokenizer: t.tokenizer}, nil
}

type tokensCursor struct {
	tokenizer tokenizer
	input     string
	token     token
	found     bool
	next      func() (token, bool)
	stop      func()
}

func (c *tokensCursor) Filter(_ int, _ string, args ...sqlite3.Value) error {
	if len(args) == 0 {
		return errors.New("an fts3tokenize table needs WHERE input = 'text'")
	}
	c.Close()
	c.input = args[0].Text()
	c.next, c.stop = iter.Pull(c.tokenizer(c.input))
	return c.Next()
}

func (c *tokensCursor) Next() error {
	c.token, c.found = c.next()
	return nil
}

func (c *tokensCursor) Close() error {
	if c.stop != nil {
		c.stop()
	}
	return nil
}

func (c *tokensCursor) EOF() bool             { return !c.found }
func (c *tokensCursor) RowID() (int64, error) { return int64(c.token.number) + 1, nil }

func (c *tokensCursor) Column(ctx sqlite3.Context, n int) error {
	switch n {
	case 0:
		ctx.ResultText(beforeNUL(c.input))
	case 1:
		ctx.ResultRawText(c.token.term)
	default:
		ctx.ResultInt([]int{c.token.start, c.token.end, c.token.number}[n-2])
	}
	return nil
}
