package fts4

import (
	"bytes"
	"slices"
	"testing"
)

// FuzzQuery takes the arguments of a table and a query on it, and checks the shape of what is parsed.
func FuzzQuery(f *testing.F) {
	f.Add(`tokenize=unicode61 "tokenchars=*"`, `a:^x* NEAR/2 "y z" OR (b NOT é) ()`)
	f.Add("tokenize=porter", "running ((\"")
	f.Add(`prefix='1,2'`, "a: , AND\xff")
	f.Add("[b c] text", "b c:x")
	f.Fuzz(func(t *testing.T, argument, text string) {
		o, err := parseOptions(true, []string{"a", argument})
		if err != nil {
			return
		}
		var check func(*query)
		check = func(q *query) {
			if (q.op == opPhrase) != (len(q.operands) < 2) || q.column >= len(o.columns) ||
				slices.ContainsFunc(q.terms, func(term queryTerm) bool { return term.text == "" }) {
				t.Errorf("%+v is malformed", q)
			}
			for _, operand := range q.operands {
				check(operand)
			}
		}
		if q, _ := parseQuery(&o, text, anyColumn); q != nil {
			check(q)
		}
	})
}

// FuzzLeaf checks that whatever is read without an error is in order, and can be written and read again.
func FuzzLeaf(f *testing.F) {
	f.Add([]byte("\x00\x01h\x03\x05\x03\x00\x01\x01e\x08\x05\x04\x01\x01\x02\x00\x02\x00"))
	f.Fuzz(func(t *testing.T, leaf []byte) {
		if len(leaf) == 0 || leaf[0] != 0 {
			return
		}
		var last []byte
		table := &table{options: options{columns: []string{"a", "b"}}}
		_ = table.scanSegments([]segment{{root: leaf}, {root: leaf}}, nil, func(s *termScan) (bool, error) {
			if bytes.Compare(s.term, last) <= 0 {
				t.Errorf("%q comes after %q", s.term, last)
			}
			last = slices.Clone(s.term)
			return true, s.entries(func(_ entry, positions []position) {
				again, sound := decodePositions(nil, encodePositions(nil, positions))
				if !sound || !slices.Equal(again, positions) || !slices.IsSorted(positions) {
					t.Errorf("%v becomes %v", positions, again)
				}
			})
		})
	})
}
