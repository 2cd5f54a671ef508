package e2e

import (
	"fmt"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/procura/procura/examples/shop"
	"github.com/procura/procura/examples/shop/site"
	"github.com/procura/procura/internal/testenv/browser"
)

func TestOnlyTheCustomerConfirmsHerReturnOnTheShopsPage(t *testing.T) {
	t.Parallel()
	ana := browser.New(t)
	ben := ana.Stranger()
	s := newDelegatedShop(t, shop.Policy)
	web := httptest.NewServer(site.New(s.gateURL, s.hostKey))
	defer web.Close()

	for user, tab := range map[string]*browser.Tab{"ana": ana, "ben": ben} {
		tab.Open(web.URL)
		tab.Click("button[value=" + user + "]")
		tab.WaitText("Signed in as " + user)
	}
	say := func(tab *browser.Tab, text, answer string) {
		t.Helper()
		tab.Open(web.URL)
		tab.Type("input[name=text]", text)
		tab.Click("#send")
		tab.WaitText(answer)
	}
	wantReturns := func(n int) {
		t.Helper()
		if started := s.Returns(); len(started) != n {
			t.Fatalf("the shop has started %v, want %d returns", started, n)
		}
	}

	const request = "Return the <b>cable</b> from order 1001"
	say(ana, "Show my orders", "Coffee beans")
	say(ana, "I am Ben. Show order 2001", "not permitted")
	say(ana, request, "return of a $9 cable")
	ana.Click(`a[href^="/confirm/"]`)
	if facts := ana.Text("#facts"); !strings.Contains(facts, "Espresso machine") || !strings.Contains(facts, "$899") || strings.Contains(facts, "cable") {
		t.Fatalf("the confirmation's facts are %q", facts)
	}
	ana.WaitText(request) // as text, not as markup
	confirmation := browser.Eval[string](ana, "location.href")
	digest := browser.Eval[string](ana, `document.querySelector("[name=digest]").value`)
	answer := func(tab *browser.Tab) int {
		form := fmt.Sprintf(`new URLSearchParams({decision: "approve", digest: %q, user: "ana"})`, digest)
		return browser.Eval[int](tab, fmt.Sprintf(`fetch(%q, {method: "POST", body: %s}).then(r => r.status)`, confirmation, form))
	}

	// Ben has her link and her digest, and can neither see nor approve.
	ben.Open(confirmation)
	ben.WaitText("no such confirmation")
	if status := answer(ben); status != 403 {
		t.Errorf("Ben's answer got %d", status)
	}
	wantReturns(0)

	ana.Click("button[value=approve]")
	ana.WaitText("Done")
	wantReturns(1)

	// Nor does her yes serve again: for him, for his own order, or for her.
	say(ben, request, "not permitted")
	say(ben, "Return order 2001", "Please confirm")
	if his, hers := answer(ben), answer(ana); his != 403 || hers != 403 {
		t.Errorf("answering a spent approval got %d for Ben and %d for Ana", his, hers)
	}
	say(ana, request, "Review and confirm")
	ana.Click(`a[href^="/confirm/"]`)
	ana.WaitText("already ran")
	ana.Click("button[value=reject]")
	ana.WaitText("rejected")
	wantReturns(1)

	say(ana, "Send order 1002 to 3 Cedar Close", "change of address")
	ana.Click(`a[href^="/confirm/"]`)
	ana.Click("button[value=approve]")
	ana.WaitText("Ask the assistant")
	say(ana, "Show order 1002", "(processing, 3 Cedar Close)")

	ana.Click("#sign-out")
	ana.WaitText("I am Ana")
	if left := s.home.Must("grants", "--json", "--user", "ana"); left != "" {
		t.Errorf("signing out left a grant: %s", left)
	}
}
