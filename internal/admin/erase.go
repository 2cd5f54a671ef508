package admin

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/procura/procura/internal/audit"
	"github.com/procura/procura/internal/gate"
	"github.com/procura/procura/internal/grant"
	"github.com/procura/procura/internal/store"
)

// Prune erases the details of every entry from before a time, and returns of
// how many. If it is interrupted, running it again finishes the work.
func (a Admin) Prune(ctx context.Context, before time.Time) (int64, error) {
	s := a.Gate.Store
	if before.After(s.Now()) {
		return 0, errors.New("that time is still to come; to erase all details up to now, give --before 0s")
	}
	if err := a.mayErase(); err != nil {
		return 0, err
	}
	head, err := s.Head()
	if err != nil {
		return 0, err
	}
	erasure := &audit.Entry{Leaf: audit.Leaf{Kind: audit.KindErasure, Event: "pruned", By: a.By, Before: head.Size + 1}}
	for m, err := range audit.Search(ctx, s, audit.Query{Since: before, LeavesOnly: true}) {
		if err != nil {
			return 0, err
		}
		erasure.Before = min(erasure.Before, m.Seq)
		break
	}
	if err := s.Update(func(tx *store.Tx) error { return audit.Append(tx, erasure) }); err != nil {
		return 0, err
	}
	return a.erase(ctx, &erasure.Leaf, before)
}

// EraseUser erases the details of a user's entries, with the user's approvals,
// histories, sign-ins, attributes and purposes. It first revokes the user's grants,
// since rules would otherwise decide on what is left of them.
func (a Admin) EraseUser(ctx context.Context, user string) (erased int64, revoked []*grant.Grant, err error) {
	if user == "" {
		return 0, nil, errors.New("say whose details to erase")
	}
	if err := a.mayErase(); err != nil {
		return 0, nil, err
	}
	s := a.Gate.Store
	erasure := &audit.Entry{Leaf: audit.Leaf{Kind: audit.KindErasure, Event: "erased", By: a.By, User: user}}
	err = s.Update(func(tx *store.Tx) (err error) {
		if revoked, err = gate.Revoke(tx, store.Selector{User: user}, a.By); err != nil {
			return err
		}
		if err := stopPerson(tx, user); err != nil {
			return err
		}
		erasure.Before = tx.Head.Size + 1
		return audit.Append(tx, erasure)
	})
	if err != nil {
		return 0, nil, err
	}
	if err := a.blankGrants(user); err != nil {
		return 0, revoked, err
	}
	erased, err = a.erase(ctx, &erasure.Leaf, erasure.Time.Add(time.Microsecond))
	return erased, revoked, err
}

// mayErase keeps an erasure that cannot be carried out from being logged.
func (a Admin) mayErase() error {
	may, err := a.Gate.Store.MayRewriteLog()
	if err == nil && !may {
		return errors.New("this role can only add to the log: set PROCURA_DATABASE_URL to the database as its owner")
	}
	return err
}

func (a Admin) erase(ctx context.Context, erasure *audit.Leaf, before time.Time) (int64, error) {
	s := a.Gate.Store
	erased, err := audit.Erase(ctx, s, erasure)
	if err == nil {
		err = s.EraseCopies(erasure.User, before)
	}
	if err == nil {
		err = s.Scrub()
	}
	return erased, err
}

// blankGrants takes the attributes and purposes out of a user's revoked grants.
func (a Admin) blankGrants(user string) error {
	grants, err := a.Grants(store.Selector{User: user}, true)
	if err != nil {
		return err
	}
	grants = slices.DeleteFunc(grants, func(g *grant.Grant) bool { return !g.Revoked || g.Purpose == "" && g.User.Attributes == nil })
	for batch := range slices.Chunk(grants, 256) {
		err := a.Gate.Store.UpdateGently(func(tx *store.Tx) error {
			for _, g := range batch {
				g.Purpose, g.User.Attributes = "", nil
				if err := tx.UpdateGrant(g); err != nil {
					return err
				}
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}
