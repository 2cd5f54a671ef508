package cli

import (
	"bytes"
	"context"
	"io"
	"net/http"
	"os/signal"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/procura/procura/internal/action"
	"github.com/procura/procura/internal/redact"
)

// maxData bounds what -d reads from a file.
const maxData = 64 << 20

// callFlags are what the commands that make a call share.
type callFlags struct {
	wait   bool
	output string
}

func (f *callFlags) add(cmd *cobra.Command) {
	cmd.Flags().BoolVar(&f.wait, "wait", false, "if the call needs an approval, wait for the answer")
	cmd.Flags().StringVarP(&f.output, "output", "o", "", "write the reply to `FILE`")
}

func (a *app) requestCommand(verb string) *cobra.Command {
	var flags callFlags
	var data string
	cmd := &cobra.Command{
		Use:               verb + " SERVICE PATH",
		Short:             "Send a " + strings.ToUpper(verb) + " request through the gate",
		Example:           "  procura " + verb + ` shop /orders/1001/returns -d '{"item":"i2"}' --wait`,
		Args:              exactly(2),
		ValidArgsFunction: a.completeService,
		RunE: func(cmd *cobra.Command, args []string) error {
			act := &action.Action{Service: args[0], Method: strings.ToUpper(verb), Header: http.Header{}}
			act.Path, act.Query, _ = strings.Cut(args[1], "?")
			if strings.HasPrefix(act.Path, "https://") || strings.HasPrefix(act.Path, "http://") {
				return usagef("give only the path under the service's URL, such as /items; `procura instructions` shows both")
			}
			act.Path = "/" + strings.TrimPrefix(act.Path, "/")
			if data != "" {
				body, err := a.data(data)
				if err != nil {
					return err
				}
				act.Body = action.BodyOf(body)
				act.Header.Set("Content-Type", "application/json")
			}
			return a.call(cmd.Context(), act, flags)
		},
	}
	flags.add(cmd)
	switch verb {
	case "get":
		cmd.Example = "  procura get shop '/orders?page=2'"
		return cmd
	case "delete":
		cmd.Example = "  procura delete shop /cart/items/7"
	}
	cmd.Flags().StringVarP(&data, "data", "d", "", "the body: `JSON`, @FILE, or - for the standard input")
	return cmd
}

func (a *app) callCommand() *cobra.Command {
	var flags callFlags
	cmd := &cobra.Command{
		Use:               "call SERVICE TOOL [JSON]",
		Short:             "Call a tool by its name",
		Long:              "Call a tool by its name. Its arguments are a JSON object, @FILE, or - for the standard input.",
		Example:           `  procura call shop get_order '{"order":"1001"}'`,
		Args:              between(2, 3),
		ValidArgsFunction: a.completeService,
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			act := &action.Action{Service: args[0], Tool: args[1], Args: []byte("{}")}
			if len(args) == 3 {
				if act.Args, err = a.data(args[2]); err != nil {
					return err
				}
			}
			return a.call(cmd.Context(), act, flags)
		},
	}
	flags.add(cmd)
	return cmd
}

// data returns the bytes that an argument stands for. A file of JSON is text,
// however it was saved; any other is an upload, and stays as it is.
func (a *app) data(arg string) ([]byte, error) {
	path, isFile := strings.CutPrefix(arg, "@")
	if !isFile && arg != "-" {
		return []byte(arg), nil
	}
	data, err := a.readWith(readUpTo, path, maxData)
	if text, _ := io.ReadAll(asText(bytes.NewReader(data))); !bytes.Equal(text, data) && redact.IsJSON(text) {
		return text, err
	}
	return data, err
}

// call makes one call and prints its reply.
func (a *app) call(ctx context.Context, act *action.Action, flags callFlags) error {
	act.Kind, act.Door = action.HTTP, "cli"
	// A place for the reply is found first, so that a write never runs for nothing.
	out, err := a.openOutput(flags.output)
	if err != nil {
		return err
	}
	defer out.discard()
	g, err := a.agentGate()
	if err != nil {
		return err
	}
	reply, err := g.Do(ctx, a.waitingCaller(flags.wait), act)
	if err != nil {
		return err
	}
	signal.Ignore(syscall.SIGPIPE) // a reader that has left must not end this process before it logs the outcome
	return a.printReply(out, act, reply)
}

func (a *app) instructionsCommand() *cobra.Command {
	return &cobra.Command{
		Use:               "instructions [SERVICE]",
		Short:             "Print what an agent needs to know, for its prompt",
		Example:           "  procura instructions shop >> AGENTS.md",
		Args:              between(0, 1),
		ValidArgsFunction: a.completeService,
		RunE: a.asAgent(func(_ *cobra.Command, g agentGate, args []string) error {
			text, err := g.Instructions(caller(), strings.Join(args, ""))
			if err == nil {
				a.printf("%s", strings.TrimRight(text, "\n"))
			}
			return err
		}),
	}
}

// completeService completes a first argument that names a service.
func (a *app) completeService(_ *cobra.Command, args []string, _ string) ([]string, cobra.ShellCompDirective) {
	if _, remote := gateURL(); remote {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	if g, err := a.gate(); err == nil && len(args) == 0 {
		if p, err := g.Store.Policy(); err == nil {
			return p.ServiceNames(), cobra.ShellCompDirectiveNoFileComp
		}
	}
	return nil, cobra.ShellCompDirectiveNoFileComp
}
