package shell

import (
	"slices"
	"strconv"
	"strings"

	"mvdan.cc/sh/v3/expand"
	"mvdan.cc/sh/v3/syntax"
)

// While a word is being expanded, gap marks where it splits into fields, and
// quoted keeps a field that is empty from being dropped.
const (
	gap    = "\x00"
	quoted = "\x12"
)

// fields expands a word as an argument. It returns each list of fields that the
// word may become.
func (c *classifier) fields(word *syntax.Word, s scope) [][]string {
	texts := []string{""}
	for _, w := range c.braces(word) {
		texts = c.product(texts, c.parts(w.Parts, true, s), gap)
	}
	variants := make([][]string, len(texts))
	for i, text := range texts {
		for field := range strings.SplitSeq(text, gap) {
			if field != "" {
				variants[i] = append(variants[i], strings.ReplaceAll(field, quoted, ""))
			}
		}
	}
	return variants
}

// whole expands a word where the shell neither splits nor globs.
func (c *classifier) whole(word *syntax.Word, s scope) []string {
	if word == nil {
		return []string{""}
	}
	return mapped(c.parts(word.Parts, false, s), func(v string) string { return translate(v, quoted+gap, "") })
}

func (c *classifier) hereDocument(r *syntax.Redirect, s scope) []string {
	if r.Hdoc == nil {
		return []string{""}
	}
	if delimiter := r.Word.Lit(); delimiter == "" || strings.Contains(delimiter, `\`) {
		return []string{r.Hdoc.Lit()} // a quoted delimiter: nothing is expanded
	}
	return c.whole(&syntax.Word{Parts: []syntax.WordPart{&syntax.DblQuoted{Parts: r.Hdoc.Parts}}}, s)
}

func (c *classifier) braces(word *syntax.Word) []*syntax.Word {
	opening := 0
	for _, part := range word.Parts {
		if lit, ok := part.(*syntax.Lit); ok {
			opening += strings.Count(lit.Value, "{")
		}
	}
	split := *word // SplitBraces changes its argument, and a loop comes here again
	if opening > maxDepth {
		c.tooComplex()
	}
	if opening == 0 || opening > maxDepth || !syntax.SplitBraces(&split) {
		return []*syntax.Word{word}
	}
	for i, part := range split.Parts {
		if brace, ok := part.(*syntax.BraceExp); ok && brace.Sequence {
			from, err := strconv.ParseUint(brace.Elems[0].Lit(), 10, 32)
			to, _ := strconv.ParseUint(brace.Elems[1].Lit(), 10, 32)
			if err == nil && to > from+8 { // two numbers stand for a long range
				split.Parts[i] = &syntax.BraceExp{Elems: []*syntax.Word{brace.Elems[0], {Parts: []syntax.WordPart{&syntax.Lit{Value: number}}}}}
			}
		}
	}
	var words []*syntax.Word
	for w, err := range expand.BracesSeq(nil, &split) {
		if err != nil || len(words) == maxVariants {
			c.tooComplex()
			break
		}
		words = append(words, w)
	}
	return words
}

// product joins each of a to each of b.
func (c *classifier) product(a, b []string, between string) []string {
	out := make([]string, 0, len(a))
	for _, x := range a {
		for _, y := range b {
			if c.bytes += len(x) + len(y); len(out) == maxVariants || c.bytes > maxBytes {
				c.tooComplex()
				return []string{unknown}
			}
			out = append(out, x+between+y)
		}
	}
	return out
}

func (c *classifier) parts(parts []syntax.WordPart, split bool, s scope) []string {
	texts := []string{""}
	for i, part := range parts {
		var values []string
		switch part := part.(type) {
		case *syntax.Lit:
			values = []string{unescape(part.Value, split)}
			if i == 0 && strings.HasPrefix(part.Value, "~") {
				values = c.tilde(values[0], s)
			}
		case *syntax.SglQuoted:
			values = []string{quoted + singleQuoted(part)}
		case *syntax.DblQuoted:
			values = c.doubleQuoted(part, s)
		case *syntax.ProcSubst:
			c.stmts(part.Stmts, s.reading(nil))
			values = []string{"/dev/fd/63"}
		default:
			if values = c.substitute(part, s); split {
				values = mapped(values, func(v string) string { return splitValue(v, s) })
			}
		}
		texts = c.product(texts, values, "")
	}
	return texts
}

func (c *classifier) doubleQuoted(part *syntax.DblQuoted, s scope) []string {
	texts := []string{quoted}
	for _, inner := range part.Parts {
		if lit, ok := inner.(*syntax.Lit); ok {
			texts = c.product(texts, []string{unescapeQuoted(lit.Value)}, "")
		} else {
			texts = c.product(texts, c.substitute(inner, s), "")
		}
	}
	return texts
}

// splitValue applies field splitting and globbing to an unquoted expansion.
func splitValue(v string, s scope) string {
	if _, changed := s.vars["IFS"]; changed && v != number {
		return spread
	}
	return globbed(translate(v, opaque+" \t\n", spread, spread, token+gap+spread, gap))
}

func (c *classifier) tilde(text string, s scope) []string {
	user, _, _ := strings.Cut(text[1:], "/")
	homes := []string{unknown}
	switch {
	case user == "":
		homes = c.value("HOME", s)
	case user == "+":
		homes = s.dirs
	case strings.HasSuffix(c.env.Home, "/"+user):
		homes = []string{c.env.Home}
	case user == "root":
		homes = []string{"/root"}
	case isName(user):
		homes = []string{"/home/" + user}
	}
	return c.product(homes, []string{text[1+len(user):]}, "")
}

// unescape removes the backslashes of unquoted text, and marks its wildcards if asked.
func unescape(text string, glob bool) string {
	var b strings.Builder
	for {
		plain, rest, _ := strings.Cut(text, `\`)
		if glob && plain != "[" {
			plain = globbed(plain)
		}
		b.WriteString(plain)
		if rest == "" {
			return b.String()
		}
		b.WriteByte(rest[0])
		text = rest[1:]
	}
}

func unescapeQuoted(text string) string {
	var b strings.Builder
	for i := 0; i < len(text); i++ {
		if text[i] == '\\' && i+1 < len(text) && strings.IndexByte("$`\"\\", text[i+1]) >= 0 {
			i++
		}
		b.WriteByte(text[i])
	}
	return b.String()
}

