package e2e

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/procura/procura/internal/action"
	"github.com/procura/procura/internal/testenv"
	"github.com/procura/procura/internal/testenv/browser"
)

const (
	consoleLink = `http://127\.0\.0\.1:\d+/#code=\w+`
	armed       = ":not([aria-disabled])"
)

// openConsole starts a home's console and signs a tab in. It returns the console's origin.
func openConsole(home *testenv.Account, tab *browser.Tab) (ui *testenv.Process, origin string) {
	ui = home.Start("ui")
	link := ui.WaitFor(consoleLink)
	tab.Open(link)
	tab.WaitText("Approvals")
	origin, _, _ = strings.Cut(link, "/#")
	return ui, origin
}

// TestConsole shares one browser, which is slow to start.
func TestConsole(t *testing.T) {
	t.Parallel()
	tab := browser.New(t)
	consoleConnects(t, tab)

	home, api := connectedHome(t)
	_, origin := openConsole(home, tab)
	consoleApproves(t, tab, home, api)
	consoleKeepsOtherPagesOut(t, tab, home, origin)
	consoleDraftsARule(t, tab, home)
	consoleRevokesAndFreezes(t, tab, home)
}

func consoleConnects(t *testing.T, tab *browser.Tab) {
	home, api := testenv.Home(t), newItemsAPI(t)
	api.HandleFunc("GET /items", func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprintf(w, `{"key_fits":%t}`, r.Header.Get("Authorization") == "Bearer "+itemsKey)
	})
	ui, _ := openConsole(home, tab)
	tab.Click(`.empty a[href="#/connect"]`)
	tab.WaitText("github")
	tab.Click(`a[href="#/connect/url"]`)
	for _, typed := range [][2]string{{"name", "api"}, {"url", api.url}, {"path", "/items"}, {"query", "limit, page"}} {
		tab.Type("[name="+typed[0]+"]", typed[1])
	}
	browser.Eval[string](tab, fmt.Sprintf(`document.querySelector("[name=ca]").value = %q`, api.ca.PEM))
	tab.Click("form button.primary")
	tab.WaitText("enter the secret of api")
	tab.Type("[name=secret]", itemsKey)
	tab.Click("form button.primary")
	tab.Click("button.test")
	tab.WaitText("The connection works")
	tab.Click("[name=param][value=page]")
	tab.Click("form button.primary")
	testenv.Eventually(t, "the parameter to go", func() bool { return !strings.Contains(home.Must("policy"), "page") })
	tab.Click(`nav a[href="#/policy"]`)
	tab.WaitText("query.page")

	exitsWith(t, ui.Stop(), 0)
	tab.WaitText("The console is closed")
	exitsWith(t, home.Run("get", "api", "/items?limit=1"), 0, `"key_fits":true`)
	stoppedWith(t, home.Run("get", "api", "/items?page=1"), 3, action.NotListed)
	keptNowhere(t, home, itemsKey)
}

func consoleApproves(t *testing.T, tab *browser.Tab, home *testenv.Account, api *itemsAPI) {
	const body = `{"name":"<img src=x onerror=alert(1)><b>bold</b>` + "\u202e" + `","n":9007199254740993}`
	tab.WaitText("Nothing is waiting")
	// Whatever lands on the button as it appears was meant for something else.
	browser.Eval[bool](tab, `new MutationObserver((_, watcher) => {
		const yes = document.querySelector("button.approve");
		if (yes) { yes.click(); watcher.disconnect(); }
	}).observe(document.body, {childList: true, subtree: true}), true`)
	call := home.Start("post", "api", "/items", "-d", body, "--wait")
	tab.WaitText("9007199254740993")
	if words := tab.Text(".words"); !strings.Contains(words, `\u202e`) || !strings.Contains(words, "<b>bold</b>") ||
		browser.Eval[bool](tab, `!!document.querySelector("main img, main b")`) {
		t.Errorf("the argument is not shown as text: %q", words)
	}
	browser.Run(tab, chromedp.KeyEvent("\r ya"))
	waitingFor(t, home, "post", "api", "/items", "-d", `{"name":"second"}`)
	tab.WaitText("Also waiting (1)")
	api.wantRequests(t)

	tab.Click("button.approve" + armed)
	exitsWith(t, call.Wait(), 0, `"ok":true`)
	tab.WaitText("It ran.")
	if got := api.requests(); len(got) != 1 || !strings.Contains(got[0], "bold") {
		t.Errorf("the service received %q, want only the call that was on show", got)
	}

	tab.Click(".queue a")
	tab.Type("button.reject"+armed, "\r")
	tab.WaitText("Nothing ran.")
	stoppedWith(t, home.Run("post", "api", "/items", "-d", `{"name":"second"}`), 3, action.ApprovalRejected)
}

