package fts4

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
)

// options are the arguments of CREATE VIRTUAL TABLE.
type options struct {
	fts4       bool
	columns    []string
	notIndexed []string
	tokenizer  tokenizer
	prefixes   []int // the lengths, in bytes, that have an index
	order      order
	language   string // the name of the languageid column, if any
	docsize    bool   // whether there is a %_docsize table

	external             bool   // whether the text is elsewhere than in %_content
	content              string // the table that has it then, or "" if none does
	compress, uncompress string
}

func parseOptions(fts4 bool, args []string) (options, error) {
	o := options{fts4: fts4, docsize: fts4}
	for _, arg := range args {
		const tokenize = "tokenize"
		var err error
		name, value, isOption := strings.Cut(arg, "=")
		switch n := len(tokenize); {
		case o.tokenizer == nil && len(arg) > n && sameName(arg[:n], tokenize) && !isNameByte(arg[n]):
			spec := words(arg[n+1:])
			if len(spec) == 0 {
				return o, errors.New("tokenize needs the name of a tokenizer")
			}
			o.tokenizer, err = newTokenizer(spec[0], spec[1:])
		case fts4 && isOption:
			err = o.set(lowerASCII(name), unquote(value))
		case len(words(arg)) == 0:
			err = fmt.Errorf("%q is not a column name", arg)
		default:
			o.columns = append(o.columns, words(arg)[0])
		}
		if err != nil {
			return o, err
		}
	}
	if o.tokenizer == nil {
		o.tokenizer = defaultTokenizer
	}
	if o.external {
		o.compress, o.uncompress = "", ""
	}
	if (o.compress == "") != (o.uncompress == "") {
		return o, errors.New("compress and uncompress must be given together")
	}
	return o, nil
}

func (o *options) set(name, value string) error {
	switch setting := name + "=" + lowerASCII(value); {
	case setting == "matchinfo=fts3":
		o.docsize = false
	case setting == "order=asc":
		o.order = ascending
	case setting == "order=desc":
		o.order = descending
	case name == "prefix":
		return o.setPrefixes(value)
	case name == "content":
		o.external, o.content = true, value
	case name == "languageid" && value != "":
		o.language = value
	case name == "notindexed":
		o.notIndexed = append(o.notIndexed, value)
	case name == "compress" && value != "":
		o.compress = value
	case name == "uncompress" && value != "":
		o.uncompress = value
	default:
		return fmt.Errorf("unrecognized parameter: %s=%s", name, value)
	}
	return nil
}

func (o *options) setPrefixes(list string) error {
	o.prefixes = nil
	if list == "" {
		return nil
	}
	for item := range strings.SplitSeq(list, ",") {
		length, err := strconv.ParseUint(item, 10, 20)
		if err != nil {
			return fmt.Errorf("prefix=%q is not a list of lengths, such as \"2,3\"", list)
		}
		if length > 0 {
			o.prefixes = append(o.prefixes, int(length))
		}
	}
	return nil
}

// words returns the names and quoted strings in text, and passes over everything else.
func words(text string) []string {
	var found []string
	for text != "" {
		if word, rest, ok := cutQuoted(text); ok {
			found, text = append(found, word), rest
			continue
		}
		end := 0
		for end < len(text) && isNameByte(text[end]) {
			end++
		}
		if end > 0 {
			found = append(found, text[:end])
		}
		text = text[max(end, 1):]
	}
	return found
}

func unquote(text string) string {
	if word, _, ok := cutQuoted(text); ok {
		return word
	}
	return text
}

// cutQuoted splits off the SQL string or quoted name that text starts with, if it does.
func cutQuoted(text string) (word, rest string, ok bool) {
	if text == "" || !strings.Contains("'\"`[", text[:1]) {
		return "", text, false
	}
	quote := text[:1]
	if quote == "[" {
		word, rest, _ = strings.Cut(text[1:], "]")
		return word, rest, true
	}
	var parts []string
	for rest = text; strings.HasPrefix(rest, quote); {
		word, rest, _ = strings.Cut(rest[1:], quote)
		parts = append(parts, word)
	}
	return strings.Join(parts, quote), rest, true
}

func isNameByte(b byte) bool { return isAlphanumeric(b) || b == '_' || b == '$' || b >= 0x80 }

func isAlphanumeric(b byte) bool { return isDigit(b) || 'a' <= b|0x20 && b|0x20 <= 'z' }

func isDigit(b byte) bool { return '0' <= b && b <= '9' }
