package admin

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/procura/procura/internal/audit"
	"github.com/procura/procura/internal/policy"
	"github.com/procura/procura/internal/store"
)

// sourceApply marks the versions of the policy that came from a file.
const sourceApply = "apply"

// Apply puts a policy in force and returns what changed. Unless forced, it
// stops rather than drop what connect or the console edited since the last Apply.
func (a Admin) Apply(next *policy.Policy, force bool) (changes []string, err error) {
	err = a.Gate.Store.Update(func(tx *store.Tx) error {
		if !force {
			if err := keepsEdits(&tx.View, next); err != nil {
				return err
			}
		}
		changes, err = a.setPolicy(tx, next, sourceApply)
		return err
	})
	return changes, err
}

// keepsEdits returns an error if next takes a step that going back to the last
// applied file would take too: such a step undoes an edit.
func keepsEdits(v *store.View, next *policy.Policy) error {
	history, err := v.PolicyChanges()
	if err != nil || len(history) == 0 || history[0].Source == sourceApply {
		return err
	}
	applied := policy.Empty()
	if i := slices.IndexFunc(history, func(c store.PolicyChange) bool { return c.Source == sourceApply }); i >= 0 {
		if applied, err = v.PolicyAt(history[i].Version); err != nil {
			return err
		}
	}
	current, err := v.Policy()
	if err != nil {
		return err
	}
	back := policy.Diff(current, applied)
	dropped := slices.DeleteFunc(policy.Diff(current, next), func(step string) bool { return !slices.Contains(back, step) })
	if len(dropped) == 0 {
		return nil
	}
	return fmt.Errorf("this file would drop edits made with %s:\n  %s\nstart from the output of `procura policy` to keep them, or pass --force",
		history[0].Source, strings.Join(dropped, "\n  "))
}

// Edit changes the policy in force and returns what changed. Source names the
// door, such as "console".
func (a Admin) Edit(source string, edit func(*policy.Editor) error) (changes []string, err error) {
	err = a.Gate.Store.Update(func(tx *store.Tx) error {
		changes, err = a.edit(tx, source, edit)
		return err
	})
	return changes, err
}

func (a Admin) edit(tx *store.Tx, source string, edit func(*policy.Editor) error) ([]string, error) {
	next, err := edited(&tx.View, edit)
	if err != nil {
		return nil, err
	}
	return a.setPolicy(tx, next, source)
}

func edited(v *store.View, edit func(*policy.Editor) error) (*policy.Policy, error) {
	current, err := v.Policy()
	if err != nil {
		return nil, err
	}
	return current.Edit(edit)
}

func (a Admin) setPolicy(tx *store.Tx, next *policy.Policy, source string) ([]string, error) {
	current, err := tx.Policy()
	if err != nil {
		return nil, err
	}
	if next.Version == current.Version {
		history, err := tx.PolicyChanges()
		if err != nil || source != sourceApply {
			return nil, err
		}
		if len(history) > 0 && history[0].Source == sourceApply && bytes.Equal(next.YAML(), current.YAML()) {
			return nil, nil
		}
	}
	if err := tx.SetPolicy(next, source); err != nil {
		return nil, err
	}
	changes := policy.Diff(current, next)
	return changes, a.record(tx, audit.Leaf{Kind: audit.KindPolicy, Event: source, PolicyVersion: next.Version}, changes)
}

// Changes returns the differences between two versions of the policy. An empty
// from is the policy of a new store.
func (a Admin) Changes(from, to string) ([]string, error) {
	old, errOld := a.Gate.Store.PolicyAt(cmp.Or(from, policy.Empty().Version))
	next, errNext := a.Gate.Store.PolicyAt(to)
	if err := cmp.Or(errOld, errNext); err != nil {
		return nil, fmt.Errorf("reading that version of the policy: %w", err)
	}
	return policy.Diff(old, next), nil
}

// KeepPins returns a policy with the pins in force for what it lists without one.
func (a Admin) KeepPins(next *policy.Policy) (*policy.Policy, error) {
	current, err := a.Gate.Store.Policy()
	if err != nil {
		return nil, err
	}
	return next.KeepingPins(current)
}
