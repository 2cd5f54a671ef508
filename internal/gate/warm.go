package gate

import (
	"github.com/go-json-experiment/json"

	"github.com/procura/procura/internal/action"
	"github.com/procura/procura/internal/audit"
	"github.com/procura/procura/internal/grant"
	"github.com/procura/procura/internal/policy"
	"github.com/procura/procura/internal/shell"
)

// Warm does what a decision's libraries put off until their first use, such as
// studying types and reading tables. A short process does this on another core
// while it opens the store.
func Warm(shellToo bool) {
	for _, v := range []any{&grant.Grant{}, &action.History{}} {
		_, _ = json.Marshal(v)
	}
	_ = policy.Empty()
	if shellToo {
		_, _ = json.Marshal(&action.ShellArgs{})
		shell.Classify("git status | head -1", shell.Env{Project: "/"})
	}
	_ = (&audit.Entry{Details: &audit.Details{Input: &policy.Input{}}}).Encode()
}
