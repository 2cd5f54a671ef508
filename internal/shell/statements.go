package shell

import (
	"errors"
	"io"
	"maps"
	"runtime"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// A result is what is known after a statement.
type result struct {
	ok, failed scope    // after it succeeds, and after it fails
	out        []string // what a line of its output may be; nil if unknown
}

func unchanged(s scope) result { return result{ok: s, failed: s} }

func (c *classifier) either(r result) scope { return c.merge(r.ok, r.failed) }

// shallowReader stops the parser, whose own limit is 10,000 levels,
// once its stack is far deeper than any command that will be analysed.
type shallowReader struct{ io.Reader }

func (r shallowReader) Read(p []byte) (int, error) {
	var frame [1]uintptr
	if runtime.Callers(64*maxDepth, frame[:]) > 0 {
		return 0, errors.New("it is nested too deeply")
	}
	return r.Reader.Read(p)
}

// script judges a command as it was given, where no marker belongs.
func (c *classifier) script(text string, s scope) {
	if isMarked(text) {
		c.find(asks, "holds control characters")
	}
	c.statements(unmarked(text), s)
}

// statements judges shell text. Those before a syntax error count too, since bash runs them.
func (c *classifier) statements(text string, s scope) scope {
	if c.bytes += len(text); len(text) > MaxCommand || c.bytes > maxBytes {
		c.find(asks, "is too long to check; put it in a file and run that")
		return s
	}
	if strings.ContainsAny(text, "\x00\r") {
		// The parser and bash disagree about these, so part of the command may be hidden.
		c.find(asks, "holds control characters")
	}
	var source io.Reader = strings.NewReader(text)
	if len(text) > 1<<10 { // a shorter one cannot go deep, and walking the stack takes longer than parsing it
		source = shallowReader{source}
	}
	for stmt, err := range syntax.NewParser().StmtsSeq(source) {
		if err != nil {
			c.find(asks, "does not parse as bash: %s", err.Error())
			break
		}
		s = c.either(c.stmt(stmt, s))
	}
	return s
}

func (c *classifier) stmts(list []*syntax.Stmt, s scope) result {
	r := unchanged(s)
	for i, stmt := range list {
		if r = c.stmt(stmt, c.either(r)); i > 0 {
			r.out = nil
		}
	}
	return r
}

func (c *classifier) stmt(stmt *syntax.Stmt, s scope) result {
	if !c.enter() {
		return unchanged(s)
	}
	defer c.leave()
	inner, mixed := s, false
	for _, redirect := range stmt.Redirs {
		inner = c.redirect(redirect, inner)
		mixed = mixed || redirect.Op == syntax.DplOut
	}
	r := c.command(stmt.Cmd, inner)
	if len(stmt.Redirs) > 0 { // if one fails, the command does not run
		r.failed = c.merge(r.failed, s)
	}
	r.ok.stdin, r.failed.stdin = s.stdin, s.stdin
	switch {
	case stmt.Background:
		r = unchanged(s)
	case stmt.Negated:
		r.ok, r.failed = r.failed, r.ok
	}
	if mixed {
		r.out = nil
	}
	return r
}

func (c *classifier) redirect(r *syntax.Redirect, s scope) scope {
	if r.N != nil && strings.HasPrefix(r.N.Value, "{") {
		c.find(confinable, "keeps a file open in %s", r.N.Value)
	}
	copies := (r.Op == syntax.DplIn || r.Op == syntax.DplOut) && !oneOf(r.Word.Lit(), "1 2 -")
	c.crossed = c.crossed || copies || r.Op == syntax.RdrIn && r.N != nil
	var stdin []string
	switch r.Op {
	case syntax.Hdoc, syntax.DashHdoc:
		stdin = c.hereDocument(r, s)
	case syntax.WordHdoc:
		stdin = c.whole(r.Word, s)
	case syntax.DplIn:
		c.whole(r.Word, s)
	case syntax.RdrIn:
		for _, name := range slices.Concat(c.fields(r.Word, s)...) {
			c.read(name, s)
		}
	default:
		for _, name := range slices.Concat(c.fields(r.Word, s)...) {
			if r.Op != syntax.DplOut || strings.Trim(name, "0123456789") != "" && name != "-" {
				c.write(name, s)
			}
		}
		if r.Op != syntax.RdrInOut {
			return s
		}
	}
	if r.N != nil && r.N.Value != "0" {
		stdin = nil
	}
	return s.reading(stdin)
}

func (c *classifier) command(cmd syntax.Command, s scope) result {
	switch cmd := cmd.(type) {
	case nil:
	case *syntax.CallExpr:
		return c.call(cmd, s)
	case *syntax.BinaryCmd:
		return c.binary(cmd, s)
	case *syntax.Block:
		return c.stmts(cmd.Stmts, s)
	case *syntax.Subshell:
		return result{s, s, c.stmts(cmd.Stmts, s).out}
	case *syntax.IfClause:
		s = c.ifClause(cmd, s)
	case *syntax.WhileClause:
		if neverEnds(cmd) {
			c.endless(cmd.Do)
		}
		s = c.loop(s, func(s scope) scope {
			cond := c.stmts(cmd.Cond, s)
			if s = cond.ok; cmd.Until {
				s = cond.failed
			}
			return c.merge(c.either(cond), c.either(c.stmts(cmd.Do, s)))
		})
	case *syntax.ForClause:
		s = c.forClause(cmd, s)
	case *syntax.CaseClause:
		c.whole(cmd.Word, s)
		for _, item := range cmd.Items {
			for _, pattern := range item.Patterns {
				c.whole(pattern, s)
			}
			s = c.merge(s, c.either(c.stmts(item.Stmts, s)))
		}
	case *syntax.DeclClause:
		s = c.declare(cmd, s)
	case *syntax.TestClause:
		c.test(cmd.X, s)
	case *syntax.ArithmCmd:
		s = c.arithmetic(cmd.X, s)
	case *syntax.LetClause:
		for _, x := range cmd.Exprs {
			s = c.arithmetic(x, s)
		}
	case *syntax.TimeClause:
		if cmd.Stmt != nil {
			s = c.either(c.stmt(cmd.Stmt, s))
		}
	case *syntax.CoprocClause:
		c.find(confinable, "starts a coprocess")
		c.stmt(cmd.Stmt, s)
	case *syntax.FuncDecl:
		s = c.function(cmd, s)
	default:
		c.find(asks, "uses shell syntax that is not understood")
	}
	return unchanged(s)
}

// binary judges a chain of &&, || and pipes. It loops rather than recurses, so
// that a long chain does not count as deep nesting.
func (c *classifier) binary(cmd *syntax.BinaryCmd, s scope) result {
	chain := []*syntax.BinaryCmd{cmd}
	for {
		left, ok := cmd.X.Cmd.(*syntax.BinaryCmd)
		if !ok || cmd.X.Negated || len(cmd.X.Redirs) > 0 {
			break
		}
		chain, cmd = append(chain, left), left
	}
	r := c.stmt(cmd.X, s)
	for _, link := range slices.Backward(chain) {
		switch link.Op {
		case syntax.AndStmt:
			next := c.stmt(link.Y, r.ok)
			r = result{ok: next.ok, failed: c.merge(r.failed, next.failed)}
		case syntax.OrStmt:
			next := c.stmt(link.Y, r.failed)
			if exits(link.Y) {
				next = unchanged(r.ok)
			}
			r = result{ok: c.merge(r.ok, next.ok), failed: next.failed}
		default:
			if link.Op == syntax.PipeAll {
				r.out = nil
			}
			// bash runs the last part of a pipeline in a subshell, and zsh does not.
			next := c.stmt(link.Y, s.reading(r.out))
			after := c.merge(s, c.either(next))
			r = result{after, after, next.out}
		}
	}
	return r
}

// exits reports whether a statement certainly ends the shell.
func exits(stmt *syntax.Stmt) bool {
	call, ok := stmt.Cmd.(*syntax.CallExpr)
	if !ok || len(call.Args) == 0 || call.Args[0].Lit() != "exit" || len(stmt.Redirs) > 0 {
		return false
	}
	return len(call.Args) == 1 || len(call.Args) == 2 && oneOf(call.Args[1].Lit(), "0 1 2")
}

func (c *classifier) ifClause(clause *syntax.IfClause, s scope) scope {
	var ends []scope
	for ; clause != nil; clause = clause.Else {
		cond := c.stmts(clause.Cond, s)
		ends = append(ends, c.either(c.stmts(clause.Then, cond.ok)))
		if s = cond.failed; len(clause.Cond) == 0 { // the else branch: one of them must have run
			s = ends[0]
		}
	}
	for _, end := range ends {
		s = c.merge(s, end)
	}
	return s
}

// loop judges a body until another pass could show nothing new.
func (c *classifier) loop(s scope, body func(scope) scope) scope {
	outer := len(c.jumps)
	for pass := 0; c.enter(); pass++ {
		before, after := s, c.merge(s, body(s))
		for _, jump := range c.jumps[outer:] { // an outer loop sees them too, for "break 2"
			after = c.merge(after, jump.reading(s.stdin))
		}
		c.leave()
		wide, changed := widen(s, after)
		if s = after; !changed && pass > 0 || maps.EqualFunc(before.vars, s.vars, slices.Equal) && slices.Equal(before.dirs, s.dirs) {
			break
		}
		if pass > 0 {
			s = wide
		}
	}
	return s
}

func (c *classifier) forClause(clause *syntax.ForClause, s scope) scope {
	switch loop := clause.Loop.(type) {
	case *syntax.CStyleLoop:
		if s = c.arithmetic(loop.Init, s); loop.Cond == nil {
			c.endless(clause.Do)
		}
		return c.loop(s, func(s scope) scope {
			return c.arithmetic(loop.Post, c.either(c.stmts(clause.Do, c.arithmetic(loop.Cond, s))))
		})
	case *syntax.WordIter:
		var values []string
		for _, item := range loop.Items {
			if values = union(values, slices.Concat(c.fields(item, s)...)); len(values) > maxVariants {
				c.tooComplex()
				return s
			}
		}
		if len(values) == 0 || clause.Select {
			values = append(values, unknown)
		}
		values = mapped(values, func(v string) string { return translate(v, spread, unknown) })
		return c.loop(s, func(s scope) scope {
			return c.either(c.stmts(clause.Do, c.assign(loop.Name.Value, values, false, s)))
		})
	}
	return s
}

func (c *classifier) test(x syntax.TestExpr, s scope) {
	if !c.enter() {
		return
	}
	defer c.leave()
	switch x := x.(type) {
	case *syntax.Word:
		c.whole(x, s)
	case *syntax.ParenTest:
		c.test(x.X, s)
	case *syntax.UnaryTest:
		if word, ok := x.X.(*syntax.Word); ok && x.Op == syntax.TsVarSet && !isName(word.Lit()) {
			c.evaluates()
		}
		c.test(x.X, s)
	case *syntax.BinaryTest:
		for _, side := range []syntax.TestExpr{x.X, x.Y} {
			if word, ok := side.(*syntax.Word); ok && oneOf(x.Op.String(), "-eq -ne -lt -le -gt -ge") {
				c.arithmetic(word, s)
			} else {
				c.test(side, s)
			}
		}
	}
}
