package serve

import (
	"bytes"
	"encoding/json"
	"errors"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/google/jsonschema-go/jsonschema"
)

// arguments reads the arguments of one call, and forgives the slips that clients and models make.
type arguments struct {
	readOnly bool     // the tool changes nothing
	strict   bool     // see Tool.Strict
	ignored  []string // names that the tool does not have
	respelt  []string // each "given as real"
}

// decode checks raw against the schema and stores it in into.
func (a *arguments) decode(raw json.RawMessage, schema *jsonschema.Resolved, into any) error {
	var args map[string]any
	if len(raw) > 0 && decodeExact(raw, &args) != nil {
		return errors.New("the arguments must be a JSON object")
	}
	if args == nil {
		args = map[string]any{}
	}
	if _, err := a.normalize(args, schema.Schema()); err != nil {
		return err
	}
	if err := schema.Validate(withFloats(args)); err != nil {
		return errors.New(validatorNoise.Replace(err.Error()))
	}
	raw, err := json.Marshal(args)
	if err != nil {
		return err
	}
	return decodeExact(raw, into)
}

var validatorNoise = strings.NewReplacer("validating root: ", "", "validating /properties/", "",
	"/1 is ", " is ", ".000000", "")

func decodeExact(raw []byte, into any) error {
	d := json.NewDecoder(bytes.NewReader(raw))
	d.UseNumber()
	return d.Decode(into)
}

// normalize edits maps and slices in place.
func (a *arguments) normalize(v any, s *jsonschema.Schema) (_ any, err error) {
	if s == nil {
		return v, nil
	}
	switch v := coerce(v, s).(type) {
	case map[string]any:
		if s.Properties != nil {
			err = a.normalizeObject(v, s)
		}
		return v, err
	case []any:
		for i := 0; i < len(v) && err == nil; i++ {
			v[i], err = a.normalize(v[i], s.Items)
		}
		return v, err
	default:
		return v, nil
	}
}

func (a *arguments) normalizeObject(obj map[string]any, s *jsonschema.Schema) (err error) {
	maps.DeleteFunc(obj, func(_ string, v any) bool { return v == nil })
	if s.AdditionalProperties != nil && s.AdditionalProperties.Not != nil {
		if err := a.dropUnknown(obj, s); err != nil {
			return err
		}
	}
	for name, p := range s.Properties {
		if obj[name], err = a.normalize(obj[name], p); err != nil {
			return err
		}
		if obj[name] != nil && (slices.Contains(s.Required, name) || !isPlaceholder(obj[name], p)) {
			continue
		}
		delete(obj, name)
		if p.Default != nil {
			var v any
			if err := decodeExact(p.Default, &v); err != nil {
				return err
			}
			obj[name] = v
		}
	}
	return nil
}

var booleans = map[string]bool{
	"true": true, "yes": true, "on": true, "1": true, "false": false, "no": false, "off": false, "0": false,
}

// coerce returns v as the type that s asks for, if it plainly means such a value.
func coerce(v any, s *jsonschema.Schema) any {
	switch v := v.(type) {
	case string:
		return coerceText(v, s)
	case json.Number:
		f, err := v.Float64()
		if b, ok := booleans[v.String()]; ok && s.Type == "boolean" {
			return b
		} else if err == nil && s.Type == "integer" && f == math.Trunc(f) && math.Abs(f) < 1<<53 {
			return json.Number(strconv.FormatInt(int64(f), 10))
		}
	}
	return v
}

func coerceText(text string, s *jsonschema.Schema) any {
	word := strings.ToLower(strings.TrimSpace(text))
	if b, ok := booleans[word]; ok && s.Type == "boolean" {
		return b
	} else if slices.Contains(s.Enum, any(word)) {
		return word
	} else if s.Type == "string" || s.Type == "" {
		return text
	}
	var parsed any
	if json.Valid([]byte(text)) {
		_ = decodeExact([]byte(text), &parsed)
	}
	_, isList := parsed.([]any)
	switch {
	case s.Type == "array" && !isList && s.Items != nil && s.Items.Type == "string" && !isNothing(text):
		return []any{text}
	case parsed != nil:
		return coerce(parsed, s)
	}
	return text
}

// isPlaceholder reports whether v is what a model puts in a field that it has no use for, and s would refuse.
func isPlaceholder(v any, s *jsonschema.Schema) bool {
	switch v := v.(type) {
	case string:
		return isNothing(v) && (s.Type != "string" && s.Type != "" || s.Enum != nil) && !slices.Contains(s.Enum, any(v))
	case json.Number:
		return isBlank(v) && s.Minimum != nil && *s.Minimum > 0
	}
	return false
}

func isNothing(text string) bool {
	return slices.Contains([]string{"", "null", "none", "undefined"}, strings.ToLower(strings.TrimSpace(text)))
}

// isBlank reports whether v asks for nothing: it is empty, zero or false.
func isBlank(v any) bool {
	switch v := v.(type) {
	case bool:
		return !v
	case string:
		return isNothing(v) || strings.EqualFold(v, "false") || v == "0"
	case json.Number:
		f, err := v.Float64()
		return err == nil && f == 0
	case []any:
		return len(v) == 0
	case map[string]any:
		return len(v) == 0
	}
	return v == nil
}

// withFloats returns a copy of v with numbers as the validator knows them.
func withFloats(v any) any {
	switch v := v.(type) {
	case map[string]any:
		out := make(map[string]any, len(v))
		for k, e := range v {
			out[k] = withFloats(e)
		}
		return out
	case []any:
		out := make([]any, len(v))
		for i, e := range v {
			out[i] = withFloats(e)
		}
		return out
	case json.Number:
		f, _ := v.Float64() // infinite when out of range
		return max(min(f, math.MaxFloat64), -math.MaxFloat64)
	}
	return v
}
