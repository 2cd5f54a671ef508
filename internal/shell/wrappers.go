package shell

import (
	"path"
	"slices"
	"strings"
)

// wrapped judges the command that a wrapper starts, after any NAME=VALUE words.
func (c *classifier) wrapped(argv []string, s scope) []string {
	for len(argv) > 0 {
		name, value, found := strings.Cut(argv[0], "=")
		if !found {
			break
		}
		// To a wrapper other than env or sudo this word is a program.
		c.find(confinable, "runs %s", argv[0])
		s, argv = c.assign(name, []string{value}, true, s), argv[1:]
	}
	return c.run(argv, s)
}

// envCommand judges env, which prints the environment unless given a command.
func (c *classifier) envCommand(v *invocation, s scope) []string {
	argv := v.operands
	if cleared := len(argv) > 0 && argv[0] == "-"; cleared || v.uses("-i --ignore-environment") {
		if c.procuraChanged = true; cleared {
			argv = argv[1:]
		}
	}
	for len(argv) > 0 && strings.Contains(argv[0], "=") {
		name, value, _ := strings.Cut(argv[0], "=")
		s, argv = c.assign(name, []string{value}, true, s), argv[1:]
	}
	if len(argv) == 0 && !v.uses("-S --split-string") {
		c.printsEnvironment()
	}
	return c.run(argv, s)
}

// shell judges sh and its like, by the script where that can be seen.
func (c *classifier) shell(v *invocation, s scope) {
	inner := scope{dirs: s.dirs, stdin: s.stdin}
	for name, values := range s.vars { // which of them are exported is not tracked
		if !isName(name) || name[0] > '9' {
			inner = inner.with(name, union(values, c.value(name, scope{dirs: s.dirs}))...)
		}
	}
	switch {
	case v.uses("-c") && len(v.operands) > 0:
		for i, arg := range v.operands[1:min(len(v.operands), 11)] {
			inner = inner.with(string(rune('0'+i)), arg)
		}
		if len(v.operands) > 2 {
			inner = inner.with("@", v.operands[2:]...)
		}
		c.nested(v.operands[0], inner)
	case len(v.operands) > 0 && !v.uses("-s"):
		if !v.usesOnly("-n") || !v.uses("-n") { // -n only checks the syntax
			c.find(confinable, "runs the script %s", v.operands[0])
		}
		c.read(v.operands[0], s)
		for _, arg := range v.operands[1:] {
			c.maybeFile(arg, s)
		}
	default:
		c.find(confinable, "runs shell code from its input")
		if c.network {
			c.find(asks, "runs shell code from the network")
		}
		for _, text := range s.stdin {
			c.nested(text, inner.reading(nil))
		}
	}
}

