package mask

import (
	"cmp"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/tidwall/gjson"
)

const maxDepth = 16 // of the JSON in a secret

var fieldPattern = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^(?:export |- )?([\w./:@ -]+?)\s*(?:=|: )\s*["']?([^=].*?)["',]*$`)
})

// loginPattern matches the start of user:password@tcp(host) and of Oracle's user/password@host.
var loginPattern = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^[\w.-]+[:/]([^/\s]\S*)@`) })

// credentials returns what is secret in a value. A document or a URL also holds settings,
// which stand in the user's other files too: only its credentials are masked on their own.
func credentials(value string) (found []string) {
	value = strings.TrimSpace(value)
	scheme, token, _ := strings.Cut(value, " ")
	lines, settings := strings.Split(value, "\n"), strings.Split(value, ";")
	if len(settings) == 1 {
		settings = strings.Fields(value)
	}
	switch {
	case gjson.Valid(value) && gjson.Parse(value).Type == gjson.JSON:
		return inJSON("", gjson.Parse(value), maxDepth)
	case len(lines) > 1:
		return inLines(lines)
	case isURL(value):
		for _, place := range passwordsIn(value) {
			password := value[place.start:place.end]
			decoded, _ := url.PathUnescape(password)
			// As in postgres://postgres:postgres@db, it may be a word that is all over the user's files.
			if strings.Count(value, password) == 1 && decoded != "password" && decoded != "secret" {
				found = append(found, password, decoded)
			}
		}
		_, rest, _ := strings.Cut(value, "://")
		return append(found, tokensIn(rest[strings.IndexAny(rest+"/", "/?#"):])...) // as a webhook has
	case len(settings) > 1 && fieldPattern().MatchString(settings[0]) && fieldPattern().MatchString(settings[1]):
		return inLines(settings) // a connection string, or cookies
	case scheme == "Bearer" || scheme == "Basic" || scheme == "token":
		return credentials(token)
	case strings.HasPrefix(value, "eyJ") && strings.Count(value, ".") == 2:
		return []string{value[strings.Index(value, ".")+1:]} // most JWTs have the same header
	}
	if field := fieldPattern().FindStringSubmatch(value); field != nil && IsSecretWord(lastWord(field[1])) {
		return append(tokensIn(field[1]), field[2])
	} else if login := loginPattern().FindStringSubmatch(value); login != nil {
		return []string{value, login[1]}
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
		line, isComment := strings.CutPrefix(line, "# ")
		isHeading := isComment || strings.HasPrefix(line, "-----") || strings.HasSuffix(line, ":") ||
			strings.HasPrefix(line, "[") && strings.HasSuffix(line, "]")
		switch field := fieldPattern().FindStringSubmatch(line); {
		case field != nil && !isURL(line):
			found = slices.Concat(found, tokensIn(field[1]), inField(field[1], field[2]))
		case isHeading:
			found = append(found, tokensIn(line)...)
		default:
			found = append(found, line)
		}
	}
	return found
}

func inField(name, value string) []string {
	// Many a document has a "key" that is a name.
	isTelling := name != "key" && slices.ContainsFunc(Words(name), IsSecretWord)
	if IsSetting(name, value) || !isTelling && isWordy(value) {
		return nil
	}
	return credentials(value)
}

// tokensIn returns the parts of text that look random.
func tokensIn(text string) (found []string) {
	for _, part := range strings.FieldsFunc(text, func(r rune) bool { return strings.ContainsRune(" /?#&=;:[]", r) }) {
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
