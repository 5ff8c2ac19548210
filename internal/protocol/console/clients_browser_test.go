package console_test

import (
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/usagi-mq/usagi/internal/config"
	"github.com/usagi-mq/usagi/internal/node"
	"github.com/usagi-mq/usagi/internal/storage/vfs"
)

// joinForClients adds a node with an AMQP listener to a site's cluster.
func (s site) joinForClients(name string) site {
	settings, err := config.Load(config.Machine{Getenv: func(string) string { return "" }}, config.Flags{
		DataDir: s.TempDir(), Listen: config.Addresses{config.AMQP: "127.0.0.1:0", config.API: "none"}, Name: name,
		Cluster: config.ClusterFlags{Address: "127.0.0.1:0", Secret: "a secret for three nodes", Join: []string{s.node.Broker().Cluster().Mesh().Addr()}},
	})
	must(s, err)
	n, err := node.Start(settings, node.Options{FS: vfs.OS, Logger: quiet, Version: "1.2.3"})
	must(s, err)
	s.Cleanup(func() { must(s, n.Close()) })
	address, _ := n.Addr(config.AMQP)
	return site{TB: s.TB, node: n, amqp: address.String()}
}

func TestInABrowserAClientOfAnotherNodeIsFoundByNameAndClosed(t *testing.T) {
	browser := launch(t)
	s, _ := startMember(t, "n1")
	other := s.joinForClients("n2")
	s.logIn("guest").comesToSay("cluster", "Nodes up 2 of 2")
	other.consume("mailer", "mail")
	billing := other.consume("billing", "bills")

	b := s.open(browser)
	b.visit("consumers")
	b.fill("input[name=filter]", "Billing")
	b.load(chromedp.KeyEvent("\r"))
	b.shows("1–1 of 1")
	b.press("billing (1)")
	b.load(chromedp.Click(chromedp.CSS(`main a[href^="connection?"]`)))
	b.press("1 day")
	b.shows("This is all there is: the history began when this node started.")
	eventually(t, "the chart has a line across its width", func() bool {
		b.eval(`document.dispatchEvent(new Event("visibilitychange"))`)
		return b.eval(`document.querySelector(".plot .line")?.getBBox().width`) == "600"
	})
	b.press("Close")
	b.shows("Close the connection of “billing” from 127.0.0.1:")
	b.press("Close")
	eventually(t, "the client is cut off", billing.IsClosed)
	b.shows("mailer")
}
