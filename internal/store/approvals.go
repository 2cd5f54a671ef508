package store

import (
	"database/sql"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/procura/procura/internal/action"
)

// lenient stores text that is not UTF-8 with replacement marks, where refusing
// it would let an agent keep its attempt off the record.
var lenient = jsontext.AllowInvalidUTF8(true)

func scanApproval(rows *sql.Rows) (*action.Approval, error) {
	var doc []byte
	var expires int64
	if err := rows.Scan(&doc, &expires); err != nil {
		return nil, err
	}
	var a action.Approval
	err := json.Unmarshal(doc, &a)
	a.Expires = time.UnixMicro(expires).UTC() // the column follows the clock
	return &a, err
}

// Approval returns one approval.
func (v *View) Approval(id string) (*action.Approval, error) {
	return first(v, scanApproval, `SELECT doc, expires FROM approvals WHERE id = $1`, id)
}

// ApprovalsOfShape returns the latest approvals for the same action, newest first.
func (v *View) ApprovalsOfShape(shape string) ([]*action.Approval, error) {
	return list(v, scanApproval, `SELECT doc, expires FROM approvals WHERE shape = $1 ORDER BY created DESC, status LIMIT 256`, shape)
}

const fromPending = `FROM approvals a JOIN grants g ON g.id = a.credential_id
	WHERE a.status = 'pending' AND a.expires > $1 AND g.expires > $1 AND g.revoked = 0`

// PendingApprovals returns the approvals that can still be answered, oldest first.
func (v *View) PendingApprovals(now time.Time) ([]*action.Approval, error) {
	return list(v, scanApproval, `SELECT a.doc, a.expires `+fromPending+` ORDER BY a.created`, now.UnixMicro())
}

// CountAllPending returns how many approvals PendingApprovals would.
func (v *View) CountAllPending(now time.Time) (n int64, err error) {
	err = v.get(`SELECT count(*) `+fromPending, []any{now.UnixMicro()}, &n)
	return n, err
}

// CountPending returns how many approvals one grant is waiting for.
func (v *View) CountPending(credential string, now time.Time) (n int64, err error) {
	err = v.get(`SELECT count(*) FROM approvals WHERE status = 'pending' AND expires > $1 AND credential_id = $2`,
		[]any{now.UnixMicro(), credential}, &n)
	return n, err
}

// PutApproval stores a new approval, or an old one's new state.
func (tx *Tx) PutApproval(a *action.Approval) error {
	doc, err := json.Marshal(a, lenient)
	if err != nil {
		return err
	}
	return tx.write(`INSERT INTO approvals (id, shape, credential_id, user_id, status, created, expires, doc)
		VALUES ($1, $2, $3, $4, $5, $6, $7, $8)
		ON CONFLICT (id) DO UPDATE SET status = excluded.status, expires = excluded.expires, doc = excluded.doc`,
		a.ID, a.Shape, a.Credential, a.User, string(a.Status), a.Created.UnixMicro(), a.Expires.UnixMicro(), doc)
}
