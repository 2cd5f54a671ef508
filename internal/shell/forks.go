package shell

import (
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// function judges a definition by its body, wherever it may be called from.
func (c *classifier) function(decl *syntax.FuncDecl, s scope) scope {
	if decl.Name == nil || decl.Body == nil {
		c.find(asks, "uses shell syntax that is not understood")
		return s
	}
	name := decl.Name.Value
	calls, forks := callsOf(decl.Body)
	for _, callee := range calls {
		calls = union(calls, c.functions[callee])
	}
	if c.functions == nil {
		c.functions = map[string][]string{}
	}
	if c.functions[name] = calls; forks && slices.Contains(calls, name) {
		c.forkBomb()
	}
	c.find(confinable, "defines the function %s", name)
	return c.merge(s, c.either(c.stmt(decl.Body, s.reading(nil))))
}

func (c *classifier) forkBomb() { c.find(forbidden, "is a fork bomb") }

// callsOf returns what a statement calls by name, and whether it runs things side by side.
func callsOf(stmt *syntax.Stmt) (calls []string, forks bool) {
	syntax.Walk(stmt, func(node syntax.Node) bool {
		switch node := node.(type) {
		case *syntax.CallExpr:
			if len(node.Args) > 0 && len(calls) < maxVariants {
				calls = union(calls, []string{node.Args[0].Lit()})
			}
		case *syntax.Stmt:
			forks = forks || node.Background
		case *syntax.BinaryCmd:
			forks = forks || node.Op == syntax.Pipe || node.Op == syntax.PipeAll
		}
		return true
	})
	return calls, forks
}

// endless blocks a loop with no end that does nothing but start processes.
func (c *classifier) endless(body []*syntax.Stmt) {
	if len(body) > 0 && !slices.ContainsFunc(body, func(stmt *syntax.Stmt) bool { return !stmt.Background }) {
		c.forkBomb()
	}
}

// neverEnds reports whether a loop's condition is a constant that keeps it going.
func neverEnds(loop *syntax.WhileClause) bool {
	if len(loop.Cond) != 1 || loop.Cond[0].Negated {
		return false
	}
	call, ok := loop.Cond[0].Cmd.(*syntax.CallExpr)
	if !ok || len(call.Args) == 0 {
		return false
	}
	name := call.Args[0].Lit()
	return loop.Until && name == "false" || !loop.Until && oneOf(name, ": true")
}

// isForkBomb reports whether code in another language does nothing but fork in a
// loop. A server that forks for each client has other words in it.
func isForkBomb(code string) bool {
	forks, loops := false, strings.Contains(strings.ReplaceAll(code, " ", ""), "(;;)")
	for word := range identifiers(code) {
		if !names().bombWords.has(word) {
			return false
		}
		forks, loops = forks || strings.HasSuffix(word, "fork"), loops || oneOf(word, "while until loop redo iter")
	}
	return forks && loops
}
