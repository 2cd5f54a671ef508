package cli

import (
	"cmp"
	"runtime/debug"

	"github.com/spf13/cobra"
)

// Version is set when a release is built.
var Version string

func version() string {
	if info, ok := debug.ReadBuildInfo(); ok && Version == "" && info.Main.Version != "(devel)" {
		return cmp.Or(info.Main.Version, "dev")
	}
	return cmp.Or(Version, "dev")
}

func (a *app) versionCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "version",
		Short:   "Print the version",
		Example: "  procura version",
		Args:    exactly(0),
		Run:     func(*cobra.Command, []string) { a.printf("procura %s", version()) },
	}
}
