package policy

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"cel.dev/cel-go/cel"
	"go.yaml.in/yaml/v3"
)

// A checker judges the expressions of one role, or of one tool, at Parse.
type checker struct {
	*reader
	tool *Tool // nil for a role
	// early is set for `set`, which is evaluated before lookups and history.
	early bool
	env   *cel.Env

	reads  [][]string
	tested []string // the arguments whose presence is tested
}

// want is the type that an expression must give.
type want string

const (
	wantAny    want = ""
	wantBool   want = "bool"
	wantString want = "string"
)

// fixedFields returns the fields that the gate gives a variable.
func fixedFields(variable string) map[string]*cel.Type {
	text, texts := cel.StringType, cel.ListType(cel.StringType)
	switch variable {
	case "user":
		return map[string]*cel.Type{"id": text, "issuer": text, "roles": texts}
	case "agent":
		return map[string]*cel.Type{"id": text, "instance": text, "chain": texts, "depth": cel.IntType}
	case "grant":
		return map[string]*cel.Type{
			"id": text, "purpose": text, "host": text, "services": texts, "scopes": texts, "resources": texts,
			"created_at": cel.TimestampType, "expires_at": cel.TimestampType,
		}
	case "session":
		return map[string]*cel.Type{"id": text, "used": texts, "denied": cel.ListType(cel.MapType(text, cel.DynType))}
	}
	return nil
}

// declare builds the checker's environment. A field with a known type is
// declared under its dotted name, which CEL prefers to a lookup in the map.
func (c *checker) declare() (*cel.Env, error) {
	base, err := celEnv()
	if err != nil {
		return nil, err
	}
	options := []cel.EnvOption{cel.Variable("now", cel.TimestampType), cel.Variable("record", cel.DynType)}
	for _, name := range []string{"user", "agent", "grant", "session", "args"} {
		options = append(options, cel.Variable(name, cel.MapType(cel.StringType, cel.DynType)))
		for field, typ := range fixedFields(name) {
			options = append(options, cel.Variable(name+"."+field, typ))
		}
	}
	if c.tool != nil {
		options = declareArgs(options, "args.", c.tool.ruleArgs())
	}
	return base.Extend(options...)
}

func declareArgs(options []cel.EnvOption, prefix string, args []Arg) []cel.EnvOption {
	for _, a := range args {
		typ := map[Type]*cel.Type{
			String: cel.StringType, Int: cel.IntType, Number: cel.DoubleType, Bool: cel.BoolType,
			Object: cel.MapType(cel.StringType, cel.DynType), Any: cel.DynType,
		}[a.Type]
		switch {
		case typ == nil || strings.Contains(a.Name, "."):
			continue
		case a.Type == Any && a.In == InQuery:
			typ = cel.MapType(cel.StringType, cel.StringType)
		case a.List:
			typ = cel.ListType(typ)
		default:
			options = declareArgs(options, prefix+a.Name+".", a.Fields)
		}
		options = append(options, cel.Variable(prefix+a.Name, typ))
	}
	return options
}

// conditions reads `when`: one rule, a list, or rules with names.
func (c *checker) conditions(n *yaml.Node) []*Expr {
	var rules []*Expr
	switch n.Kind {
	case yaml.MappingNode:
		rules = c.named(n, wantBool)
	case yaml.SequenceNode:
		for i, item := range items(n) {
			rules = append(rules, c.expr(item, fmt.Sprintf("when_%d", i+1), wantBool))
		}
	default:
		rules = append(rules, c.expr(n, "when", wantBool))
	}
	return rules
}

func (c *checker) named(n *yaml.Node, w want) []*Expr {
	var list []*Expr
	for _, p := range c.pairs(n) {
		list = append(list, c.expr(p.value, p.name, w))
	}
	return list
}

func (c *checker) expr(n *yaml.Node, name string, w want) *Expr {
	before := len(c.faults)
	e := &Expr{Name: name, Source: c.text(n)}
	if n.ShortTag() == "!!bool" {
		e.Source = strings.ToLower(e.Source)
	}
	if len(c.faults) == before && (w == wantString || e.Source != "true" && e.Source != "false") {
		if err := c.check(e, w); err != nil {
			c.fail(n, "%s: %v", name, err)
		}
	}
	return e
}

func (c *checker) check(e *Expr, w want) error {
	tree, err := parseCEL(e.Source)
	if err != nil {
		return fmt.Errorf("not a valid expression: %w", err)
	}
	u := usesOf(tree)
	if u.shadowed != "" {
		return fmt.Errorf("%s is a variable of the policy; give the loop's variable another name", u.shadowed)
	}
	for _, path := range u.paths {
		if err := c.checkPath(path); err != nil {
			return err
		}
	}
	if err := c.checkTypes(e.Source, w); err != nil {
		return err
	}
	if _, err := compile(e.Source); err != nil {
		return err
	}
	c.reads, c.tested = append(c.reads, u.paths...), append(c.tested, u.tested...)
	e.FromAgent = w == wantAny && fromAgent(tree.Expr())
	e.Sensitive = c.tool != nil && u.touches(c.tool.Sensitive)
	return nil
}

