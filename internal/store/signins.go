package store

import (
	"database/sql"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// A SignIn is one browser or machine on which a person has signed in.
type SignIn struct {
	ID   string `json:"sign_in_id"`
	Kind string `json:"kind"`
	User string `json:"user_id"`
	// Name and Machine are only labels.
	Name    string    `json:"name"`
	Machine string    `json:"machine,omitempty"`
	Created time.Time `json:"created_at"`
	Expires time.Time `json:"expires_at"`
	// Claims are kept so that the policy in force can be applied to them.
	Issuer string         `json:"issuer"`
	Claims jsontext.Value `json:"claims,omitzero"`
}

func scanSignIn(rows *sql.Rows) (*SignIn, error) {
	var doc []byte
	var expires int64
	if err := rows.Scan(&doc, &expires); err != nil {
		return nil, err
	}
	var s SignIn
	err := json.Unmarshal(doc, &s)
	s.Expires = time.UnixMicro(expires).UTC() // the column follows the clock
	return &s, err
}

// SignInOfToken returns the sign-in that a token's hash belongs to, even one
// that has expired. It is never stale.
func (v *View) SignInOfToken(tokenHash string) (*SignIn, error) {
	return first(v, scanSignIn, `SELECT doc, expires FROM sign_ins WHERE token_hash = $1`, tokenHash)
}

// SignIns returns the sign-ins that expire after the given time, by user.
func (v *View) SignIns(after time.Time) ([]*SignIn, error) {
	return list(v, scanSignIn, `SELECT doc, expires FROM sign_ins WHERE expires > $1 ORDER BY user_id, expires`, after.UnixMicro())
}

// NameOf returns the name in one of a user's sign-ins, if they have any.
func (v *View) NameOf(user string) (string, error) {
	found, err := list(v, scanSignIn, `SELECT doc, expires FROM sign_ins WHERE user_id = $1 ORDER BY expires DESC LIMIT 1`, user)
	if len(found) == 0 {
		return "", err
	}
	return found[0].Name, err
}

// AddSignIn stores a new sign-in.
func (tx *Tx) AddSignIn(s *SignIn, tokenHash string) error {
	doc, err := json.Marshal(s)
	if err != nil {
		return err
	}
	return tx.write(`INSERT INTO sign_ins (token_hash, user_id, expires, doc) VALUES ($1, $2, $3, $4)`, tokenHash, s.User, s.Expires.UnixMicro(), doc)
}

// DeleteSignIn removes one sign-in.
func (tx *Tx) DeleteSignIn(tokenHash string) error {
	return tx.write(`DELETE FROM sign_ins WHERE token_hash = $1`, tokenHash)
}

// DeleteSignIns removes all of a user's sign-ins.
func (tx *Tx) DeleteSignIns(user string) error {
	return tx.write(`DELETE FROM sign_ins WHERE user_id = $1`, user)
}
