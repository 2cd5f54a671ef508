package policy

import (
	"slices"

	"cel.dev/cel-go/cel"
	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"
	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/procura/procura/internal/action"
	"github.com/procura/procura/internal/grant"
)

// vars gives the expressions of one decision their variables, each built when
// it is first read.
type vars struct {
	policy *Policy
	tool   *Tool
	in     *Input
	// givenRoles makes user.roles the attribute as it was given. It is set while
	// the policy's roles are being worked out.
	givenRoles bool

	args, attrs values
	roles       []string
	built       [len(variableNames)]ref.Val
}

var variableNames = [...]string{"user", "agent", "grant", "args", "record", "session", "now"}

// Parent is part of cel.Activation.
func (v *vars) Parent() cel.Activation { return nil }

// ResolveName is part of cel.Activation.
func (v *vars) ResolveName(name string) (any, bool) {
	i := slices.Index(variableNames[:], name)
	if i < 0 || len(v.in.Chain) == 0 {
		return nil, false
	}
	if v.built[i] == nil {
		v.built[i] = v.variable(name)
	}
	return v.built[i], true
}

// variable builds a variable. fixedFields declares the same fields.
func (v *vars) variable(name string) ref.Val {
	g := v.in.Chain[0]
	switch name {
	case "user":
		user := map[string]any{}
		v.eachAttribute(func(name string, raw jsontext.Value) { user[name] = &lazy{raw: raw} })
		user["roles"] = &lazy{build: v.userRoles}
		return newObject(user)
	case "agent":
		return newObject(map[string]any{"id": g.Agent, "instance": g.Instance, "chain": v.in.Chain.Agents(), "depth": g.Depth})
	case "grant":
		return newObject(map[string]any{
			"id": g.ID, "purpose": g.Purpose, "host": g.Host,
			"services": []string(g.Services), "scopes": []string(g.Scopes), "resources": []string(g.Resources),
			"created_at": g.Created.UTC(), "expires_at": g.Expires.UTC(),
		})
	case "args":
		if raw := v.in.Call.Args; v.args == nil && raw.Kind() == '{' {
			return decodeFields(raw, v.tool.Args)
		}
		return newObject(lazyObject(v.argValues(), v.tool.Args))
	case "record":
		if len(v.tool.Lookups) == 1 && v.tool.Lookups[0].Name == "" {
			return adapter{}.NativeToValue(&lazy{raw: v.in.Records[""]})
		}
		return newObject(lazyObject(v.in.Records, nil))
	case "session":
		return newObject(map[string]any{"id": g.Session, "denied": denials(v.in.History.Denied), "used": v.in.History.Used})
	}
	return types.Timestamp{Time: v.in.Now.UTC()}
}

func denials(list []action.Denial) ref.Val {
	out := make([]any, len(list))
	for i, d := range list {
		out[i] = newObject(map[string]any{
			"service": d.Service, "tool": d.Tool, "resource": d.Resource, "code": string(d.Code), "door": d.Door, "time": d.Time.UTC(),
		})
	}
	return types.NewDynamicList(adapter{}, out)
}

// argValues returns the call's arguments; none, if they are damaged.
func (v *vars) argValues() values {
	if v.args == nil {
		v.args = fieldsOf(v.in.Call.Args)
	}
	return v.args
}

// fieldsOf returns an object's members, and none for anything else.
func fieldsOf(raw jsontext.Value) values {
	fields := values{}
	if raw.Kind() != '{' || members(raw, func(name string, value jsontext.Value) { fields[name] = value }) != nil {
		clear(fields)
	}
	return fields
}

// eachAttribute goes through the user's attributes, and a later one overrides.
// The policy's own follow those that came with the grant, and neither can
// override who the user is.
func (v *vars) eachAttribute(f func(name string, raw jsontext.Value)) {
	u := v.in.Chain[0].User
	if u.Attributes.Kind() == '{' {
		for name, raw := range fieldsOf(u.Attributes) {
			f(name, raw)
		}
	}
	for name, raw := range v.policy.Users[u.Name()] {
		f(name, raw)
	}
	for _, own := range [...][2]string{{"id", u.ID}, {"issuer", u.Issuer}} {
		raw, err := jsontext.AppendQuote(make([]byte, 0, len(own[1])+2), own[1])
		if err != nil {
			raw = nil // mending it could make two users one
		}
		f(own[0], raw)
	}
}

func (v *vars) attributes() values {
	if v.attrs == nil && len(v.in.Chain) > 0 {
		v.attrs = values{}
		v.eachAttribute(func(name string, raw jsontext.Value) { v.attrs[name] = raw })
	}
	return v.attrs
}

// userRoles returns the policy's roles that the user has, or, under a policy
// without roles, those that the attribute names. A role whose condition cannot
// be evaluated is not held.
func (v *vars) userRoles() []string {
	if v.roles != nil {
		return v.roles
	}
	given := []string{}
	if raw := v.attributes()["roles"]; raw != nil && json.Unmarshal(raw, &given) != nil {
		given, _ = textsOf(raw)
	}
	if v.givenRoles || v.policy.Roles == nil {
		return given
	}
	v.roles = []string{}
	inner := &vars{policy: v.policy, in: v.in, attrs: v.attrs, givenRoles: true}
	for name, role := range v.policy.Roles {
		held := slices.Contains(given, name)
		if role.When != nil {
			held, _ = role.When.holds(inner)
		}
		if held {
			v.roles = append(v.roles, name)
		}
	}
	slices.Sort(v.roles)
	return v.roles
}

// userScopes returns the most that the user may delegate.
func (v *vars) userScopes() grant.Patterns {
	if v.policy.Roles == nil {
		return grant.All()
	}
	var scopes grant.Patterns
	for _, name := range v.userRoles() {
		scopes = append(scopes, v.policy.Roles[name].Scopes...)
	}
	return scopes
}
