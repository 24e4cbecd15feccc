package swap

import (
	"crypto/rand"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"sync"
)

const (
	minRandom = 6 // letters and digits
	maxSecret = 16 << 10
)

// issuerPrefix matches the start of a token that says only who issued it, and that servers check.
var issuerPrefix = sync.OnceValue(func() *regexp.Regexp {
	const scheme, word = `((?i:bearer|basic|token) )?`, `[A-Za-z][A-Za-z0-9]{1,5}[_-]`
	const kind = `((live|test|pat|api|proj|ant|api\d\d|or|v\d|na\d|eu\d)[_-])*`
	return regexp.MustCompile(`^` + scheme + `(` + word + kind + `|AKIA|ASIA|AIza|ATATT|BSA|eyJ|pat)?`)
})

func isAlphanumeric(c byte) bool {
	return '0' <= c && c <= '9' || 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z'
}

func alphanumerics(text string) string {
	return strings.Map(func(r rune) rune {
		if r < 0x80 && isAlphanumeric(byte(r)) {
			return r
		}
		return -1
	}, text)
}

// Check says why a value can have no stand-in, if it cannot.
func Check(secret string) error {
	switch {
	case len(secret) > maxSecret || strings.ContainsFunc(secret, func(r rune) bool { return r < ' ' || r > '~' }):
		return fmt.Errorf("it is not one line of ASCII, of at most %d KiB", maxSecret>>10)
	case strings.HasPrefix(secret, "{") || strings.Contains(secret, "://"):
		return errors.New("it is a document or a URL, which the server has to read")
	case len(alphanumerics(secret)) < minRandom:
		return fmt.Errorf("it has under %d letters and digits", minRandom)
	}
	return nil
}

// Core returns the part of a value that is secret. Its stand-in shares the issuer's prefix, and any quotes
// or padding around it, which a host may leave out when it repeats the value.
func Core(secret string) string {
	secret = strings.TrimFunc(secret, func(r rune) bool { return alphanumerics(string(r)) == "" })
	n := len(issuerPrefix().FindString(secret))
	if len(alphanumerics(secret[n:])) < max(minRandom, len(alphanumerics(secret[:n]))/2) {
		n = 0
	}
	return secret[n:]
}

// A disguise is the secret part of a value, and what takes its place. They are equally long.
type disguise struct{ real, fake string }

// disguiseOf draws every letter and digit afresh, from the narrowest usual alphabet that has them
// all. Punctuation stays, so the two have the same shape, and the same length however they are escaped.
func disguiseOf(secret string) disguise {
	real := Core(secret)
	alphabet := "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
	for _, narrower := range []string{alphabet[:16], alphabet[:10]} {
		if strings.Trim(alphanumerics(real), narrower) == "" {
			alphabet = narrower
		}
	}
	fake, random := []byte(real), make([]byte, len(real))
	for string(fake) == real {
		_, _ = rand.Read(random)
		for i, c := range fake {
			if isAlphanumeric(c) {
				fake[i] = alphabet[int(random[i])%len(alphabet)]
			}
		}
	}
	return disguise{real, string(fake)}
}