// xargs judges the command with what its input may add to it.
func (c *classifier) xargs(v *invocation, s scope) {
	items := s.stdin
	if items == nil || v.uses("-a --arg-file -d --delimiter") && !slices.Equal(v.values("-d --delimiter"), []string{`\n`}) {
		items = []string{unknown}
	}
	placeholders := v.values("-I -i --replace -J")
	for _, item := range items {
		if strings.ContainsAny(item, `"'\`) || strings.Contains(strings.TrimSpace(item), "\n") && placeholders != nil {
			item = unknown
		}
		if placeholders != nil {
			placeholder := placeholders[len(placeholders)-1]
			if placeholder == "" {
				placeholder = "{}"
			}
			c.runWith(v.operands, placeholder, strings.TrimSpace(item), s)
			continue
		}
		if len(v.operands) == 0 {
			continue // it runs echo
		}
		words := strings.Fields(translate(item, opaque, spread))
		c.simple(slices.Concat([]string{"env", "--"}, v.operands, words), s.reading(nil))
		if len(words) > 1 && v.uses("-n --max-args -L -l -s") { // each may come first
			for _, word := range words[1:] {
				c.run(append(slices.Clip(v.operands), word), s.reading(nil))
			}
		}
	}
}

// runWith judges a command with an item in place of each placeholder.
func (c *classifier) runWith(argv []string, placeholder, item string, s scope) {
	if c.bytes += len(item) * strings.Count(strings.Join(argv, " "), placeholder); c.bytes > maxBytes {
		c.tooComplex()
		return
	}
	argv = mapped(argv, func(arg string) string { return strings.ReplaceAll(arg, placeholder, item) })
	c.run(argv, s.reading(nil))
	if expanded := c.expandGlobs(argv, s); expanded != nil {
		c.run(expanded, s.reading(nil))
	}
}

// A finding is a find command, as far as it has been read.
type finding struct {
	roots    []string
	patterns []string // of -name: every result matches one, unless loose
	loose    bool     // a result may match none of the patterns
	named    bool     // the current branch of -o has a pattern, or is pruned
	filtered bool     // some test narrows the results
	other    bool     // it prints something other than paths
}

// results returns patterns for the paths that find may have reached so far.
func (f *finding) results() (paths []string) {
	patterns := f.patterns
	if f.loose || !f.named || len(patterns) == 0 {
		everything := star
		if f.filtered {
			everything = question + star // the same files, but not taken for a whole folder
		}
		patterns = append(slices.Clip(patterns), everything)
	}
	for _, root := range f.roots {
		for _, pattern := range patterns {
			paths = append(paths, strings.TrimSuffix(root, "/")+"/"+deep+"/"+pattern)
		}
		if len(patterns) > len(f.patterns) && !f.filtered || slices.ContainsFunc(f.patterns, func(p string) bool { return p != star && matchName(p, path.Base(root)) }) ||
			len(patterns) > len(f.patterns) && aimsAtCredential(path.Base(root)) {
			paths = append(paths, root)
		}
	}
	return paths
}

// findFiles judges find, whose arguments are a small language of their own.
func (c *classifier) findFiles(args []string, s scope) []string {
	primaries, f := lookup("find").flags, &finding{}
	for len(args) > 0 && oneOf(args[0], "-H -L -P -E -x -s -O1 -O2 -O3 --") {
		args = args[1:]
	}
	for ; len(args) > 0 && !isFlag(args[0]) && !oneOf(args[0], "( !"); args = args[1:] {
		if mayBeFlag(args[0]) {
			c.find(confinable, "gives find an argument that is known only when it runs")
		}
		c.look(args[0], s)
		f.roots = append(f.roots, args[0])
	}
	if len(f.roots) == 0 {
		f.roots = []string{"."}
	}
	for i, negated := 0, false; i < len(args); i++ {
		arg, value := args[i], ""
		primary, listed := primaries[arg]
		if primary.role != "" && i+1 < len(args) {
			i++
			value = args[i]
		}
		switch {
		case strings.Contains(value, spread), !listed && !oneOf(arg, "( ) ! ,"):
			c.find(confinable, "uses find %s, which is not known to only read", arg)
		case oneOf(arg, "-exec -ok -execdir -okdir"):
			i += c.findExec(arg, args[i+1:], f, s)
		case arg == "-delete":
			for _, p := range f.results() {
				c.remove(p, s)
			}
		case primary.role == "write":
			c.write(value, s)
		}
		negated = negated || oneOf(arg, "! -not") && i+1 < len(args) && oneOf(args[i+1], "( -name -iname ! -not")
		f.note(arg, value, primary.marks, negated)
		negated = negated && (value == "" || slices.Contains(args[:i], "("))
	}
	if f.other {
		return nil
	}
	return f.results()
}

func (f *finding) note(primary, value string, marks []string, negated bool) {
	f.filtered = f.filtered || slices.Contains(marks, "narrows") && value != "*"
	f.other = f.other || slices.Contains(marks, "prints")
	switch {
	case oneOf(primary, "-name -iname") && !negated && !isOpaque(value) && len(f.patterns) < 16:
		f.patterns, f.named = append(f.patterns, globbed(strings.ReplaceAll(value, `\`, ""))), true
	case oneOf(primary, "-path -ipath -wholename") && aimsAtCredential(globbed(path.Base(value))):
		f.patterns = append(f.patterns, globbed(path.Base(value)))
	case primary == "-prune":
		f.named = true
	case oneOf(primary, "-o -or ,"):
		f.loose, f.named = f.loose || !f.named, false
	case oneOf(primary, "-print -print0") && !f.named:
		f.loose = true
	}
}

// findExec judges the command of an -exec, and returns how many words it took.
func (c *classifier) findExec(primary string, args []string, f *finding, s scope) int {
	end := 0
	for end < len(args) && args[end] != ";" && (args[end] != "+" || end == 0 || args[end-1] != "{}") {
		if mayBeFlag(args[end]) && slices.ContainsFunc(args[end+1:], func(a string) bool { return isFlag(a) || isOpaque(a) }) || strings.Contains(args[end], spread) {
			c.find(confinable, "gives find an argument that is known only when it runs") // it could be ";"
		}
		end++
	}
	for _, p := range f.results() {
		inner := s
		if strings.HasSuffix(primary, "dir") {
			p, inner = absolute(p, s)[0], c.chdir(path.Dir(p), s)
		}
		c.runWith(args[:end], "{}", p, inner)
	}
	return min(end+1, len(args))
}
