package admin

import (
	"strconv"

	"github.com/procura/procura/internal/gate"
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

// OpenConsole notes where this machine's console is, for a webhook's links,
// until closed is called.
func (a Admin) OpenConsole(origin string) (closed func() error, err error) {
	s := a.Gate.Store
	closed = func() error {
		return s.Update(func(tx *store.Tx) error {
			if now, err := tx.Setting(gate.ConsoleSetting); err != nil || now != origin {
				return err
			}
			return tx.Set(gate.ConsoleSetting, "")
		})
	}
	return closed, s.Update(func(tx *store.Tx) error { return tx.Set(gate.ConsoleSetting, origin) })
}
