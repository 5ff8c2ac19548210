package console_test

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
)

// A tab is one of headless Chromium's. Its test fails on any error or breach of the content policy.
type tab struct {
	site
	ctx context.Context
}

func launch(t *testing.T) context.Context {
	if testing.Short() {
		t.Skip("the browser tests are not short")
	}
	path, err := exec.LookPath("chromium")
	if err != nil && os.Getenv("CI") == "" {
		t.Skip("the browser tests need chromium on the PATH")
	}
	must(t, err)
	options := slices.Concat(chromedp.DefaultExecAllocatorOptions[:], []chromedp.ExecAllocatorOption{
		chromedp.ExecPath(path), chromedp.DisableGPU, chromedp.WindowSize(1280, 900), chromedp.WSURLReadTimeout(timeout),
		chromedp.Flag("no-sandbox", os.Geteuid() == 0), chromedp.Flag("disable-component-update", true), chromedp.Flag("disable-quic", true),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"),
	})
	allocator, stop := chromedp.NewExecAllocator(context.Background(), options...)
	t.Cleanup(stop)
	browser, closeBrowser := chromedp.NewContext(allocator)
	t.Cleanup(closeBrowser)
	must(t, chromedp.Do(browser))
	return browser
}

// open returns a tab in which guest has logged in to a site.
func (s site) open(browser context.Context) tab {
	ctx, closeTab := chromedp.NewContext(browser)
	messages, heard := chromedp.Console(ctx), make(chan []string, 1)
	go func() {
		var complaints []string
		for m, err := range messages {
			if err != nil {
				break
			}
			// The browser logs a refusal's status too, and the tests look at those pages themselves.
			refused := m.Source == "network" && strings.Contains(m.Text, "status of 4") && !strings.Contains(m.URL, "/assets/")
			if !refused && m.Type != "debug" {
				complaints = append(complaints, m.URL+": "+m.Text)
			}
		}
		heard <- complaints
	}()
	s.Cleanup(func() {
		closeTab()
		for _, complaint := range <-heard {
			s.Error(complaint)
		}
	})
	b := tab{s, ctx}
	b.visit("")
	b.fill("#username", "guest")
	b.fill("#password", "guest")
	b.load(chromedp.KeyEvent("\r"))
	return b
}

func (b tab) do(steps ...chromedp.Action[chromedp.Void]) {
	b.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, timeout)
	defer cancel()
	must(b, chromedp.Do(ctx, steps...))
}

// load does something that leads to another page, and waits for it.
func (b tab) load(step chromedp.Action[chromedp.Void]) {
	b.Helper()
	b.do(chromedp.Func(func(ctx context.Context, _ *chromedp.Target) (err error) {
		_, err = chromedp.RunResponse(ctx, step)
		return err
	}))
}

func (b tab) visit(address string) {
	b.Helper()
	b.do(chromedp.Navigate(b.base + address))
}

func (b tab) fill(selector, text string) {
	b.Helper()
	b.do(chromedp.SendKeys(chromedp.CSS(selector), text))
}

func (b tab) click(selector string) {
	b.Helper()
	b.do(chromedp.Click(chromedp.CSS(selector)))
}

// press clicks the page's first link or button that begins with a label, and waits for the next page.
func (b tab) press(label string) {
	b.Helper()
	b.load(chromedp.Click(chromedp.JSPath(fmt.Sprintf(`[...document.querySelectorAll("main a, main button")].find((e) => e.textContent.startsWith(%q))`, label))))
}

// eval returns the value of some JavaScript as text.
func (b tab) eval(expression string) (value string) {
	b.Helper()
	b.do(chromedp.Func(func(ctx context.Context, _ *chromedp.Target) (err error) {
		value, err = chromedp.Run(ctx, chromedp.Evaluate[string]("String("+expression+")"))
		return err
	}))
	return value
}

func (b tab) has(expression, want string) {
	b.Helper()
	if got := b.eval(expression); got != want {
		b.Errorf("at %s, %s is %q, not %q", b.eval("location"), expression, got, want)
	}
}

// shows waits until the page has some text in sight. It asks for updates, to spare the wait for them.
func (b tab) shows(text string) {
	b.Helper()
	eventually(b, "the page shows "+text, func() bool {
		b.eval(`document.dispatchEvent(new Event("visibilitychange"))`)
		return strings.Contains(strings.Join(strings.Fields(b.eval("document.body.innerText")), " "), text)
	})
}

// comesToShow is shows while one page gives way to another, when asking fails.
func (b tab) comesToShow(text string) {
	b.Helper()
	eventually(b, "the page shows "+text, func() bool {
		shown, _ := chromedp.Run(b.ctx, chromedp.Evaluate[string](`document.readyState == "complete" ? document.body.innerText : ""`))
		return strings.Contains(shown, text)
	})
}
