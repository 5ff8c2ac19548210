package console_test

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"testing"

	cdp "github.com/chromedp/cdproto/page"
	"github.com/chromedp/chromedp"
)

func TestPreviewsInChromium(t *testing.T) {
	browser := launch(t)
	flows := map[string]func(tab){
		"a policy": tightenAPolicy, "a move": moveOnce, "an import": importAFile, "a shovel": editAShovel, "permissions": widenPermissions,
	}
	for name, flow := range flows {
		t.Run(name, func(t *testing.T) { flow(start(t).open(browser)) })
	}
	t.Run("nothing is cut off", func(t *testing.T) { fitALaptop(start(t).open(browser)) })
	t.Run("in a cluster", func(t *testing.T) {
		first, _ := startMember(t, "n1")
		address := first.node.Broker().Cluster().Mesh().Addr()
		second, _ := startMember(t, "n2", address)
		startMember(t, "n3", address)
		second.logIn("guest").comesToSay("cluster", "Nodes up 3 of 3 Shards at work 4 of 4 Failures to spare 1")
		b := second.open(browser)
		for _, flow := range flows {
			flow(b)
		}
	})
}

// retype replaces what a field has.
func (b tab) retype(selector, text string) {
	b.Helper()
	b.eval(`document.querySelector("` + selector + `").value = ""`)
	b.fill(selector, text)
}

// tightenAPolicy has a queue for each node of a cluster.
func tightenAPolicy(b tab) {
	for _, name := range []string{"p1", "p2", "p3"} {
		b.api(`PUT queues/%2F/` + name + ` {"durable":true}`)
		b.publish(name, "aaaa", "bbbb", "cc", "dd")
	}
	b.visit("policies")
	b.press("Add a policy")
	b.fill("#field-name", "cap")
	b.has(`document.querySelector("#field-pattern").validity.valueMissing`, "true")
	b.fill("#field-pattern", "^p")
	b.fill("#field-definition", "max-length = 1")
	b.press("Preview")
	b.shows("This discards 9 messages")
	b.retype("#field-definition", "max-length-bytes = 5")
	b.has(`document.querySelector("#preview").checkVisibility()`, "false")
	b.press("Preview again")
	b.shows("This discards 6 messages")
	b.press("Save")
	b.press("3")
	b.shows("Those that the policy “cap” governs")
	for _, name := range []string{"p1", "p2", "p3"} {
		eventually(b, "two messages are left", func() bool { return b.length(name) == 2 })
	}
}

func moveOnce(b tab) {
	b.api(`PUT queues/%2F/from {"durable":true}`, `PUT queues/%2F/to {"durable":true}`)
	b.publish("from", numbered(12)...)
	b.visit("messages?name=from&grep=message")
	b.load(chromedp.Click(chromedp.CSS(`.all a[href*="do=move"]`)))
	b.fill("#field-to", "to")
	b.fill("#field-limit", "5")
	b.press("Preview")
	b.press("Move 5 messages")
	b.shows("5 messages moved.")
	b.do(chromedp.Reload())
	b.shows("5 messages moved.")
	b.eval("history.back()")
	b.comesToShow("is not sent again")
	b.press("Go on")
	b.press("Back to the messages")
	b.has(`document.querySelector("[name=grep]").value`, "message")
	b.hasLength("from", 7)
	b.hasLength("to", 5)
}

func importAFile(b tab) {
	file := filepath.Join(b.TempDir(), "definitions.json")
	must(b, os.WriteFile(file, []byte(`{"queues": [{"vhost": "/", "name": "imported"}]}`), 0o600))
	b.visit("definitions")
	b.do(chromedp.SetUploadFiles(chromedp.CSS("#field-file"), []string{file}))
	b.press("Preview")
	b.shows("imported added")
	b.lacks("queues/%2F/imported")
	b.press("Import")
	b.shows("Imported the definitions")
	b.holds("queues/%2F/imported", `"durable":true`)
}

func editAShovel(b tab) {
	b.visit("shovels")
	b.press("Add a shovel")
	b.fill("#field-name", "copy")
	b.eval(`["src", "dest"].forEach((end) => document.querySelector("#field-" + end + "-kind").value = "exchange")`)
	b.fill("#field-src-name", "amq.fanout")
	b.fill("#field-dest-name", "amq.direct")
	b.press("Preview")
	b.press("Save")
	eventually(b, "it binds its queue", func() bool {
		return strings.Contains(b.api("GET exchanges/%2F/amq.fanout/bindings/source"), "shovel.copy")
	})
	b.api(`POST exchanges/%2F/amq.fanout/publish {"routing_key":"k","properties":{},"payload":"","payload_encoding":"string"}`)
	b.press("Delete")
	b.shows("This discards 1 message")
	b.press("Cancel")
	b.press("Edit")
	b.eval(`document.querySelector("#field-dest-kind").value = "queue"`)
	b.retype("#field-dest-name", "copies")
	b.press("Preview")
	b.press("Save")
	eventually(b, "the message arrives", func() bool { return strings.Contains(b.ask("GET queues/%2F/copies").html, `"messages":1`) })
}

func widenPermissions(b tab) {
	b.addUser("ada", "management", "^ada")
	b.visit("user?name=ada")
	b.press("Grant permissions")
	b.press("Preview")
	b.shows(`read: "^ada" → ".*"`)
	b.holds("permissions/%2F/ada", `"read":"^ada"`)
	b.press("Save")
	b.holds("permissions/%2F/ada", `"read":".*"`)
}

// fitALaptop wants no part of a page to need scrolling sideways, and the whole menu in sight.
func fitALaptop(b tab) {
	b.populate("billing-production")
	b.do(chromedp.EmulateViewport(1280, 800))
	const cutOff = `[...document.querySelectorAll("html, .scroll:has(table), .sidebar, .sidebar nav")].
		filter((e) => e.scrollWidth > e.clientWidth || e.matches(".sidebar") && e.scrollHeight > e.clientHeight).length`
	for _, size := range []int64{16, 24} {
		b.do(chromedp.Func(func(ctx context.Context, _ *chromedp.Target) error {
			_, err := chromedp.Call(ctx, cdp.SetFontSizes, cdp.SetFontSizesParams{FontSizes: &cdp.FontSizes{Standard: size, Fixed: size}})
			return err
		}))
		for _, address := range []string{"", "queues", "connections", "channels", "consumers", "shovels", "policies", "vhosts", "user?name=guest"} {
			b.visit(address)
			b.has(cutOff, "0")
		}
	}
}
