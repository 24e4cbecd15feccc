package mask

import (
	"cmp"
	"net/url"
	"regexp"
	"strings"
	"sync"

	"github.com/tidwall/gjson"
)

const maxDepth = 16 // of the JSON in a secret

var fieldPattern = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^(?:export |- )?([\w. -]+?)\s*(?:=|: )\s*["']?([^=].*?)["',]*$`)
})

// credentials returns what is secret in a value. A document or a URL also holds settings,
// which stand in the user's other files too: only its credentials are masked on their own.
func credentials(value string) (found []string) {
	value = strings.TrimSpace(value)
	scheme, token, _ := strings.Cut(value, " ")
	lines, settings := strings.Split(value, "\n"), strings.Split(value, ";")
	switch {
	case gjson.Valid(value) && gjson.Parse(value).Type == gjson.JSON:
		return inJSON("", gjson.Parse(value), maxDepth)
	case len(lines) > 1:
		return inLines(lines)
	case isURL(value):
		for _, place := range passwordsIn(value) {
			password := value[place.start:place.end]
			decoded, _ := url.PathUnescape(password)
			found = append(found, password, decoded)
		}
		return append(found, tokensInPath(value)...)
	case len(settings) > 1 && fieldPattern().MatchString(settings[0]) && fieldPattern().MatchString(settings[1]):
		return inLines(settings) // a connection string, or cookies
	case scheme == "Bearer" || scheme == "Basic" || scheme == "token":
		return []string{token}
	}
	return []string{value}
}

func inJSON(name string, value gjson.Result, depth int) (found []string) {
	if value.Type != gjson.JSON || depth == 0 {
		return inField(name, value.Str)
	}
	value.ForEach(func(key, member gjson.Result) bool {
		found = append(found, inJSON(cmp.Or(key.Str, name), member, depth-1)...)
		return true
	})
	return found
}

// inLines reads PEM, INI, YAML and env files well enough.
func inLines(lines []string) (found []string) {
	for _, line := range lines {
		line = strings.TrimSpace(line)
		isHeading := strings.HasPrefix(line, "-----") || strings.HasPrefix(line, "# ") || strings.HasSuffix(line, ":") ||
			strings.HasPrefix(line, "[") && strings.HasSuffix(line, "]")
		if field := fieldPattern().FindStringSubmatch(line); field != nil && !isURL(line) {
			found = append(found, inField(field[1], field[2])...)
		} else if !isHeading {
			found = append(found, line)
		}
	}
	return found
}

// inField judges a name by its last word alone, since token_type and auth_provider are no secrets.
func inField(name, value string) []string {
	words := append([]string{""}, Words(name)...)
	last := words[len(words)-1]
	if !IsSecretWord(last) && (isWordy(value) || IsSetting(last, value)) {
		return nil
	}
	return credentials(value)
}

// tokensInPath returns the parts of a URL after its host that look random, as a webhook's do.
func tokensInPath(address string) (found []string) {
	_, rest, _ := strings.Cut(address, "://")
	parts := strings.FieldsFunc(rest, func(r rune) bool { return strings.ContainsRune("/?#&=;", r) })
	for _, part := range parts[min(1, len(parts)):] {
		if len(part) >= wordLength && !isWordy(part) {
			found = append(found, part)
		}
	}
	return found
}

func isURL(s string) bool {
	scheme, _, found := strings.Cut(s, "://")
	return found && !strings.ContainsAny(scheme, "= \"") && !strings.Contains(s, " ")
}
