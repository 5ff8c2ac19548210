package config

import (
	"cmp"
	"slices"
	"strings"

	"github.com/usagi-mq/usagi/internal/base/erlterm"
)

// This file turns Erlang terms into entries of the keys that RabbitMQ's schemas map to them. A term is named by its path: its
// application, its setting, and the names in the lists that lead to it, such as rabbit.ssl_options.verify.

// noTerm is the term of a key that has none.
const noTerm = "-"

// applications are those other than rabbit, by the first part of their keys.
var applications = map[string]string{
	"management": "rabbitmq_management", "prometheus": "rabbitmq_prometheus", "http_dispatch": "rabbitmq_web_dispatch",
	"event_exchange": "rabbitmq_event_exchange",
}

// terms returns the paths of a key's terms. The first is the one that RabbitMQ makes of the key.
func (k *key) terms() []string {
	name := strings.TrimSuffix(k.name, ".*") // which stands for the items of a list
	family, rest, _ := strings.Cut(name, ".")
	switch {
	case k.set == nil || k.term == noTerm:
		return nil
	case k.term != "":
		return strings.Fields(k.term)
	case applications[family] != "":
		return []string{applications[family] + "." + rest}
	}
	return []string{"rabbit." + name}
}

// A termKey is a key with the path of one of its terms.
type termKey struct {
	*key
	path []string
}

// termKeys are in the order of the tables, in which the keys of one term are applied.
var termKeys = func() (all []termKey) {
	for _, k := range allKeys {
		for _, path := range k.terms() {
			all = append(all, termKey{&k, strings.Split(path, ".")})
		}
	}
	return all
}()

// match reports whether the key's term is at a path or inside it, and what the wildcards so far stand for.
func (k termKey) match(path []string) (wildcards []string, matches bool) {
	if len(path) > len(k.path) {
		return nil, false
	}
	for i, part := range path {
		if k.path[i] == "*" {
			wildcards = append(wildcards, part)
		} else if k.path[i] != part {
			return nil, false
		}
	}
	return wildcards, true
}

// named fills in the wildcards of the key's name.
func (k termKey) named(wildcards []string) string {
	parts := strings.Split(k.name, ".")
	for i, part := range parts {
		if part == "*" {
			parts[i], wildcards = strings.ReplaceAll(wildcards[0], ".", `\.`), wildcards[1:]
		}
	}
	return strings.Join(parts, ".")
}

// addTerms takes settings from the weakest to the strongest. As in RabbitMQ nothing is merged: a setting replaces the whole
// of an earlier one, and all the keys that make it up.
func (d *draft) addTerms(settings []erlangSetting) {
	strongest := map[string]int{}
	for i, s := range settings {
		strongest[s.fullName()] = i
	}
	for _, line := range d.entriesInOrder() {
		if i, replaced := strongest[settingOf(line.key)]; replaced {
			d.noticeReplaced(line.entry, settings[i])
			delete(d.entries, line.key)
		}
	}
	for i, s := range settings {
		if winner := strongest[s.fullName()]; winner != i {
			d.noticeReplaced(s.entry(), settings[winner])
		} else {
			d.addTerm(s, []string{s.application, s.name}, s.value)
		}
	}
}

// settingOf returns the application and the setting of which a key is a part, if it has a term.
func settingOf(name string) string {
	k := index.find(name)
	if k == nil || len(k.terms()) == 0 {
		return ""
	}
	return strings.Join(strings.Split(k.terms()[0], ".")[:2], ".")
}

func (d *draft) noticeReplaced(e entry, by erlangSetting) {
	d.notice(e, "has no effect, since the term "+by.fullName()+" ("+by.entry().where+") takes its place")
}

// addTerm adds the entries for the part of a setting's value that is at a path.
func (d *draft) addTerm(s erlangSetting, path []string, t erlterm.Term) {
	origin := entry{where: s.locate(t.Line), term: strings.Join(path, ".")}
	var isKey, holdsKeys bool
	for _, k := range termKeys {
		switch wildcards, matches := k.match(path); {
		case matches && len(path) == len(k.path):
			isKey = true
			if err := d.addEntries(origin, k, wildcards, t); err != nil {
				d.fail(origin.errorf("%w", err))
				return
			}
		case matches:
			holdsKeys = true
		}
	}
	switch {
	case holdsKeys && t.Kind == erlterm.List:
		for _, item := range t.Items {
			name, value, ok := item.Property()
			if !ok {
				d.fail(origin.errorf("%w", errNotProperties))
				return
			}
			d.addTerm(s, append(slices.Clip(path), name), value)
		}
	case isKey || holdsKeys && (t.IsAtom("undefined") || t.IsAtom(None)):
	case holdsKeys:
		d.fail(origin.errorf("%w", errNotProperties))
	case restricts(path, t):
		d.fail(origin.errorf("%w", errUnenforceable("remove it")))
	default:
		d.notice(origin, noEffect+cmp.Or(index.find(strings.Join(path[1:], ".")), &key{}).instead)
	}
}

func (d *draft) addEntries(origin entry, k termKey, wildcards []string, t erlterm.Term) error {
	values, err := k.readTerm(t)
	if err != nil {
		return err
	}
	for _, v := range values {
		e := origin
		e.key, e.value = k.named(append(wildcards, v.item)), v.text
		switch old := d.entries[e.key]; {
		case len(e.value) > maxValueSize:
			return errTooLong
		case old.term == e.term && old.value != e.value:
			return errTwice
		}
		d.entries[e.key] = numbered{entry: e, number: d.count}
		d.count++
	}
	return nil
}
