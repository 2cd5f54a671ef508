package policy

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"cel.dev/cel-go/cel"
	"cel.dev/cel-go/common"
	"cel.dev/cel-go/common/ast"
	"cel.dev/cel-go/common/operators"
	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"
	"cel.dev/cel-go/ext"
	"cel.dev/cel-go/parser"
)

// Limits on an expression.
const (
	maxExpr = 16 << 10
	maxCost = 1_000_000 // in CEL's units: about one for each operation
)

// An Expr is a CEL expression of the policy. Its types are checked once, by
// Parse; afterwards it is only parsed, when it is first evaluated.
type Expr struct {
	Name   string `json:"name"`
	Source string `json:"is"`
	// FromAgent says that text which the agent wrote can reach the value.
	FromAgent bool `json:"from_agent,omitzero"`
	// Sensitive says that the value may derive from a sensitive field.
	Sensitive bool `json:"sensitive,omitzero"`

	once    sync.Once
	program cel.Program
	err     error
}

var celEnv = sync.OnceValues(func() (*cel.Env, error) {
	return cel.NewEnv(cel.OptionalTypes(), ext.Strings(), withinFunction(), cel.CrossTypeNumericComparisons(true))
})

// parseCEL uses the Pratt parser, which unlike the default one has no tables to
// build when a process starts.
func parseCEL(source string) (*ast.AST, error) {
	p, err := parser.NewParser(parser.EnablePrattParser(true), parser.Macros(parser.AllMacros...),
		parser.EnableOptionalSyntax(true), parser.ExpressionSizeCodePointLimit(maxExpr))
	if err != nil {
		return nil, err
	}
	tree, errs := p.Parse(common.NewTextSource(source))
	if list := errs.GetErrors(); len(list) > 0 {
		line, _ := common.NewTextSource(source).Snippet(list[0].Location.Line())
		chars := []rune(line)
		rest := string(chars[max(0, min(list[0].Location.Column(), len(chars))):])
		return nil, fmt.Errorf("%s, at %s", strings.TrimPrefix(list[0].Message, "Syntax error: "), quote(clip(rest, 24)))
	}
	return tree, nil
}

func compile(source string) (cel.Program, error) {
	tree, err := parseCEL(source)
	if err != nil {
		return nil, err
	}
	env, err := celEnv()
	if err != nil {
		return nil, err
	}
	if onlyCompares(tree) { // counting its cost would double it
		return env.PlanProgram(tree, cel.EvalOptions(cel.OptOptimize))
	}
	return env.PlanProgram(tree, cel.CostLimit(maxCost), cel.EvalOptions(cel.OptOptimize))
}

// onlyCompares reports whether an expression is a few comparisons, which take no
// longer than reading their operands did.
func onlyCompares(tree *ast.AST) bool {
	all := ast.MatchDescendants(ast.NavigateAST(tree), ast.AllMatcher())
	return len(all) <= 32 && !slices.ContainsFunc(all, func(e ast.NavigableExpr) bool {
		return e.Kind() == ast.ComprehensionKind || e.Kind() == ast.CallKind && !slices.Contains([]string{
			operators.Equals, operators.NotEquals, operators.Less, operators.LessEquals, operators.Greater, operators.GreaterEquals,
			operators.LogicalAnd, operators.LogicalOr, operators.LogicalNot,
		}, e.AsCall().FunctionName())
	})
}

func (e *Expr) eval(v cel.Activation) (ref.Val, error) {
	if e.Source == "true" || e.Source == "false" {
		return types.Bool(e.Source == "true"), nil
	}
	e.once.Do(func() { e.program, e.err = compile(e.Source) })
	if e.err != nil {
		return nil, e.err
	}
	out, _, err := e.program.Eval(v)
	if err != nil && e.Sensitive {
		return nil, errors.New("the cause is withheld, since it may quote a sensitive field")
	}
	return out, err
}

// holds evaluates a condition.
func (e *Expr) holds(v cel.Activation) (bool, error) {
	out, err := e.eval(v)
	if err != nil {
		return false, err
	}
	b, ok := out.(types.Bool)
	if !ok {
		return false, fmt.Errorf("it gives a %s, not true or false", out.Type().TypeName())
	}
	return bool(b), nil
}

// value evaluates to a JSON value.
func (e *Expr) value(v *vars) (any, error) {
	out, err := e.eval(v)
	if err != nil {
		return nil, err
	}
	return fromCEL(out)
}
