package catalog

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"

	"github.com/usagi-mq/usagi/internal/base/refusal"
	"github.com/usagi-mq/usagi/internal/format/fieldtable"
	"github.com/usagi-mq/usagi/internal/state/routing"
)

// TopicSpec is a request to create a topic, or to give one more partitions.
type TopicSpec struct {
	Name       string
	Partitions int
	// Arguments are for each stream of a new topic. A topic that grows copies those of its first stream.
	Arguments fieldtable.Table
	// Configs are Kafka's configs of a new topic, as texts by their names.
	Configs fieldtable.Table
	// DryRun only checks the request.
	DryRun bool
}

// Kafka has an error code for each of these refusals. They are returned wrapped in a text that says more.
var (
	ErrTopicName   = refusal.New(refusal.Precondition, "invalid name")
	ErrTopicExists = refusal.New(refusal.Precondition, "it exists already")
	ErrPartitions  = refusal.New(refusal.Precondition, "invalid number of partitions")
)

// topicName is Kafka's rule, and leaves room in a stream's name for its number.
var topicName = regexp.MustCompile(`^[a-zA-Z0-9._-]{1,249}$`)

const topicNameRule = "it must be 1 to 249 letters, digits, dots, hyphens or underscores"

func isTopicName(name string) bool { return topicName.MatchString(name) && name != "." && name != ".." }

// MayNameTopic says whether a topic can be created under a name.
func MayNameTopic(name string) bool {
	return isTopicName(name) && resource{name: name}.checkNotReserved() == nil
}

// noTopic refuses a request for a missing topic, and says so if none could be created under its name. A plain stream can have any.
func noTopic(subject resource) error {
	if isTopicName(subject.name) {
		return subject.notFound()
	}
	return fmt.Errorf("%w: %w: %s", subject.notFound(), ErrTopicName, topicNameRule)
}

// CreateTopic makes an exchange and its streams, as one entry of the log.
func (a *Access) CreateTopic(spec TopicSpec) error {
	subject := a.vhost.topicNamed(spec.Name)
	if !MayNameTopic(spec.Name) {
		return fmt.Errorf("topic %.255q: %w: %s, and not begin with %s", spec.Name, ErrTopicName, topicNameRule, ReservedPrefix)
	}
	if named, given := namedType(spec.Arguments); given && named != Stream {
		return invalidArgument(subject, queueTypeArgument, "a partition is a stream")
	}
	spec.Arguments = spec.Arguments.With(queueTypeArgument, fieldtable.Text(Stream))
	if err := cmp.Or(a.check(configure, subject), checkArguments(subject, spec.Arguments)); err != nil {
		return err
	}
	if len(spec.Configs) > 0 {
		first := a.catalog.effectivePolicy(a.vhost.name, partitionName(spec.Name, 0), Stream)
		if problem := cmp.Or(problemWithConfigs(spec.Configs), first.problemWith(spec.Configs)); problem != "" {
			return invalidConfig(subject, problem)
		}
		spec.Arguments = withConfigs(spec.Arguments, &spec.Configs)
	}
	err := a.changeTopic(spec, func(p *plan) error {
		if _, found := a.vhost.topic(spec.Name); found {
			return fmt.Errorf("%s: %w", subject, ErrTopicExists)
		}
		if a.vhost.exchanges[spec.Name] != nil {
			return fmt.Errorf("%s: %w: an exchange has it", subject, ErrTopicName)
		}
		p.addExchange(a.vhost.name, ExchangeSpec{Name: spec.Name, Type: routing.Partitioned, Durable: true})
		return cmp.Or(a.catalog.allowExchange(p, subject, routing.Partitioned), a.addPartitions(p, spec, nil))
	})
	if err == nil && !spec.DryRun {
		a.catalog.warnOfMisspellings(subject, queueVocabulary.misspellings(spec.Arguments))
	}
	return err
}

// GrowTopic adds partitions to a topic until it has spec.Partitions.
func (a *Access) GrowTopic(spec TopicSpec) error {
	subject := a.vhost.topicNamed(spec.Name)
	if err := a.check(configure, subject); err != nil {
		return err
	}
	return a.changeTopic(spec, func(p *plan) error {
		switch t, found := a.vhost.topic(spec.Name); {
		case !found:
			return noTopic(subject)
		case t.Plain:
			return fmt.Errorf("%s: %w: it is a plain stream, which has one", subject, ErrPartitions)
		case spec.Partitions < len(t.Partitions) || spec.Partitions == len(t.Partitions) && !slices.Contains(t.Partitions, nil):
			return fmt.Errorf("%s: %w: it has %d, and can only get more", subject, ErrPartitions, len(t.Partitions))
		default:
			spec.Arguments = fieldtable.Table(nil).With(queueTypeArgument, fieldtable.Text(Stream))
			if cmp.Or(t.Partitions...) != nil {
				spec.Arguments = cmp.Or(t.Partitions...).CurrentArguments()
			}
			return a.addPartitions(p, spec, t.Partitions)
		}
	})
}

var errDryRun = errors.New("a dry run")

func (a *Access) changeTopic(spec TopicSpec, prepare func(*plan) error) error {
	if spec.Partitions < 1 || spec.Partitions > routing.MaxPartitions {
		return fmt.Errorf("%s: %w: it must be from 1 to %d", a.vhost.topicNamed(spec.Name), ErrPartitions, routing.MaxPartitions)
	}
	err := a.catalog.As(a.who).edit(func(p *plan) error {
		if err := cmp.Or(a.checkVhost(), prepare(p)); err != nil || !spec.DryRun {
			return err
		}
		return errDryRun
	})
	if errors.Is(err, errDryRun) {
		return nil
	}
	return err
}

func (a *Access) addPartitions(p *plan, spec TopicSpec, present []*Queue) error {
	v := a.vhost
	for n := range spec.Partitions {
		if n < len(present) && present[n] != nil {
			continue
		}
		q := newQueue(v.name, QueueSpec{Name: partitionName(spec.Name, n), Durable: true, Arguments: spec.Arguments})
		if v.queues[q.Name] != nil {
			return fmt.Errorf("%s: %w: a queue has the name '%s', which a partition needs", v.topicNamed(spec.Name), ErrTopicName, q.Name)
		}
		if err := cmp.Or(v.limits.checkQueues(q, len(v.queues)+len(p.created)), a.catalog.allowQueue(p, q)); err != nil {
			return err
		}
		p.addQueue(q)
		p.add(true, &addBinding{v.name, Binding{Source: spec.Name, Destination: q.Name, Key: strconv.Itoa(n)}})
	}
	return nil
}

// DeleteTopic deletes a topic's exchange and its streams, as one entry of the log.
func (a *Access) DeleteTopic(name string) error {
	subject := a.vhost.topicNamed(name)
	if err := a.check(configure, subject); err != nil {
		return err
	}
	return a.catalog.As(a.who).edit(func(p *plan) error {
		t, found := a.vhost.topic(name)
		if !found {
			return noTopic(subject)
		}
		if !t.Plain {
			p.deleteExchange(a.vhost.exchanges[name])
		}
		for _, q := range t.Partitions {
			if q != nil {
				p.deleteQueue(q)
			}
		}
		return nil
	})
}
