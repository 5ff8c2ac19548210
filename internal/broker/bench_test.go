package broker_test

import (
	"context"
	"fmt"
	"strconv"
	"testing"

	"github.com/usagi-mq/usagi/internal/admin/inspect"
	"github.com/usagi-mq/usagi/internal/admin/transfer"
	"github.com/usagi-mq/usagi/internal/broker"
	"github.com/usagi-mq/usagi/internal/format/apitypes"
	"github.com/usagi-mq/usagi/internal/state/catalog"
	"github.com/usagi-mq/usagi/internal/storage/vfs"
)

// BenchmarkTenMillionBacklog uses about 3 GB of real disk.
func BenchmarkTenMillionBacklog(b *testing.B) {
	const backlog, size = 10_000_000, 128
	check := func(err error) {
		if err != nil {
			b.Fatal(err)
		}
	}
	options := testOptions(vfs.OS, broker.Sizes{})
	options.DataDir = b.TempDir()
	node, err := broker.Open(options)
	check(err)
	defer func() { check(node.Close()) }()
	u, err := connect(node)
	check(err)
	from, to := "a", "b"
	for _, name := range []string{from, to} {
		_, _, err = u.DeclareQueue(catalog.QueueSpec{Name: name, Durable: true})
		check(err)
	}
	for id := range uint64(backlog) {
		check(u.publish("", from, bodyOf(id, size), true))
		if u.batch.Weight() > (1 << 20) {
			check(u.flush())
		}
	}
	check(u.flush())

	b.Run("first page", func(b *testing.B) {
		for b.Loop() {
			if page, err := inspect.Peek(u.Client, from, inspect.PeekQuery{Limit: 50, Truncate: size}); err != nil || len(page.Messages) != 50 {
				b.Fatal(page, err)
			}
		}
	})
	b.Run("search all", func(b *testing.B) {
		for b.Loop() {
			scanned := 0
			for g, more := (inspect.PeekQuery{Limit: 50, Grep: "in no message"}), true; more; more = g.After != "" {
				page, err := inspect.Peek(u.Client, from, g)
				check(err)
				g.After, scanned = page.Next, scanned+page.Scanned
			}
			if scanned != backlog {
				b.Fatal("it scanned", scanned)
			}
		}
	})
	b.Run("move all", func(b *testing.B) {
		for b.Loop() {
			t, err := transfer.Plan(u.Client, transfer.Move, from, apitypes.Selection{All: true, To: to})
			check(err)
			if report, err := t.Run(context.Background(), func(apitypes.Transfer) {}); err != nil || report.Count != backlog {
				b.Fatal(report, err)
			}
			from, to = to, from
		}
	})
}

// BenchmarkChurn has one client declare, bind and delete an exclusive queue, beside others that stay. It involves no socket or sync.
func BenchmarkChurn(b *testing.B) {
	for _, others := range []int{0, 100_000} {
		b.Run(fmt.Sprint(others, " others"), func(b *testing.B) {
			check := func(err error) {
				if err != nil {
					b.Fatal(err)
				}
			}
			options := testOptions(vfs.OS, broker.Sizes{})
			options.DataDir = b.TempDir()
			node, err := broker.Open(options)
			check(err)
			defer func() { check(node.Close()) }()
			u, err := connect(node)
			check(err)
			made := 0
			declare := func() string {
				made++
				name, _, err := u.DeclareQueue(catalog.QueueSpec{Name: "queue-" + strconv.Itoa(made), Exclusive: true})
				check(err)
				check(u.Bind(catalog.Binding{Source: "amq.topic", Destination: name, Key: name}))
				return name
			}
			for range others {
				declare()
			}
			b.ReportAllocs()
			for b.Loop() {
				_, err := u.DeleteQueue(declare(), false, false)
				check(err)
			}
		})
	}
}
