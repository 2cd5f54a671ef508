package procura_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/procura/procura"
)

func TestTokenNeverTravelsInTheClear(t *testing.T) {
	for url, want := range map[string]bool{
		"https://gate.example": true, "http://127.0.0.1:1/": true, "http://[::1]:1": true, "http://localhost:1": true,
		"http://gate.example": false, "http://127.0.0.1.example": false, "gate.example:443": false, "": false,
	} {
		if _, err := procura.New(url, "token"); (err == nil) != want {
			t.Errorf("%q: %v", url, err)
		}
	}
}

func TestAnotherServerDoesNotPassForAGate(t *testing.T) {
	other := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if strings.HasSuffix(r.URL.Path, "/moved") {
			http.Redirect(w, r, "/followed", http.StatusTemporaryRedirect)
		} else if r.URL.Path == "/followed" {
			t.Error("a redirect was followed")
		}
		fmt.Fprint(w, "<html>")
	}))
	defer other.Close()
	c, err := procura.New(other.URL, "token")
	if err != nil {
		t.Fatal(err)
	}
	_, page := c.Do(t.Context(), "shop", "GET", "/orders", nil, nil)
	_, moved := c.Do(t.Context(), "shop", "GET", "/moved", nil, nil)
	for _, err := range []error{page, moved, c.Note(t.Context(), "", "x")} {
		if err == nil || !strings.Contains(err.Error(), "check the URL") {
			t.Error(err)
		}
	}
}
