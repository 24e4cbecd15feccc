package serve

import (
	"encoding/json"
	"fmt"
	"reflect"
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
