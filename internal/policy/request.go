package policy

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"maps"
	"net/http"
	"net/url"

	"golang.org/x/net/http/httpguts"

	"github.com/procura/procura/internal/action"
)

// ownSegment is what an agent writes in a path where the gate sets the value.
const ownSegment = "me"

// build adds what the gate sets, completes the call and makes its request. Of
// the action it reads only the allowed headers and a streamed body.
func (v *vars) build(s *Service, a *action.Action, claimed map[string]string, call *Call) (*Request, *action.Problem) {
	t := v.tool
	problem := v.applySettings(claimed)
	if problem == nil {
		call.Args, problem = encode(v.args)
	}
	if problem != nil {
		return nil, problem
	}
	path, err := v.fillPath(t.Path)
	resource := path
	if err == nil && t.Resource != "" {
		resource, err = v.fill(t.Resource, escapeResource)
	}
	if err != nil {
		return nil, invalid("%v", err)
	}
	if len(resource) > maxPath {
		return nil, invalid("the arguments that name the resource may take up to %d bytes", maxPath)
	}
	call.Resource = resource
	if !s.owns(t, path) {
		return nil, action.Problemf(action.NotListed, "%s belongs to another tool than %s", quote(path), t.Name)
	}

	req := &Request{Method: t.Method, Path: path}
	if req.Header, problem = t.passHeaders(s, a.Header); problem != nil {
		return nil, problem
	}
	if req.Query, problem = t.query(v.args); problem != nil {
		return nil, problem
	}
	if call.BodyHash, problem = t.addBody(req, v.args, a); problem != nil {
		return nil, problem
	}
	if problem = t.setHeaders(req.Header, v.args); problem != nil {
		return nil, problem
	}
	if a.Upgrade {
		problem = t.upgrade(req, a.Header, call)
	} else {
		problem = v.readProtocol(req, a, call)
	}
	if problem != nil {
		return nil, problem
	}
	return req, nil
}

func (v *vars) applySettings(claimed map[string]string) *action.Problem {
	set := values{}
	for _, s := range v.tool.Set {
		value, err := s.Value.value(v)
		if err != nil || value == nil {
			return action.Problemf(action.NotPermitted, "the policy cannot supply %s for this caller", s.Value.Name)
		}
		raw, problem := encode(value)
		if problem != nil {
			return problem
		}
		if s.In != InBody {
			// An empty filter would be no filter.
			if texts, _ := textsOf(raw); len(texts) == 0 || texts[0] == "" || s.In != InQuery && raw.Kind() == '[' {
				return action.Problemf(action.NotPermitted, "the policy has no fitting value for %s for this caller", s.Value.Name)
			}
		}
		if written, ok := claimed[s.Name]; ok {
			if text, _ := textOf(raw); written != text && written != ownSegment {
				return action.Problemf(action.NotListed, "the gate supplies {%s} in this path; write %q there", s.Name, ownSegment)
			}
		}
		set[s.Name] = raw
	}
	maps.Copy(v.args, set)
	return nil
}

// placed returns the values that go into one part of the request.
func (t *Tool) placed(in Place, args values) (placed values, problem *action.Problem) {
	placed = values{}
	for _, a := range t.Args {
		switch {
		case a.In != in || args[a.Name] == nil:
		case a.Type == Any:
			if placed, problem = decodeObject(args[a.Name], "the "+string(in)); problem != nil {
				return nil, problem
			}
		default:
			placed[a.Name] = args[a.Name]
		}
	}
	for _, s := range t.Set {
		if s.In == in {
			placed[s.Name] = args[s.Name]
		}
	}
	return placed, nil
}

func (t *Tool) query(args values) (string, *action.Problem) {
	placed, problem := t.placed(InQuery, args)
	query := url.Values{}
	for name, v := range placed {
		query[name], _ = textsOf(v) // checked before
	}
	encoded := query.Encode()
	if len(encoded) > maxQuery {
		return "", invalid("a query may take up to %d KiB", maxQuery>>10)
	}
	return encoded, problem
}

func (t *Tool) setHeaders(h http.Header, args values) *action.Problem {
	for _, s := range t.Set {
		if s.In != InHeader {
			continue
		}
		text, _ := textOf(args[s.Name])
		if !httpguts.ValidHeaderFieldValue(text) {
			return invalid("the value of the header %s holds a control character", s.Name)
		}
		h.Set(s.Name, text)
	}
	return nil
}

// addBody gives the request its body, and returns the body's hash.
func (t *Tool) addBody(req *Request, args values, a *action.Action) (hash string, problem *action.Problem) {
	switch {
	case t.Body == StreamBody:
		if req.Streamed = true; t.Protocol == Git { // an approval covers its commits
			return "", nil
		}
		return t.streamHash(a.Body)
	case t.Body == AnyBody && !t.sets(InBody):
		req.Body = args[string(InBody)]
	case t.Body != "":
		var fields values
		if fields, problem = t.placed(InBody, args); problem == nil {
			req.Body, problem = encode(fields)
		}
	}
	if req.Body == nil {
		return "", problem
	}
	req.Header.Set("Content-Type", t.jsonType(a.Header))
	return hashBody(req.Body), nil
}

// streamHash reads a streamed body ahead only if an approval may have to cover
// it. One that is too long gets no hash, and Decide then refuses to ask.
func (t *Tool) streamHash(body *action.Body) (string, *action.Problem) {
	if t.Ask.Source == "false" {
		return "", nil
	}
	data, whole, err := body.Peek(MaxBody)
	if err != nil {
		return "", invalid("reading the body: %v", err)
	}
	if !whole {
		return "", nil
	}
	return hashBody(data), nil
}

func hashBody(body []byte) string {
	sum := sha256.Sum256(body)
	return hex.EncodeToString(sum[:])
}

// Lookups returns the reads of step 3, whose replies go into in.Records.
func (p *Policy) Lookups(in *Input) ([]Lookup, error) {
	t := p.tool(in.Call)
	if t == nil || len(t.Lookups) == 0 {
		return nil, nil
	}
	v := &vars{policy: p, tool: t, in: in}
	lookups := make([]Lookup, len(t.Lookups))
	for i, rule := range t.Lookups {
		req := Request{Method: http.MethodGet, Header: http.Header{"Accept": {"application/json"}}}
		var err error
		if req.Path, err = v.fillPath(rule.Path); err == nil {
			req.Query, err = v.fill(rule.Query, escapeQuery)
		}
		if err != nil {
			return nil, fmt.Errorf("looking up %s: %w", rule.Path, err)
		}
		lookups[i] = Lookup{Name: rule.Name, Service: rule.Service, Request: req}
	}
	return lookups, nil
}
