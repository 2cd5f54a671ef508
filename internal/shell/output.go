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
	switch name := v.name(); {
	case v.has("number") && len(v.operands) == 0, name == "seq" && len(v.options) == 0, name == "pgrep" && v.usesOnly("-f -x -u -n -o"), name == "pidof" && len(v.options) == 0:
		return []string{number}
	case name == "expr" && len(v.options) == 0 && !slices.ContainsFunc(v.operands, isNotNumber):
		return []string{number}
	case name == "pgrep" && v.usesOnly("-f -x -u -n -o -d") && slices.Equal(v.values("-d"), []string{","}):
		return []string{token}
	case v.has("sums") && len(v.options) == 0, v.has("number") && len(v.operands) == 1 && v.usesOnly("-l -c -w -m"):
		return []string{summary}
	case v.has("token") && (len(v.options) == 0 || len(v.options) == 1 && oneOf(name+v.options[0].name, "uname-r uname-m uname-s id-u id-g hostname-s")):
		return []string{token}
	case v.has("lines") && len(v.operands) == 0 && !v.has("alters"):
		return wholeLines(s.stdin)
	case v.words[0] == "git":
		return c.gitOutput(v, s)
	case oneOf(name, "grep egrep fgrep rg"):
		return searchOutput(v, s)
	case oneOf(name, "cut awk"):
		return firstField(v, s)
	case name == "tr" && len(v.options) == 0 && slices.Equal(v.operands, []string{`\n`, `\0`}) && !slices.ContainsFunc(s.stdin, func(line string) bool { return !strings.Contains(line, deep) }):
		return s.stdin // a listing, made ready for xargs -0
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
		if text := strings.Join(v.operands, " "); v.usesOnly("-n") && !strings.Contains(text, `\`) {
			return []string{text}
		}
	case "cat":
		if len(v.operands)+len(v.options) == 0 {
			return s.stdin
		}
	case "pwd":
		return s.dirs
	case "date":
		if single && strings.HasPrefix(first, "+%") && strings.Trim(first[1:], "%YmdHMSsjyFT-_:") == "" {
			if strings.Trim(first[1:], "%YmdHMSsjy") == "" && strings.Count(first, "%")*2 == len(first)-1 && !strings.Contains(first, "%%") {
				return []string{number}
			}
			return []string{token}
		}
	case "mktemp":
		if len(v.operands) == 0 && v.usesOnly("-d") {
			return []string{c.temp() + "/tmp." + token}
		}
	case "which", "command":
		if single && isName(translate(first, "-.+", "_")) && v.usesOnly("-v -a") {
			return []string{"/usr/bin/" + first}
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
		case !v.usesOnly("-1 -t -r -S -d"):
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
	case len(v.operands) != 1 || isOpaque(name):
	case program == "dirname" && len(v.options) == 0:
		dir, _ := path.Split(strings.TrimRight(name, "/"))
		if dir = strings.TrimRight(dir, "/"); dir != "" {
			return []string{dir}
		}
		return []string{path.Dir(name)}
	case program == "basename" && len(v.options) == 0 && !strings.Contains(name, deep):
		return []string{path.Base(name)}
	case program == "realpath" && len(v.options) == 0, program == "readlink" && v.uses("-f") && v.usesOnly("-f"):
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

func searchOutput(v *invocation, s scope) []string {
	q, files := searchOf(v), v.operands
	if v.role(0) == "text" && len(files) > 0 {
		files = files[1:]
	}
	fromInput := len(files) == 0 && (!v.has("recursive") || v.has("filter") && s.stdin != nil)
	switch {
	case v.uses("-q") && v.usesOnly("-q -s -i -I -v -E -F -P -w -x -e"):
		return []string{""}
	case v.uses("-c --count") && (fromInput || len(files) == 1 && !v.has("recursive") && !isMarked(files[0])) && v.usesOnly("-c --count -i -v -E -F -w -e"):
		return []string{number}
	case v.uses("-n") && len(files) == 1 && !v.has("recursive") && !isMarked(files[0]) && v.usesOnly("-n -i -E -F -w -m"):
		return []string{number + ":" + unknown}
	case fromInput && v.usesOnly("-v -i -E -F -P -w -x -e -m -a -z -Z"):
		return wholeLines(s.stdin)
	case !v.uses("-l -L --files-with-matches --files-without-match --files") || fromInput && !v.uses("--files"), q.followLinks:
		return nil
	case !v.has("recursive") && !v.uses("--files"):
		return mapped(files, func(f string) string { return f + star }) // there may be several
	case q.skipHidden:
		return below(files, deepVisible, q.include)
	}
	return below(files, deep, q.include)
}

// firstField knows the usual ways to take the first word of a line.
func firstField(v *invocation, s scope) []string {
	cut := v.name() == "cut" && len(v.operands) == 0 && len(v.options) == 2 && slices.Equal(v.values("-f"), []string{"1"})
	awk := len(v.options) == 0 && len(v.operands) == 1 && strings.ReplaceAll(v.operands[0], " ", "") == "{print$1}"
	bySpace := awk || cut && slices.Equal(v.values("-d"), []string{" "})
	switch {
	case len(s.stdin) != 1:
	case bySpace && (s.stdin[0] == summary || strings.HasPrefix(s.stdin[0], token+" ")):
		return []string{token}
	case s.stdin[0] == number+":"+unknown && cut && slices.Equal(v.values("-d"), []string{":"}), s.stdin[0] == number && (cut || awk):
		return []string{number}
	}
	return nil
}
