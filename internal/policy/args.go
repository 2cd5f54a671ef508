package policy

import (
	"bytes"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/procura/procura/internal/action"
)

// An Arg is an argument of a tool, or a field of one.
type Arg struct {
	Name string `json:"name"`
	In   Place  `json:"in,omitempty"`
	// Type is the type of the value, or of each entry if List is set.
	Type     Type `json:"type"`
	List     bool `json:"list,omitzero"`
	Required bool `json:"required,omitzero"`
	// Nullable says that null stands for leaving it out.
	Nullable bool `json:"nullable,omitzero"`
	// Fields, unless nil, are the only fields that an Object may have.
	Fields []Arg `json:"fields,omitzero"`
	// Rest marks a {name...}, and Slashes a {name} that may hold encoded slashes.
	Rest    bool `json:"rest,omitzero"`
	Slashes bool `json:"slashes,omitzero"`

	optional bool // declared so; known only while parsing
}

// Place is the part of a request that an argument goes into.
type Place string

// The places. Only a Setting can be in a header.
const (
	InPath   Place = "path"
	InQuery  Place = "query"
	InBody   Place = "body"
	InHeader Place = "header"
)

// Type is the type of an argument.
type Type string

// The types.
const (
	String Type = "string"
	Int    Type = "int"
	Number Type = "number"
	Bool   Type = "bool"
	Object Type = "object"
	// Any is the type of the one argument, `query` or `body`, that holds all of
	// a place declared as "*".
	Any Type = "any"
)

const maxValueDepth = 100

// values holds arguments, or the fields of an object, by name.
type values = map[string]jsontext.Value

func findArg(args []Arg, name string) *Arg {
	for i := range args {
		if args[i].Name == name {
			return &args[i]
		}
	}
	return nil
}

func namesOf(args []Arg) []string {
	names := make([]string, len(args))
	for i, a := range args {
		names[i] = a.Name
	}
	return names
}

// argNames lists what `args` may hold.
func (t *Tool) argNames() []string {
	names := namesOf(t.Args)
	for _, s := range t.Set {
		names = append(names, s.Name)
	}
	return names
}

func (t *Tool) argsIn(in Place) []Arg {
	return slices.DeleteFunc(slices.Clone(t.Args), func(a Arg) bool { return a.In != in })
}

func (t *Tool) setting(name string) *Setting {
	for i := range t.Set {
		if t.Set[i].Name == name {
			return &t.Set[i]
		}
	}
	return nil
}

// open reports whether the tool takes anything in that place.
func (t *Tool) open(in Place) bool {
	a := findArg(t.Args, string(in))
	return a != nil && a.Type == Any
}

func invalid(format string, args ...any) *action.Problem {
	return action.Problemf(action.InvalidRequest, format, args...)
}

// checkFields holds the values to the declared arguments, and leaves each in
// the one spelling that is both decided on and sent. strict is for checkAny.
func checkFields(declared []Arg, given values, strict func(name string) bool) *action.Problem {
	for _, name := range slices.Sorted(maps.Keys(given)) {
		a := findArg(declared, name)
		if a == nil {
			return unlisted(name, declared)
		}
		v, problem := a.check(given[name], strict(name))
		if problem != nil {
			return problem
		}
		given[name] = v
		if a.In == InQuery && string(v) == "[]" {
			delete(given, name) // nothing would be sent, so no rule may see it
		}
	}
	for _, a := range declared {
		if a.Required && given[a.Name] == nil {
			return invalid("the argument %s (%s) is missing", quote(a.Name), a.TypeName())
		}
	}
	return nil
}

func unlisted(name string, declared []Arg) *action.Problem {
	return action.Problemf(action.NotListed, "the policy does not list the argument %s here%s", quote(name), Suggest(name, namesOf(declared)))
}

func (a *Arg) check(v jsontext.Value, strict bool) (jsontext.Value, *action.Problem) {
	if !a.List {
		return a.checkOne(v, strict)
	}
	var list []jsontext.Value
	if v.Kind() != '[' || json.Unmarshal(v, &list) != nil {
		return nil, a.wrongType()
	}
	for i := range list {
		var problem *action.Problem
		if list[i], problem = a.checkOne(list[i], strict); problem != nil {
			return nil, problem
		}
	}
	return encode(list)
}

