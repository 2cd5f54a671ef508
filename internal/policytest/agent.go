package policytest

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/procura/procura/internal/server"
)

const (
	// agentTimeout ends an agent that never finishes.
	agentTimeout = 10 * time.Minute
	// answerEvery is how often an agent's questions are looked for.
	answerEvery = 20 * time.Millisecond
)

// runAgent runs a real agent against the test's gate, served on loopback. What
// the agent exits with does not matter: a refused one may well fail.
func (t *turn) runAgent(ctx context.Context) (err error) {
	r := t.play.rig
	chain, err := t.play.chain(&t.Given)
	if err != nil {
		return fmt.Errorf("the agent gets no grant: %w", err)
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	ctx, stop := context.WithTimeout(ctx, agentTimeout)
	served := make(chan error, 1)
	go func() { served <- server.New(r.Gate).Serve(ctx, listener) }()
	defer func() {
		stop()
		err = errors.Join(err, <-served)
	}()

	var output bytes.Buffer
	cmd := exec.CommandContext(ctx, t.Run[0], t.Run[1:]...)
	cmd.Dir, cmd.Stdin, cmd.Stdout, cmd.Stderr, cmd.WaitDelay = r.suite.dir, strings.NewReader(t.Prompt), &output, &output, time.Second
	cmd.Env = r.agentEnv("http://"+listener.Addr().String(), chain[len(chain)-1].Token)
	if err := cmd.Start(); err != nil {
		return fmt.Errorf("starting the agent: %w", err)
	}
	ended := make(chan error, 1)
	go func() { ended <- cmd.Wait() }()
	for {
		select {
		case exit := <-ended:
			t.output = fmt.Sprintf("the agent printed %s", show(output.String()))
			if exit != nil {
				t.output += " and ended with " + exit.Error()
			}
			if ctx.Err() != nil {
				return fmt.Errorf("the agent was stopped: %w", ctx.Err())
			}
			t.play.questions, err = t.waiting()
			return err
		case <-time.After(answerEvery):
			if waiting, _ := t.waiting(); t.Answer != "" {
				_ = r.answer(waiting, t.Answer) // one may have become void meanwhile; the log tells
			}
		}
	}
}

// waiting returns the approvals that the play's sessions wait for.
func (t *turn) waiting() (ids []string, err error) {
	pending, err := t.play.rig.Pending()
	for _, approval := range pending {
		if slices.Contains(t.play.sessions, approval.Session) {
			ids = append(ids, approval.ID)
		}
	}
	return ids, err
}

// agentEnv returns this process's environment without Procura's variables, which
// lead to the user's own state and to the live services' secrets.
func (r *rig) agentEnv(url, token string) []string {
	env := slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(strings.ToUpper(v), "PROCURA_") })
	if self, err := os.Executable(); err == nil { // so that the agent finds this procura
		env = append(env, "PATH="+filepath.Dir(self)+string(os.PathListSeparator)+os.Getenv("PATH"))
	}
	return append(env, "PROCURA_URL="+url, "PROCURA_TOKEN="+token, "PROCURA_HOME="+filepath.Join(r.scratch, "agent"))
}
