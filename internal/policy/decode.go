package policy

import (
	"reflect"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"
	"go.yaml.in/yaml/v3"
)

// SourceLine is the type of a struct's field that DecodeYAML sets to the line
// on which the struct starts.
type SourceLine int

// DecodeYAML reads another kind of file as strictly as a policy, into the struct
// that v points to. Keys are named by `yaml` tags. A field may be limited to the
// words of a `choice` tag, and a struct may be written as the bare value of its
// field tagged `short`. What names the kind of file, and start how one begins.
func DecodeYAML(name string, src []byte, what, start string, v any) error {
	r, _, tree, err := fileKind{what, start}.open(name, src)
	if err != nil {
		return err
	}
	d := decoder{reader: r, layouts: map[reflect.Type]*layout{}}
	d.decode(tree.Content[0], "the "+what, reflect.ValueOf(v).Elem())
	return d.err()
}

type decoder struct {
	*reader
	layouts map[reflect.Type]*layout
}

// A layout is how a struct is written.
type layout struct {
	keys        keys
	fields      map[string]reflect.StructField
	line, short []int
}

func (d decoder) layout(t reflect.Type) *layout {
	if d.layouts[t] != nil {
		return d.layouts[t]
	}
	l := &layout{keys: keys{}, fields: map[string]reflect.StructField{}}
	for _, f := range reflect.VisibleFields(t) {
		if key, _, _ := strings.Cut(f.Tag.Get("yaml"), ","); key != "" && key != "-" {
			l.keys[key], l.fields[key] = nil, f
		}
		if f.Type == reflect.TypeFor[SourceLine]() {
			l.line = f.Index
		}
		if f.Tag.Get("short") != "" {
			l.short = f.Index
		}
	}
	d.layouts[t] = l
	return l
}

func (d decoder) decode(n *yaml.Node, where string, v reflect.Value) {
	switch to := v.Addr().Interface().(type) {
	case *any:
		*to = d.plain(n)
	case *bool:
		d.boolTo(to)(n)
	case *int:
		*to = d.number(n, 0, 1_000_000_000)
	case *time.Duration:
		*to = d.duration(n)
	case *time.Time:
		*to = d.instant(n)
	default:
		d.decodeKind(n, where, v)
	}
}

func (d decoder) decodeKind(n *yaml.Node, where string, v reflect.Value) {
	switch v.Kind() {
	case reflect.Struct:
		d.decodeStruct(n, where, v)
	case reflect.Slice:
		list := items(n)
		v.Set(reflect.MakeSlice(v.Type(), len(list), len(list)))
		for i, item := range list {
			d.decode(item, where, v.Index(i))
		}
	case reflect.Map:
		v.Set(reflect.MakeMap(v.Type()))
		for _, p := range d.pairs(n) {
			value := reflect.New(v.Type().Elem()).Elem()
			d.decode(p.value, where, value)
			v.SetMapIndex(reflect.ValueOf(p.name), value)
		}
	default:
		v.SetString(d.text(n))
	}
}

func (d decoder) decodeStruct(n *yaml.Node, where string, v reflect.Value) {
	l := d.layout(v.Type())
	if l.line != nil {
		v.FieldByIndex(l.line).SetInt(int64(n.Line))
	}
	if l.short != nil && n.Kind == yaml.ScalarNode {
		d.decode(n, where, v.FieldByIndex(l.short))
		return
	}
	for key, value := range d.fields(n, where, l.keys) {
		f := l.fields[key]
		switch options := f.Tag.Get("choice"); {
		case options != "":
			v.FieldByIndex(f.Index).SetString(d.choice(value, key, strings.Fields(options)...))
		case isNull(value) && f.Type.Kind() == reflect.Interface:
			d.fail(value, "a value is missing after `%s`", key)
		default:
			d.decode(value, "`"+key+"`", v.FieldByIndex(f.Index))
		}
	}
}

// plain returns a node as a JSON value. What JSON would not take for a number,
// such as 007 or 2027-01, stays the text that was written.
func (d decoder) plain(n *yaml.Node) any {
	switch tag := n.ShortTag(); {
	case n.Kind == yaml.MappingNode:
		object := map[string]any{}
		for _, p := range d.pairs(n) {
			object[p.name] = d.plain(p.value)
		}
		return object
	case n.Kind == yaml.SequenceNode:
		list := []any{}
		for _, item := range items(n) {
			list = append(list, d.plain(item))
		}
		return list
	case tag == "!!null":
		return nil
	case tag == "!!bool":
		return strings.EqualFold(n.Value, "true")
	case (tag == "!!int" || tag == "!!float") && jsontext.Value(n.Value).IsValid():
		if whole, err := strconv.ParseInt(n.Value, 10, 64); err == nil {
			return whole
		}
		var number any
		if n.Decode(&number) == nil {
			return number
		}
	case !strings.HasPrefix(tag, "!!"):
		return d.text(n) // which says what is wrong
	}
	return n.Value
}
