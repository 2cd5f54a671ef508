package policy

import (
	"bytes"
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/procura/procura/internal/action"
	"github.com/procura/procura/internal/grant"
	"github.com/procura/procura/internal/redact"
)

// How much of one value the log keeps.
const (
	maxLoggedArg  = 4 << 10
	maxLoggedRead = 256 << 10 // of an argument or a record that a rule reads
)

// masked is what redact.Mask leaves of a value.
const masked = "***"

// Logged returns the copy of an input that the log keeps: as much as Decide
// needs, without sensitive or very long values. Withheld names each value that a
// rule reads and that could not be kept.
func (p *Policy) Logged(in *Input) *Input {
	out := &Input{Call: in.Call, Chain: in.Chain, Now: in.Now, Unmatched: in.Unmatched, Withheld: slices.Clone(in.Withheld)}
	t := p.tool(in.Call)
	if t == nil {
		t = &Tool{}
	}
	p.logHistory(t, in, out)
	if in.Call.IsShell() { // kept whole, or padding would hide what ran
		return out
	}
	if len(in.Call.Args) == 0 && slices.ContainsFunc(t.argsIn(InPath), func(a Arg) bool { return slices.Contains(t.Sensitive, a.Name) }) {
		out.Call.Resource = t.Path // refused early, so it is the path as the agent wrote it
	} else if size := len(in.Call.Args); size > maxLoggedArg || size > 0 && len(t.Sensitive) > 0 {
		t.logArgs(out)
	}
	for _, l := range t.Lookups {
		if record := in.Records[l.Name]; len(record) > 0 {
			t.logRecord(out, l.Name, record)
		}
	}
	return out
}

func (t *Tool) logArgs(out *Input) {
	args := fieldsOf(out.Call.Args)
	for _, name := range slices.Sorted(maps.Keys(args)) {
		reads := t.readsUnder("args", name)
		kept, lost := args[name], false
		if len(kept) > maxLoggedArg && reads != nil {
			kept = prune(kept, reads)
		}
		if safe := t.maskField(name, kept); !bytes.Equal(safe, kept) {
			kept, lost = safe, true
			t.hideElsewhere(out, name)
		}
		if len(kept) > maxLoggedRead || len(kept) > maxLoggedArg && reads == nil {
			kept, lost = cut(kept), true
		}
		if args[name] = kept; lost && reads != nil {
			out.Withheld = append(out.Withheld, "args."+name)
		}
	}
	out.Call.Args, _ = encode(args)
}

// hideElsewhere removes the other traces of a sensitive argument: a hash of the
// body gives away a value that can be guessed, and a resource may spell it out.
func (t *Tool) hideElsewhere(out *Input, name string) {
	if t.Body != StreamBody {
		out.Call.BodyHash = ""
	}
	template := cmp.Or(t.Resource, t.Path)
	if !strings.Contains(template, "{"+name+"}") && !strings.Contains(template, "{"+name+"...}") {
		return
	}
	out.Call.Resource = template
	out.withholdResource()
}

func (t *Tool) logRecord(out *Input, name string, record jsontext.Value) {
	path := []string{"record"}
	if name != "" {
		path = append(path, name)
	}
	reads := t.readsUnder(path...)
	needed := prune(record, reads)
	kept := t.maskField(name, needed)
	if len(kept) > maxLoggedRead || !kept.IsValid() {
		kept = jsontext.Value("{}")
	}
	if reads != nil && !bytes.Equal(kept, needed) {
		out.Withheld = append(out.Withheld, strings.Join(path, "."))
	}
	if out.Records == nil {
		out.Records = values{}
	}
	out.Records[name] = kept
}

// prune returns raw with only the given paths in it.
func prune(raw jsontext.Value, paths [][]string) jsontext.Value {
	if len(paths) == 0 && raw.Kind() != 'n' {
		return jsontext.Value("{}")
	}
	if raw.Kind() != '{' || slices.ContainsFunc(paths, func(p []string) bool { return len(p) == 0 }) {
		return raw
	}
	out := []byte{'{'}
	err := members(raw, func(name string, value jsontext.Value) {
		var under [][]string
		for _, p := range paths {
			if p[0] == name {
				under = append(under, p[1:])
			}
		}
		if under != nil {
			out, _ = jsontext.AppendQuote(out, name) // members has checked it
			out = append(append(append(out, ':'), prune(value, under)...), ',')
		}
	})
	if err != nil {
		return raw
	}
	return append(bytes.TrimSuffix(out, []byte(",")), '}')
}

