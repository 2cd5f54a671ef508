package testenv

import (
	"bytes"
	"crypto/rand"
	"fmt"
	"io"
	"net/http"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/go-json-experiment/json"
)

// A Forge is a real gitea on loopback: an API with scoped tokens, git over
// HTTP, and an OpenID Connect provider whose issuer is URL.
type Forge struct {
	URL   string // with no slash at the end; the API is under /api/v1
	Admin *ForgeUser

	t      testing.TB
	client *http.Client
}

// A ForgeUser is an account on a [Forge].
type ForgeUser struct {
	Name, Email, Password string

	forge *Forge
}

// giteaConfig turns off all that would reach the network or slow the start.
const giteaConfig = `
[server]
HTTP_ADDR = 127.0.0.1
HTTP_PORT = %d
ROOT_URL = %s/
OFFLINE_MODE = true
DISABLE_SSH = true
PROTOCOL = https
CERT_FILE = %s
KEY_FILE = %s
[database]
DB_TYPE = sqlite3
SQLITE_JOURNAL_MODE = WAL
SQLITE_TIMEOUT = 60000
[security]
INSTALL_LOCK = true
PASSWORD_HASH_ALGO = bcrypt$4
DISABLE_WEBHOOKS = true
[oauth2]
JWT_SIGNING_ALGORITHM = RS256
[indexer]
ISSUE_INDEXER_TYPE = db
[queue]
TYPE = channel
[cron.update_checker]
ENABLED = false
[actions]
ENABLED = false
[log]
LEVEL = Warn
`

// GiteaTLS starts an empty gitea for the length of the test, with a certificate from ca.
func GiteaTLS(t testing.TB, ca *CA) *Forge {
	t.Helper()
	cert, key := ca.IssueFiles()
	client := ca.Client()
	Need(t, "git")
	port := FreePort(t)
	f := &Forge{t: t, client: client, URL: fmt.Sprintf("https://127.0.0.1:%d", port)}
	account := BareHome(t).DropRoot() // gitea refuses root
	account.WriteFile(filepath.Join("custom", "conf", "app.ini"), fmt.Sprintf(giteaConfig, port, f.URL, cert, key))
	gitea := func(args ...string) *exec.Cmd {
		return account.With("GITEA_WORK_DIR="+account.Dir).Command("gitea", args...)
	}
	Start(t, gitea("web")).WaitUntil("serving", func() bool {
		resp, err := client.Get(f.URL + "/api/healthz")
		if err != nil {
			return false
		}
		resp.Body.Close()
		return resp.StatusCode == http.StatusOK
	})
	f.Admin = f.newUser("keeper")
	Must(t, gitea("admin", "user", "create", "--admin", "--must-change-password=false",
		"--username", f.Admin.Name, "--email", f.Admin.Email, "--password", f.Admin.Password))
	return f
}

func (f *Forge) newUser(name string) *ForgeUser {
	return &ForgeUser{Name: name, Email: name + "@example.com", Password: rand.Text(), forge: f}
}

// User adds an ordinary user, who can sign in at once.
func (f *Forge) User(name string) *ForgeUser {
	f.t.Helper()
	u := f.newUser(name)
	f.Admin.API("POST", "/admin/users", map[string]any{
		"username": name, "email": u.Email, "password": u.Password, "must_change_password": false,
	}, nil)
	return u
}

// Token returns a new access token with scopes such as "write:issue".
func (u *ForgeUser) Token(scopes ...string) string {
	u.forge.t.Helper()
	var token struct {
		Secret string `json:"sha1"`
	}
	u.API("POST", "/users/"+u.Name+"/tokens", map[string]any{"name": rand.Text(), "scopes": scopes}, &token)
	return token.Secret
}

// Repo adds a private repository with one commit on main, and returns its clone URL.
func (u *ForgeUser) Repo(name string) string {
	u.forge.t.Helper()
	var repo struct {
		CloneURL string `json:"clone_url"`
	}
	u.API("POST", "/user/repos", map[string]any{
		"name": name, "private": true, "auto_init": true, "default_branch": "main", "readme": "Default",
	}, &repo)
	return repo.CloneURL
}

// OAuthApp registers a confidential OAuth2 application.
func (u *ForgeUser) OAuthApp(redirectURIs ...string) (clientID, clientSecret string) {
	u.forge.t.Helper()
	var app struct {
		ID     string `json:"client_id"`
		Secret string `json:"client_secret"`
	}
	u.API("POST", "/user/applications/oauth2", map[string]any{
		"name": "app-" + rand.Text(), "redirect_uris": redirectURIs, "confidential_client": true,
	}, &app)
	return app.ID, app.Secret
}

// API calls a path under /api/v1 as the user and requires success. It sends
// body and decodes the answer into reply; either may be nil.
func (u *ForgeUser) API(method, path string, body, reply any) {
	t := u.forge.t
	t.Helper()
	var sent bytes.Buffer
	if body != nil {
		check(t, json.MarshalWrite(&sent, body))
	}
	req, err := http.NewRequest(method, u.forge.URL+"/api/v1"+path, &sent)
	check(t, err)
	req.Header.Set("Content-Type", "application/json")
	req.SetBasicAuth(u.Name, u.Password)
	resp, err := u.forge.client.Do(req)
	check(t, err)
	defer resp.Body.Close()
	answer, err := io.ReadAll(resp.Body)
	check(t, err)
	if resp.StatusCode/100 != 2 {
		t.Fatalf("gitea answered %s %s with %s: %s", method, path, resp.Status, answer)
	}
	if reply != nil {
		check(t, json.Unmarshal(answer, reply))
	}
}
