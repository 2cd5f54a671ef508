package store

import (
	"database/sql"

	"github.com/go-json-experiment/json"
)

// A Host is an application that signs users in and mints grants for them.
type Host struct {
	Name   string   `json:"name"`
	Agents []string `json:"agents"`
	// SameUsers says that its user "ana" is the one whom the owner calls "ana".
	SameUsers bool `json:"same_users"`
}

func scanHost(rows *sql.Rows) (*Host, error) {
	var doc []byte
	if err := rows.Scan(&doc); err != nil {
		return nil, err
	}
	var h Host
	return &h, json.Unmarshal(doc, &h)
}

// Host returns the host of that name.
func (v *View) Host(name string) (*Host, error) {
	return cached(v, "host "+name, func() (*Host, error) {
		return first(v, scanHost, `SELECT doc FROM hosts WHERE name = $1`, name)
	})
}

// HostOfKey returns the host that a key's hash belongs to. It is never stale.
func (v *View) HostOfKey(keyHash string) (*Host, error) {
	return first(v, scanHost, `SELECT doc FROM hosts WHERE key_hash = $1`, keyHash)
}

// Hosts returns every host, in order of name.
func (v *View) Hosts() ([]*Host, error) {
	return list(v, scanHost, `SELECT doc FROM hosts ORDER BY name`)
}

// AddHost stores a new host.
func (tx *Tx) AddHost(h *Host, keyHash string) error {
	doc, err := json.Marshal(h)
	if err != nil {
		return err
	}
	tx.touch("host " + h.Name)
	return tx.write(`INSERT INTO hosts (name, key_hash, doc) VALUES ($1, $2, $3)`, h.Name, keyHash, doc)
}

// DeleteHost removes a host.
func (tx *Tx) DeleteHost(name string) error {
	tx.touch("host " + name)
	return tx.write(`DELETE FROM hosts WHERE name = $1`, name)
}
