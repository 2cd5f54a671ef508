package cli

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/procura/procura/internal/action"
	"github.com/procura/procura/internal/admin"
	"github.com/procura/procura/internal/grant"
	"github.com/procura/procura/internal/policy"
	"github.com/procura/procura/internal/redact"
)

// mcpFlags are connect's flags for MCP servers.
type mcpFlags struct {
	server       policy.MCPServer
	reads        []string
	accept, from string
	rewrite      bool
}

func (m *mcpFlags) register(flags *pflag.FlagSet) {
	flags.StringVar(&m.server.URL, "mcp-url", "", "mcp: the server's `URL`; a local one's command goes after --")
	flags.StringArrayVar(&m.server.Secrets, "secret", nil, "mcp: a `VARIABLE` whose value is entered now and kept in the vault (repeatable)")
	flags.StringArrayVar(&m.server.Read, "read", nil, "mcp: a `FOLDER` that the server may read (repeatable)")
	flags.StringArrayVar(&m.server.Write, "write", nil, "mcp: a `FOLDER` that the server may change (repeatable)")
	flags.StringArrayVar(&m.server.Hosts, "host", nil, "mcp: a `HOST` that the server may reach (repeatable); with --from, SERVER=HOST")
	flags.StringSliceVar(&m.reads, "allow-read", nil, "mcp: like --allow `TOOL`, for a tool that only reads and so needs no approval")
	flags.StringVar(&m.accept, "accept", "", "mcp: accept the changed definitions that were shown with this `CODE`")
	flags.StringVar(&m.from, "from", "", "import the MCP servers of a client's config `FILE`, in place of NAME")
	flags.BoolVar(&m.rewrite, "rewrite", false, "with --from, point the file at Procura without asking")
}

// takeArgs takes a name and perhaps a command after --, or nothing with --from.
func (m *mcpFlags) takeArgs(cmd *cobra.Command, args []string) error {
	if cmd.Flags().Changed("from") {
		return exactly(0)(cmd, args)
	}
	if cmd.ArgsLenAtDash() == 1 {
		args, m.server.Command = args[:1], args[1:]
	}
	return exactly(1)(cmd, args)
}

// makeAbsolute leaves a name under ~/ to whoever starts the server.
func makeAbsolute(folders []string) (err error) {
	for i, name := range folders {
		if !strings.HasPrefix(name, "~/") && err == nil {
			folders[i], err = filepath.Abs(name)
		}
	}
	return err
}

// acceptOffers pins what the owner has listed or now allows, and goes through what has changed.
func (a *app) acceptOffers(ctx context.Context, owner admin.Admin, s *policy.Service, user string, allow []string, m *mcpFlags) error {
	offers, err := owner.Offers(ctx, s, user)
	if err != nil {
		return err
	}
	allow, reads := strings.FieldsFunc(strings.Join(allow, ","), isSeparator), m.reads
	if len(allow)+len(reads) == 0 && a.showUnlisted(s, offers) && len(s.Tools()) == 0 && isTerminal(a.stdin) {
		if reads, allow, err = a.askWhich(); err != nil {
			return err
		}
	}
	names := make([]string, len(offers))
	var fresh, changed []*admin.Offer
	for i, o := range offers {
		names[i], o.Reads = o.Tool, grant.Patterns(reads).Match(o.Tool)
		switch {
		case o.Pin == nil:
			a.notef("%s no longer offers %s, or never did.", s.Name, o.Tool)
		case o.Changed():
			changed = append(changed, o)
		case o.Listed && o.Pinned == nil, o.Reads, !o.Listed && grant.Patterns(allow).Match(o.Tool):
			fresh = append(fresh, o)
		}
	}
	for _, pattern := range slices.Concat(allow, reads) {
		if m.from == "" && !slices.ContainsFunc(names, grant.Patterns{pattern}.Match) {
			return fmt.Errorf("%s offers no %q%s; nothing was accepted", s.Name, pattern, policy.Suggest(pattern, names))
		}
	}
	if err := a.accept(owner, s, fresh); err != nil {
		return err
	}
	return a.reviewChanges(owner, s, changed, m.accept)
}

func isSeparator(c rune) bool { return c == ',' || c == ' ' }

func (a *app) askWhich() (reads, writes []string, err error) {
	a.notef("Answer with names or patterns such as read_*, with * for all, or with Enter for none.")
	first, err := a.ask("Which only read, and may run without an approval? ")
	if err != nil {
		return nil, nil, err
	}
	second, err := a.ask("Which others may run after an approval? ")
	return strings.FieldsFunc(first, isSeparator), strings.FieldsFunc(second, isSeparator), err
}

// showUnlisted reports whether there is anything left to accept.
func (a *app) showUnlisted(s *policy.Service, offers []*admin.Offer) bool {
	unlisted := slices.DeleteFunc(slices.Clone(offers), func(o *admin.Offer) bool { return o.Listed })
	if len(unlisted) > 0 {
		a.notef("%s offers these, which are refused until you accept them with `procura connect %[1]s --allow NAME` or --allow-read NAME:", s.Name)
	}
	for _, o := range unlisted {
		a.notef("  %s  %.100s", redact.Visible(o.Tool), describe(o))
	}
	return len(unlisted) > 0
}

func describe(o *admin.Offer) string {
	return redact.Visible((&policy.Tool{Offer: &o.Offer}).Summary())
}

func (a *app) accept(owner admin.Admin, s *policy.Service, offers []*admin.Offer) error {
	if len(offers) == 0 {
		return nil
	}
	if _, err := owner.Accept(s.Name, offers); err != nil {
		return fmt.Errorf("accepting what %s offers: %w", s.Name, err)
	}
	for _, o := range offers {
		asks := ""
		if !o.Listed && !o.Reads && o.Kind == action.OfferedTool {
			asks = " (asks)"
		}
		a.notef("  + pinned %s.%s%s: %s", s.Name, o.Tool, asks, describe(o))
	}
	a.notef("Connected %s. To see what an agent can call: procura instructions %[1]s", s.Name)
	return nil
}

// reviewChanges accepts changed definitions only from someone who was shown them.
func (a *app) reviewChanges(owner admin.Admin, s *policy.Service, changed []*admin.Offer, code string) error {
	if len(changed) == 0 {
		return nil
	}
	for _, o := range changed {
		a.notef("%s.%s has changed since it was accepted:", s.Name, o.Tool)
		for _, line := range policy.DiffDefinitions(o.Pinned, o.Pin) {
			a.notef("  %s", redact.Visible(line))
		}
	}
	if digest := admin.ChangeDigest(changed); code != digest && !a.confirm("Accept the new definitions?") {
		return fmt.Errorf("what has changed stays withheld; to accept it as shown: procura connect %s --accept %s", s.Name, digest)
	}
	return a.accept(owner, s, changed)
}
