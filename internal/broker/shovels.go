package broker

import (
	"cmp"
	"slices"
	"strings"

	"github.com/usagi-mq/usagi/internal/answer"
)

// SetShovelReporter says what describes all the shovels, as far as this node knows them. The broker only carries that.
func (b *Broker) SetShovelReporter(report func() []answer.ShovelStatus) {
	b.shovelReporter.Store(&report)
}

func (b *Broker) knownShovels() []answer.ShovelStatus {
	if report := b.shovelReporter.Load(); report != nil {
		return (*report)()
	}
	return nil
}

// OwnShovels describes those that are this node's to run.
func (b *Broker) OwnShovels() []answer.ShovelStatus {
	return slices.DeleteFunc(b.knownShovels(), func(s answer.ShovelStatus) bool { return s.Node != b.options.Name })
}

var shovelsQuestion = question[bool, []answer.ShovelStatus]{"broker.shovels", func(b *Broker, _ bool) []answer.ShovelStatus { return b.OwnShovels() }}

// Shovels describes them all, each as its own node does, by vhost and name.
func (b *Broker) Shovels() []answer.ShovelStatus {
	all := b.knownShovels()
	order := func(a, b answer.ShovelStatus) int {
		return cmp.Or(strings.Compare(a.Vhost, b.Vhost), strings.Compare(a.Name, b.Name))
	}
	slices.SortFunc(all, order)
	if slices.ContainsFunc(all, func(s answer.ShovelStatus) bool { return s.Node != b.options.Name }) {
		for _, heard := range slices.Concat(shovelsQuestion.askOthers(b, true)...) {
			if i, found := slices.BinarySearchFunc(all, heard, order); found && all[i].Node == heard.Node {
				all[i] = heard
			}
		}
	}
	return all
}