func singleQuoted(part *syntax.SglQuoted) string {
	if !part.Dollar {
		return part.Value
	}
	text, err := expand.Literal(&expand.Config{}, &syntax.Word{Parts: []syntax.WordPart{part}})
	if err != nil || strings.Contains(part.Value, `\c`) {
		return unknown
	}
	return translate(text, markers+gap+quoted, unknown)
}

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
		if len(values) > 1 || isOpaque(values[0]) {
			values = union(mapped(values, func(v string) string { return translate(v, opaque, spread) }), []string{strings.Join(values, gap)})
		}
	case p.Index != nil:
		c.keepsVariables(s, c.arithmetic(p.Index, s))
	}
	if p.Slice != nil {
		c.keepsVariables(s, c.arithmetic(p.Slice.Length, c.arithmetic(p.Slice.Offset, s)))
		values = []string{unknown}
	}
	if p.Repl != nil {
		c.whole(p.Repl.Orig, s)
		c.whole(p.Repl.With, s)
		values = []string{unknown}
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
		return mapped(values, func(v string) string { return trimmed(v, words, e.Op) })
	}
	return []string{unknown}
}

// trimmed follows the simple uses of ${v%suffix} and ${v#prefix}.
func trimmed(v string, patterns []string, op syntax.ParExpOperator) string {
	if len(patterns) != 1 || hasHole(v) || isMarked(patterns[0]) || strings.ContainsAny(patterns[0], "*?[") {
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
		} else if name != "" {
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
