package cli

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/procura/procura/internal/admin"
	"github.com/procura/procura/internal/store"
)

// A finding is one line of doctor's report. Its err says what is wrong and how
// to fix it.
type finding struct {
	subject, state string
	err            error
}

func (a *app) doctorCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "doctor",
		Short:   "Check the set-up, and say how to fix what is wrong",
		Example: "  procura doctor",
		Args:    exactly(0),
		RunE: a.asOwner(func(owner admin.Admin, _ []string) error {
			var failure error
			for _, check := range []func(admin.Admin) []finding{
				checkStore,
				checkKey,
				checkPolicy,
				a.checkTeam,
				checkSandbox,
				checkHooks,
			} {
				for _, f := range check(owner) {
					if f.err != nil {
						a.printf("FIX  %-9s %v", f.subject, f.err)
						failure = exitFailure
					} else {
						a.printf("ok   %-9s %s", f.subject, f.state)
					}
				}
			}
			return failure
		}),
	}
}

func checkStore(owner admin.Admin) []finding {
	var head store.Head
	err := owner.Gate.Store.Update(func(tx *store.Tx) error { // a full disk can still be read
		head = tx.Head
		return tx.Set("last doctor", tx.Now.String())
	})
	return []finding{{"store", fmt.Sprintf("%s, with %d entries in its log", owner.Gate.Store, head.Size), err}}
}

func checkKey(owner admin.Admin) []finding {
	where := cmp.Or(keys().File, "the OS keychain")
	exists, err := owner.Gate.Vault.Check()
	if !exists {
		return []finding{{"key", "none yet; the first secret creates one in " + where, err}}
	}
	return []finding{{"key", "in " + where, err}}
}

func checkPolicy(owner admin.Admin) []finding {
	p, err := owner.Gate.Store.Policy()
	if err != nil {
		return []finding{{subject: "policy", err: err}}
	}
	services := cmp.Or(strings.Join(p.ServiceNames(), ", "), "none yet; add one with `procura connect NAME`")
	names, err := owner.Unconnected(p)
	findings := []finding{{"policy", fmt.Sprintf("%.12s; services: %s", p.Version, services), err}}
	for _, name := range names {
		findings = append(findings, finding{subject: "secret", err: fmt.Errorf("%s has none for its url, ca and auth: procura connect %[1]s", name)})
	}
	return findings
}
