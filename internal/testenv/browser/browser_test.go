package browser

import (
	"fmt"
	"html"
	"net/http"
	"net/http/httptest"
	"testing"
)

func TestFormAndCookies(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		name := r.FormValue("name")
		if name != "" {
			http.SetCookie(w, &http.Cookie{Name: "name", Value: name})
		}
		fmt.Fprintf(w, `<h1>Hello %s</h1><form><input name=name><button>Go</button></form>`, html.EscapeString(name))
	}))
	t.Cleanup(server.Close)

	tab := New(t)
	tab.Open(server.URL)
	tab.Type("input", "ana")
	tab.Click("button")
	tab.WaitText("Hello ana")
	for other, want := range map[*Tab]string{tab.NewTab(): "name=ana", tab.Stranger(): ""} {
		other.Open(server.URL)
		if got := Eval[string](other, "document.cookie"); got != want {
			t.Errorf("another tab has the cookies %q, want %q", got, want)
		}
	}
}
