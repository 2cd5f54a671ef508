package hook

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/tailscale/hujson"
)

// A document is a file of settings in JSON, perhaps with comments. What an edit
// does not touch stays byte for byte.
type document struct {
	root    *hujson.Object
	newline string
}

func editJSON(text []byte, edit func(*document) error) ([]byte, error) {
	source := text
	if len(bytes.TrimSpace(text)) == 0 {
		source = []byte("{}\n")
	}
	parsed, err := hujson.Parse(source)
	if err != nil {
		return nil, fmt.Errorf("correct its JSON first: %w", err)
	}
	root, ok := parsed.Value.(*hujson.Object)
	if !ok {
		return nil, errors.New("it must hold one JSON object")
	}
	if err := edit(&document{root, newline(text)}); err != nil {
		return nil, err
	}
	if edited := parsed.Pack(); !bytes.Equal(edited, source) {
		return edited, nil
	}
	return text, nil
}

// indexOf returns the member that counts, which of several is the last, or -1.
func indexOf(o *hujson.Object, name string) int {
	for i, m := range slices.Backward(o.Members) {
		if literal, _ := m.Name.Value.(hujson.Literal); literal.String() == name {
			return i
		}
	}
	return -1
}

// child returns a member of o, at that depth of the document. If there is none
// it adds empty, unless that is nil.
func child[T interface {
	hujson.ValueTrimmed
	comparable
}](d *document, o *hujson.Object, depth int, name string, empty T) (value T, err error) {
	i := indexOf(o, name)
	if i >= 0 {
		value, ok := o.Members[i].Value.Value.(T)
		if !ok {
			return value, fmt.Errorf("its %q is not of the form that the client documents; correct that first", name)
		}
		return value, nil
	}
	if empty != value {
		o.Members = append(o.Members, hujson.ObjectMember{
			Name:  hujson.Value{BeforeExtra: d.makeRoom(&o.AfterExtra, depth), Value: hujson.String(name)},
			Value: hujson.Value{BeforeExtra: hujson.Extra(" "), Value: empty},
		})
	}
	return empty, nil
}

func (d *document) indent(depth int) string { return d.newline + strings.Repeat("  ", depth) }

// makeRoom returns what goes before a container's new last item. Comments at
// the container's end stay with the item that they follow.
func (d *document) makeRoom(end *hujson.Extra, depth int) hujson.Extra {
	comments := bytes.TrimRight(*end, " \t\r\n")
	if *end = (*end)[len(comments):]; len(*end) == 0 {
		*end = hujson.Extra(d.indent(depth - 1))
	}
	return slices.Concat(comments, []byte(d.indent(depth)))
}

// closeUp moves the comments around a removed item to what follows it.
func closeUp(next *hujson.Extra, around ...hujson.Extra) {
	for _, extra := range slices.Backward(around) {
		comments := bytes.TrimRight(extra, " \t\r\n")
		if len(comments) > 0 && !bytes.HasPrefix(bytes.TrimLeft(*next, "\r"), []byte("\n")) {
			comments = extra // a line comment needs its end
		}
		*next = slices.Concat(comments, *next)
	}
}

func removeElement(a *hujson.Array, i int) {
	next := &a.AfterExtra
	if i+1 < len(a.Elements) {
		next = &a.Elements[i+1].BeforeExtra
	}
	closeUp(next, a.Elements[i].BeforeExtra, a.Elements[i].AfterExtra)
	if a.Elements = slices.Delete(a.Elements, i, i+1); len(a.Elements) > 0 {
		dropTrailingComma(&a.Elements[len(a.Elements)-1], &a.AfterExtra)
	}
}

// removeIfEmpty removes a member whose value holds nothing, not even a comment.
func removeIfEmpty(o *hujson.Object, name string) {
	i := indexOf(o, name)
	if i < 0 || len(bytes.Trim(o.Members[i].Value.Pack(), "{}[] \t\r\n")) > 0 {
		return
	}
	next := &o.AfterExtra
	if i+1 < len(o.Members) {
		next = &o.Members[i+1].Name.BeforeExtra
	}
	closeUp(next, o.Members[i].Name.BeforeExtra, o.Members[i].Name.AfterExtra)
	if o.Members = slices.Delete(o.Members, i, i+1); len(o.Members) > 0 {
		dropTrailingComma(&o.Members[len(o.Members)-1].Value, &o.AfterExtra)
	} else if len(bytes.TrimSpace(o.AfterExtra)) == 0 {
		o.AfterExtra = nil
	}
}

// dropTrailingComma keeps the document valid JSON: hujson writes a comma after
// a last item that has anything after it.
func dropTrailingComma(last *hujson.Value, end *hujson.Extra) {
	*end, last.AfterExtra = slices.Concat(last.AfterExtra, *end), nil
}

// encode returns a value laid out for that depth of the document.
func (d *document) encode(value any, depth int) (hujson.ValueTrimmed, error) {
	text, err := json.Marshal(value, jsontext.WithIndent("  "), json.Deterministic(true))
	if err != nil {
		return nil, err
	}
	parsed, err := hujson.Parse(bytes.ReplaceAll(text, []byte("\n"), []byte(d.indent(depth))))
	return parsed.Value, err
}

// sameJSON reports whether a part of the document means the same as a value.
func sameJSON(part hujson.Value, value any) bool {
	standard := part.Clone()
	standard.Standardize()
	have := jsontext.Value(standard.Pack())
	want, err := json.Marshal(value)
	return err == nil && have.Canonicalize() == nil && (*jsontext.Value)(&want).Canonicalize() == nil && bytes.Equal(have, want)
}

// setMember sets one member of the top-level object named list.
func (d *document) setMember(list, name string, value any) error {
	members, err := child(d, d.root, 1, list, &hujson.Object{})
	if err == nil {
		_, err = child(d, members, 2, name, &hujson.Object{})
	}
	if err != nil {
		return err
	}
	return d.replace(&members.Members[indexOf(members, name)].Value, value, 2)
}

// memberOf returns a member of an object, or null.
func memberOf(v hujson.Value, name string) hujson.Value {
	if o, ok := v.Value.(*hujson.Object); ok && indexOf(o, name) >= 0 {
		return o.Members[indexOf(o, name)].Value
	}
	return hujson.Value{Value: hujson.Literal("null")}
}

// membersOf returns the members of an object, and none of anything else.
func membersOf(v hujson.Value) object {
	members := object{}
	if o, ok := v.Value.(*hujson.Object); ok {
		for _, m := range o.Members {
			value := m.Value.Clone()
			value.Standardize()
			name, _ := m.Name.Value.(hujson.Literal)
			members[name.String()] = jsontext.Value(value.Pack())
		}
	}
	return members
}

// replace leaves a part that already means the same as it is, however it is laid out.
func (d *document) replace(part *hujson.Value, value any, depth int) (err error) {
	if !sameJSON(*part, value) {
		part.Value, err = d.encode(value, depth)
	}
	return err
}
