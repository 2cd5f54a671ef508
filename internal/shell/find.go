package shell

import (
	"cmp"
	"path"
	"slices"
	"strings"
)

// A findCommand is a command line of find, as far as it has been read.
type findCommand struct {
	isDir    func(root string) bool
	roots    []string
	patterns []string // of -name: every result matches one, unless loose
	loose    bool     // a result may match none of the patterns
	named    bool     // the current branch of -o has a pattern
	skips    bool     // an earlier branch has none, which matters only if find prints unasked
	acts     bool     // it has an action, so it does not print unasked
	depth    int      // of parentheses
	filtered bool     // some test narrows the results
	follows  bool     // it goes through links to folders
	other    bool     // it prints something other than paths
	printed  []string // what the commands of -exec may print
}

// results returns patterns for the paths that find may have reached so far.
func (f *findCommand) results() (paths []string) {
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
		if f.follows {
			paths = append(paths, root+"/"+unknown)
		}
		// The root is a result too. Past a filter that matters only if it is a file.
		isRoot := func(pattern string) bool { return matchName(pattern, path.Base(root)) }
		if slices.Contains(patterns, star) || slices.ContainsFunc(patterns, isRoot) && !f.isDir(root) {
			paths = append(paths, root)
		}
	}
	return paths
}

// findFiles judges find, whose arguments are a small language of their own.
func (c *classifier) findFiles(args []string, s scope) []string {
	primaries, f := lookup("find"), &findCommand{isDir: func(root string) bool {
		p := c.resolve(absolute(root, s)[0])
		return c.isDir(p) || holdsAny(p, c.where().home) || holdsAny(p, c.where().project) || names().systemFolders.has(p)
	}}
	for len(args) > 0 && (oneOf(args[0], "-O0 -O1 -O2 -O3 --") || isFlag(args[0]) && strings.Trim(args[0][1:], "EHLPXdsx") == "") {
		f.follows, args = f.follows || strings.Contains(args[0], "L"), args[1:]
	}
	for ; len(args) > 0 && !isFlag(args[0]) && !oneOf(args[0], "( !"); args = args[1:] {
		if mayBeFlag(args[0]) {
			c.find(confinable, "gives find an argument that is known only when it runs")
		}
		c.look(args[0], s)
		f.roots = append(f.roots, cmp.Or(args[0], "_")) // an empty name is not the root
	}
	if len(f.roots) == 0 {
		f.roots = []string{"."}
	}
	for i, negated := 0, false; i < len(args); i++ {
		arg, value := args[i], ""
		if oneOf(arg, "-! -( -) -,") {
			arg = arg[1:]
		}
		primary, listed := primaries.listed(arg)
		if primary.role != "" && i+1 < len(args) {
			i++
			value = args[i]
		}
		switch {
		case strings.Contains(value, spread), !listed && (isFlag(arg) && !isCount(arg) || mayBeFlag(arg)):
			c.find(confinable, "uses find %s, which is not known to only read", arg)
		case oneOf(arg, "; + {}"), oneOf(value, "-delete -exec"):
			c.find(confinable, "gives find an action that is out of place")
		case oneOf(arg, "-exec -ok -execdir -okdir"):
			i += c.findExec(arg, args[i+1:], f, s)
		case arg == "-delete":
			for _, p := range f.results() {
				c.remove(p, s)
			}
		case primary.role == "name": // BSD's -f
			c.look(value, s)
			f.roots = append(f.roots, cmp.Or(value, "_"))
		case primary.role == "write":
			if c.write(value, s); arg == "-fprintf" { // its second value could pass for a test, and hide the next word
				c.find(confinable, "uses find -fprintf, which is not known to only read")
			}
		}
		negated = negated || oneOf(arg, "! -not") && i+1 < len(args) && oneOf(args[i+1], "( -( -name -iname ! -! -not")
		f.note(arg, value, primary.marks, negated)
		negated = negated && (value == "" || slices.Contains(args[:i], "(") || slices.Contains(args[:i], "-("))
	}
	if f.other {
		return nil
	}
	f.loose = f.loose || f.skips && !f.acts
	return union(f.results(), f.printed)
}

func (f *findCommand) note(primary, value string, marks []string, negated bool) {
	f.filtered = f.filtered || slices.Contains(marks, "narrows") && value != "*"
	f.follows = f.follows || primary == "-follow"
	f.other = f.other || slices.Contains(marks, "prints") && !oneOf(value, `%p\n %p\0`)
	switch {
	case oneOf(primary, "-name -iname") && !negated && !isOpaque(value) && len(f.patterns) < 16:
		f.patterns, f.named = append(f.patterns, globbed(strings.ReplaceAll(value, `\`, ""))), true
	case oneOf(primary, "-path -ipath -wholename") && aimsAtCredential(globbed(path.Base(value))):
		f.patterns = append(f.patterns, globbed(path.Base(value)))
	case primary == "(":
		f.depth++
	case primary == ")":
		f.depth--
	case oneOf(primary, "-o -or ,"):
		f.loose, f.skips, f.named = f.loose || !f.named && f.depth > 0, f.skips || !f.named, false
	case oneOf(primary, "-print -print0 -printf -exec"):
		f.loose, f.acts = f.loose || !f.named && primary != "-exec", true
	}
}

// findExec judges the command of an -exec, and returns how many words it took.
func (c *classifier) findExec(primary string, args []string, f *findCommand, s scope) int {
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
		out := c.runWith(args[:end], "{}", p, inner)
		f.printed, f.other = union(f.printed, out), f.other || out == nil || primary != "-exec" || !listsItems(args[:end])
	}
	return min(end+1, len(args))
}
