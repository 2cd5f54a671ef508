package policy

import (
	"maps"
	"net/http"
	"path"
	"slices"

	"go.yaml.in/yaml/v3"

	"github.com/procura/procura/internal/action"
)

// A Protocol is a kind of body that the gate reads for what the request does.
type Protocol string

// The protocols.
const (
	Git     Protocol = "git"
	GraphQL Protocol = "graphql"
)

// args returns what the protocol adds to `args`. No caller can pass these.
func (p Protocol) args() []Arg {
	operation := Arg{Name: "operation", Type: String}
	switch p {
	case Git:
		return []Arg{operation, {Name: "options", Type: String, List: true}, {Name: "refs", Type: Object, List: true}}
	case GraphQL:
		return []Arg{operation, {Name: "name", Type: String}, {Name: "fields", Type: String, List: true}, {Name: "selects", Type: String, List: true}}
	}
	return nil
}

// ruleArgs returns the arguments that a rule can read, besides those that the tool sets.
func (t *Tool) ruleArgs() []Arg { return slices.Concat(t.Args, t.Protocol.args()) }

// protocol gives a tool what its protocol needs, so that the owner need not list it.
func (r *reader) protocol(t *Tool, found map[string]*yaml.Node) {
	n := found["protocol"]
	if n == nil {
		return
	}
	get := t.Method == http.MethodGet
	switch {
	case !get && t.Method != http.MethodPost:
		r.fail(n, "a %s request is a GET or a POST", t.Protocol)
	case found["effect"] != nil:
		r.fail(found["effect"], "with `protocol`, each request's own content sets the effect; remove `effect`")
	case t.Protocol == Git && (len(t.Mask) > 0 || t.Body != "" && t.Body != StreamBody):
		r.fail(n, "git's bodies are not JSON; remove `body` and `mask`")
	case t.Protocol == GraphQL && t.Body == StreamBody:
		r.fail(n, "a GraphQL body is JSON; remove `body`")
	case t.Protocol == Git && get:
		if t.Stream = true; findArg(t.Args, "service") == nil && !t.open(InQuery) {
			r.addArg(n, t, listedArg("service", InQuery))
		}
	case t.Protocol == Git:
		t.Stream, t.Body = true, StreamBody
	case get && len(t.argsIn(InQuery)) == 0:
		r.addArg(n, t, listedArg("*", InQuery))
	case !get && len(t.argsIn(InBody)) == 0:
		t.Body = AnyBody
		r.addArg(n, t, listedArg("*", InBody))
	}
	for _, a := range t.Protocol.args() {
		r.unused(n, t, a.Name)
	}
	if t.Effect = action.Read; t.Protocol == Git && path.Base(t.Path) == receivePack {
		t.Effect = action.Write
	}
}

// defaultAsk asks before what writes.
func (t *Tool) defaultAsk() string {
	switch {
	case t.Protocol == GraphQL && t.Method == http.MethodPost:
		return `args.operation != "query"`
	case t.Protocol == Git && t.Method == http.MethodPost && path.Base(t.Path) != uploadPack:
		return `args.operation == "push"`
	case t.Effect == action.Write:
		return "true"
	}
	return "false"
}

// readProtocol reads the request as it will be sent, and gives the call its
// further arguments and its effect.
func (v *vars) readProtocol(req *Request, a *action.Action, call *Call) (problem *action.Problem) {
	var found any
	switch v.tool.Protocol {
	case Git:
		found, call.Effect, problem = readGit(req, a)
	case GraphQL:
		found, call.Effect, problem = v.tool.readGraphQL(req)
	default:
		return nil
	}
	if problem != nil {
		return problem
	}
	doc, problem := encode(found)
	if maps.Copy(v.args, fieldsOf(doc)); problem == nil {
		call.Args, problem = encode(v.args)
	}
	return problem
}

// asks evaluates the tool's `ask`.
func (v *vars) asks() (bool, error) {
	if v.tool.Protocol == Git {
		switch git := gitArgsOf(v.in.Call.Args); {
		case git.Operation == gitPrepare: // or one push would ask three times
			return false, nil
		case len(git.Options) > 0 && v.tool.readsUnder("args", "options") == nil: // one can make a repository public
			return true, nil
		}
	}
	return v.tool.Ask.holds(v)
}

// protocolFacts returns what the gate read in the body, for the person.
func (v *vars) protocolFacts() []action.Fact {
	switch v.tool.Protocol {
	case Git:
		return gitArgsOf(v.in.Call.Args).facts(v.in.Call.Resource)
	case GraphQL:
		return graphQLFacts(v.argValues())
	}
	return nil
}

// upgrade makes the request open a WebSocket. That is a write whatever the
// tool's effect, since the gate does not read what the agent sends on it. No
// extension is passed on: a compressed message could not be checked for secrets.
func (t *Tool) upgrade(req *Request, given http.Header, call *Call) *action.Problem {
	if call.Effect = action.Write; t.Method != http.MethodGet || !t.Stream || t.Protocol != "" {
		return action.Problemf(action.NotListed, "the tool %s cannot open a WebSocket; that takes a GET with `response: stream`", t.Name)
	}
	req.Upgrade = true
	for _, name := range []string{"Sec-Websocket-Key", "Sec-Websocket-Version"} {
		req.Header.Set(name, clip(given.Get(name), 64))
	}
	req.Header.Del("Sec-Websocket-Extensions")
	return nil
}
