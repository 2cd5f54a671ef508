package store

import (
	"github.com/go-json-experiment/json"

	"github.com/procura/procura/internal/grant"
)

// Setting returns a named value, or "" if it was never set.
func (v *View) Setting(name string) (string, error) {
	return cached(v, "setting "+name, func() (value string, err error) {
		err = v.get(`SELECT value FROM settings WHERE name = $1`, []any{name}, &value)
		return value, orZero(err)
	})
}

// Set stores a named value.
func (tx *Tx) Set(name, value string) error {
	tx.touch("setting " + name)
	return tx.write(`INSERT INTO settings (name, value) VALUES ($1, $2)
		ON CONFLICT (name) DO UPDATE SET value = excluded.value`, name, value)
}

// Freezes returns the freezes in force.
func (v *View) Freezes() (freezes []grant.Freeze, err error) {
	doc, err := v.Setting("freezes")
	if err != nil || doc == "" {
		return nil, err
	}
	err = json.Unmarshal([]byte(doc), &freezes)
	return freezes, err
}

// SetFreezes replaces the freezes in force.
func (tx *Tx) SetFreezes(freezes []grant.Freeze) error {
	if len(freezes) == 0 {
		return tx.Set("freezes", "")
	}
	doc, err := json.Marshal(freezes)
	if err != nil {
		return err
	}
	return tx.Set("freezes", string(doc))
}
