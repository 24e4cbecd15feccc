package serve

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/google/jsonschema-go/jsonschema"
)

// schemaFor infers the input schema of the struct t, as [AddTool] describes.
func schemaFor(t reflect.Type) (*jsonschema.Schema, error) {
	schema, err := jsonschema.ForType(t, &jsonschema.ForOptions{})
	if err != nil {
		return nil, err
	}
	dropNullType(schema)
	if schema.Properties == nil {
		schema.Properties = map[string]*jsonschema.Schema{} // some model APIs insist on the key
	}
	for _, f := range reflect.VisibleFields(t) {
		name, _, _ := strings.Cut(f.Tag.Get("json"), ",")
		p := schema.Properties[name]
		if p == nil {
			continue
		}
		for tag, bound := range map[string]**float64{"min": &p.Minimum, "max": &p.Maximum} {
			if v, ok := f.Tag.Lookup(tag); ok {
				n, err := strconv.ParseFloat(v, 64)
				if err != nil {
					return nil, fmt.Errorf("tag %s of %s: %w", tag, f.Name, err)
				}
				*bound = &n
			}
		}
		if v, ok := f.Tag.Lookup("default"); ok {
			if p.Type == "string" {
				v = strconv.Quote(v)
			}
			p.Default = json.RawMessage(v)
		}
		if v, ok := f.Tag.Lookup("enum"); ok {
			for e := range strings.SplitSeq(v, ",") {
				p.Enum = append(p.Enum, e)
			}
		}
	}
	return schema, nil
}

// dropNullType turns the ["null", T] inferred for pointers and slices into T.
// Several model APIs reject a list of types.
func dropNullType(s *jsonschema.Schema) {
	if s == nil {
		return
	}
	if len(s.Types) == 2 && s.Types[0] == "null" {
		s.Type, s.Types = s.Types[1], nil
	}
	dropNullType(s.Items)
	for _, p := range s.Properties {
		dropNullType(p)
	}
}

// decodeArguments checks raw against the schema and stores it in into.
func decodeArguments(raw json.RawMessage, schema *jsonschema.Resolved, into any) error {
	var args map[string]any
	if len(raw) > 0 && decodeExact(raw, &args) != nil {
		return errors.New("the arguments must be a JSON object")
	}
	if args == nil {
		args = map[string]any{}
	}
	if _, err := normalize(args, schema.Schema()); err != nil {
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

var validatorNoise = strings.NewReplacer("validating root: ", "", "validating /properties/", "")

func decodeExact(raw []byte, into any) error {
	d := json.NewDecoder(bytes.NewReader(raw))
	d.UseNumber()
	return d.Decode(into)
}

// normalize forgives the slips that models make and fills in defaults. It
// edits maps and slices in place.
func normalize(v any, s *jsonschema.Schema) (_ any, err error) {
	if s == nil {
		return v, nil
	}
	switch v := v.(type) {
	case map[string]any:
		if s.Properties != nil {
			return v, normalizeObject(v, s)
		}
	case []any:
		for i := range v {
			if v[i], err = normalize(v[i], s.Items); err != nil {
				return nil, err
			}
		}
	case string:
		if s.Type == "boolean" && (v == "true" || v == "false") {
			return v == "true", nil
		}
		var n json.Number
		if (s.Type == "integer" || s.Type == "number") && json.Unmarshal([]byte(v), &n) == nil && n != "" {
			return normalize(n, s)
		}
	case json.Number:
		if f, err := v.Float64(); err == nil && s.Type == "integer" && f == math.Trunc(f) && math.Abs(f) < 1<<53 {
			return json.Number(strconv.FormatInt(int64(f), 10)), nil
		}
	}
	return v, nil
}

func normalizeObject(obj map[string]any, s *jsonschema.Schema) (err error) {
	for name, v := range obj {
		p := s.Properties[name]
		switch {
		case v == nil:
			delete(obj, name)
		case p == nil && s.AdditionalProperties != nil && s.AdditionalProperties.Not != nil:
			if len(s.Properties) == 0 {
				return fmt.Errorf("unknown argument %q; there are no arguments", name)
			}
			known := slices.Sorted(maps.Keys(s.Properties))
			return fmt.Errorf("unknown argument %q; use %s", name, strings.Join(known, ", "))
		default:
			if obj[name], err = normalize(v, p); err != nil {
				return err
			}
		}
	}
	for name, p := range s.Properties {
		if _, given := obj[name]; !given && p.Default != nil {
			var v any
			if err := decodeExact(p.Default, &v); err != nil {
				return err
			}
			obj[name] = v
		}
	}
	return nil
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
