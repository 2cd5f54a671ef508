package shell

import (
	"cmp"
	"slices"
	"strings"
)

// shapeOf returns the form of each line that a program prints whatever its input
// is, such as a number, or "" if there is no such form.
func shapeOf(v *invocation) string {
	switch {
	case printsNumbers(v):
		return number
	case printsTokens(v):
		return token
	case v.has("sums") && len(v.options) == 0:
		return summary
	case v.name() == "ps":
		return psColumns(v)
	case v.name() == "wc" && v.usesOnly("-l -c -w -m"):
		return number + " " + unknown
	case v.name() == "du" && v.usesOnly("-s -k -m -b") && !slices.ContainsFunc(v.operands, isMarked):
		return number + "\t" + unknown
	}
	return ""
}

func printsNumbers(v *invocation) bool {
	switch v.name() {
	case "seq", "pidof":
		return len(v.options) == 0
	case "pgrep":
		return v.usesOnly("-f -x -u -n -o")
	case "lsof":
		return v.uses("-t") && v.usesOnly("-t -i -n -P")
	case "shuf":
		return v.uses("-i") && v.usesOnly("-i -n")
	case "stat":
		return len(v.options) == 1 && oneOf(v.options[0].name+v.options[0].value, "-c%s -c%Y -c%a -f%z -f%m --format%s")
	case "date":
		return len(v.operands) == 1 && oneOf(v.operands[0], "+%s +%Y +%y +%m +%d +%e +%j +%u +%w +%V +%H +%I +%M +%S +%Y%m%d")
	case "expr": // a sum of numbers
		for i, operand := range v.operands {
			if i%2 == 0 && !isCount("-"+operand) || i%2 == 1 && !oneOf(operand, "+ - * / %") {
				return false
			}
		}
		return len(v.options) == 0
	case "awk": // /pattern/ {print NR}, with no operand that sets a variable
		return len(v.options) == 0 && len(v.operands) > 0 && oneOf(awkAction(v.operands[0]), "{printNR} {printNR;exit} END{printNR}") &&
			!slices.ContainsFunc(v.operands[1:], func(file string) bool { return isMarked(file) || strings.Contains(file, "=") })
	}
	return v.has("number") && len(v.operands) == 0
}

func printsTokens(v *invocation) bool {
	switch name := v.name(); name {
	case "pgrep":
		return v.usesOnly("-f -x -u -n -o -d") && slices.Equal(v.values("-d"), []string{","})
	case "date":
		return len(v.operands) == 1 && strings.HasPrefix(v.operands[0], "+%") && strings.Trim(v.operands[0][1:], "%YmdHMSsjyFTBbAaV-_:") == ""
	case "docker ps", "docker images", "podman ps", "podman images":
		formats := v.values("--format")
		return v.uses("-q") && formats == nil || len(formats) == 1 && oneOf(formats[0], "{{.ID}} {{.Names}}")
	default:
		return v.has("token") && (len(v.options) == 0 || len(v.options) == 1 && oneOf(name+v.options[0].name, "uname-r uname-m uname-s id-u id-g hostname-s"))
	}
}

// awkAction returns the action of a program of the form {…} or /pattern/ {…}, without its spaces.
func awkAction(program string) string {
	switch pieces := strings.Split(strings.ReplaceAll(program, " ", ""), "/"); {
	case len(pieces) == 1, len(pieces) == 3 && pieces[0] == "":
		return pieces[len(pieces)-1]
	}
	return ""
}

// leadingField knows the usual ways to take the first or second field of a line.
func leadingField(v *invocation, s scope) []string {
	separators, skipped := "", ""
	switch {
	case len(s.stdin) != 1:
		return nil
	case v.name() == "cut" && len(v.operands) == 0 && v.usesOnly("-d -f") && slices.Equal(v.values("-f"), []string{"1"}):
		separators = cmp.Or(strings.Join(v.values("-d"), "\x00"), "\t")
	case v.name() == "awk" && v.usesOnly("-F") && len(v.operands) == 1 && awkAction(v.operands[0]) == "{print$1}":
		separators = cmp.Or(strings.Join(v.values("-F"), "\x00"), " \t")
	case v.name() == "awk" && len(v.options) == 0 && len(v.operands) == 1 && awkAction(v.operands[0]) == "{print$2}":
		separators, skipped = " \t", token+" "
	}
	line, found := strings.CutPrefix(translate(s.stdin[0], summary, token+" "+unknown), skipped)
	first, rest := line[:min(len(line), 1)], line[min(len(line), 1):]
	if found && oneOf(first, token+" "+number) && slices.Contains([]string{" ", "\t", " \t", ":"}, separators) && (rest == "" || strings.Contains(separators, rest[:1])) {
		return []string{first}
	}
	return nil
}
