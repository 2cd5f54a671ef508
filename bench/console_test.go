package bench

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/procura/procura/internal/audit/audittest"
	"github.com/procura/procura/internal/testenv/browser"
)

// showPage goes to a page in the browser, and returns the milliseconds until it
// is painted, with its first entries if it has a log.
const showPage = `new Promise((done, fail) => {
	const main = document.querySelector("main"), start = performance.now();
	const before = main.firstChild;
	new MutationObserver((_, watcher) => {
		if (main.firstChild === before) return;
		if (main.textContent.includes("cannot be shown")) fail(new Error(main.textContent));
		if (main.querySelector(".log") && !main.querySelector(".entry, .empty")) return;
		watcher.disconnect();
		requestAnimationFrame(() => setTimeout(() => done(performance.now() - start)));
	}).observe(main, {childList: true, subtree: true});
	location.hash = %q;
})`

// BenchmarkConsole times each page of the console in Chromium on a big log,
// beside the page that reads none of it. The log's verification runs meanwhile.
func BenchmarkConsole(b *testing.B) {
	home, l := bigHome(b)
	tab := browser.New(b)
	tab.Open(home.Start("ui").WaitFor(`http://\S+#code=\w+`))
	tab.WaitText("Actions that run only")
	show := func(page string) float64 { return browser.Eval[float64](tab, fmt.Sprintf(showPage, "#/"+page)) }
	session := audittest.Grant(audittest.SessionOf(l.actions/2), time.Time{}).Session
	for _, page := range []string{
		"approvals", "services", "grants", "policy", "session/" + session,
		"activity", "activity?decision=deny", "activity?user=user7", "activity?user=nobody",
	} {
		var times, bare []float64
		for range 9 {
			times, bare = append(times, show(page)), append(bare, show("settings"))
		}
		b.Run(strings.TrimSuffix(page, "/"+session), func(b *testing.B) {
			report(b, "ms", []contender{{name: "page"}, {name: "settings"}}, [][]float64{times, bare})
		})
	}
}
