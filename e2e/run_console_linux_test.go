package e2e

import (
	"net/http"
	"strings"
	"testing"
)

func TestRunOffersTheConsoleOnlyOnATerminal(t *testing.T) {
	t.Parallel()
	home := runAccount(t)
	runService(t, home, "")
	if r := home.Run(runArgs("procura post api /items")...); r.Code != 4 || strings.Contains(r.Stdout+r.Stderr, "#code=") {
		t.Errorf("want a waiting call, and no link where the agent might read it: %s", r)
	}

	p := home.Terminal(runArgs(`procura post api /items; read -p 'done? '`)...)
	origin, code, _ := strings.Cut(p.WaitFor(consoleLink+`\s`), "/#code=")
	signIn, err := http.NewRequestWithContext(t.Context(), http.MethodPost, origin+"/api/sign-in", strings.NewReader(`{"code":"`+strings.TrimSpace(code)+`"}`))
	if err != nil {
		t.Fatal(err)
	}
	resp, err := http.DefaultClient.Do(signIn)
	if err != nil {
		t.Fatal(err)
	}
	if resp.Body.Close(); resp.StatusCode != http.StatusOK {
		t.Errorf("the link's code got %s", resp.Status)
	}
	p.Answer("done? ", "")
	p.Wait()
}
