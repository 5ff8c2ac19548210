package console_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"

	"github.com/usagi-mq/usagi/internal/protocol/console"
)

func TestInChromium(t *testing.T) {
	browser := launch(t)
	for name, flow := range map[string]func(tab){
		"routing a message": routeAMessage, "replaying dead letters": replayDeadLetters, "without scripts": workWithoutScripts,
		"live updates": stayUpToDate, "keyboard and theme": useTheKeyboard, "odd names on a phone": fitAPhone, "a topic": keepATopic,
	} {
		t.Run(name, func(t *testing.T) { flow(start(t).open(browser)) })
	}
	t.Run("progress", func(t *testing.T) { watchAndStopATransfer(browser, t) })
}

// The API here is a script, whose transfer never ends by itself.
func watchAndStopATransfer(browser context.Context, t *testing.T) {
	var scanned atomic.Int64
	var stopped atomic.Bool
	api := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !r.URL.Query().Has("progress") {
			fmt.Fprint(w, `{"count":100}`)
			return
		}
		for tick := time.Tick(10 * time.Millisecond); r.Context().Err() == nil; <-tick {
			fmt.Fprintf(w, `{"count":%d,"scanned":%[1]d,"total":100}`, scanned.Load())
			w.(http.Flusher).Flush()
		}
		stopped.Store(true)
	})
	server := httptest.NewServer(console.New(console.Options{Logger: quiet, LogIn: func(_, _, _ string) (http.Handler, bool) { return api, true }}))
	t.Cleanup(server.Close)
	b := site{TB: t, base: server.URL + "/"}.open(browser)
	b.visit("transfer?name=q&do=delete&all=true")
	b.eval(`document.querySelector(".danger").click()`)
	for _, n := range []int64{25, 50} {
		scanned.Store(n)
		eventually(t, "the bar moves", func() bool {
			bars, _ := chromedp.Run(b.ctx, chromedp.Evaluate[string]("String("+barsInSight+")")) // it fails between two pages
			return bars == fmt.Sprint(float64(n)/100)
		})
	}
	b.eval(`document.querySelector(".stop button").click()`)
	eventually(t, "the work stops", stopped.Load)
	b.comesToShow("Stopped, with 50 messages deleted.")
}

const barsInSight = `[...document.querySelectorAll("progress")].filter((p) => p.checkVisibility()).map((p) => p.position)`

func routeAMessage(b tab) {
	b.shows("Nothing is wrong")
	b.visit("explain")
	b.press("Declare a topic exchange")
	b.fill("#field-name", "orders")
	b.press("Declare")
	b.visit("declare-queue")
	b.fill("#field-name", "jobs")
	b.press("Declare")
	b.press("Bind to an exchange")
	b.fill("#field-source", "orders")
	b.fill("#field-key", "order.*.eu")
	b.press("Bind")

	b.visit("explain?exchange=orders")
	b.fill("#field-key", "order.paid.e")
	b.press("Explain")
	b.has(`[...document.querySelectorAll("mark")].map((m) => m.textContent)`, "e,eu")
	b.eval(`document.querySelector("#field-key").value += "u"`)
	b.press("Explain")
	b.has(`[...document.querySelectorAll(".box.lit .name")].map((m) => m.textContent)`, "orders,jobs")

	b.press("Publish such a message")
	b.fill("#field-payload", `{"total":12}`)
	b.press("Publish")
	b.press("jobs")
	b.press("Messages")
	b.click(".message summary")
	b.shows(`{ "total": 12 }`)
	b.press("Purge")
	b.shows("discards 1 message")
	b.press("Purge")
	b.holds("queues/%2F/jobs", `"messages":0`)
	b.load(chromedp.Click(chromedp.CSS(".account button")))
	b.shows("Log in")
}

func keepATopic(b tab) {
	b.load(chromedp.KeyEvent("gt"))
	b.press("Create a topic")
	b.fill("#field-name", "orders")
	b.press("Create")
	b.publish("orders-0", "1")
	b.shows("orders-0 0 1 1")
	b.has(`getComputedStyle(document.querySelector("td a")).textDecorationLine`, "underline")
	b.press("Delete")
	b.shows("discards 1 message")
	b.press("Delete")
	b.lacks("usagi/topics/%2F/orders")
}

func replayDeadLetters(b tab) {
	b.deadLetters("one", "two", "three")
	b.visit("messages?name=dead")
	b.has(`document.querySelector("[data-needs-choice]").disabled`, "true")
	b.click("#choose-all")
	b.click(".message input")
	b.has(`document.querySelector("#choose-all").indeterminate`, "true")
	b.press("Replay")
	b.shows("2 messages would be replayed")
	b.press("Replay 2 messages")
	b.shows("2 messages replayed.")
	b.has(barsInSight, "1")
	b.has(`document.querySelector(".stop").checkVisibility()`, "false")
	b.holds("usagi/queues/%2F/jobs/messages", `"two"`, `"three"`, `"total":2`)
}

