package catalog

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/usagi-mq/usagi/internal/format/apitypes"
	"github.com/usagi-mq/usagi/internal/format/fieldtable"
)

// Alteration is a request to change a topic's configs.
type Alteration struct {
	Topic string
	Edits []ConfigEdit
	// Replace deletes the configs that Edits leave out.
	Replace bool
	// DryRun only checks the request.
	DryRun bool
}

// A ConfigEdit changes one config.
type ConfigEdit struct {
	Op          ConfigOp
	Name, Value string
}

// ConfigOp is what an edit does. The numbers are those of Kafka's protocol.
type ConfigOp int8

// The edits. The last two are for the items of a list.
const (
	SetConfig ConfigOp = iota
	DeleteConfig
	AppendToConfig
	SubtractFromConfig
)

// setConfigs replaces all the configs of one stream.
type setConfigs struct {
	vhost, name string
	id          uint64
	configs     fieldtable.Table

	// The first of a plan has the topic's name, and the configs that change, for the audit trail. These are not stored.
	topic   string
	changes fieldtable.Table
	// apply sets this, unless the stream is gone.
	stream *Queue
}

func (ch *setConfigs) fields(c *codec) {
	c.texts(&ch.vhost, &ch.name)
	number(c, &ch.id, math.MaxInt64)
	c.table(&ch.configs)
}

// AlterTopic changes the configs of all of a topic's partitions, as one entry of the log.
func (a *Access) AlterTopic(change Alteration) error {
	run := a.catalog.As(a.who).edit
	if change.DryRun {
		run = func(prepare func(*plan) error) error {
			_, err := a.catalog.plan(prepare)
			return err
		}
	}
	return a.alterTopic(change, run)
}

func (a *Access) alterTopic(change Alteration, run planRunner) error {
	subject := a.vhost.topicNamed(change.Topic)
	if err := a.check(configure, subject); err != nil {
		return err
	}
	return run(func(p *plan) error {
		t, found := a.vhost.topic(change.Topic)
		first := cmp.Or(t.Partitions...)
		if !found || first == nil {
			return noTopic(subject)
		}
		after, problem := change.edit(first.CurrentArguments(), t.Configs())
		if problem != "" {
			return invalidConfig(subject, problem)
		}
		changes, wanted := changesOf(configsIn(first.CurrentArguments()), after), after.Canonical()
		for _, q := range t.Partitions {
			if q == nil {
				continue
			}
			if problem := q.EffectivePolicy().problemWith(changes); problem != "" {
				return invalidConfig(subject, problem)
			}
			if configsIn(q.CurrentArguments()).Canonical() != wanted {
				p.add(true, &setConfigs{vhost: q.Vhost, name: q.Name, id: q.ID, configs: after})
			}
		}
		if !p.empty() {
			audited := p.durable[0].(*setConfigs)
			audited.topic, audited.changes = t.Name, changes
		}
		return nil
	})
}

var noValue = fieldtable.Value{Type: fieldtable.TypeVoid}

// edit returns a stream's configs after the alteration. inForce is in the order of configRules.
func (change Alteration) edit(arguments fieldtable.Table, inForce []Config) (configs fieldtable.Table, problem string) {
	configs = configsIn(arguments)
	for _, e := range change.Edits {
		if ruleOf(e.Name) == nil {
			return nil, unknownConfig(e.Name)
		}
	}
	for i, rule := range configRules {
		e := ConfigEdit{Op: DeleteConfig}
		if at := slices.IndexFunc(change.Edits, func(e ConfigEdit) bool { return e.Name == rule.name }); at >= 0 {
			e = change.Edits[at]
		} else if !change.Replace {
			continue
		}
		_, declared := arguments.Get(rule.argument)
		switch {
		case e.Op == SetConfig:
			configs = configs.With(rule.name, fieldtable.Text(e.Value))
		case e.Op == DeleteConfig && declared && rule.argument != "":
			configs = configs.With(rule.name, noValue)
		case e.Op == DeleteConfig:
			configs = configs.Without(rule.name)
		case rule.kind != ListConfig:
			return nil, fmt.Sprintf("%s is no list, so it can only be set or deleted", rule.name)
		case len(e.Value) > maxConfigBytes:
			return nil, rule.name + ": " + rule.problemWith(fieldtable.Text(e.Value))
		default:
			configs = configs.With(rule.name, fieldtable.Text(editList(inForce[i].Value, e)))
		}
	}
	return configs, problemWithConfigs(configs)
}

func editList(list string, e ConfigEdit) string {
	items := listItems(list)
	for _, item := range listItems(e.Value) {
		if e.Op == SubtractFromConfig {
			items = slices.DeleteFunc(items, func(other string) bool { return other == item })
		} else if !slices.Contains(items, item) {
			items = append(items, item)
		}
	}
	return strings.Join(items, ",")
}

// changesOf has the configs that differ, with their new values. One that is deleted has none.
func changesOf(before, after fieldtable.Table) (changes fieldtable.Table) {
	for _, rule := range configRules {
		old, had := before.Get(rule.name)
		switch value, has := after.Get(rule.name); {
		case had && !has:
			changes = changes.With(rule.name, noValue)
		case has && (!had || !fieldtable.Equal(old, value)):
			changes = changes.With(rule.name, value)
		}
	}
	return changes
}

// AlterTopic is the dry run of [Access.AlterTopic].
func (v *Preview) AlterTopic(by *Access, change Alteration) error {
	return by.alterTopic(change, func(prepare func(*plan) error) error {
		p, err := v.catalog.plan(prepare)
		if err == nil {
			v.catalog.read(func() { v.addAltered(p) })
		}
		return err
	})
}

// addAltered adds the change of a topic, and what it means for each partition. The caller holds the state lock.
func (v *Preview) addAltered(p *plan) {
	for _, ch := range p.durable {
		ch := ch.(*setConfigs)
		q := v.catalog.state.queue(ch.vhost, ch.name, ch.id)
		if q == nil {
			continue
		}
		arguments, policy := withConfigs(q.Arguments, &ch.configs), q.EffectivePolicy()
		if ch.topic != "" {
			v.Effects = append(v.Effects, Effect{Change: apitypes.Change{
				Action: apitypes.Alter, Kind: "topic", Vhost: q.Vhost, Name: ch.topic,
				Fields: CompareFields(valuesSet(configsOf(q.CurrentArguments(), policy)), valuesSet(configsOf(arguments, policy))),
			}})
		}
		e := Effect{
			Change: apitypes.Change{Action: apitypes.Affect, Kind: apitypes.Queue, Vhost: q.Vhost, Name: q.Name},
			Queue:  q, Loss: OverNewLimits, Settings: new(configOf(arguments, policy, v.catalog.options.ConsumerTimeout).settings),
		}
		v.Effects = append(v.Effects, e)
		if q.Settings().Stream.Cleaning == nil && e.Settings.Stream.Cleaning != nil {
			e.Loss, e.Notes = SomeLost, []string{"Compaction discards each message that a later one with its key has superseded."}
			v.Effects = append(v.Effects, e)
		}
	}
}

func valuesSet(configs []Config) map[string]string {
	values := map[string]string{}
	for _, c := range configs {
		if c.Source != FromDefault {
			values[c.Name] = c.Value
		}
	}
	return values
}
