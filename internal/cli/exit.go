package cli

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/procura/procura/internal/action"
	"github.com/procura/procura/internal/redact"
)

// An exitCode is an error that only ends the program: all has been said.
type exitCode int

// The exit codes, besides 0.
const (
	exitFailure exitCode = iota + 1
	exitUsage
	exitDenied
	exitWaiting
	exitService
)

func (c exitCode) Error() string { return "exit code " + strconv.Itoa(int(c)) }

type usageError struct{ error }

func asUsage(err error) error { return usageError{err} }

func usagef(format string, args ...any) error { return asUsage(fmt.Errorf(format, args...)) }

// report prints a command's error and returns the exit code for it.
func (a *app) report(cmd *cobra.Command, err error) int {
	if err == nil {
		return 0
	}
	if code, ok := errors.AsType[exitCode](err); ok {
		return int(code)
	}
	if p, ok := errors.AsType[*action.Problem](err); ok {
		a.printProblem(p)
		switch {
		case p.Code == action.ApprovalRequired:
			return int(exitWaiting)
		case p.Code.Refusal():
			return int(exitDenied)
		}
		return int(exitFailure)
	}
	if _, ok := errors.AsType[usageError](err); ok {
		text := strings.TrimSpace(strings.ReplaceAll(err.Error(), "\n\t", "\n  ")) // cobra indents its suggestions with tabs
		a.notef("procura: %s\nSee `%s --help`.", text, cmd.CommandPath())
		return int(exitUsage)
	}
	a.notef("procura: %v", err)
	return int(exitFailure)
}

// printProblem prints a refusal as one line of JSON on stderr.
func (a *app) printProblem(p *action.Problem) {
	shown := *p
	shown.Detail = redact.Visible(p.Detail)
	_ = printJSON(a.stderr, shown) // there is nowhere left to report to
}

// exactly is cobra.ExactArgs, with a message that shows what the command takes.
func exactly(n int) cobra.PositionalArgs { return between(n, n) }

func between(least, most int) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if len(args) < least || len(args) > most {
			return fmt.Errorf("usage: %s", cmd.UseLine())
		}
		return nil
	}
}
