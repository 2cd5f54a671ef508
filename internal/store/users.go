package store

import (
	"database/sql"

	"github.com/go-json-experiment/json"

	"github.com/procura/procura/internal/action"
)

// Users returns everybody who has a grant in the store, in force or not.
func (v *View) Users() ([]string, error) {
	return list(v, scanString, `SELECT DISTINCT user_id FROM grants`)
}

// Histories returns the history of each of a session's users.
func (v *View) Histories(session string) ([]action.History, error) {
	return list(v, func(rows *sql.Rows) (h action.History, err error) {
		var doc []byte
		if err := rows.Scan(&doc); err != nil {
			return h, err
		}
		err = json.Unmarshal(doc, &h)
		return h, err
	}, `SELECT doc FROM histories WHERE session_id = $1`, session)
}
