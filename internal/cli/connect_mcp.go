package cli

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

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

// withMCP makes connect take MCP servers too.
func (a *app) withMCP(cmd *cobra.Command, f *connectFlags) *cobra.Command {
	var m mcpFlags
	flags := cmd.Flags()
	flags.StringVar(&m.server.URL, "mcp-url", "", "mcp: the server's `URL`; a local one's command goes after --")
	flags.StringArrayVar(&m.server.Secrets, "secret", nil, "mcp: a `VARIABLE` whose value is entered now and kept in the vault (repeatable)")
	flags.StringArrayVar(&m.server.Read, "read", nil, "mcp: a `FOLDER` that the server may read (repeatable)")
	flags.StringArrayVar(&m.server.Write, "write", nil, "mcp: a `FOLDER` that the server may change (repeatable)")
	flags.StringArrayVar(&m.server.Hosts, "host", nil, "mcp: a `HOST` that the server may reach (repeatable); with --from, SERVER=HOST")
	flags.StringSliceVar(&m.reads, "allow-read", nil, "mcp: like --allow `TOOL`, for a tool that only reads and so needs no approval")
	flags.StringVar(&m.accept, "accept", "", "mcp: accept the changed definitions that were shown with this `CODE`")
	flags.StringVar(&m.from, "from", "", "import the MCP servers of a client's config `FILE`, in place of NAME")
	flags.BoolVar(&m.rewrite, "rewrite", false, "with --from, point the file at Procura without asking")
	cmd.Use += " [-- COMMAND...]"
	cmd.Example += "\n  procura connect notes --read ~/notes --allow-read 'read_*' -- mcp-server-filesystem ~/notes\n  procura connect --from .mcp.json"
	cmd.Args = func(cmd *cobra.Command, args []string) error {
		if cmd.Flags().Changed("from") {
			return exactly(0)(cmd, args)
		}
		if cmd.ArgsLenAtDash() == 1 {
			args, m.server.Command = args[:1], args[1:]
		}
		return exactly(1)(cmd, args)
	}
	plain := cmd.RunE
	cmd.RunE = a.asOwner(func(owner admin.Admin, args []string) error {
		if len(args) == 0 {
			return a.importServers(cmd.Context(), owner, f.Allow, &m)
		}
		p, err := owner.Gate.Store.Policy()
		if err != nil {
			return err
		}
		if s, _ := p.Service(args[0]); s != nil && s.MCP != nil || m.server.URL != "" || len(m.server.Command) > 0 {
			f.Name = args[0]
			return a.connectMCP(cmd.Context(), owner, f, &m)
		}
		if i := slices.IndexFunc(mcpOnly(), flags.Changed); i >= 0 {
			return usagef("--%s is for an MCP server: give --mcp-url, or its command after --", mcpOnly()[i])
		}
		return plain(cmd, args)
	})
	return cmd
}

func mcpOnly() []string {
	return []string{"secret", "read", "write", "host", "allow-read", "accept", "rewrite"}
}

func (a *app) connectMCP(ctx context.Context, owner admin.Admin, f *connectFlags, m *mcpFlags) (err error) {
	for _, folders := range [][]string{m.server.Read, m.server.Write} {
		for i, name := range folders {
			if !strings.HasPrefix(name, "~/") {
				if folders[i], err = filepath.Abs(name); err != nil {
					return err
				}
			}
		}
	}
	if err := a.readCA(f); err != nil {
		return err
	}
	c := f.Connection
	c.MCP, c.Allow = &m.server, nil
	service, err := owner.Draft(c)
	if err != nil {
		return err
	}
	entered, err := a.mcpCredentials(owner, service, c.User)
	if err != nil {
		return err
	}
	if err := a.store(ctx, owner, c, entered); err != nil {
		return err
	}
	return a.acceptOffers(ctx, owner, service, c.User, f.Allow, m)
}

// store stores a connection, and says what changed.
func (a *app) store(ctx context.Context, owner admin.Admin, c admin.Connection, entered *admin.Credentials) error {
	changes, err := owner.Connect(ctx, c, entered)
	if err != nil {
		return err
	}
	for _, change := range changes {
		a.notef("  %s", change)
	}
	if entered != nil {
		a.notef("  + secret of %s", c.Name)
	}
	return nil
}

// mcpCredentials returns nil to keep what is stored, which entering nothing does.
func (a *app) mcpCredentials(owner admin.Admin, s *policy.Service, user string) (entered *admin.Credentials, err error) {
	connected, err := owner.Connected(s, user)
	if err != nil || !admin.NeedsSecret(s) {
		return nil, err
	}
	if !isTerminal(a.stdin) {
		if entered, err = a.pipedCredentials(s, "", connected); entered == nil || s.Auth != policy.AuthEnv {
			return entered, err
		}
		return envCredentials(s.MCP.Secrets, strings.Split(entered.Secret, "\n"))
	}
	if connected {
		if answer, err := a.ask("Enter the secret of " + s.Name + " again? [y/N] "); err != nil || !isYes(answer) {
			return nil, err
		}
	}
	if _, err := owner.Gate.Vault.Key(); err != nil { // say so before the secret is typed
		return nil, err
	}
	if s.Auth != policy.AuthEnv {
		return a.typedCredentials(s, "")
	}
	values := make([]string, len(s.MCP.Secrets))
	for i, name := range s.MCP.Secrets {
		if values[i], err = a.askSecret(name + " (hidden): "); err != nil {
			return nil, err
		}
	}
	return envCredentials(s.MCP.Secrets, values)
}

// envCredentials takes a line for each variable, in order: its value, or NAME=value.
func envCredentials(names, lines []string) (*admin.Credentials, error) {
	values := map[string]string{}
	for i, line := range lines[:min(len(lines), len(names))] {
		if name, value, named := strings.Cut(line, "="); named && slices.Contains(names, name) {
			values[name] = strings.TrimSpace(value)
		} else {
			values[names[i]] = strings.TrimSpace(line)
		}
	}
	if len(lines) != len(names) || len(values) != len(names) {
		return nil, fmt.Errorf("give one line for each of %s, in that order or as NAME=value", strings.Join(names, ", "))
	}
	return admin.EnvCredentials(values)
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
	digest := admin.ChangeDigest(changed)
	yes := code == digest
	if !yes && isTerminal(a.stdin) {
		answer, err := a.ask("Accept the new definitions? [y/N] ")
		yes = err == nil && isYes(answer)
	}
	if !yes {
		return fmt.Errorf("what has changed stays withheld; to accept it as shown: procura connect %s --accept %s", s.Name, digest)
	}
	return a.accept(owner, s, changed)
}
