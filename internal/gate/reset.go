package gate

import (
	"errors"

	"github.com/procura/procura/internal/store"
)

// ForgetPublicKeys withdraws the proxy's CA and the keys of delegated tokens,
// whose private halves are gone. New ones are made when they are needed.
func ForgetPublicKeys(tx *store.Tx) error {
	return errors.Join(tx.Set(authoritySetting, ""), tx.Set(publishedSetting, ""))
}
