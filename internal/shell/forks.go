package shell

import "mvdan.cc/sh/v3/syntax"

// function judges a definition by its body, wherever it may be called from.
func (c *classifier) function(decl *syntax.FuncDecl, s scope) scope {
	if decl.Name == nil || decl.Body == nil {
		c.find(asks, "uses shell syntax that is not understood")
		return s
	}
	name, calls, forks := decl.Name.Value, false, false
	syntax.Walk(decl.Body, func(node syntax.Node) bool {
		switch node := node.(type) {
		case *syntax.CallExpr:
			calls = calls || len(node.Args) > 0 && node.Args[0].Lit() == name
		case *syntax.Stmt:
			forks = forks || node.Background
		case *syntax.BinaryCmd:
			forks = forks || node.Op == syntax.Pipe
		}
		return true
	})
	if calls && forks {
		c.find(forbidden, "is a fork bomb")
	}
	c.find(confinable, "defines the function %s", name)
	return c.merge(s, c.either(c.stmt(decl.Body, s.reading(nil))))
}