func (a *Arg) checkOne(v jsontext.Value, strict bool) (jsontext.Value, *action.Problem) {
	switch kind := v.Kind(); {
	case a.Type == String && kind == '"', a.Type == Bool && (kind == 't' || kind == 'f'):
		return v, nil
	case a.Type == Int && kind == '0':
		if n, err := strconv.ParseInt(string(v), 10, 64); err == nil {
			return strconv.AppendInt(nil, n, 10), nil
		}
	case a.Type == Number && kind == '0':
		if f, err := strconv.ParseFloat(string(v), 64); err == nil && math.Abs(f) < 1<<53 {
			return encode(f)
		}
		return nil, invalid("%s is too large to be exact as a number", quote(a.Name))
	case a.Type == Object && kind == '{' && a.Fields != nil:
		fields, problem := decodeObject(v, quote(a.Name))
		if problem == nil {
			problem = checkFields(a.Fields, fields, func(string) bool { return strict })
		}
		if problem != nil {
			return nil, problem
		}
		return encode(fields)
	case a.Type == Object && kind == '{', a.Type == Any:
		return v, checkAny(v, strict)
	}
	return nil, a.wrongType()
}

// checkAny bounds the depth of an untyped value. If a rule reads the value
// (strict), it also refuses names that differ only in case: many services would
// take one for the other, and the rule would have checked the wrong one.
func checkAny(v jsontext.Value, strict bool) *action.Problem {
	dec := jsontext.NewDecoder(bytes.NewBuffer(v))
	var seen [maxValueDepth + 1]map[string]bool
	for {
		container, n := dec.StackIndex(dec.StackDepth())
		token, err := dec.ReadToken()
		depth := dec.StackDepth()
		switch {
		case err != nil:
			return invalid("not valid JSON: %v", err)
		case depth == 0:
			return nil
		case depth > maxValueDepth:
			return invalid("a value may nest up to %d levels", maxValueDepth)
		case strict && token.Kind() == '{':
			seen[depth] = map[string]bool{}
		case strict && container == '{' && n%2 == 0 && token.Kind() == '"':
			name := strings.ToLower(strings.ToUpper(token.String()))
			if seen[depth][name] {
				return invalid("the field %s is given twice, in different letter case", quote(name))
			}
			seen[depth][name] = true
		}
	}
}

// TypeName returns the type as the policy writes it.
func (a *Arg) TypeName() string {
	name := string(a.Type)
	if a.Fields != nil {
		name = "{" + describeArgs(a.Fields) + "}"
	}
	if a.List {
		return "[" + name + "]"
	}
	return name
}

func (a *Arg) wrongType() *action.Problem {
	return invalid("the argument %s must be of the type %s", quote(a.Name), a.TypeName())
}

// fromText turns what a path or query holds into JSON, for check to judge.
func (a *Arg) fromText(texts ...string) (jsontext.Value, *action.Problem) {
	if len(texts) > 1 && !a.List {
		return nil, invalid("the parameter %s is given more than once", quote(a.Name))
	}
	list := make([]jsontext.Value, len(texts))
	for i, text := range texts {
		var err error
		if a.Type == String {
			list[i], err = jsontext.AppendQuote(nil, text)
		} else {
			list[i] = jsontext.Value(strings.TrimSpace(text))
		}
		if err != nil || !list[i].IsValid() {
			return nil, a.wrongType()
		}
	}
	if a.List {
		return encode(list)
	}
	return list[0], nil
}

// textOf returns a string, number or bool as a path, query or header holds it.
func textOf(v jsontext.Value) (text string, ok bool) {
	switch v.Kind() {
	case '"':
		b, err := jsontext.AppendUnquote(nil, v)
		return string(b), err == nil
	case '0', 't', 'f':
		return string(v), true
	}
	return "", false
}

// textsOf is textOf for a value that may be a list.
func textsOf(v jsontext.Value) (texts []string, ok bool) {
	list := []jsontext.Value{v}
	if v.Kind() == '[' {
		if list = nil; json.Unmarshal(v, &list) != nil {
			return nil, false
		}
	}
	for _, item := range list {
		text, ok := textOf(item)
		if !ok {
			return nil, false
		}
		texts = append(texts, text)
	}
	return texts, true
}

// decodeObject reads a JSON object. Nothing at all counts as an empty one.
func decodeObject(data []byte, what string) (values, *action.Problem) {
	fields := values{}
	if len(bytes.TrimSpace(data)) == 0 {
		return fields, nil
	}
	if jsontext.Value(data).Kind() != '{' {
		return nil, invalid("%s must be a JSON object", what)
	}
	if err := json.Unmarshal(data, &fields); err != nil {
		return nil, badJSON(what, err)
	}
	return fields, nil
}

func badJSON(what string, err error) *action.Problem {
	return invalid("%s is not valid JSON: %s", what, clip(strings.TrimPrefix(fmt.Sprint(err), "jsontext: "), 200))
}

// encode returns compact JSON with sorted keys.
func encode(v any) (jsontext.Value, *action.Problem) {
	b, err := json.Marshal(v, json.Deterministic(true), jsontext.ReorderRawObjects(true))
	if err != nil {
		return nil, badJSON("an argument", err)
	}
	return b, nil
}
