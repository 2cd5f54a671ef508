package shell

import (
	"slices"
	"strings"
)

// An invocation is a program's arguments, sorted by its entry in the tables.
type invocation struct {
	words []string // the program and its subcommands
	entry *entry
	form
	options  []option
	operands []string
	marks    []string // the entry's traits, and what its flags added
	doubt    string   // the first argument that is not known to be harmless
}

// An option is a flag as it was used.
type option struct{ name, role, value string }

func (v *invocation) name() string         { return strings.Join(v.words, " ") }
func (v *invocation) has(mark string) bool { return slices.Contains(v.marks, mark) }

// values returns the values of those flags, given as space-separated names, that were used.
func (v *invocation) values(flags string) (values []string) {
	for _, o := range v.options {
		if oneOf(o.name, flags) {
			values = append(values, o.value)
		}
	}
	return values
}

func (v *invocation) uses(flags string) bool { return v.values(flags) != nil }

// usesOnly reports whether every flag used is among those given.
func (v *invocation) usesOnly(flags string) bool { return len(v.values(flags)) == len(v.options) }

func (v *invocation) distrust(arg string) {
	if v.doubt == "" {
		v.doubt = arg
	}
}

func (v *invocation) open(word string, e *entry) {
	v.words, v.entry, v.form = append(v.words, word), e, e.form
	v.marks = append(slices.DeleteFunc(v.marks, func(m string) bool { return oneOf(m, "open whole") }), e.traits...)
}

// role returns the role of the operand at index i.
func (v *invocation) role(i int) string {
	roles := v.roles
	if v.has("given") && len(roles) > 1 { // a flag gave the pattern or script
		roles = roles[1:]
	}
	if len(roles) == 0 {
		return "file"
	}
	return roles[min(i, len(roles)-1)]
}

// parse sorts the arguments. It returns false if all that they ask for is the
// program's version or help.
func (v *invocation) parse(args []string) bool {
	ended := false
	for i := 0; i < len(args); i++ {
		arg := args[i]
		last := len(args) == len(v.words) && i == len(args)-1 && len(v.options)+len(v.operands) == 0
		if last && oneOf(arg, "--help --version") && names().versioned.has(v.words[0]) && (i == 0 || !v.has("passes")) {
			return false
		}
		if !ended && mayBeFlag(arg) && !v.has("open") {
			v.distrust(arg)
		}
		if v.has("leading") && (arg == "--" || isFlag(arg) && len(v.operands) > 0 && !strings.HasPrefix(arg, "-d")) {
			v.distrust(arg) // unzip, jar and BSD's tar take a late flag for a member's name; in unzip "--" cancels the next flag
		}
		switch role := v.role(len(v.operands)); {
		case !ended && arg == "--" && len(v.operands) == 0 && v.subcommand(arg): // the flags after it are another program's
		case !ended && arg == "--":
			ended = true
			f, _ := v.entry.listed(arg)
			v.marks = append(v.marks, f.marks...)
		case !ended && isFlag(arg):
			i += v.parseFlag(arg, args[i+1:])
		case arg == "" && role == "sed" && v.has("inplace"): // BSD's sed -i ''
		case len(v.operands) == 0 && v.subcommand(arg):
		case role == "text" && v.role(len(v.roles)) == "command" && isMarked(arg): // it may be several words
			v.distrust(arg)
			v.operands = append(v.operands, arg)
		case oneOf(role, "command xargs joined env shell") || v.has("stops"):
			v.operands = append(v.operands, args[i:]...)
			return true
		default:
			v.operands = append(v.operands, arg)
		}
	}
	return true
}

func (v *invocation) subcommand(arg string) bool {
	e := lookup(append(slices.Clip(v.words), arg)...)
	if e != nil {
		v.open(arg, e)
	}
	return e != nil
}

// parseFlag handles one word of flags, and returns how many more words it took.
func (v *invocation) parseFlag(arg string, rest []string) int {
	name, value, attached := strings.Cut(arg, "=")
	if isCount(name) && v.has("digits") {
		return 0
	}
	if full, f, ok := v.entry.flag(name); ok && (len(name) > 2 || !attached || v.has("whole")) {
		return v.use(full, f, value, attached, rest)
	}
	if arg[1] == '-' || v.has("whole") {
		v.unlisted(name, value)
		return 0
	}
	for i := 1; i < len(arg); i++ {
		name, f, ok := v.entry.flag("-" + arg[i:i+1])
		switch {
		case !ok:
			v.unlisted("-"+arg[i:i+1], "")
		case f.role != "" || f.attached:
			if v.has("apart") && !isCount(arg[i:]) { // tree reads "-Lo 1 FILE" as "-L 1 -o FILE"
				v.distrust(arg)
			}
			return v.use(name, f, arg[i+1:], i+1 < len(arg), rest)
		default:
			v.use(name, f, "", false, nil)
		}
	}
	return 0
}

func (v *invocation) unlisted(name, value string) {
	o := option{name: name, value: value}
	if !v.has("open") || v.entry.shortensValued(name) {
		v.distrust(name)
		o.role = "file"
	} else if v.role(len(v.roles)) == "read" {
		o.role = "file" // a program that shows files may show this one
	}
	v.options = append(v.options, o)
}

func (v *invocation) use(name string, f flag, value string, attached bool, rest []string) (took int) {
	if f.role != "" && !f.attached && !attached && len(rest) > 0 {
		if took = 1; strings.HasSuffix(f.role, "pair") && len(rest) > 1 { // a name, then the value
			took = 2
		}
		value = rest[took-1]
		// Were the table wrong about this flag taking a value, that must not hide the next flag.
		if !v.has("open") && (strings.Contains(value, spread) || f.role == "text" && strings.HasPrefix(value, "--")) {
			v.distrust(value)
		}
	}
	if v.has("ordered") && len(v.operands) > 0 { // BSD's version takes this flag, and its value, for operands
		if v.options = append(v.options, option{"", "file", value}); slices.Contains(f.marks, "given") || slices.Contains(f.marks, "keep") {
			v.distrust(name)
		}
	}
	if i := strings.IndexAny(value, number+token); i >= 0 && oneOf(v.role(0), "awk jq yq") && strings.Trim(value[i:], number+token+"-:.") != "" {
		v.distrust(value) // after a second number, the rest would be the program
	}
	v.options = append(v.options, option{name, f.role, value})
	v.marks = union(v.marks, f.marks)
	switch {
	case f.form == nil:
	case f.form.effect == "free" && attached && f.role == "" && !f.attached: // as in -check=false
		v.form = v.entry.form
		v.distrust(name + "=" + value)
	default:
		v.form = *f.form
	}
	return took
}

// unbundle rewrites "tar xfz FILE" as "tar -x -f FILE -z".
func unbundle(args []string, e *entry) (flags []string) {
	rest := args[1:]
	for _, letter := range args[0] {
		name := "-" + string(letter)
		flags = append(flags, name)
		if f, _ := e.listed(name); f.role != "" && len(rest) > 0 {
			flags, rest = append(flags, rest[0]), rest[1:]
		}
	}
	return append(flags, rest...)
}

// namesFile reports whether an operand has come after the pattern.
func (v *invocation) namesFile() bool {
	return len(v.operands) > 1 || len(v.operands) == 1 && v.role(0) != "text"
}
