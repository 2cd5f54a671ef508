package admin

import (
	"strconv"

	"github.com/procura/procura/internal/store"
)

const updatesSetting = "check for updates"

// ChecksForUpdates reports whether the console may ask for the latest release.
func (a Admin) ChecksForUpdates() (bool, error) {
	value, err := a.Gate.Store.Setting(updatesSetting)
	return err == nil && value != "false", err
}

// CheckForUpdates switches that on or off, for good.
func (a Admin) CheckForUpdates(on bool) error {
	return a.Gate.Store.Update(func(tx *store.Tx) error { return tx.Set(updatesSetting, strconv.FormatBool(on)) })
}
