package fts4

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

const (
	defaultDistance = 10 // of NEAR
	maxNesting      = 100
	anyColumn       = -1
	spaces          = " \t\n\v\f\r"
)

// An operator joins queries. Each binds more tightly than the one before.
type operator int

const (
	opOr operator = iota
	opAnd
	opNot // the first operand without the others
	opNear
	opPhrase // no operator: a leaf
)

var keywords = map[string]operator{"OR": opOr, "AND": opAnd, "NOT": opNot, "NEAR": opNear}

// A query is a phrase, or an operator with two or more operands. Those of NEAR are phrases.
type query struct {
	op        operator
	operands  []*query
	distances []int // of NEAR, between each two operands

	terms  []queryTerm
	column int
	hits   markedList // where the phrase ends in each row, once it has been searched for
	totals []tally    // by column, once matchinfo has asked
}

type queryTerm struct {
	text          string
	prefix, first bool
}

// An item is an operand, or else an operator, in the order in which a query is written.
type item struct {
	operand  *query
	op       operator
	distance int
}

type queryParser struct {
	*options
	rest      string
	column    int // of phrases that name none
	afterBare int // the length of what follows the last bareText, or -1
}

// parseQuery reads the enhanced query syntax. It returns nil if text has nothing to look for.
func parseQuery(o *options, text string, column int) (*query, error) {
	p := queryParser{options: o, rest: beforeNUL(text), column: column, afterBare: -1}
	q, err := p.group(0)
	if err != nil {
		return nil, fmt.Errorf("malformed MATCH expression: [%.200s]: %w", text, err)
	}
	return q, nil
}

// group reads up to the closing parenthesis, or at depth 0 to the end.
func (p *queryParser) group(depth int) (*query, error) {
	if depth > maxNesting {
		return nil, errors.New("it is nested too deeply")
	}
	var items []item
	for {
		p.rest = strings.TrimLeft(p.rest, spaces)
		if p.rest == "" || p.rest[0] == ')' {
			if (p.rest == "") != (depth == 0) {
				return nil, errors.New("its parentheses do not pair up")
			}
			p.rest = strings.TrimPrefix(p.rest, ")")
			if len(items) == 0 {
				return nil, nil
			}
			return join(items, opOr)
		}
		next, err := p.item(depth)
		switch {
		case err != nil:
			return nil, err
		case next.op == opPhrase && next.operand == nil:
			continue
		case next.operand != nil && len(items) > 0 && items[len(items)-1].operand != nil:
			items = append(items, item{op: opAnd})
		}
		items = append(items, next)
	}
}

// join builds the query for items, which have no operator looser than op.
func join(items []item, op operator) (*query, error) {
	if op == opPhrase {
		if len(items) == 0 {
			return nil, errors.New("an operator lacks an operand")
		}
		return items[0].operand, nil
	}
	q := &query{op: op}
	for {
		end := slices.IndexFunc(items, func(i item) bool { return i.op == op })
		if end < 0 {
			end = len(items)
		}
		operand, err := join(items[:end], op+1)
		if err != nil || end == len(items) && q.operands == nil {
			return operand, err
		}
		if op == opNear && operand.op != opPhrase {
			return nil, errors.New("NEAR takes only words and phrases")
		}
		q.operands = append(q.operands, operand)
		if end == len(items) {
			return q, nil
		}
		q.distances, items = append(q.distances, items[end].distance), items[end+1:]
	}
}

// item reads an operator or an operand. The operand is nil if it is only punctuation or empty parentheses.
func (p *queryParser) item(depth int) (next item, err error) {
	if next, found, err := p.keyword(); found {
		return next, err
	}
	next.op = opPhrase
	switch p.rest[0] {
	case '(':
		p.rest = p.rest[1:]
		next.operand, err = p.group(depth + 1)
	case '"':
		next.operand, err = p.phrase()
	default:
		next.operand, err = p.word()
	}
	return next, err
}

func (p *queryParser) keyword() (next item, found bool, err error) {
	after := strings.TrimLeft(p.rest, "ADENORT") // the letters of the keywords
	op, found := keywords[p.rest[:len(p.rest)-len(after)]]
	digits := strconv.Itoa(defaultDistance)
	if op == opNear && len(after) > 1 && after[0] == '/' && isDigit(after[1]) {
		rest := strings.TrimLeft(after[1:], "0123456789")
		digits, after = after[1:len(after)-len(rest)], rest
	}
	if !found || after != "" && !strings.Contains(spaces+`"()`, after[:1]) {
		return next, false, nil
	}
	p.rest = after
	distance, err := strconv.ParseUint(digits, 10, 30)
	if err != nil {
		return next, true, errors.New("the distance of NEAR is too great")
	}
	return item{op: op, distance: int(distance)}, true, nil
}

func (p *queryParser) phrase() (*query, error) {
	text, rest, closed := strings.Cut(p.rest[1:], `"`)
	if !closed {
		return nil, errors.New("a quotation mark is not closed")
	}
	p.rest = rest
	q := &query{op: opPhrase, column: p.column}
	for token := range p.tokenizer(text) {
		q.terms = append(q.terms, termIn(text, token))
	}
	return q, nil
}

// word reads one token, and the name of a column if that comes first.
func (p *queryParser) word() (*query, error) {
	q := &query{op: opPhrase, column: p.column}
	for i, name := range p.columns {
		if n := len(name); len(p.rest) > n && p.rest[n] == ':' && sameName(p.rest[:n], name) {
			q.column, p.rest = i, p.rest[n+1:]
			break
		}
	}
	text := p.bareText()
	if text == "" && p.rest != "" {
		// SQLite silently drops the filter or the rest of the query, depending on its version.
		return nil, errors.New(`column: must be followed by a word; for a phrase, write column MATCH '"a b"'`)
	}
	for token := range p.tokenizer(text) {
		term := termIn(text, token)
		term.first = term.first && p.fts4 // though FTS3 does heed ^ in a phrase
		q.terms, p.rest = []queryTerm{term}, p.rest[token.end:]
		if term.prefix {
			p.rest = p.rest[1:]
		}
		return q, nil
	}
	p.rest = p.rest[len(text):]
	return nil, nil
}

// bareText returns the rest up to a quote or parenthesis. It looks for that once, not again for each word before it.
func (p *queryParser) bareText() string {
	if p.afterBare < 0 || p.afterBare > len(p.rest) {
		p.afterBare = 0
		if end := strings.IndexAny(p.rest, `"()`); end >= 0 {
			p.afterBare = len(p.rest) - end
		}
	}
	return p.rest[:len(p.rest)-p.afterBare]
}

func termIn(text string, t token) queryTerm {
	return queryTerm{string(t.term), strings.HasPrefix(text[t.end:], "*"), strings.HasSuffix(text[:t.start], "^")}
}

// matchable returns the operands whose phrases can be in a matching row.
func (q *query) matchable() []*query {
	if q.op == opNot {
		return q.operands[:1]
	}
	return q.operands
}

// appendPhrases adds the matchable phrases, in the order in which they are written.
func (q *query) appendPhrases(phrases []*query) []*query {
	if q.op == opPhrase {
		return append(phrases, q)
	}
	for _, operand := range q.matchable() {
		phrases = operand.appendPhrases(phrases)
	}
	return phrases
}