// maskField masks what is sensitive in the value of a named argument or lookup.
func (t *Tool) maskField(name string, value jsontext.Value) jsontext.Value {
	if len(t.Sensitive) == 0 {
		return value
	}
	key, _ := jsontext.AppendQuote([]byte("{"), name)
	doc, err := redact.Mask(slices.Concat(key, []byte(":"), value, []byte("}")), t.Sensitive)
	if s := t.setting(name); err != nil || s != nil && s.Value.Sensitive {
		return jsontext.Value(`"` + masked + `"`)
	}
	return doc[len(key)+1 : len(doc)-1]
}

// cut returns a string with the start and the length of a value.
func cut(value jsontext.Value) jsontext.Value {
	text, ok := textOf(value)
	if !ok {
		text = string(value)
	}
	short, _ := encode(fmt.Sprintf("%s (%d bytes)", clip(text, maxLoggedArg/4), len(text)))
	return short
}

// LoggedFacts returns facts of `show` or `log` as the log keeps them, with
// whatever derives from a sensitive field masked.
func (p *Policy) LoggedFacts(call Call, facts []action.Fact) []action.Fact {
	t := p.tool(call)
	if t == nil || len(t.Sensitive) == 0 {
		return facts
	}
	// A fact may be any part of a record, so only a field's last name is known.
	names := make([]string, len(t.Sensitive))
	for i, path := range t.Sensitive {
		names[i] = lastName(path)
	}
	facts = slices.Clone(facts)
	for i, f := range facts {
		derived := slices.ContainsFunc(slices.Concat(t.Show, t.Log), func(e *Expr) bool { return e.Name == f.Name && e.Sensitive })
		if derived || slices.Contains(names, f.Name) {
			facts[i].Value = masked
		} else {
			facts[i].Value = maskValue(f.Value, names)
		}
	}
	return facts
}

func maskValue(value any, names []string) any {
	doc, err := json.Marshal(value)
	if err != nil {
		return masked
	}
	safe, err := redact.Mask(doc, names)
	if err != nil {
		return masked
	}
	if bytes.Equal(safe, doc) {
		return value
	}
	if value, err = fromCEL((&lazy{raw: safe}).decode()); err != nil {
		return masked
	}
	return value
}

func lastName(path string) string { return path[strings.LastIndex(path, ".")+1:] }

// HideInLogged passes the agent's text in a logged input through hide, and
// notes as withheld what changes although a rule reads it.
func (p *Policy) HideInLogged(in *Input, hide func(string) string) {
	t, args := p.tool(in.Call), fieldsOf(in.Call.Args)
	for _, name := range slices.Sorted(maps.Keys(args)) {
		hidden, changed := redact.Rewrite(args[name], func(s redact.Scalar) string { return hide(s.Text) })
		if !changed {
			continue
		}
		stillText := args[name].Kind() == '"'
		args[name] = hidden
		in.Call.Args, _ = encode(args)
		if in.Call.BodyHash != "" {
			in.Call.BodyHash = masked // it would give away a value that can be guessed
		}
		if t != nil && t.readsUnder("args", name) != nil && (!stillText || t.decidesBy(name)) {
			in.Withheld = append(in.Withheld, "args."+name)
		}
	}
	if hidden := hide(in.Call.Resource); hidden != in.Call.Resource {
		in.Call.Resource = hidden
		in.withholdResource()
	}
}

// decidesBy reports whether a condition reads an argument, as opposed to its
// being only shown or logged.
func (t *Tool) decidesBy(name string) bool {
	return slices.ContainsFunc(append(slices.Clip(t.When), t.Ask), func(e *Expr) bool {
		tree, err := parseCEL(e.Source)
		return err != nil || (&Tool{Reads: usesOf(tree).paths}).readsUnder("args", name) != nil
	})
}

// withholdResource notes the loss of the resource, if any grant is limited by it.
func (in *Input) withholdResource() {
	if slices.ContainsFunc(in.Chain, func(g *grant.Grant) bool { return !slices.Contains(g.Resources, "*") }) {
		in.Withheld = append(in.Withheld, "resource")
	}
}
