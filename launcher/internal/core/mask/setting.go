package mask

import (
	"net/url"
	"regexp"
	"slices"
	"strings"
	"sync"
	"unicode"
)

// settingWords end the names of variables that are no secret, and whose values are often ordinary words.
var settingWords = strings.Fields(`host hostname port region level env mode format transport timeout debug tz timezone
	lang language locale model version toolsets tools only size limit dir path file options encoding pythonioencoding
	partition browser temperature name db database schema user username project org organization owner repo branch
	team workspace bucket namespace profile theme environment title description zone driver channel folder directory`)

// IsSetting reports whether a variable is plainly no secret, so that masking it would only spoil results.
func IsSetting(name, value string) bool {
	words := Words(name)
	if len(words) == 0 || strings.ContainsAny(value, "=;?#") {
		return false
	}
	last := words[len(words)-1]
	if slices.ContainsFunc(words, IsSecretWord) { // TOKEN_TIMEOUT, but not PASSWORD_PROD
		about := strings.Fields("timeout ttl mode type path file dir host port region enabled")
		return slices.Contains(about, last) && isWordy(value) && !strings.ContainsAny(value, "@:")
	} else if u, err := url.Parse(value); strings.Contains(value, "://") { // a path may hold a token
		return err == nil && u.Host != "" && u.User == nil && isWordy(u.Path)
	} else if user, _, isAddress := strings.Cut(value, "@"); isAddress {
		return isWordy(value) && !strings.Contains(user, ":")
	}
	if IsSettingWord(last) {
		return len(value) <= 24 || isWordy(value)
	}
	// Under any other name, several words may be a passphrase.
	isPath, isOneWord := strings.HasPrefix(strings.TrimLeft(value, ".~"), "/"), !strings.ContainsAny(value, " -_")
	return isWordy(value) && !TooShort(value) && (isPath || isOneWord && !slices.ContainsFunc(Words(value), IsSecretWord))
}

// isWordy reports whether text is a few words, numbers and separators, as a path or a title is, and a token is not.
func isWordy(text string) bool {
	const mostWords = 11                      // a wallet's seed phrase has 12
	odd := strings.Fields(withoutWords(text)) // such as v2 or x86
	return len(strings.Fields(text)) <= mostWords && len(odd) <= 2 &&
		!slices.ContainsFunc(odd, func(s string) bool { return len(s) > 3 })
}

var wordPattern = sync.OnceValue(func() *regexp.Regexp {
	const camel, upper, numbered, amount = `\p{Lu}?\p{Ll}{2,14}(\p{Lu}\p{Ll}{2,14}){0,2}`, `[A-Z]{2,10}`,
		`[a-z]{2,5}\d{1,2}`, `\d{1,8}[a-zA-Z]{0,2}`
	return regexp.MustCompile("^(" + camel + "|" + upper + "|" + numbered + "|" + amount + ")$")
})

// withoutWords returns text with a space for each byte of its separators, words and small numbers.
func withoutWords(text string) string {
	const separators = " -_./:,@~"
	var out strings.Builder
	for text != "" {
		n := strings.IndexAny(text, separators)
		if n < 0 {
			n = len(text)
		}
		if n == 0 || n < 50 && wordPattern().MatchString(text[:n]) {
			n = max(n, 1)
			out.WriteString(strings.Repeat(" ", n))
		} else {
			out.WriteString(text[:n])
		}
		text = text[n:]
	}
	return out.String()
}

// IsSettingWord judges the last word of a name.
func IsSettingWord(word string) bool { return slices.Contains(settingWords, word) }

// Words splits a name such as apiKey, API_KEY or --api-key, in lower case.
func Words(name string) []string {
	var spaced strings.Builder
	previous := ' '
	for _, r := range name {
		if unicode.IsLower(previous) && unicode.IsUpper(r) {
			spaced.WriteByte(' ')
		}
		spaced.WriteRune(unicode.ToLower(r))
		previous = r
	}
	return strings.FieldsFunc(spaced.String(), func(r rune) bool { return !unicode.IsLetter(r) })
}

// IsSecretWord reports whether one word of a name tells of a credential.
func IsSecretWord(word string) bool {
	whole := strings.Fields("pass pw pat pin auth bearer jwt dsn creds header headers salt seed mnemonic otp dbpass pgpass")
	ends := strings.Fields(`key token secret password passwd pwd phrase credential credentials authorization cookie
		webhook`)
	return slices.Contains(whole, word) ||
		slices.ContainsFunc(ends, func(end string) bool { return strings.HasSuffix(word, end) })
}
