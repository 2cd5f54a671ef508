package shell

import (
	"strings"

	"mvdan.cc/sh/v3/expand"
	"mvdan.cc/sh/v3/syntax"
)

// Quote returns s as one word, which every POSIX shell takes literally.
func Quote(s string) string { return "'" + strings.ReplaceAll(s, "'", `'\''`) + "'" }

// Words returns the words of a command that is one program with literal
// arguments, and nil for any other.
func Words(command string) []string {
	statement := onlyStatement(command)
	if statement == nil {
		return nil
	}
	call, plain := statement.Cmd.(*syntax.CallExpr)
	syntax.Walk(statement, func(n syntax.Node) bool {
		switch n := n.(type) {
		case nil, *syntax.Stmt, *syntax.CallExpr, *syntax.Word, *syntax.SglQuoted, *syntax.DblQuoted:
		case *syntax.Lit:
			plain = plain && !strings.Contains(n.Value, "{")
		default:
			plain = false
		}
		return plain
	})
	if !plain {
		return nil
	}
	words, _ := expand.Fields(&expand.Config{}, call.Args...) // nothing is left that could fail
	return words
}

// onlyStatement returns nil unless the command is one statement, with no "!" or "&".
func onlyStatement(command string) *syntax.Stmt {
	if len(command) > MaxCommand || strings.Count(command, "(")+strings.Count(command, "{") > maxVariants { // the parser recurses
		return nil
	}
	file, err := syntax.NewParser().Parse(strings.NewReader(command), "")
	if err != nil || len(file.Stmts) != 1 || file.Stmts[0].Background || file.Stmts[0].Negated {
		return nil
	}
	return file.Stmts[0]
}
