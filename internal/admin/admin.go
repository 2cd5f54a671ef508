// Package admin holds the owner's operations, written once for the command
// line, the console and hosts. Each change and its entry in the log are one
// transaction. Whoever calls in here has already been found to have the right.
package admin

import "github.com/procura/procura/internal/gate"

// An Admin acts on a gate in somebody's name.
type Admin struct {
	Gate *gate.Gate
	// By is who acts, as the log will name them.
	By string
}
