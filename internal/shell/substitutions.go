package shell

import (
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// substitute returns what a $ expansion may give.
func (c *classifier) substitute(part syntax.WordPart, s scope) []string {
	if !c.enter() {
		return []string{unknown}
	}
	defer c.leave()
	switch part := part.(type) {
	case *syntax.ParamExp:
		return c.parameter(part, s)
	case *syntax.ArithmExp:
		c.keepsVariables(s, c.arithmetic(part.X, s))
		return []string{number}
	case *syntax.CmdSubst:
		if part.TempFile || part.ReplyVar {
			c.find(confinable, "runs a substitution that can change the shell's own variables")
		}
		if out := c.stmts(part.Stmts, s).out; out != nil {
			return mapped(out, func(v string) string { return strings.TrimRight(v, "\n") })
		}
	case *syntax.ExtGlob:
		if strings.ContainsAny(part.Pattern.Value, "$`<>") {
			c.find(asks, "hides a substitution in a pattern")
		}
		// Agents also run commands in zsh, where (e:CODE:) and (+CODE) after a pattern run code.
		if p := part.Pattern.Value; strings.ContainsAny(p, `'"\#`) || !strings.Contains(p, "|") && strings.ContainsAny(p, "e+") {
			c.find(confinable, "uses a pattern that zsh could take for code")
		}
	default:
		c.find(asks, "uses shell syntax that is not understood")
	}
	return []string{unknown}
}

// keepsVariables checks that an expansion, whose scope is not passed on, set nothing new.
func (c *classifier) keepsVariables(before, after scope) {
	for name, values := range after.vars {
		if old := before.vars[name]; !slices.Equal(old, values) && (len(old) == 0 || slices.ContainsFunc(old, isNotNumber)) {
			c.find(confinable, "sets %s inside an expansion", name)
		}
	}
}

func (c *classifier) parameter(p *syntax.ParamExp, s scope) []string {
	if p.Param == nil {
		c.find(asks, "uses shell syntax that is not understood")
		return []string{unknown}
	}
	name := p.Param.Value
	values := c.value(name, s)
	if !p.Length && (p.Exp == nil || p.Exp.Op != syntax.AlternateUnset && p.Exp.Op != syntax.AlternateUnsetOrNull) {
		c.reveal(name, s)
	}
	index, _ := p.Index.(*syntax.Word)
	switch {
	case name == "@" || index != nil && oneOf(index.Lit(), "@ *"):
		// Any one element, or all of them, with repeats.
		values = mapped(values, func(v string) string { return translate(v, opaque, spread) })
		values = union(values, []string{strings.Join(slices.Repeat(values, 2), gap)})
	case p.Index != nil:
		c.keepsVariables(s, c.arithmetic(p.Index, s))
	}
	if p.Slice != nil {
		c.keepsVariables(s, c.arithmetic(p.Slice.Length, c.arithmetic(p.Slice.Offset, s)))
		values = []string{unknown}
	}
	if p.Repl != nil {
		from, to := c.whole(p.Repl.Orig, s), c.whole(p.Repl.With, s)
		values = mapped(values, func(v string) string { return replaced(v, from, to, p.Repl.All) })
	}
	if p.Exp != nil {
		values = c.operate(name, values, p.Exp, s)
	}
	switch {
	case p.Excl:
		c.find(asks, "reads variables by a computed name, which could be secrets")
		return []string{unknown}
	case p.Length:
		return []string{number}
	}
	return values
}

// reveal judges a use of a variable's value from the environment.
func (c *classifier) reveal(name string, s scope) {
	values, set := s.vars[name]
	inherited := !set || slices.Contains(values, unknown) && len(values) > 1
	if inherited && name == strings.ToUpper(name) && SecretVariable(name) {
		c.find(asks, "reads the secret in $%s", name)
	}
}

// operate applies ${name OP word}.
func (c *classifier) operate(name string, values []string, e *syntax.Expansion, s scope) []string {
	words := c.whole(e.Word, s)
	switch e.Op {
	case syntax.DefaultUnset, syntax.DefaultUnsetOrNull:
		return union(values, words)
	case syntax.AlternateUnset, syntax.AlternateUnsetOrNull:
		return union(words, []string{""})
	case syntax.ErrorUnset, syntax.ErrorUnsetOrNull:
		return values
	case syntax.AssignUnset, syntax.AssignUnsetOrNull:
		c.assign(name, words, true, s)
		c.find(confinable, "sets %s inside an expansion", name)
		return union(values, words)
	case syntax.OtherParamOps:
		if words[0] == "P" {
			c.evaluates()
		}
	case syntax.RemSmallSuffix, syntax.RemLargeSuffix, syntax.RemSmallPrefix, syntax.RemLargePrefix:
		if e.Word == nil || e.Word.Lit() == words[0] || !strings.Contains(words[0], "*") { // a quoted * is no wildcard
			return mapped(values, func(v string) string { return trimmed(v, words, e.Op) })
		}
	}
	return []string{unknown}
}

// trimmed follows the simple uses of ${v%suffix} and ${v#prefix}.
func trimmed(v string, patterns []string, op syntax.ParExpOperator) string {
	if len(patterns) != 1 || hasHole(v) || isMarked(patterns[0]) {
		return unknown
	}
	slash, dot := strings.LastIndex(v, "/"), strings.LastIndex(v, ".")
	switch form := op.String() + patterns[0]; {
	case form == "##*/" && !strings.ContainsAny(v, deep+deepVisible): // a walk also finds hidden names, which the base alone would not match
		return v[slash+1:]
	case form == "%/*" && slash >= 0:
		return v[:slash]
	case form == "%.*" && dot >= 0 && !isMarked(v[dot:]):
		return v[:dot]
	case strings.ContainsAny(patterns[0], "*?["):
		return unknown
	}
	cut := strings.CutPrefix
	if op == syntax.RemSmallSuffix || op == syntax.RemLargeSuffix {
		cut = strings.CutSuffix
	}
	if rest, ok := cut(v, patterns[0]); ok || !isWild(v) {
		return rest
	}
	return unknown
}

// replaced follows ${v/from/to} and ${v//from/to}, where all three are plain text.
func replaced(v string, from, to []string, all bool) string {
	if len(from) != 1 || len(to) != 1 || from[0] == "" || isMarked(v+from[0]+to[0]) || strings.ContainsAny(from[0]+to[0], `*?[(#%&~\`) || strings.Contains(v, gap) {
		return unknown
	}
	if all {
		return strings.ReplaceAll(v, from[0], to[0])
	}
	return strings.Replace(v, from[0], to[0], 1)
}

// evaluates notes a place where bash treats text as code: a value such as
// a[$(command)] runs the command when it is used as a number or a name.
func (c *classifier) evaluates() {
	c.find(confinable, "evaluates text that is known only when it runs")
}

func isNotNumber(v string) bool { return strings.Trim(v, "0123456789+-*/%(). \n"+number) != "" }

func (c *classifier) arithmetic(x syntax.ArithmExpr, s scope) scope {
	if x == nil || !c.enter() {
		return s
	}
	defer c.leave()
	var target syntax.ArithmExpr
	switch x := x.(type) {
	case *syntax.Word:
		values := c.whole(x, s)
		if name := x.Lit(); isName(name) && (name[0] < '0' || name[0] > '9') {
			c.reveal(name, s)
			values = c.value(name, s)
		} else if name != "" && !isMarked(name) {
			break // a number in some base
		}
		if slices.ContainsFunc(values, isNotNumber) {
			c.evaluates()
		}
	case *syntax.ParenArithm:
		s = c.arithmetic(x.X, s)
	case *syntax.UnaryArithm:
		if s = c.arithmetic(x.X, s); x.Op == syntax.Inc || x.Op == syntax.Dec {
			target = x.X
		}
	case *syntax.BinaryArithm:
		if op := x.Op.String(); strings.HasSuffix(op, "=") && !oneOf(op, "== != <= >=") {
			target = x.X
		}
		if word, ok := x.X.(*syntax.Word); !ok || x.Op != syntax.Assgn || word.Lit() == "" {
			s = c.arithmetic(x.X, s)
		}
		s = c.arithmetic(x.Y, s)
	}
	if word, ok := target.(*syntax.Word); ok {
		s = c.assign(word.Lit(), union(s.vars[word.Lit()], []string{number}), false, s) // the branch may not be taken
	}
	return s
}
