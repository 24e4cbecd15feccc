package mask

import (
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

var (
	// aboutWords end a name that tells of a credential without holding it, such as TOKEN_URL.
	aboutWords = strings.Fields(`timeout ttl lifetime in expiry seconds minutes hours days length size mode type name
		prefix provider algorithm scope scopes issuer audience domain host port region url uri endpoint path file dir enabled`)
	// textWords end the names of settings whose values have all sorts of signs.
	textWords = strings.Fields("opts flags args origin origins hosts schedule cron from email pattern")
)

// IsSetting reports whether a variable is plainly no secret, so that masking it would only spoil results.
func IsSetting(name, value string) bool {
	words, last := Words(name), lastWord(name)
	isTelling := func(word string) bool {
		return IsSecretWord(word) || IsSecretWord(strings.TrimSuffix(word, "s")) || word == "login" || word == "code"
	}
	isAbout := slices.Contains(aboutWords, last)
	switch {
	case len(words) == 0 || holdsCredential(value):
		return false
	case slices.ContainsFunc(words, isTelling) && (!isAbout || slices.Contains(words, "webhook")):
		return false
	case strings.Contains(value, "://"): // its path or query may be a token
		_, path, _ := strings.Cut(value[strings.LastIndex(value, "://")+3:], "/")
		return isWordy(path)
	case isAbout || IsSettingWord(last) || slices.Contains(textWords, last):
		return true
	}
	// Under any other name, several words may be a passphrase.
	isPath := strings.HasPrefix(strings.TrimLeft(value, ".~"), "/")
	isOneWord := !strings.ContainsAny(value, " -_@") && len(Words(value)) < 2 && !IsSecretWord(lastWord(value))
	isDotted := !strings.Contains(value, " ") && strings.Contains(value[strings.Index(value, "@")+1:], ".")
	return isWordy(value) && !TooShort(value) && (isPath || isOneWord || isDotted)
}

var assignedName = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`([\w-]+)"?\s*[=:]`) })

// holdsCredential reports whether text has a login, a field such as password=, or a token's worth of random signs.
func holdsCredential(text string) bool {
	for _, field := range assignedName().FindAllStringSubmatch(text, -1) {
		if IsSecretWord(lastWord(field[1])) {
			return true
		}
	}
	signless := strings.FieldsFunc(text, func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) })
	random := strings.ReplaceAll(withoutWords(strings.Join(signless, " ")), " ", "")
	return len(random) >= randomPiece || len(passwordsIn(text)) > 0 || loginPattern().MatchString(text)
}

// isWordy reports whether text is a few words, numbers and separators, as a path or a title is, and a token is not.
func isWordy(text string) bool {
	const mostWords = 11                      // a wallet's seed phrase has 12
	odd := strings.Fields(withoutWords(text)) // such as v2 or x86
	return len(strings.Fields(text)) <= mostWords && len(odd) <= 2 &&
		!slices.ContainsFunc(odd, func(s string) bool { return len(s) > 3 })
}

var wordPattern = sync.OnceValue(func() *regexp.Regexp {
	const camel, upper, numbered, amount = `\p{Lu}?\p{Ll}{2,15}(\p{Lu}\p{Ll}{2,14}){0,2}`, `[A-Z]{2,10}`,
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

func lastWord(name string) string {
	words := append([]string{""}, Words(name)...)
	return words[len(words)-1]
}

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
	whole := strings.Fields(`pass pat pin auth bearer jwt dsn creds header headers salt seed mnemonic otp totp dbpass pgpass
		psk psw passcode`)
	ends := strings.Fields(`key token secret password passwd pw pwd phrase credential credentials authorization cookie
		webhook`)
	return slices.Contains(whole, word) ||
		slices.ContainsFunc(ends, func(end string) bool { return strings.HasSuffix(word, end) })
}
