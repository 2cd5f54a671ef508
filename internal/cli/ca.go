package cli

import (
	"io"

	"github.com/spf13/cobra"

	"github.com/procura/procura/internal/admin"
)

func (a *app) caCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "ca",
		Short:   "Print the certificate that programs behind the proxy must trust",
		Example: "  procura ca > procura-ca.pem",
		Args:    exactly(0),
		RunE: a.asOwner(func(owner admin.Admin, _ []string) error {
			certificate, err := owner.Gate.Authority()
			if err == nil {
				_, err = io.WriteString(a.stdout, certificate)
			}
			return err
		}),
	}
}
