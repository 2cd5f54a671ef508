// Package browser drives headless Chromium for tests. It is apart from testenv
// so that only the tests that use it pay for linking chromedp.
package browser

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/procura/procura/internal/testenv"
)

// A Tab is one page of a browser. Selectors are CSS, and each method waits for
// its element and fails the test on an error.
type Tab struct {
	Ctx context.Context // for chromedp's own functions

	t testing.TB
}

// New starts a browser with an empty profile, for the length of the test. It
// resolves no name but localhost's, so no page can reach beyond loopback.
func New(t testing.TB, options ...chromedp.ExecAllocatorOption) *Tab {
	t.Helper()
	account := testenv.BareHome(t)
	all := append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(testenv.Need(t, "chromium")),
		chromedp.UserDataDir(filepath.Join(account.Home, "profile")),
		chromedp.NoInheritEnv,
		chromedp.Env(account.Env...),
		chromedp.StartTimeout(testenv.Patience),
		chromedp.WindowSize(1280, 900),
		chromedp.DisableGPU,
		chromedp.Flag("disable-quic", true),
		chromedp.Flag("disable-background-networking", true),
		chromedp.Flag("disable-component-update", true),
		chromedp.Flag("disable-sync", true),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.*, EXCLUDE localhost, EXCLUDE *.localhost"),
	)
	if os.Geteuid() == 0 {
		all = append(all, chromedp.NoSandbox) // Chromium does not start as root without it
	}
	ctx, cancel := chromedp.NewExecAllocator(context.Background(), append(all, options...)...)
	t.Cleanup(cancel)
	return open(ctx, t)
}

// NewTab opens another tab, which shares this one's cookies.
func (b *Tab) NewTab() *Tab {
	b.t.Helper()
	return open(b.Ctx, b.t)
}

// Stranger opens a tab that shares no cookies or storage with this one.
func (b *Tab) Stranger() *Tab {
	b.t.Helper()
	return open(b.Ctx, b.t, chromedp.WithNewBrowserContext())
}

func open(parent context.Context, t testing.TB, options ...chromedp.ContextOption) *Tab {
	t.Helper()
	ctx, cancel := chromedp.NewContext(parent, options...)
	t.Cleanup(cancel)
	// The first action opens the tab, which lives as long as that action's context.
	if err := chromedp.Do(ctx); err != nil {
		t.Fatalf("starting Chromium: %v", err)
	}
	return &Tab{Ctx: ctx, t: t}
}

// Run runs any action in the tab's page, and returns its value.
func Run[T any](b *Tab, action chromedp.Action[T]) T {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.Ctx, testenv.Patience)
	defer cancel()
	value, err := chromedp.Run(ctx, action)
	if err != nil {
		b.t.Fatalf("%v; the page reads:\n%s", err, b.peek())
	}
	return value
}

// Eval returns the value of a JavaScript expression, awaiting it if need be.
func Eval[T any](b *Tab, expression string) T {
	b.t.Helper()
	return Run(b, chromedp.Evaluate[T](expression, chromedp.EvalAwaitPromise))
}

// Open loads a URL.
func (b *Tab) Open(url string) {
	b.t.Helper()
	Run(b, chromedp.Navigate(url))
}

// Click clicks an element.
func (b *Tab) Click(selector string) {
	b.t.Helper()
	Run(b, chromedp.Click(chromedp.CSS(selector)))
}

// Type types text into an element.
func (b *Tab) Type(selector, text string) {
	b.t.Helper()
	Run(b, chromedp.SendKeys(chromedp.CSS(selector), text))
}

// Text returns the visible text of an element.
func (b *Tab) Text(selector string) string {
	b.t.Helper()
	return Run(b, chromedp.Text(chromedp.CSS(selector)))
}

// WaitText waits until the page shows text, through any number of page loads.
func (b *Tab) WaitText(text string) {
	b.t.Helper()
	page, found := "", false
	defer func() {
		if !found {
			b.t.Logf("the page reads:\n%s", page)
		}
	}()
	testenv.Eventually(b.t, "the page to show "+text, func() bool {
		page = b.peek()
		found = strings.Contains(page, text)
		return found
	})
}

// peek returns the page's text, or nothing while a page is being replaced.
func (b *Tab) peek() string {
	ctx, cancel := context.WithTimeout(b.Ctx, testenv.Patience/10)
	defer cancel()
	text, _ := chromedp.Run(ctx, chromedp.Evaluate[string]("document.body.innerText"))
	return text
}
