package policytest

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
)

// with returns g with what over gives put in its place. Mappings are merged,
// but another action starts with no arguments.
func (g Given) with(over Given) Given {
	if over.action() != "" && g.action() != "" && over.action() != g.action() {
		if over.Request == "" || g.Request == "" {
			g.Body = nil
		}
		g.Tool, g.Args, g.Request, g.Command = "", nil, "", ""
	}
	g.User, g.Issuer, g.Attributes = cmp.Or(over.User, g.User), cmp.Or(over.Issuer, g.Issuer), merged(g.Attributes, over.Attributes)
	g.Agent, g.Purpose = cmp.Or(over.Agent, g.Agent), cmp.Or(over.Purpose, g.Purpose)
	g.Services, g.Scopes, g.Resources = orElse(over.Services, g.Services), orElse(over.Scopes, g.Scopes), orElse(over.Resources, g.Resources)
	g.TTL, g.Uses, g.Via = cmp.Or(over.TTL, g.TTL), cmp.Or(over.Uses, g.Uses), orElse(over.Via, g.Via)
	g.Session, g.At = cmp.Or(over.Session, g.Session), cmp.Or(over.At, g.At)
	g.Tool, g.Args = cmp.Or(over.Tool, g.Tool), merged(g.Args, over.Args)
	g.Request, g.Command, g.Records = cmp.Or(over.Request, g.Request), cmp.Or(over.Command, g.Command), merged(g.Records, over.Records)
	if over.Body != nil {
		g.Body = mergedValue(g.Body, over.Body)
	}
	return g
}

// action names what is done, if anything is.
func (g *Given) action() string { return cmp.Or(g.Tool, g.Request, g.Command) }

// who returns g without its action.
func (g Given) who() Given {
	g.Tool, g.Args, g.Request, g.Body, g.Command = "", nil, "", nil, ""
	return g
}

// orElse keeps a list that is given but empty, so that `via: []` can undo a default.
func orElse[T any](list, fallback []T) []T {
	if list == nil {
		return fallback
	}
	return list
}

// merged returns base with over's entries in it, at any depth. It changes neither.
func merged(base, over map[string]any) map[string]any {
	if len(over) == 0 {
		return base
	}
	out := make(map[string]any, len(base)+len(over))
	maps.Copy(out, base)
	for name, value := range over {
		out[name] = mergedValue(base[name], value)
	}
	return out
}

func mergedValue(base, over any) any {
	baseObject, _ := base.(map[string]any)
	if overObject, ok := over.(map[string]any); ok && baseObject != nil {
		return merged(baseObject, overObject)
	}
	return over
}

// record returns what a service answers to a request during a step, and whether
// the test says so at all.
func (t *test) record(s *Step, request string) (record any, given bool) {
	record, given = t.records[request]
	if over, changed := s.Records[request]; changed {
		return mergedValue(record, over), true
	}
	return record, given
}

// differences lists what the second of two one-step tests has otherwise.
func differences(a, b *test) (changes []string) {
	requests := slices.Concat(slices.Collect(maps.Keys(a.steps[0].Records)), slices.Collect(maps.Keys(b.steps[0].Records)))
	before, after := a.things(requests), b.things(requests)
	for name := range before {
		after[name] = cmp.Or(after[name], "null")
	}
	for name, value := range after {
		if value != cmp.Or(before[name], "null") {
			changes = append(changes, name+" is "+value)
		}
	}
	slices.Sort(changes)
	return changes
}

// things takes a one-step test apart into what a pair may change one of.
func (t *test) things(requests []string) map[string]string {
	s, things := &t.steps[0], map[string]string{}
	var add func(name string, value any)
	add = func(name string, value any) {
		object, ok := value.(map[string]any)
		if !ok {
			things[name] = show(value)
		}
		for field, inner := range object {
			add(name+"."+field, inner)
		}
	}
	request, query, _ := strings.Cut(s.Request, "?")
	target := append(strings.Fields(request), "", "", "")
	for name, value := range map[string]any{
		"user": s.User, "issuer": s.Issuer, "attributes": s.Attributes, "agent": s.Agent, "purpose": s.Purpose,
		"services": s.Services, "scopes": s.Scopes, "resources": s.Resources, "ttl": s.TTL.String(), "uses": s.Uses,
		"via": describe(s.Via), "session": s.Session, "at": t.start.Format(time.RFC3339Nano),
		"command": s.Command, "tool": s.Tool, "args": s.Args, "service": target[0], "method": target[1], "path": target[2], "body": s.Body,
	} {
		add(name, value)
	}
	for parameter := range strings.FieldsFuncSeq(query, func(c rune) bool { return c == '&' }) {
		name, value, _ := strings.Cut(parameter, "=")
		things["query."+name] += show(value)
	}
	for _, request := range requests {
		record, _ := t.record(s, request)
		if over, changed := s.Records[request]; changed && over == nil {
			things["the record "+request] = "gone" // one change, however many fields it had
			record = t.records[request]
		}
		add("the record "+request, record)
	}
	return things
}

// describe names each grant of a chain with what narrows it.
func describe(chain []Link) []string {
	var links []string
	for _, l := range chain {
		text := l.Agent
		for _, limit := range []string{l.Purpose, strings.Join(slices.Concat(l.Services, l.Scopes, l.Resources), " ")} {
			if limit != "" {
				text += " (" + limit + ")"
			}
		}
		if l.TTL != 0 || l.Uses != 0 {
			text += fmt.Sprintf(" (ttl %s, uses %d)", l.TTL, l.Uses)
		}
		links = append(links, text)
	}
	return links
}
