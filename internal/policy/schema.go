package policy

import (
	"maps"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// maxSchemaDepth bounds how far a schema's types are followed; below, values are untyped.
const maxSchemaDepth = 6

// A schema is as much of JSON Schema as gives an argument its type. The server
// checks the rest.
type schema struct {
	Type        any                       `json:"type,omitzero"`
	Properties  map[string]jsontext.Value `json:"properties,omitzero"`
	Required    []string                  `json:"required,omitempty"`
	Additional  jsontext.Value            `json:"additionalProperties,omitzero"`
	Items       jsontext.Value            `json:"items,omitzero"`
	AnyOf       []jsontext.Value          `json:"anyOf,omitempty"`
	Ref         string                    `json:"$ref,omitempty"`
	Definitions map[string]jsontext.Value `json:"$defs,omitempty"`
}

// readSchema takes what it cannot read, such as `true`, for no constraint.
func readSchema(raw jsontext.Value) (s schema) {
	if json.Unmarshal(raw, &s) != nil {
		return schema{}
	}
	return s
}

// open reports whether an object is meant to have fields that it does not name.
func (s *schema) open() bool { return len(s.Additional) > 0 && s.Additional.Kind() != 'f' }

// A schemaReader follows references within one tool's schema, for a bounded number of steps.
type schemaReader struct {
	definitions map[string]jsontext.Value
	steps       int
}

func (r *schemaReader) fields(s *schema, depth int) []Arg {
	fields := []Arg{}
	for _, name := range slices.Sorted(maps.Keys(s.Properties)) {
		a := r.arg(readSchema(s.Properties[name]), depth+1)
		a.Name, a.Required = name, slices.Contains(s.Required, name)
		if a.Nullable && (depth > 0 || a.Required) { // only a whole, optional argument can be left out for null
			a = Arg{Name: name, Type: Any, Required: a.Required}
		}
		fields = append(fields, a)
	}
	return fields
}

func (r *schemaReader) arg(s schema, depth int) Arg {
	if r.steps++; depth > maxSchemaDepth || r.steps > 4096 {
		return Arg{Type: Any}
	}
	if name, local := strings.CutPrefix(s.Ref, "#/$defs/"); local {
		return r.arg(readSchema(r.definitions[name]), depth+1)
	}
	if other, ok := s.orNull(); ok {
		a := r.arg(other, depth+1)
		a.Nullable = true
		return a
	}
	switch s.Type {
	case "string":
		return Arg{Type: String}
	case "integer":
		return Arg{Type: Int}
	case "number":
		return Arg{Type: Number}
	case "boolean":
		return Arg{Type: Bool}
	case "object":
		if len(s.Properties) == 0 || s.open() {
			return Arg{Type: Object}
		}
		return Arg{Type: Object, Fields: r.fields(&s, depth)}
	case "array":
		if item := r.arg(readSchema(s.Items), depth+1); !item.List && !item.Nullable {
			item.List = true
			return item
		}
		return Arg{Type: Any, List: true}
	}
	return Arg{Type: Any}
}

// orNull takes apart the two ways to write "this type, or null".
func (s schema) orNull() (other schema, ok bool) {
	for i := range 2 {
		if types, _ := s.Type.([]any); len(types) == 2 && types[i] == "null" {
			s.Type = types[1-i]
			return s, true
		}
		if len(s.AnyOf) == 2 && readSchema(s.AnyOf[i]).Type == "null" {
			return readSchema(s.AnyOf[1-i]), true
		}
	}
	return s, false
}

// InputSchema returns the JSON Schema of what an agent may pass.
func (t *Tool) InputSchema() map[string]any {
	var pinned struct {
		Schema map[string]any `json:"inputSchema"`
	}
	if t.Offer == nil || json.Unmarshal(t.Offer.Pin, &pinned) != nil || pinned.Schema == nil {
		return objectSchema(t.Args)
	}
	properties, _ := pinned.Schema["properties"].(map[string]any)
	for _, s := range t.Set {
		delete(properties, s.Name)
		if required, ok := pinned.Schema["required"].([]any); ok {
			pinned.Schema["required"] = slices.DeleteFunc(required, func(name any) bool { return name == s.Name })
		}
	}
	dropHeaderHints(pinned.Schema)
	return pinned.Schema
}

// dropHeaderHints keeps clients from repeating arguments in headers.
func dropHeaderHints(schema any) {
	if object, ok := schema.(map[string]any); ok {
		delete(object, "x-mcp-header")
		for _, inner := range object {
			dropHeaderHints(inner)
		}
	}
}

func objectSchema(args []Arg) map[string]any {
	properties, required := map[string]any{}, []string{}
	for _, a := range args {
		if properties[a.Name] = a.schema(); a.Required {
			required = append(required, a.Name)
		}
	}
	return map[string]any{"type": "object", "properties": properties, "required": required, "additionalProperties": false}
}

func (a *Arg) schema() map[string]any {
	s := map[string]any{"type": string(a.Type)}
	switch {
	case a.Fields != nil:
		s = objectSchema(a.Fields)
	case a.Type == Int:
		s["type"] = "integer"
	case a.Type == Bool:
		s["type"] = "boolean"
	case a.Type == Any: // model APIs want a type, and a query or a body is nearly always this one
		s["type"] = "object"
	}
	if a.List {
		return map[string]any{"type": "array", "items": s}
	}
	return s
}
