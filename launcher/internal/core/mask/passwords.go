package mask

import (
	"regexp"
	"slices"
	"strings"
	"sync"
)

// The patterns read plain text and JSON alike, and never pass the end of a JSON string.
var (
	userPattern = sync.OnceValue(func() *regexp.Regexp {
		const slash, character = `\\?/`, `(?:[^\s"\\]|\\[^nrt\s])`
		return regexp.MustCompile(`:` + slash + slash + `([^\s"\\/:?#]*)(?::(` + character + `*))?@`)
	})
	parameterPattern = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`(?:[?&;#]|\\u0026)([\w.-]+)=((?:[^\s"'\\&;#]|\\/)+)`)
	})
	portPattern = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^\d{1,5}[/?\\,']`) })
)

// Passwords masks the credentials in the URLs of plain text or JSON, whether or not they were granted as secrets.
func Passwords(text string) string {
	var out strings.Builder
	copied := 0
	for _, place := range passwordsIn(text) {
		if place.start >= copied {
			out.WriteString(text[copied:place.start])
			out.WriteString("[masked]")
		}
		copied = max(copied, place.end)
	}
	return out.String() + text[copied:]
}

// passwordsIn returns, in order, the places of passwords, of tokens that stand as a user, and of telling parameters.
func passwordsIn(text string) (found []span) {
	if !strings.Contains(text, "://") && !strings.Contains(text, `:\/\/`) {
		return nil
	}
	add := func(start, end int) {
		isMark := strings.HasPrefix(text[start:end], markStart) && strings.Index(text[start:], "]") == end-start-1
		if start < end && !isMark {
			found = append(found, span{start: start, end: end})
		}
	}
	for _, at := range userPattern().FindAllStringSubmatchIndex(text, -1) {
		if user := text[at[2]:at[3]]; len(user) >= wordyPiece && !isWordy(user) {
			add(at[2], at[3])
		}
		if at[4] >= 0 && !portPattern().MatchString(text[at[4]:at[5]]) { // as in http://host:8080/@name
			add(at[4], at[5])
		}
	}
	for _, at := range parameterPattern().FindAllStringSubmatchIndex(text, -1) {
		words := append([]string{""}, Words(text[at[2]:at[3]])...)
		if last := words[len(words)-1]; IsSecretWord(last) || last == "sig" || last == "signature" {
			add(at[4], at[5])
		}
	}
	slices.SortFunc(found, func(a, b span) int { return a.start - b.start })
	return found
}
