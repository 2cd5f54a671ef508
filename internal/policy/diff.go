package policy

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// Diff says what changes from one policy to the next, one line for each thing
// that is added (+), removed (-) or changed (~).
func Diff(old, next *Policy) []string {
	before, after := old.outline(), next.outline()
	var lines []string
	for _, name := range bothKeys(before, after) {
		a, b := before[name], after[name]
		switch {
		case a == nil:
			lines = append(lines, "+ "+name+b.summary())
		case b == nil:
			lines = append(lines, "- "+name+a.summary())
		default:
			for _, key := range bothKeys(a, b) {
				if a[key] != b[key] {
					lines = append(lines, fmt.Sprintf("~ %s: %s: %s -> %s", name, key, a.value(key), b.value(key)))
				}
			}
		}
	}
	return lines
}

func bothKeys[M ~map[string]V, V any](a, b M) []string {
	names := slices.AppendSeq(slices.Collect(maps.Keys(a)), maps.Keys(b))
	slices.Sort(names)
	return slices.Compact(names)
}

// An item is a service, tool, agent, role or user: its keys, put into words.
type item map[string]string

func (it item) value(key string) string {
	if v, ok := it[key]; ok {
		return v
	}
	return "(none)"
}

func (it item) summary() string {
	var words []string
	for _, key := range []string{"url", "auth", "request", "scopes"} {
		if v, ok := it[key]; ok {
			words = append(words, v)
		}
	}
	if ask := it["ask"]; ask != "" && ask != "false" {
		words = append(words, "asks")
	}
	if len(words) == 0 {
		return ""
	}
	return " (" + strings.Join(words, ", ") + ")"
}

// itemOf starts from the stored form, so that no key can change unreported.
func itemOf(v any, without ...string) item {
	b, _ := json.Marshal(v, storedOptions()) // it was stored this way
	it := item{}
	for key, raw := range fieldsOf(b) {
		if !slices.Contains(without, key) {
			it[key] = inWords(raw)
		}
	}
	return it
}

func inWords(raw jsontext.Value) string {
	if text, ok := textOf(raw); ok {
		return strings.Join(strings.Fields(text), " ")
	}
	return string(raw)
}

func (p *Policy) outline() map[string]item {
	out := map[string]item{"limits": itemOf(p, "notify", "shell", "agents", "roles", "users", "sign_in"), "shell": itemOf(p.Shell), "notify": itemOf(p.Notify)}
	if p.SignIn != nil {
		out["sign_in"] = p.SignIn.item()
	}
	if p.Agents != nil {
		out["agents: only those listed may act"] = item{}
	}
	if p.Roles != nil {
		out["roles: users delegate only what their roles hold"] = item{}
	}
	for name, a := range p.Agents {
		out["agent "+name] = itemOf(a)
	}
	for name, r := range p.Roles {
		out["role "+name] = itemOf(r, "when")
		out["role "+name].addExpr("when", r.When)
	}
	for name, u := range p.Users {
		out["user "+name] = itemOf(u)
	}
	for _, s := range p.Services() {
		out["service "+s.Name] = itemOf(s)
		out["service "+s.Name].addCA(s.CA)
		for _, t := range s.Tools() {
			out["tool "+s.Name+"."+t.Name] = t.item()
		}
	}
	return out
}

func (t *Tool) item() item {
	it := itemOf(t, "method", "path", "args", "set", "when", "ask", "show", "log", "approver", "reads")
	it["request"] = t.Method + " " + t.Path
	it.addExpr("ask", t.Ask)
	it.addExpr("approver", t.Approver)
	for _, a := range t.Args {
		it[string(a.In)+"."+a.Name] = a.describe()
	}
	for _, s := range t.Set {
		it.addExpr("set "+s.Value.Name, s.Value)
	}
	for key, list := range map[string][]*Expr{"when": t.When, "show": t.Show, "log": t.Log} {
		var words []string
		for _, e := range list {
			words = append(words, strings.TrimPrefix(e.Name+": ", "when: ")+strings.ReplaceAll(e.Source, "\n", " "))
		}
		if words != nil {
			it[key] = strings.Join(words, "; ")
		}
	}
	return it
}

func (it item) addExpr(key string, e *Expr) {
	if e != nil {
		it[key] = strings.ReplaceAll(e.Source, "\n", " ")
	}
}

func (it item) addCA(pem string) {
	if pem != "" {
		it["ca"] = fmt.Sprintf("certificates %.6x", sha256.Sum256([]byte(pem)))
	}
}

func (s *SignIn) item() item {
	it := itemOf(s, "allow", "admin", "auditor")
	it.addExpr("allow", s.Allow)
	it.addExpr("admin", s.Admin)
	it.addExpr("auditor", s.Auditor)
	it.addCA(s.CA)
	return it
}
