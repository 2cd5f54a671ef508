package store

import (
	"database/sql"
	"errors"
	"time"

	"github.com/procura/procura/internal/policy"
)

// A PolicyChange is one step in the policy's history.
type PolicyChange struct {
	Version string `json:"policy_version"`
	// Source says what made it: apply, connect, console and so on.
	Source string    `json:"source"`
	Time   time.Time `json:"time"`
}

// Policy returns the policy in force. Before the first is stored, it is the
// empty one, which lists nothing.
func (v *View) Policy() (*policy.Policy, error) {
	return cached(v, "policy", func() (*policy.Policy, error) {
		p, err := first(v, scanPolicy, `SELECT doc FROM policies ORDER BY n DESC LIMIT 1`)
		if errors.Is(err, ErrNotFound) {
			return policy.Empty(), nil
		}
		return p, err
	})
}

// PolicyAt returns a version of the policy, in force or not.
func (v *View) PolicyAt(version string) (*policy.Policy, error) {
	if empty := policy.Empty(); version == empty.Version {
		return empty, nil
	}
	return first(v, scanPolicy, `SELECT doc FROM policies WHERE version = $1 ORDER BY n DESC LIMIT 1`, version)
}

func scanPolicy(rows *sql.Rows) (*policy.Policy, error) {
	var doc []byte
	if err := rows.Scan(&doc); err != nil {
		return nil, err
	}
	return policy.Load(doc)
}

// PolicyChanges returns the policy's history, newest first.
func (v *View) PolicyChanges() ([]PolicyChange, error) {
	return list(v, func(rows *sql.Rows) (c PolicyChange, err error) {
		var created int64
		err = rows.Scan(&c.Version, &c.Source, &created)
		c.Time = time.UnixMicro(created).UTC()
		return c, err
	}, `SELECT version, source, created FROM policies ORDER BY n DESC`)
}

// SetPolicy puts a policy in force.
func (tx *Tx) SetPolicy(p *policy.Policy, source string) error {
	tx.touch("policy")
	return tx.write(`INSERT INTO policies (n, version, source, created, doc)
		VALUES ((SELECT coalesce(max(n), 0) + 1 FROM policies), $1, $2, $3, $4)`,
		p.Version, source, tx.Now.UnixMicro(), p.Stored())
}
