package cli

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/procura/procura"
	"github.com/procura/procura/internal/chat"
	"github.com/procura/procura/internal/policy"
)

const ollamaURL = "http://localhost:11434/v1"

func (a *app) chatCommand() *cobra.Command {
	agent := &chat.Agent{Prompt: a.prompt, Show: a.printf}
	var provider string
	var model chat.OpenAI
	cmd := &cobra.Command{
		Use:   "chat",
		Short: "Talk to a minimal agent whose every tool call passes the gate",
		Long: "Talk to a minimal agent whose every tool call passes the gate.\n" +
			"The provider mock is a script: say `run: COMMAND`. The provider openai is any compatible\n" +
			"endpoint; OPENAI_API_KEY goes only to one that --url or OPENAI_BASE_URL names.",
		Example: "  procura chat --provider mock\n  procura chat --provider openai --model qwen3",
		Args:    exactly(0),
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			if agent.Provider, err = providerOf(provider, model); err != nil {
				return err
			}
			return a.chat(cmd.Context(), agent)
		},
	}
	cmd.Flags().StringVar(&provider, "provider", "mock", "mock or openai")
	cmd.Flags().StringVar(&model.URL, "url", "", "the endpoint (default: OPENAI_BASE_URL, or else "+ollamaURL+")")
	cmd.Flags().StringVar(&model.Model, "model", "llama3.2", "the model's name at the endpoint")
	addApprovalFlag(cmd, &agent.Command.Approval)
	return cmd
}

func providerOf(name string, model chat.OpenAI) (chat.Provider, error) {
	switch name {
	case "mock":
		return chat.Mock, nil
	case "openai":
	default:
		return nil, usagef("the provider must be mock or openai")
	}
	if model.URL = cmp.Or(model.URL, os.Getenv("OPENAI_BASE_URL")); model.URL == "" {
		model.URL = ollamaURL
	} else if model.Key = os.Getenv("OPENAI_API_KEY"); model.Key != "" {
		if _, err := procura.New(model.URL, ""); err != nil { // the same rule as for a token
			return nil, usagef("OPENAI_API_KEY goes only to an https URL or a loopback address")
		}
	}
	return model.Next, nil
}

func (a *app) chat(ctx context.Context, agent *chat.Agent) error {
	g, err := a.agentGate()
	if err != nil {
		return err
	}
	if err := a.situate(&agent.Command); err != nil {
		return err
	}
	agent.Gate, agent.Caller, agent.Command.Client.Name = g, a.waitingCaller(isTerminal(a.stdin)), "chat"
	if agent.Instructions, err = g.Instructions(agent.Caller, ""); err != nil {
		return err
	}
	in := bufio.NewScanner(a.stdin) // a terminal gives one line a read, so this takes no answer to a question
	if !isTerminal(a.stdin) {
		in = bufio.NewScanner(asText(a.stdin))
	}
	for in.Buffer(nil, policy.MaxShellArgs); ; {
		if isTerminal(a.stdin) {
			fmt.Fprint(a.stderr, "> ")
		}
		if !in.Scan() {
			return in.Err()
		}
		switch line := strings.TrimSpace(in.Text()); line {
		case "":
		case "exit", "quit":
			return nil
		default:
			if err := agent.Say(ctx, line); err != nil {
				return err
			}
		}
	}
}
