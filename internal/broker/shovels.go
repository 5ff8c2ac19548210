package broker

import (
	"cmp"
	"slices"
	"strings"

	"github.com/usagi-mq/usagi/internal/format/apitypes"
)

// SetShovelReporter sets the function that describes all the shovels, as far as this node knows them. The broker only
// passes that on to the operators' tools and to other nodes.
func (b *Broker) SetShovelReporter(report func() []apitypes.ShovelStatus) {
	b.shovelReporter.Store(&report)
}

func (b *Broker) knownShovels() []apitypes.ShovelStatus {
	if report := b.shovelReporter.Load(); report != nil {
		return (*report)()
	}
	return nil
}

// OwnShovels describes those that are this node's to run.
func (b *Broker) OwnShovels() []apitypes.ShovelStatus {
	return slices.DeleteFunc(b.knownShovels(), func(s apitypes.ShovelStatus) bool { return s.Node != b.options.Name })
}

var shovelsCall = NewNodeCall("broker.shovels", func(b *Broker, _ bool) []apitypes.ShovelStatus { return b.OwnShovels() })

// Shovels describes them all, each as its own node does, by vhost and name.
func (b *Broker) Shovels() []apitypes.ShovelStatus {
	all := b.knownShovels()
	order := func(a, b apitypes.ShovelStatus) int {
		return cmp.Or(strings.Compare(a.Vhost, b.Vhost), strings.Compare(a.Name, b.Name))
	}
	slices.SortFunc(all, order)
	if slices.ContainsFunc(all, func(s apitypes.ShovelStatus) bool { return s.Node != b.options.Name }) {
		responses, _ := shovelsCall.AskOthers(b, true)
		for _, heard := range slices.Concat(responses...) {
			if i, found := slices.BinarySearchFunc(all, heard, order); found && all[i].Node == heard.Node {
				all[i] = heard
			}
		}
	}
	return all
}
