package store

import (
	"database/sql"
	"time"
)

// A Secret is a sealed value. Package vault gives its meaning.
type Secret struct {
	// User is empty for a secret that all users share.
	Service, User string
	// Binding names the settings of the service that it was entered for.
	Binding string
	Sealed  []byte
}

func secretKey(service, user string) string { return "secret " + service + " " + user }

func scanSecret(rows *sql.Rows) (*Secret, error) {
	var s Secret
	return &s, rows.Scan(&s.Service, &s.User, &s.Binding, &s.Sealed)
}

// Secret returns a service's secret, or nil if it has none for that user.
func (v *View) Secret(service, user string) (*Secret, error) {
	return cached(v, secretKey(service, user), func() (*Secret, error) {
		s, err := first(v, scanSecret, `SELECT service, user_id, binding, sealed FROM secrets WHERE service = $1 AND user_id = $2`, service, user)
		return s, orZero(err)
	})
}

// Secrets returns every secret.
func (v *View) Secrets() ([]*Secret, error) {
	return list(v, scanSecret, `SELECT service, user_id, binding, sealed FROM secrets ORDER BY service, user_id`)
}

// PutSecret stores or replaces a secret, and ends any lease on it.
func (tx *Tx) PutSecret(s *Secret) error {
	tx.touch(secretKey(s.Service, s.User))
	return tx.write(`INSERT INTO secrets (service, user_id, binding, sealed) VALUES ($1, $2, $3, $4)
		ON CONFLICT (service, user_id) DO UPDATE SET binding = excluded.binding, sealed = excluded.sealed, lease = 0`,
		s.Service, s.User, s.Binding, s.Sealed)
}

// DeleteSecret removes a secret.
func (tx *Tx) DeleteSecret(service, user string) error {
	tx.touch(secretKey(service, user))
	return tx.write(`DELETE FROM secrets WHERE service = $1 AND user_id = $2`, service, user)
}

// LeaseSecret makes the caller the only one who may refresh s, for a while. It
// reports false if somebody else holds the lease, or has replaced s already.
func (tx *Tx) LeaseSecret(s *Secret, d time.Duration) (bool, error) {
	n, err := tx.exec(`UPDATE secrets SET lease = $1 WHERE service = $2 AND user_id = $3 AND sealed = $4 AND lease <= $5`,
		tx.Now.Add(d).UnixMicro(), s.Service, s.User, s.Sealed, tx.Now.UnixMicro())
	return n == 1, err
}

// SecretLeased reports whether any secret is being refreshed.
func (tx *Tx) SecretLeased() (bool, error) {
	services, err := list(&tx.View, scanString, `SELECT service FROM secrets WHERE lease > $1 LIMIT 1`, tx.Now.UnixMicro())
	return len(services) > 0, err
}
