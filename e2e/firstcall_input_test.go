package e2e

import (
	"net/http"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/procura/procura/internal/action"
	"github.com/procura/procura/internal/testenv"
)

const plainPolicy = `version: 1
services:
  api:
    url: https://api.localhost/v1
    tools:
      list:
        request: GET /items
`

// asSaved returns a text in the forms that editors and shells save it in.
func asSaved(text string) map[string]string {
	crlf := strings.ReplaceAll(text, "\n", "\r\n")
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(crlf)
	return map[string]string{"LF": text, "CRLF": crlf, "BOM": "\ufeff" + crlf, "UTF-16": utf16}
}

func TestAPolicyMeansTheSameHoweverItWasSaved(t *testing.T) {
	t.Parallel()
	home := testenv.Home(t)
	home.Apply(plainPolicy)
	forms := asSaved(plainPolicy)
	forms["lower case"] = strings.Replace(plainPolicy, "GET", "get", 1)
	forms["trailing slash"] = strings.Replace(plainPolicy, "/v1", "/v1/", 1)
	for name, text := range forms {
		exitsWith(t, home.Run("apply", home.WriteFile(name, text)), 0, "No changes")
	}
}

func TestSloppyConnectsSimplyWork(t *testing.T) {
	t.Parallel()
	home, api := testenv.Home(t), newItemsAPI(t)
	api.HandleFunc("/v1/items", requireCredential(func(r *http.Request) bool { return r.Header.Get("Authorization") == "Bearer "+itemsKey }))
	pasted := asSaved(itemsKey + "\n")
	pasted["spaces"], pasted["blank lines"] = " "+itemsKey+" \n", "\n"+itemsKey+"\n\n"
	pasted["with its scheme"] = "Bearer " + itemsKey
	for name, secret := range pasted {
		t.Run(name, func(t *testing.T) {
			home := home.WithT(t)
			home.WithStdin(secret).Must("connect", "api", "--url", api.url+"/v1/", "--ca", api.ca.File, "--allow", "get /items")
			home.Must("GET", "api", "items")
			home.Must("disconnect", "api")
		})
	}
}

func TestBadInputNamesItsCauseAndChangesNothing(t *testing.T) {
	t.Parallel()
	home, api := connectedHome(t)
	before := home.Must("policy")
	file := func(old, typo string) string {
		return home.WriteFile(typo+".yaml", strings.Replace(plainPolicy, old, typo, 1))
	}
	for _, c := range []struct {
		stdin string
		args  []string
		want  []string
	}{
		{"", []string{"apply", "--force", file("request", "reqest")}, []string{"reqest.yaml:7", `"request"`}},
		{"", []string{"apply", "--force", file("services", "servics")}, []string{"servics.yaml:2", `"services"`}},
		{"", []string{"apply", "--force", file("https", "http")}, []string{"http.yaml:4", "use https"}},
		{"", []string{"apply", "--force", home.WriteFile("empty.yaml", "")}, []string{"empty.yaml"}},
		{"", []string{"apply", "--force", home.Dir}, []string{home.Dir}},
		{"key", []string{"connect", "apo"}, []string{`"api"`, "--url"}},
		{"", []string{"disconnect", "apo"}, []string{`"api"`}},
		{"", []string{"instructions", "apo"}, []string{"api"}},
		{"", []string{"grant", "--user", "ana", "--agent", "a", "--service", "apo", "--scope", "api:*"}, []string{"apo", "api"}},
		{"", []string{"connect", "api"}, []string{"standard input is empty"}},
		{"two\nlines", []string{"connect", "api"}, []string{"one line"}},
		{strings.Repeat("k", 1<<20), []string{"connect", "api"}, []string{"limit"}},
		{"key", []string{"connect", "new", "--url", "api.localhost"}, []string{"procura: expected a URL such as https://"}},
		{"key", []string{"connect", "api", "--allow", "GET /users/:id/keys"}, []string{"{id}"}},
		{"", []string{"get", "api", api.url + "/items"}, []string{"only the path"}},
		{"", []string{"conect"}, []string{"\n  connect\n"}},
		{"", []string{"key", "rotat"}, []string{"rotat"}},
		{"key", []string{"connect", "new", "--url", api.url, "--auth", "beerer"}, []string{`"bearer"`}},
		{"key", []string{"connect", "new", "--url", api.url, "--allow", "FETCH items"}, []string{`unknown method "FETCH"`}},
		{"key", []string{"connect", "new", "--url", api.url, "--ca", "missing.pem"}, []string{"missing.pem"}},
		{"", []string{"connect", "api", "--url", api.url + "/v2", "--allow", "GET /more"}, []string{"secret"}},
	} {
		r := home.WithStdin(c.stdin).Run(c.args...)
		for _, want := range c.want {
			if r.Code == 0 || !strings.Contains(r.Stderr, want) {
				t.Errorf("procura %q: want a failure that says %s, got %s", c.args, want, r)
			}
		}
	}
	if after := home.Must("policy"); after != before {
		t.Errorf("the policy changed to:\n%s", after)
	}

	if p := stoppedWith(t, home.Run("get", "apo", "/items"), 3, action.UnknownService); !strings.Contains(p.Detail, `"api"`) {
		t.Errorf("no suggestion in %q", p.Detail)
	}
	stoppedWith(t, home.Run("post", "api", "/items", "-d", "{name: lamp}"), 3, action.InvalidRequest)
	api.HandleFunc("/items", requireCredential(func(r *http.Request) bool { return r.Header.Get("Authorization") == "Bearer "+itemsKey }))
	home.Must("get", "api", "/items")
	api.wantRequests(t, "GET /items")
}

func TestApplyDoesNotSilentlyDropAnEdit(t *testing.T) {
	t.Parallel()
	home := testenv.Home(t)
	file := home.WriteFile("policy.yaml", plainPolicy)
	home.Must("apply", file)
	home.WithStdin(itemsKey).Must("connect", "api", "--allow", "GET /added")
	exitsWith(t, home.Run("apply", file), 1, "/added", "--force")
	exitsWith(t, home.Run("policy"), 0, "/added")

	home.Apply(home.Must("policy") + "\nusers:\n  ana: {}\n") // as the message advises
	home.Must("connect", "api", "--allow", "GET /later")
	exitsWith(t, home.Run("apply", file), 1, "/later")
	exitsWith(t, home.Run("apply", "--force", file), 0, "/later")
	if policy := home.Must("policy"); strings.Contains(policy, "/later") {
		t.Errorf("--force kept the edit:\n%s", policy)
	}
}