func consoleKeepsOtherPagesOut(t *testing.T, tab *browser.Tab, home *testenv.Account, origin string) {
	devServer := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if cookie := r.Header.Get("Cookie"); cookie != "" {
			t.Errorf("another port was sent the cookie %s", cookie)
		}
		_, _ = io.WriteString(w, "<!doctype html><body>dev server")
	}))
	defer devServer.Close()
	token := browser.Eval[string](tab, `localStorage.getItem("procura sign-in")`)
	for _, page := range []string{devServer.URL, strings.Replace(devServer.URL, "127.0.0.1", "localhost", 1)} {
		tab.Open(page)
		got := browser.Eval[string](tab, fmt.Sprintf(`(async (origin, token) => {
			const tried = (promise) => promise.then(() => "read", () => "refused");
			const freeze = {method: "POST", body: "{}", credentials: "include"};
			await tried(fetch(origin + "/api/freeze", {...freeze, mode: "no-cors"}));
			const frame = Object.assign(document.createElement("iframe"), {src: origin});
			await new Promise((loaded) => { frame.onload = loaded; document.body.append(frame); });
			return [localStorage.length, document.cookie.length,
				await tried(fetch(origin + "/api/pulse", {credentials: "include"})),
				await tried(fetch(origin + "/api/freeze", {...freeze, headers: {Authorization: "Bearer " + token}})),
				await tried(import(origin + "/api.js"))].join();
		})(%q, %q)`, origin, token))
		if want := "0,0,refused,refused,refused"; got != want {
			t.Errorf("a page at %s got %s, want %s", page, got, want)
		}
	}
	home.Must("get", "api", "/items") // nothing is frozen
	tab.Open(origin + "/#/activity")
}

func consoleDraftsARule(t *testing.T, tab *browser.Tab, home *testenv.Account) {
	tab.WaitText("Log verified")
	stoppedWith(t, home.Run("get", "api", "/reports/7"), 3, action.NotListed)
	tab.Type("select[name=decision]", "Refused")
	tab.Click(".filters button")
	testenv.Eventually(t, "only refusals, the newest first", func() bool {
		return browser.Eval[bool](tab, `!document.querySelector(".entry.allow") && !!document.querySelector(".entry")?.innerText.includes("/reports/7")`)
	})
	testenv.Eventually(t, "the chart to count it", func() bool {
		return browser.Eval[bool](tab, `!!document.querySelector(".reasons")?.innerText.includes("not listed")`)
	})
	tab.Click(".entry summary")
	tab.Click("button.draft")
	tab.WaitText("Lists exactly GET /reports/7")
	tab.Click("dialog button.primary")
	tab.WaitText("The rule is in force")
	home.Must("get", "api", "/reports/7")
	tab.Click(`.entry[open] a[href^="#/session/"]`)
	tab.WaitText("Its last action was allowed")
	stoppedWith(t, home.Run("get", "api", "/reports/8"), 3, action.NotListed)
}

func consoleRevokesAndFreezes(t *testing.T, tab *browser.Tab, home *testenv.Account) {
	parent := home.WithToken(home.Must("grant", "--user", "ana", "--agent", "lead", "--service", "api", "--scope", "api:*"))
	child := home.WithToken(parent.Must("grant", "--agent", "helper"))
	child.Must("get", "api", "/items")
	tab.Click(`nav a[href="#/grants"]`)
	tab.WaitText("helper sub-agent for ana")
	tab.Click("li:has(> .tree) > .grant button")
	tab.Click("dialog button.primary")
	tab.WaitText("Revoked 2 grants")
	stoppedWith(t, child.Run("get", "api", "/items"), 3, action.GrantRevoked)

	tab.Click("button.freeze")
	tab.Click("dialog button.primary")
	tab.WaitText("Frozen: all actions")
	stoppedWith(t, home.Run("get", "api", "/items"), 3, action.Frozen)
	tab.Click(".banners button")
	testenv.Eventually(t, "the freeze to end", func() bool { return home.Run("get", "api", "/items").Code == 0 })

	tab.Click(`nav a[href="#/settings"]`)
	tab.Click("button.sign-out")
	tab.WaitText("Sign in to the console")
}