func (c *checker) checkTypes(source string, w want) (err error) {
	if c.env == nil {
		if c.env, err = c.declare(); err != nil {
			return err
		}
	}
	checked, issues := c.env.Compile(source)
	if issues.Err() != nil {
		return explain(issues.Errors()[0].Message, w)
	}
	if got := checked.OutputType().String(); w != wantAny && got != string(w) && got != "dyn" {
		return fmt.Errorf("this must give a %s, but gives %s", w, got)
	}
	return nil
}

// explain adds the likely fix to a message of CEL's.
func explain(message string, w want) error {
	rest, undeclared := strings.CutPrefix(message, "undeclared reference to '")
	name, _, _ := strings.Cut(rest, "'")
	variable, _, _ := strings.Cut(name, ".")
	switch {
	case undeclared && (w == wantBool || variable != name) && nearest(variable, variableNames[:], 2) != "":
		return fmt.Errorf("unknown name %s%s", quote(variable), Suggest(variable, variableNames[:]))
	case undeclared && w == wantBool:
		return fmt.Errorf("unknown name %s; a condition is true, false, or an expression over %s, with text in quotes", quote(name), strings.Join(variableNames[:], ", "))
	case undeclared:
		return fmt.Errorf("unknown name %s; fixed text takes two pairs of quotes, as in \"'%s'\"", quote(name), name)
	case strings.Contains(message, "no matching overload"):
		return fmt.Errorf("the types do not fit: %s; an argument is a string unless it is given a type, as in {amount: int}", message)
	}
	return errors.New(message)
}

// checkPath refuses a path that names something undeclared.
func (c *checker) checkPath(path []string) error {
	variable, fields := path[0], path[1:]
	switch {
	case c.tool == nil && variable != "user" && variable != "now":
		return fmt.Errorf("a role can read only user and now, not %s", variable)
	case c.early && (variable == "record" || variable == "session" && !slices.Equal(fields, []string{"id"})):
		return fmt.Errorf("`set` is evaluated before %s is known", strings.Join(path, "."))
	case variable == "record":
		return c.checkRecord(fields)
	case len(fields) == 0 || variable == "user" || variable == "now":
		return nil
	case variable == "args" && c.tool.setting(fields[0]) != nil:
		if c.early {
			return fmt.Errorf("one value of `set` cannot read another, such as %s", fields[0])
		}
		return nil
	case variable == "args" && c.tool.Offer != nil && c.tool.Offer.Open:
		return nil
	case variable == "args":
		return checkArgPath("args", c.tool.ruleArgs(), fields)
	}
	if known := fixedFields(variable); known[fields[0]] == nil {
		return fmt.Errorf("%s has no field %s%s", variable, quote(fields[0]), Suggest(fields[0], slices.Sorted(maps.Keys(known))))
	}
	return nil
}

func checkArgPath(outer string, declared []Arg, fields []string) error {
	a := findArg(declared, fields[0])
	if a == nil {
		return fmt.Errorf("%s.%s is not declared in the tool's path, query or body%s", outer, fields[0], Suggest(fields[0], namesOf(declared)))
	}
	if a.Fields == nil || len(fields) == 1 {
		return nil
	}
	return checkArgPath(outer+"."+a.Name, a.Fields, fields[1:])
}

func (c *checker) checkRecord(fields []string) error {
	var names []string
	for _, l := range c.tool.Lookups {
		names = append(names, l.Name)
	}
	switch {
	case len(names) == 0:
		return errors.New("`record` is filled by a lookup, and this tool has none; add one, such as `lookup: GET /items/{id}`")
	case names[0] != "" && len(fields) > 0 && !slices.Contains(names, fields[0]):
		return fmt.Errorf("this tool has no lookup %s%s", quote(fields[0]), Suggest(fields[0], names))
	}
	return nil
}

// requireRead makes an argument required if an expression reads it and none
// tests for it. Reading a missing argument refuses in any case; this way the
// agent is told what to correct.
func (c *checker) requireRead() {
	for _, path := range c.reads {
		if len(path) < 2 || path[0] != "args" || slices.Contains(c.tested, path[1]) {
			continue
		}
		if a := findArg(c.tool.Args, path[1]); a != nil && !a.optional && a.Type != Any {
			a.Required = true
		}
	}
}
