package gate

import (
	"github.com/go-json-experiment/json"

	"github.com/procura/procura/internal/action"
	"github.com/procura/procura/internal/audit"
	"github.com/procura/procura/internal/grant"
)

// Warm has the JSON library study the types that a decision uses, as it would on
// first use. A short process does this on another core while it opens the store.
func Warm() {
	for _, v := range []any{&action.ShellArgs{}, &grant.Grant{}, &audit.Details{}, &audit.Leaf{}} {
		_, _ = json.Marshal(v)
	}
}
