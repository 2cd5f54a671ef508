package store

import (
	"fmt"
	"time"

	"github.com/procura/procura/internal/grant"
)

// LiveGrants returns at most limit of the selected grants that are in force.
// Those that last longest come first, so a limit cuts children before parents.
func (v *View) LiveGrants(sel Selector, now time.Time, limit int) ([]*grant.Grant, error) {
	where, args := sel.where()
	return list(v, scanGrant, selectGrants+fmt.Sprintf(`WHERE %s AND revoked = 0 AND expires > $%d ORDER BY expires DESC LIMIT %d`, where, len(args)+1, limit),
		append(args, now.UnixMicro())...)
}
