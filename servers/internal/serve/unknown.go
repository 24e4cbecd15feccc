package serve

import (
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"unicode"

	"github.com/agnivade/levenshtein"
	"github.com/google/jsonschema-go/jsonschema"
)

// Clients add arguments of their own to every call, such as Gemini CLI's wait_for_previous, and models make some up.
// Most can be dropped. Not so one that is meant for a real argument, or that would have held a change back.

const (
	maxName  = 100 // bytes of an unknown name that are looked at
	maxNamed = 10  // ignored arguments in one note
)

var (
	// restraintsWhenSet are words in the names of arguments that ask for less than the whole change, or for it elsewhere.
	restraintsWhenSet = strings.Fields(`dry dryrun preview simulate simulation pretend noop whatif check validate verify
		test explain readonly only rollback append prepend insert offset position line lines range limit where filter
		if unless expected skip keep preserve no backup trash exclusive copy mode flag flags permissions base64 binary
		cwd wd workdir dir directory folder path file env environment args argv arguments shell interpreter host
		db database pattern glob include exclude match older newer before after`)
	// restraintsWhenOff do so when they are false.
	restraintsWhenOff = strings.Fields(`overwrite replace clobber truncate commit autocommit apply execute write save
		persist confirm confirmed permanent force exist exists`)
	// restrainingValues do so under any name, as in operation: "append".
	restrainingValues = strings.Fields("append prepend insert dryrun preview simulate")
	// remarks are words of the names that say nothing of what to do: those of clients, and of a model's comments.
	remarks = strings.Fields("wait progress id random explanation description reason thought summary comment")
	// usual are arguments of other servers' tools that ours have no need of. An edit must match once in any case.
	usual = strings.Fields("replaceall expectedreplacements linecount")
	// wholeFile are values of an argument such as mode that ask for what a write does anyway.
	wholeFile = []any{"w", "write", "overwrite", "rewrite", "replace"}
)

// dropUnknown takes from obj the arguments that s does not have, or says why the call cannot do without one.
func (a *arguments) dropUnknown(obj map[string]any, s *jsonschema.Schema) error {
	known := slices.Sorted(maps.Keys(s.Properties))
	for _, whole := range slices.Sorted(maps.Keys(obj)) {
		if s.Properties[whole] != nil {
			continue
		}
		name, v := Head(whole, maxName), obj[whole]
		delete(obj, whole)
		switch meant := nearMiss(name, v, known, obj); {
		case meant != "" && (reflect.DeepEqual(v, obj[meant]) || isBlank(v) && !slices.Contains(s.Required, meant)):
		case meant != "" && a.readOnly && obj[meant] == nil && squash(name) == squash(meant):
			obj[meant] = v
			a.respelt = append(a.respelt, name+" as "+meant)
			continue
		case meant != "":
			return fmt.Errorf("unknown argument %q, so nothing was done; did you mean %s? The arguments are %s",
				name, meant, strings.Join(known, ", "))
		case !a.readOnly && restrains(name, v), a.strict && !isBlank(v) && !hasAny(name, remarks):
			return fmt.Errorf("unknown argument %q, so nothing was done: without it the call might do more than "+
				"you meant; the arguments are %s", name, strings.Join(known, ", "))
		}
		if len(a.ignored) <= maxNamed && !slices.Contains(a.ignored, name) {
			a.ignored = append(a.ignored, name)
		}
	}
	return nil
}

// nearMiss returns the known argument that name was probably meant for: the same in another case or, unless the
// call gives that a value of its own, the same with a typo or with a word more or less.
func nearMiss(name string, v any, known []string, given map[string]any) string {
	lacks := func(actual string) bool { return isBlank(given[actual]) || reflect.DeepEqual(given[actual], v) }
	for typos := range 3 {
		for _, actual := range known {
			allowed := typos == 0 || typos <= len(actual)/3 && lacks(actual)
			if allowed && levenshtein.ComputeDistance(squash(name), squash(actual)) == typos {
				return actual
			}
		}
	}
	for _, actual := range known {
		if lacks(actual) && (hasWords(name, actual) || hasWords(actual, name)) {
			return actual
		}
	}
	return ""
}

func restrains(name string, v any) bool {
	text, _ := v.(string)
	options, _ := v.(map[string]any)
	for inner, value := range options {
		if restrains(Head(inner, maxName), value) {
			return true
		}
	}
	switch {
	case slices.Contains(usual, squash(name)):
		return false
	case v == false || slices.Contains([]string{"false", "no", "off"}, strings.ToLower(text)):
		return hasAny(name, restraintsWhenOff)
	case isBlank(v):
		return v == json.Number("0") && (hasAny(name, restraintsWhenOff) || hasWords(name, "insert"))
	}
	return hasAny(name, restraintsWhenSet) && !slices.Contains(wholeFile, any(text)) || name == "input" ||
		slices.Contains(restrainingValues, squash(Head(text, maxName))) && !hasAny(name, remarks)
}

func hasAny(name string, list []string) bool {
	return slices.ContainsFunc(words(name), func(word string) bool { return slices.Contains(list, word) })
}

// words splits dryRun, dry_run and --dry-run alike.
func words(name string) []string {
	var spaced strings.Builder
	previous := ' '
	for _, r := range name {
		if unicode.IsLower(previous) && unicode.IsUpper(r) {
			spaced.WriteByte(' ')
		}
		spaced.WriteRune(unicode.ToLower(r))
		previous = r
	}
	return strings.FieldsFunc(spaced.String(), func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) })
}

func squash(name string) string { return strings.Join(words(name), "") }

// hasWords reports whether the words of part stand together in name.
func hasWords(name, part string) bool {
	spaced := func(s string) string { return " " + strings.Join(words(s), " ") + " " }
	return strings.Contains(spaced(name), spaced(part))
}

// note tells the model what became of the arguments that the tool does not have.
func (a *arguments) note() string {
	var notes []string
	if len(a.ignored) > maxNamed {
		a.ignored[maxNamed] = "and more"
	}
	if a.ignored != nil {
		notes = append(notes, "[Ignored, as this tool has no such argument: "+strings.Join(a.ignored, ", ")+".]")
	}
	if a.respelt != nil {
		notes = append(notes, "[Read "+strings.Join(a.respelt, ", ")+".]")
	}
	return strings.Join(notes, "\n")
}
