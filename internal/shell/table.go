package shell

import (
	_ "embed"
	"slices"
	"strings"
	"sync"
)

// The format of these tables is described in docs/commands.md. As strings, they are read in place.
var (
	//go:embed tables/unix.programs
	unixTable string
	//go:embed tables/git.programs
	gitTable string
	//go:embed tables/languages.programs
	languagesTable string
	//go:embed tables/cloud.programs
	cloudTable string
)

// A record is an entry of the tables, cut out but not yet parsed.
type record struct{ names, body string }

var records = sync.OnceValue(func() []record {
	all := make([]record, 0, 1024)
	for _, text := range []string{unixTable, gitTable, languagesTable, cloudTable} {
		start, at := 0, 0
		for line := range strings.Lines(text) {
			if colon := strings.IndexByte(line, ':'); colon > 0 && line[0] != ' ' && line[0] != '#' {
				all, start = append(all, record{names: line[:colon]}), at+colon+1
			}
			if at += len(line); line[0] != '#' && start > 0 {
				all[len(all)-1].body = text[start:at]
			}
		}
	}
	return all
})

// matches reports whether the record is for exactly this program and subcommands.
func (r record) matches(words []string) bool {
	rest := r.names
	if !strings.Contains(rest, words[0]) && !strings.Contains(rest, "*") {
		return false
	}
	for _, word := range words {
		var choices string
		choices, rest, _ = strings.Cut(rest, " ")
		if !hasChoice(choices, word) {
			return false
		}
	}
	return rest == ""
}

func hasChoice(choices, word string) bool {
	for choice := range strings.SplitSeq(choices, "|") {
		if choice == word && word != "" || strings.HasSuffix(choice, "*") && !isMarked(word) && matchStars(choice, word) {
			return true
		}
	}
	return false
}

// A form is what a program does: its effect, and the role of each operand.
type form struct {
	effect string
	roles  []string // the last one repeats
}

// An entry describes a program or one of its subcommands.
type entry struct {
	form
	flags map[string]string // each as it is written; a command uses few of them
	// traits are the words that start with "+", such as "+open": any flag not
	// listed is harmless, and takes no value.
	traits []string
}

// A flag is written -x, then optionally =ROLE or ?, then !MARK or >EFFECT,ROLE….
type flag struct {
	role     string   // of its value; "" if it takes none
	attached bool     // it may have a value, but only attached
	marks    []string // effects that it adds, and traits that it switches on
	form     *form    // replaces the entry's
}

// lookup returns the entry for a program and its subcommands, or nil.
func lookup(words ...string) *entry {
	i := slices.IndexFunc(records(), func(r record) bool { return r.matches(words) })
	if i < 0 {
		return nil
	}
	return records()[i].entry()
}

func (r record) entry() *entry {
	e := &entry{flags: map[string]string{}}
	e.parse(r.body)
	return e
}

func (e *entry) parse(body string) {
	for word := range strings.FieldsSeq(body) {
		switch {
		case word[0] == '-':
			names := word
			if end := strings.IndexAny(word, ">!="); end >= 0 {
				names = word[:end]
			}
			for name := range strings.SplitSeq(strings.TrimSuffix(names, "?"), "|") {
				e.flags[name] = word
			}
		case word[0] == '+':
			e.traits = append(e.traits, word[1:])
		case word[0] == '@':
			i := slices.IndexFunc(records(), func(r record) bool { return r.names == word })
			e.parse(records()[i].body)
		case e.effect == "":
			e.effect = word
		default:
			e.roles = append(e.roles, word)
		}
	}
}

// listed finds a flag by its exact name.
func (e *entry) listed(name string) (f flag, ok bool) {
	word, ok := e.flags[name]
	word, replacement, replaces := strings.Cut(word, ">")
	if replaces {
		parts := strings.Split(replacement, ",")
		f.form = &form{parts[0], parts[1:]}
	}
	word, marks, marked := strings.Cut(word, "!")
	if marked {
		f.marks = strings.Split(marks, "!")
	}
	word, f.attached = strings.CutSuffix(word, "?")
	_, role, valued := strings.Cut(word, "=")
	if f.role = role; valued && role == "" {
		f.role = "text"
	}
	return f, ok
}

// flag finds a flag by name. Many programs accept a shortened long flag, so
// that counts as the listed one wherever it makes the verdict stricter.
func (e *entry) flag(name string) (string, flag, bool) {
	if f, ok := e.listed(name); ok {
		return name, f, true
	}
	best := ""
	if len(name) > 2 && name[1] == '-' && (e.effect != "free" || slices.Contains(e.traits, "open")) {
		for full, f := range e.starting(name) {
			strict := f.form == nil && (f.marks != nil || f.role != "" && f.role != "text")
			if strict && (best == "" || full < best) {
				best = full
			}
		}
	}
	f, ok := e.listed(best)
	return best, f, ok
}

// starting returns the flags whose names start with prefix.
func (e *entry) starting(prefix string) map[string]flag {
	found := map[string]flag{}
	for name := range e.flags {
		if strings.HasPrefix(name, prefix) {
			found[name], _ = e.listed(name)
		}
	}
	return found
}

// shortensValued reports whether a name may stand for a long flag that takes a
// value, which would then pass for an operand.
func (e *entry) shortensValued(name string) bool {
	if len(name) <= 2 {
		return false
	}
	for _, f := range e.starting(name) {
		if f.role != "" {
			return true
		}
	}
	return false
}
