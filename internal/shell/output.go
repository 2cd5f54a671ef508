package shell

import (
	"cmp"
	"path"
	"slices"
	"strings"
)

// output returns what a line printed by a program may be, or nil if that is
// unknown. It is what lets "cat $(git ls-files)" be judged at all.
func (c *classifier) output(v *invocation, s scope) []string {
	if line := shapeOf(v); line != "" {
		return []string{line}
	}
	switch name := v.name(); {
	case v.has("lines") && len(v.operands) == 0 && !v.has("alters"):
		return wholeLines(s.stdin)
	case v.words[0] == "git":
		return c.gitOutput(v, s)
	case oneOf(name, "grep egrep fgrep rg"):
		return c.searchOutput(v, s)
	case oneOf(name, "cut awk"):
		return leadingField(v, s)
	case name == "tr" && len(v.options) == 0 && slices.Equal(v.operands, []string{`\n`, `\0`}) && !slices.ContainsFunc(s.stdin, func(line string) bool { return !strings.Contains(line, deep) }):
		return s.stdin // a listing, made ready for xargs -0
	case name == "tr" && len(v.options) == 0 && len(v.operands) == 2 && oneOf(v.operands[0], ": ,") && s.stdin != nil && !slices.ContainsFunc(s.stdin, isMarked):
		if to := strings.Replace(v.operands[1], `\n`, "\n", 1); to == " " || to == "\n" { // a list such as $PATH, taken apart
			return mapped(s.stdin, func(line string) string { return translate(line, v.operands[0], to) })
		}
	case name == "tr" && v.uses("-d") && slices.Equal(s.stdin, []string{number}):
		return s.stdin
	}
	return c.namedOutput(v, s)
}

// wholeLines passes on input that stays true of any selection of its lines.
func wholeLines(stdin []string) []string {
	if slices.ContainsFunc(stdin, func(line string) bool { return !isMarked(line) && strings.Contains(line, "\n") }) {
		return nil
	}
	return stdin
}

func (c *classifier) namedOutput(v *invocation, s scope) []string {
	first, single := "", len(v.operands) == 1
	if len(v.operands) > 0 {
		first = v.operands[0]
	}
	switch v.name() {
	case "echo":
		if text := strings.Join(v.operands, " "); v.usesOnly("-n") && !v.has("alters") && !strings.Contains(text, `\`) {
			return []string{text}
		}
	case "cat":
		if len(v.operands)+len(v.options) == 0 {
			return s.stdin
		}
	case "pwd":
		return s.dirs
	case "mktemp":
		if len(v.operands) == 0 && v.usesOnly("-d") {
			return []string{c.temp() + "/tmp." + token}
		}
	case "which", "command", "type":
		odd := func(name string) bool { return !isName(translate(name, "-.+", "_")) }
		if first != "" && !slices.ContainsFunc(v.operands, odd) && v.usesOnly("-v -a -p -P") && (v.name() != "type" || v.uses("-p -P")) {
			return mapped(v.operands, func(name string) string { return "/usr/bin/" + name })
		}
	case "go env":
		if single && len(v.options) == 0 {
			return c.value(first, s)
		}
	case "go list":
		if formats := v.values("-f"); len(formats) == 1 && formats[0] == "{{.Dir}}" {
			return []string{c.usualPath("GOMODCACHE") + "/" + token}
		}
	case "dirname", "basename", "realpath", "readlink":
		return pathOutput(v, first, s)
	case "ls":
		switch {
		case !v.usesOnly("-1 -t -r -S -U -v -d"):
		case !v.uses("-d") && (first == "" || single && !isMarked(first)):
			c.noteListed([]string{cmp.Or(first, ".") + "/" + star}, s)
			return union([]string{star}, v.operands)
		case single && isWild(first):
			return []string{first}
		}
	case "fd", "fdfind":
		if v.usesOnly("-t --type -e --extension -0 --print0 -d --max-depth") {
			return below(v.operands[min(1, len(v.operands)):], deepVisible, mapped(v.values("-e --extension"), func(e string) string { return "*." + e }))
		}
	}
	return nil
}

func pathOutput(v *invocation, name string, s scope) []string {
	switch program := v.name(); {
	case isOpaque(name):
	case program == "basename" && len(v.operands) == 2 && len(v.options) == 0 && !strings.Contains(name, deep) && !isMarked(v.operands[1]):
		if base, ok := strings.CutSuffix(path.Base(name), v.operands[1]); base != "" && (ok || !isMarked(name)) {
			return []string{base}
		}
	case len(v.operands) != 1:
	case program == "dirname" && len(v.options) == 0:
		dir, _ := path.Split(strings.TrimRight(name, "/"))
		if dir = strings.TrimRight(dir, "/"); dir != "" {
			return []string{dir}
		}
		return []string{path.Dir(name)}
	case program == "basename" && len(v.options) == 0 && !strings.Contains(name, deep):
		return []string{path.Base(name)}
	case program == "realpath" && v.usesOnly("-e -m"), program == "readlink" && len(v.options) > 0 && v.usesOnly("-f -e -m --canonicalize"):
		return absolute(name, s)
	}
	return nil
}

// below returns patterns for the files that a walk of the roots may list.
func below(roots []string, walk string, patterns []string) (paths []string) {
	if len(patterns) == 0 {
		patterns = []string{"?*"}
	}
	if len(roots) == 0 { // with no "./" before it, a name can pass for a flag
		return mapped(patterns, func(pattern string) string { return walk + "/" + globbed(pattern) })
	}
	for _, root := range roots {
		if path.Ext(root) != "" && root != "." || isMarked(root) {
			paths = append(paths, root) // it may be a file
		}
		for _, pattern := range patterns {
			paths = append(paths, strings.TrimSuffix(root, "/")+"/"+walk+"/"+globbed(pattern))
		}
	}
	return paths
}
