package httpapi

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize/english"

	"github.com/usagi-mq/usagi/internal/admin/inspect"
	"github.com/usagi-mq/usagi/internal/format/apitypes"
	"github.com/usagi-mq/usagi/internal/state/catalog"
)

// Some queues end with their clients. This file adds those to a dry run that closes connections or revokes read permission.

func (run dryRun) DeleteUsers(names []string, keepAdministrator bool) error {
	if err := run.Preview.DeleteUsers(names, keepAdministrator); err != nil {
		return err
	}
	var closing []*connection
	for _, c := range run.r.allConnections() {
		if slices.Contains(names, c.User) {
			closing = append(closing, c)
		}
	}
	run.disconnect(closing)
	return nil
}

func (run dryRun) disconnect(connections []*connection) {
	closing, vhosts := map[uint64]bool{}, map[string]bool{}
	for _, c := range connections {
		closing[c.Token], vhosts[c.Vhost] = true, true
		change := apitypes.Change{Action: apitypes.Close, Kind: apitypes.Connection, Vhost: c.Vhost, Name: c.label()}
		var unacked int
		for _, ch := range c.Channels {
			unacked += ch.Unacked
		}
		if unacked > 0 {
			change.Notes = []string{fmt.Sprintf("It gives back %s.", english.Plural(unacked, "unacked message", ""))}
		}
		run.Effects = append(run.Effects, catalog.Effect{Change: change})
	}
	run.closeChannels(func(token uint64, _ int) bool { return closing[token] })
	for _, vhost := range slices.Sorted(maps.Keys(vhosts)) {
		for _, q := range run.r.catalog.QueuesIn(vhost) {
			if q.Owner() != nil && closing[cmp.Or(q.OwnerToken(), q.Owner().Token())] {
				run.AddAbandoned(q, "It is exclusive to a connection that is closed.")
			}
		}
	}
}

// addRevokedConsumers adds the channels that are closed because one of their consumers may no longer read.
func (run dryRun) addRevokedConsumers() {
	revoked := map[inspect.ChannelID]bool{}
	for _, c := range consumersOf(channelsOf(run.r.allConnections())...) {
		if run.RevokesRead(c.channel.connection.User, c.queue) {
			revoked[inspect.ChannelID{Token: c.channel.connection.Token, Channel: c.channel.Number}] = true
			run.Effects = append(run.Effects, catalog.Effect{Change: apitypes.Change{
				Action: apitypes.Close, Kind: "consumer", Vhost: c.queue.Vhost, Name: c.channel.connection.label(),
				Notes: []string{fmt.Sprintf("It may no longer read the queue '%s', so it loses its channel.", c.queue.Name)},
			}})
		}
	}
	if len(revoked) > 0 { // which spares asking every node what its consumers hold
		run.closeChannels(func(token uint64, channel int) bool {
			return revoked[inspect.ChannelID{Token: token, Channel: channel}]
		})
	}
}

// closeChannels adds the auto-delete queues whose consumers are all on channels that are closed, and the messages that those
// channels requeue.
func (run dryRun) closeChannels(closes func(connection uint64, channel int) bool) {
	byQueue, lost := run.r.consumersByQueue(), map[*catalog.Queue]int{}
	for q, consumers := range byQueue {
		for _, c := range consumers {
			if closes(c.channel.connection.Token, c.channel.Number) {
				lost[q]++
			}
		}
	}
	for _, q := range slices.SortedFunc(maps.Keys(lost), func(a, b *catalog.Queue) int { return cmp.Compare(a.ID, b.ID) }) {
		if q.AutoDelete && lost[q] == len(byQueue[q]) {
			run.AddAbandoned(q, "It is auto-delete, and loses its last consumer.")
		}
	}
	returned := map[uint64]int{}
	vhosts := map[string]bool{}
	connections, _ := inspect.Connections(run.r.broker, inspect.ConnectionQuery{Vhost: run.r.vhost(), HeldFor: time.Nanosecond})
	for _, p := range connections {
		for _, h := range p.Held {
			if closes(p.Token, h.Channel) {
				returned[h.Queue] += int(h.Count)
				vhosts[p.Vhost] = true
			}
		}
	}
	for vhost := range vhosts {
		for _, q := range run.r.catalog.QueuesIn(vhost) {
			if returned[q.ID] > 0 {
				run.AddArrivals(q, catalog.Arrivals{Count: returned[q.ID], From: q, LostConsumers: lost[q]})
			}
		}
	}
}

// label names a connection by its client too.
func (c *connection) label() string {
	return strings.TrimSpace(c.ClientName() + " " + apitypes.PeerOf(c.Name))
}
