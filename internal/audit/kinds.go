package audit

import "github.com/procura/procura/internal/action"

const (
	// KindHost is a host that is added or removed.
	KindHost action.Kind = "host"
	// KindSignIn is a token or a host's key that is refused outside an action.
	KindSignIn action.Kind = "sign_in"
	// KindFlood counts refusals that came too fast for an entry each.
	KindFlood action.Kind = "flood"
	// KindConnection is a local MCP server's attempt to reach a host.
	KindConnection action.Kind = "connection"
	// KindStore is a restore, a move into PostgreSQL or a rotation of the key.
	KindStore action.Kind = "store"
)
