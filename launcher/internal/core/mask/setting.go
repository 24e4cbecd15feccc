package mask

import (
	"net/url"
	"slices"
	"strings"
	"unicode"
)

// settingWords end the names of variables that are no secret, and whose values are often ordinary words.
var settingWords = strings.Fields(`host hostname port region level env mode format transport timeout debug tz timezone
	lang language locale model version toolsets tools only size limit dir path file options encoding pythonioencoding
	partition browser temperature name db database schema user username project org organization owner repo branch
	team workspace bucket namespace profile theme environment`)

// IsSetting reports whether a variable is plainly no secret, so that masking it would only spoil results.
func IsSetting(name, value string) bool {
	words := Words(name)
	if len(words) == 0 || slices.ContainsFunc(words, IsSecretWord) || strings.ContainsAny(value, "@=;?#") {
		return false
	} else if u, err := url.Parse(value); strings.Contains(value, "://") { // a longer path may hold a token
		return err == nil && u.Host != "" && len(u.Path) <= len("/api/v1/")
	}
	return IsSettingWord(words[len(words)-1]) && len(value) <= 24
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
	whole := strings.Fields("pass pw pwd pat pin auth bearer jwt dsn creds header headers")
	ends := strings.Fields(`key token secret password passwd passphrase credential credentials authorization cookie
		webhook`)
	return slices.Contains(whole, word) ||
		slices.ContainsFunc(ends, func(end string) bool { return strings.HasSuffix(word, end) })
}
