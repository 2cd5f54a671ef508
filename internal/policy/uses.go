package policy

import (
	"slices"
	"strings"

	"cel.dev/cel-go/common/ast"
	"cel.dev/cel-go/common/operators"
	"cel.dev/cel-go/common/types"
)

// uses is what an expression reads, as far as its text tells.
type uses struct {
	// paths holds the longest fixed path under each mention of a variable.
	paths [][]string
	// tested names the arguments whose presence is tested.
	tested []string
	// fields names every field that is selected, of whatever value, and computed
	// says that some field's name is not in the text.
	fields   []string
	computed bool
	// shadowed is a variable that a loop hides.
	shadowed string
}

func usesOf(tree *ast.AST) uses {
	var u uses
	for _, e := range ast.MatchDescendants(ast.NavigateAST(tree), ast.AllMatcher()) {
		if _, field, _, ok := selection(e); ok {
			u.fields = append(u.fields, field)
		} else if isIndex(e) && e.AsCall().Args()[1].Kind() != ast.LiteralKind {
			u.computed = true
		}
		if e.Kind() == ast.ComprehensionKind && slices.Contains(variableNames[:], e.AsComprehension().IterVar()) {
			u.shadowed = e.AsComprehension().IterVar()
		}
		if name := strings.TrimPrefix(e.AsIdent(), "."); e.Kind() == ast.IdentKind && slices.Contains(variableNames[:], name) {
			u.follow(e, name)
		}
	}
	return u
}

// follow climbs from a variable through the fields that are selected from it.
func (u *uses) follow(e ast.NavigableExpr, variable string) {
	path := []string{variable}
	for parent, ok := e.Parent(); ok; parent, ok = e.Parent() {
		operand, field, test, selects := selection(parent)
		if !selects || operand.ID() != e.ID() {
			break
		}
		if test && variable == "args" && len(path) == 1 {
			u.tested = append(u.tested, field)
		}
		path, e = append(path, field), parent
	}
	u.paths = append(u.paths, path)
}

// selection takes apart x.f and x["f"], and the forms that test for f:
// has(x.f), x.?f, x[?"f"].
func selection(e ast.Expr) (operand ast.Expr, field string, test, ok bool) {
	if e.Kind() == ast.SelectKind {
		s := e.AsSelect()
		return s.Operand(), s.FieldName(), s.IsTestOnly(), true
	}
	if !isIndex(e) {
		return nil, "", false, false
	}
	call := e.AsCall()
	name, ok := call.Args()[1].AsLiteral().(types.String)
	return call.Args()[0], string(name), call.FunctionName() != operators.Index, ok
}

func isIndex(e ast.Expr) bool {
	return e.Kind() == ast.CallKind &&
		slices.Contains([]string{operators.Index, operators.OptIndex, operators.OptSelect}, e.AsCall().FunctionName())
}

// touches reports whether the expression may select one of the fields.
func (u uses) touches(paths []string) bool {
	return slices.ContainsFunc(paths, func(path string) bool {
		return u.computed || slices.ContainsFunc(u.fields, func(f string) bool { return lastName(f) == lastName(path) })
	})
}

// fromAgent reports whether text that an agent wrote can become part of the
// value. Text that only picks among a record's values cannot.
func fromAgent(e ast.Expr) bool {
	var sources []ast.Expr
	switch e.Kind() {
	case ast.IdentKind:
		// A parent agent chooses its sub-agent's name and purpose.
		return slices.Contains([]string{"args", "agent", "grant", "session"}, strings.TrimPrefix(e.AsIdent(), "."))
	case ast.SelectKind:
		sources = append(sources, e.AsSelect().Operand())
	case ast.ListKind:
		sources = e.AsList().Elements()
	case ast.MapKind:
		for _, entry := range e.AsMap().Entries() {
			sources = append(sources, entry.AsMapEntry().Key(), entry.AsMapEntry().Value())
		}
	case ast.ComprehensionKind:
		c := e.AsComprehension()
		sources = append(sources, c.IterRange(), c.LoopStep())
	case ast.CallKind:
		call := e.AsCall()
		switch sources = call.Args(); {
		case isIndex(e):
			sources = sources[:1]
		case call.FunctionName() == operators.Conditional:
			sources = sources[1:]
		case call.IsMemberFunction():
			sources = append([]ast.Expr{call.Target()}, sources...)
		}
	}
	return slices.ContainsFunc(sources, fromAgent)
}
