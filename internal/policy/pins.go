package policy

import (
	"cmp"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/procura/procura/internal/action"
)

// Pin lists an offer under a tool's name, unless it is listed, and pins its definition.
func (e *Editor) Pin(service, tool string, o *Offer) {
	at := (&Tool{Name: tool, Offer: o}).At(service)
	if o.Kind == action.OfferedResource {
		e.Set(o.Name, append(at, "uri")...)
	} else if e.find(at...) == nil {
		e.Set(map[string]string{}, at...)
	}
	e.Set(string(o.Pin), "services", service, "pins", tool)
}

// KeepingPins returns the policy with the pins that old has for offers which it
// lists without one, so that a hand-written file can be applied again.
func (p *Policy) KeepingPins(old *Policy) (*Policy, error) {
	var kept []Call
	for _, s := range p.Services() {
		for _, t := range s.unpinned() {
			call := Call{Service: s.Name, Tool: t.Name}
			if was := old.tool(call); was != nil && was.Offer != nil && was.Offer.Pin != nil && was.Offer.Name == t.Offer.Name {
				kept = append(kept, call)
			}
		}
	}
	if kept == nil {
		return p, nil
	}
	return p.Edit(func(e *Editor) error {
		for _, call := range kept {
			e.Pin(call.Service, call.Tool, old.tool(call).Offer)
		}
		return nil
	})
}

// Unpinned returns the MCP services that list something which has not been accepted.
func (p *Policy) Unpinned() []*Service {
	return slices.DeleteFunc(p.Services(), func(s *Service) bool { return len(s.unpinned()) == 0 })
}

func (s *Service) unpinned() []*Tool {
	return slices.DeleteFunc(s.Tools(), func(t *Tool) bool { return t.Offer == nil || t.Offer.Pin != nil })
}

// Summary returns the owner's description of a tool, or else the pinned one, or its request.
func (t *Tool) Summary() string {
	if t.Offer == nil {
		return cmp.Or(t.Description, t.Method+" "+t.Path)
	}
	description, _ := textOf(fieldsOf(t.Offer.Pin)["description"])
	return cmp.Or(t.Description, description)
}

// NameFor makes of any text a name that a service or a tool may have.
func NameFor(text string) string {
	name := strings.Join(strings.FieldsFunc(text, func(c rune) bool { return !isAlnum(c) && c != '_' }), "-")
	name = strings.Join(strings.FieldsFunc(name[:min(len(name), 48)], func(c rune) bool { return c == '_' }), "_")
	return cmp.Or(strings.Trim(name, "-"), "unnamed")
}

// DiffDefinitions says how one definition differs from another, a line for each value.
func DiffDefinitions(old, next jsontext.Value) (lines []string) {
	var compare func(at string, a, b jsontext.Value)
	compare = func(at string, a, b jsontext.Value) {
		switch {
		case string(a) == string(b):
		case (a == nil || a.Kind() == '{') && b.Kind() == '{' && string(b) != "{}":
			before, after := fieldsOf(a), fieldsOf(b)
			for _, key := range bothKeys(before, after) {
				compare(strings.TrimPrefix(at+"."+key, "."), before[key], after[key])
			}
		default:
			if a != nil {
				lines = append(lines, "- "+at+": "+string(a))
			}
			if b != nil {
				lines = append(lines, "+ "+at+": "+string(b))
			}
		}
	}
	compare("", old, next)
	return lines
}