func workWithoutScripts(b tab) {
	b.deadLetters("keep", "drop")
	b.do(chromedp.Func(func(ctx context.Context, _ *chromedp.Target) error {
		_, err := chromedp.Call(ctx, emulation.SetScriptExecutionDisabled, emulation.SetScriptExecutionDisabledParams{Value: true})
		return err
	}))
	b.visit("messages?name=dead")
	b.has(`document.querySelector("#theme").checkVisibility()`, "false")
	b.fill("[name=grep]", "drop")
	b.press("Search")
	b.load(chromedp.Click(chromedp.CSS(".all .wary")))
	b.press("Delete 1 message")
	b.holds("usagi/queues/%2F/dead/messages", `"keep"`, `"total":1`)
}

func stayUpToDate(b tab) {
	b.api("PUT queues/%2F/a {\"durable\":true}", "PUT queues/%2F/b {\"durable\":true}")
	b.publish("a", "1")
	b.visit("queues?sort=-messages_ready")
	b.fill("[name=filter]", "half")
	b.publish("a", "2")
	b.shows("a 2 0")
	b.has(`document.activeElement.value`, "half")

	b.eval(`document.querySelector("tbody a").focus()`)
	b.publish("b", "1", "2", "3")
	b.shows("Policy b 3 0")
	b.has(`document.activeElement.textContent`, "a")

	b.visit("queue?name=a")
	b.eval(`getSelection().selectAllChildren(document.querySelector(".tiles dd"))`)
	b.publish("a", "3")
	b.shows("Messages 3")
	b.has(`getSelection()`, "2")
	b.eval(`getSelection().empty()`)
	b.shows("Ready 3")

	b.api("DELETE queues/%2F/a/contents")
	b.visit("drops")
	b.click(".row summary")
	b.api("DELETE queues/%2F/b/contents")
	b.shows("purged at the queue b")
	b.has(`[...document.querySelectorAll(".row[open] .gist b")].map((e) => e.textContent)`, "purged,a")

	b.click("#live")
	b.eval(`window.fetched = 0, window.realFetch = fetch, window.fetch = (...all) => (fetched++, realFetch(...all))`)
	b.shows("Paused")
	b.has("fetched", "0")
	b.api(`PUT users/guest {"password":"another","tags":"administrator"}`)
	b.click("#live")
	b.shows("You have been logged out")
}

func useTheKeyboard(b tab) {
	b.api("PUT queues/%2F/gq {}")
	b.do(chromedp.KeyEvent("\t"))
	b.has("document.activeElement.textContent", "Skip to the content")
	b.load(chromedp.KeyEvent("gq"))
	b.load(chromedp.KeyEvent("/\bgq\r")) // chromedp types a key even if its default was prevented
	b.has("location.pathname + location.search", "/queues?filter=gq")
	b.do(chromedp.KeyEvent("?"))
	b.shows("g m Map")
	b.do(chromedp.KeyEvent("\x1b"))

	const ink = "getComputedStyle(document.body).color"
	before := b.eval(ink)
	b.click("#theme")
	b.visit("")
	if b.eval(ink) == before {
		b.Error("the other theme does not last")
	}
	b.click("#theme")
	b.has(ink, before)
}

// fitAPhone shows each page for a name that is hostile, holds what HTML cannot, and is too long for a line.
func fitAPhone(b tab) {
	b.api("DELETE vhosts/%2F", "PUT vhosts/zzz {}")
	name := hostile + "\x00" + strings.Repeat("W", 200)
	b.populate(name)
	b.do(chromedp.EmulateViewport(360, 740))
	seen := map[string]bool{}
	b.logIn("guest").crawl("", func(address string, _ page) {
		if path, _, _ := strings.Cut(address, "?"); !seen[path] && strings.Contains(address, "WWW") {
			seen[path] = true
			b.visit(address)
			b.eval(`document.querySelectorAll(".row").forEach((row) => row.open = true)`)
			b.has("document.documentElement.scrollWidth <= innerWidth", "true")
		}
	})
	if len(seen) < 30 {
		b.Errorf("only %d pages were shown", len(seen))
	}

	b.visit("messages?name=" + url.QueryEscape(name))
	b.fill("[name=grep]", "onerror")
	b.press("Search")
	b.shows("<img src=x onerror=alert(1)>")
	b.press("Publish")
	b.press("Publish")
	b.shows("Published")
}
