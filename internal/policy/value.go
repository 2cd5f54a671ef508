package policy

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"sync"
	"time"

	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"
	"cel.dev/cel-go/common/types/traits"
	"github.com/go-json-experiment/json/jsontext"
)

// A lazy is JSON that becomes a CEL value one level at a time, as rules reach
// into it. It belongs to one decision.
type lazy struct {
	raw jsontext.Value
	arg *Arg // its declared type, if it has one
	// build, if set, gives the value in place of raw.
	build func() []string
	val   ref.Val
}

// adapter lets CEL's maps and lists hold lazy values.
type adapter struct{}

func (adapter) NativeToValue(v any) ref.Val {
	l, ok := v.(*lazy)
	if !ok {
		return types.DefaultTypeAdapter.NativeToValue(v)
	}
	if l.val == nil {
		l.val = l.decode()
	}
	return l.val
}

func (l *lazy) decode() ref.Val {
	if l.build != nil {
		return types.NewStringList(adapter{}, l.build())
	}
	switch l.raw.Kind() {
	case '{':
		if l.arg == nil {
			return decodeFields(l.raw, nil)
		}
		return decodeFields(l.raw, l.arg.Fields)
	case '[':
		var list []any
		if err := members(l.raw, func(_ string, raw jsontext.Value) { list = append(list, &lazy{raw: raw, arg: l.arg}) }); err != nil {
			return types.WrapErr(err)
		}
		return types.NewDynamicList(adapter{}, list)
	case '0':
		return number(string(bytes.TrimSpace(l.raw)), l.arg != nil && l.arg.Type == Number)
	case 't', 'f':
		return types.Bool(l.raw.Kind() == 't')
	case 'n':
		return types.NullValue
	}
	if text, ok := textOf(bytes.TrimSpace(l.raw)); ok {
		return types.String(text)
	}
	return types.NewErr("not valid JSON")
}

func decodeFields(raw jsontext.Value, declared []Arg) ref.Val {
	fields := map[string]any{}
	if err := members(raw, func(name string, raw jsontext.Value) { fields[name] = &lazy{raw: raw, arg: findArg(declared, name)} }); err != nil {
		return types.WrapErr(err)
	}
	return newObject(fields)
}

// number keeps whole numbers exact. One that fits no integer is an error, since
// rounding would make it equal to its neighbours.
func number(text string, float bool) ref.Val {
	if float || bytes.ContainsAny([]byte(text), ".eE") {
		if f, err := strconv.ParseFloat(text, 64); err == nil {
			return types.Double(f)
		}
	} else if n, err := strconv.ParseInt(text, 10, 64); err == nil {
		return types.Int(n)
	} else if n, err := strconv.ParseUint(text, 10, 64); err == nil {
		return types.Uint(n)
	}
	return types.NewErr("a number is out of range")
}

var decoders = sync.Pool{New: func() any { return new(jsontext.Decoder) }}

// members calls f for each member of an object or entry of a list, with slices
// of raw itself.
func members(raw jsontext.Value, f func(name string, value jsontext.Value)) error {
	dec := decoders.Get().(*jsontext.Decoder)
	defer decoders.Put(dec)
	dec.Reset(bytes.NewBuffer(raw))
	if _, err := dec.ReadToken(); err != nil {
		return err
	}
	for object := raw.Kind() == '{'; dec.PeekKind() != '}' && dec.PeekKind() != ']'; {
		var name string
		if object {
			token, err := dec.ReadToken()
			if err != nil {
				return err
			}
			name = token.String()
		}
		value, err := dec.ReadValue()
		if err != nil {
			return err
		}
		end := int(dec.InputOffset())
		f(name, raw[end-len(value):end:end])
	}
	_, err := dec.ReadToken()
	return err
}

// An object is a CEL map that iterates in order of name, so that a decision
// comes out the same each time.
type object struct {
	traits.Mapper
	fields map[string]any
}

func newObject(fields map[string]any) ref.Val {
	return &object{types.NewStringInterfaceMap(adapter{}, fields), fields}
}

func (o *object) Iterator() traits.Iterator {
	return types.NewStringList(adapter{}, slices.Sorted(maps.Keys(o.fields))).Iterator()
}

func lazyObject(fields values, declared []Arg) map[string]any {
	out := make(map[string]any, len(fields))
	for name, raw := range fields {
		out[name] = &lazy{raw: raw, arg: findArg(declared, name)}
	}
	return out
}

// fromCEL returns a CEL value as a JSON value.
func fromCEL(v ref.Val) (any, error) {
	switch v := v.(type) {
	case types.Null:
		return nil, nil
	case types.Bool, types.Int, types.Uint, types.String:
		return v.Value(), nil
	case types.Double:
		if math.IsNaN(float64(v)) || math.IsInf(float64(v), 0) {
			return nil, errors.New("it is not a finite number")
		}
		return float64(v), nil
	case types.Timestamp:
		return v.UTC().Format(time.RFC3339Nano), nil
	case types.Duration:
		return v.String(), nil
	case *types.Optional:
		if !v.HasValue() {
			return nil, nil
		}
		return fromCEL(v.GetValue())
	case traits.Mapper:
		return mapFromCEL(v)
	case traits.Lister:
		return listFromCEL(v)
	case *types.Err:
		return nil, v
	}
	return nil, fmt.Errorf("a %s has no JSON form", v.Type().TypeName())
}

func mapFromCEL(m traits.Mapper) (any, error) {
	out := map[string]any{}
	for it := m.Iterator(); it.HasNext() == types.True; {
		key := it.Next()
		value, err := fromCEL(m.Get(key))
		if err != nil {
			return nil, err
		}
		out[fmt.Sprint(key.Value())] = value
	}
	return out, nil
}

func listFromCEL(l traits.Lister) (any, error) {
	out := []any{}
	for it := l.Iterator(); it.HasNext() == types.True; {
		value, err := fromCEL(it.Next())
		if err != nil {
			return nil, err
		}
		out = append(out, value)
	}
	return out, nil
}
