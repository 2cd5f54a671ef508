package policy

import (
	"slices"
	"strconv"
	"strings"

	"cel.dev/cel-go/common/ast"
	"cel.dev/cel-go/common/operators"

	"github.com/procura/procura/internal/action"
)

// Values returns what a rule reads in an input, each value named as the rule
// writes it. One that the input lacks is left out of the facts and named in missing.
func (p *Policy) Values(rule *Expr, in *Input) (facts []action.Fact, missing []string) {
	tree, err := parseCEL(rule.Source)
	v := &vars{policy: p, tool: p.tool(in.Call), in: in}
	if err != nil || v.tool == nil {
		return nil, nil
	}
	var seen []string
	for _, path := range usesOf(tree).paths {
		name, read := strings.Join(path, "."), &Expr{Source: path[0]}
		if slices.Contains(seen, name) {
			continue
		}
		seen = append(seen, name)
		for _, field := range path[1:] {
			read.Source += "[" + strconv.Quote(field) + "]"
		}
		if value, err := read.value(v); err == nil {
			facts = append(facts, action.Fact{Name: name, Value: value})
		} else {
			missing = append(missing, name)
		}
	}
	return facts, missing
}

// TiedToUser reports whether the tool has an ownership rule: one that cannot hold
// unless user.id equals, or is among, something from a record or from the agent.
func (t *Tool) TiedToUser() bool {
	return slices.ContainsFunc(t.When, func(rule *Expr) bool {
		tree, err := parseCEL(rule.Source)
		return err == nil && t.ties(tree.Expr())
	})
}

func (t *Tool) ties(e ast.Expr) bool {
	if e.Kind() != ast.CallKind {
		return false
	}
	switch sides := e.AsCall().Args(); e.AsCall().FunctionName() {
	case operators.LogicalAnd:
		return slices.ContainsFunc(sides, t.ties)
	case operators.LogicalOr:
		return !slices.ContainsFunc(sides, func(side ast.Expr) bool { return !t.ties(side) })
	case operators.Equals, operators.In:
		a, b := pathOf(sides[0]), pathOf(sides[1])
		if slices.Equal(b, []string{"user", "id"}) {
			a, b = b, a
		}
		return slices.Equal(a, []string{"user", "id"}) && len(b) > 1 && (b[0] == "record" || b[0] == "args" && t.setting(b[1]) == nil)
	}
	return false
}

// pathOf returns [record owner] for record.owner. What is no variable has an empty name.
func pathOf(e ast.Expr) []string {
	if operand, field, _, ok := selection(e); ok {
		return append(pathOf(operand), field)
	}
	return []string{e.AsIdent()}
}
