package store

// Users returns everybody who has a grant in the store, in force or not.
func (v *View) Users() ([]string, error) {
	return list(v, scanString, `SELECT DISTINCT user_id FROM grants`)
}
