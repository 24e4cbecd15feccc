package mask

import (
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/lowcache/mcp-box/launcher/internal/core/safetext"
)

var (
	// The second way to write a password is no URL's, but people do leave / ? # unescaped.
	userPattern = sync.OnceValue(func() *regexp.Regexp {
		const user, proper, careless = `([^\s"/:?#]*)`, `[^\s"/?#]*`, `[^\s"/?#@][^\s"@]*`
		return regexp.MustCompile(`://` + user + `(?::(` + proper + `|` + careless + `))?@`)
	})
	parameterPattern = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`[?&;#]([\w.-]+)=([^\s"'\\&;#]+)`) })
	// notPassword matches a port and a path, as in http://host:8080/@name, and a shell's expansions, which
	// must not pass for a password in order to stay out of the log.
	notPassword = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile("^\\d{1,5}[/?#]|\\$[({]|`|{.*,.*}") })
)

// Recorded fits text that is already masked for the audit log. A URL's password has to go
// before the cut, which could take the @ that gives it away.
func Recorded(text string, limit int) string {
	return safetext.Cut(passwords(text[:min(len(text), 8*limit)]), limit)
}

// RecordedJSON is Recorded for JSON.
func RecordedJSON(raw string, limit int) string {
	return safetext.Cut(Passwords(raw[:min(len(raw), 8*limit)]), limit)
}

// Passwords masks the credentials in the URLs in JSON, whether or not they were granted as secrets.
func Passwords(raw string) string {
	if !strings.Contains(raw, `:/`) && !strings.Contains(raw, `:\`) {
		return raw
	}
	return editStrings(raw, func(text string, _ bool) string { return passwords(text) })
}

func passwords(text string) string {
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
	if !strings.Contains(text, "://") {
		return nil
	}
	add := func(start, end int) {
		password := text[start:end]
		isMark := strings.HasPrefix(password, markStart) && strings.Index(password, "]") == len(password)-1
		if password != "" && !isMark && !notPassword().MatchString(password) {
			found = append(found, span{start: start, end: end})
		}
	}
	for _, at := range userPattern().FindAllStringSubmatchIndex(text, -1) {
		if user := text[at[2]:at[3]]; len(user) >= wordyPiece && !isWordy(user) {
			add(at[2], at[3])
		}
		if at[4] >= 0 {
			add(at[4], at[5])
		}
	}
	for _, at := range parameterPattern().FindAllStringSubmatchIndex(text, -1) {
		if last := lastWord(text[at[2]:at[3]]); IsSecretWord(last) || last == "sig" || last == "signature" {
			add(at[4], at[5])
		}
	}
	slices.SortFunc(found, func(a, b span) int { return a.start - b.start })
	return found
}
