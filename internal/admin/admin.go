// Package admin holds the owner's operations, written once for the command
// line, the console and hosts. Each change and its entry in the log are one
// transaction. Whoever calls in here has already been found to have the right.
package admin

import (
	"github.com/procura/procura/internal/audit"
	"github.com/procura/procura/internal/gate"
	"github.com/procura/procura/internal/store"
)

// An Admin acts on a gate in somebody's name.
type Admin struct {
	Gate *gate.Gate
	// By is who acts, as the log will name them.
	By string
}

// record logs an event in the admin's name.
func (a Admin) record(tx *store.Tx, leaf audit.Leaf, data any) error {
	leaf.By = a.By
	return audit.Record(tx, leaf, leaf.Event+" by "+a.By, data)
}
