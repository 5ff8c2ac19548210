package httpapi

import (
	"errors"
	"net/http"
	"slices"

	"github.com/usagi-mq/usagi/internal/admin/inspect"
	"github.com/usagi-mq/usagi/internal/base/refusal"
	"github.com/usagi-mq/usagi/internal/broker"
	"github.com/usagi-mq/usagi/internal/config"
	"github.com/usagi-mq/usagi/internal/format/apitypes"
	"github.com/usagi-mq/usagi/internal/state/catalog"
)

var topicRoutes = []route{
	{"GET", "/api/usagi/topics", management, listTopics},
	{"GET", "/api/usagi/topics/{vhost}", management, listTopics},
	{"GET", "/api/usagi/topics/{vhost}/{topic}", management, showTopic},
	{"POST", "/api/usagi/topics/{vhost}/{topic}", management, changeTopic((*broker.Client).CreateTopic, http.StatusCreated, "arguments", "configs")},
	{"PATCH", "/api/usagi/topics/{vhost}/{topic}", management, changeTopic((*broker.Client).GrowTopic, noContent)},
	{"PATCH", "/api/usagi/topics/{vhost}/{topic}/configs", management, alterTopic},
	{"DELETE", "/api/usagi/topics/{vhost}/{topic}", management, deleteTopic},
}

func (r *request) listensForKafka() bool {
	return slices.ContainsFunc(r.server.options.Listeners, func(l Listener) bool { return l.Protocol == config.Kafka })
}

// kafkaScope says in a sentence which topics Kafka's clients see. It names no vhost that the caller cannot know of.
func (r *request) kafkaScope() string {
	vhost := r.server.options.KafkaVhost
	switch {
	case !r.listensForKafka():
		return "This node has no Kafka listener, so only AMQP's clients can use its topics. Open one with --kafka or kafka.listeners.tcp."
	case !r.mayWatch(vhost):
		return "Kafka's clients see only the topics of another vhost, which the setting kafka.vhost names."
	}
	return "Kafka's clients see only the topics of the vhost '" + vhost + "', which the setting kafka.vhost names."
}

// hiddenFromKafka is empty for the vhost whose topics Kafka's clients see.
func (r *request) hiddenFromKafka(vhost string) string {
	if r.listensForKafka() && vhost == r.server.options.KafkaVhost {
		return ""
	}
	return r.kafkaScope()
}

func listTopics(r *request) (any, error) {
	var found []apitypes.Topic
	for _, vhost := range r.vhosts() {
		hidden := r.hiddenFromKafka(vhost)
		for _, t := range r.catalog.TopicsIn(vhost) {
			d := inspect.DescribeTopic(r.broker, t, false)
			d.HiddenFromKafka = hidden
			found = append(found, d)
		}
	}
	return r.list(itemsOf(found))
}

func showTopic(r *request) (any, error) {
	t, found := r.catalog.Topic(r.vhost(), r.PathValue("topic"))
	if !found {
		return nil, refusal.New(refusal.NotFound, "no topic '%s' in vhost '%s'", r.PathValue("topic"), r.vhost())
	}
	described := inspect.DescribeTopic(r.broker, t, true)
	described.HiddenFromKafka = r.hiddenFromKafka(t.Vhost)
	mayRead := func(c *broker.Client) error {
		_, err := c.ReadTopic(t.Name)
		return err
	}
	if r.asClient(mayRead) != nil {
		described.Groups, described.GroupsWithheld = nil, true
	}
	return described, nil
}

// changeTopic makes a handler whose body has "partitions", and may have the other given fields.
func changeTopic(change func(*broker.Client, catalog.TopicSpec) error, done status, fields ...string) func(*request) (any, error) {
	fields = append(fields, "partitions")
	return func(r *request) (any, error) {
		body, err := r.body()
		if err != nil {
			return nil, err
		}
		body.Only(fields...)
		body.Require("partitions")
		spec := catalog.TopicSpec{Name: r.PathValue("topic"), Partitions: int(body.Int("partitions")), Arguments: body.Table("arguments")}
		spec.Configs = body.Table("configs")
		if err := body.Err(); err != nil {
			return nil, err
		}
		err = r.asClient(func(c *broker.Client) error { return change(c, spec) })
		if errors.Is(err, catalog.ErrTopicExists) {
			err = &failure{http.StatusConflict, "conflict", err.Error()}
		}
		return done, err
	}
}

// alterTopic sets the configs that the body has, and deletes those that it has as null.
func alterTopic(r *request) (any, error) {
	body, err := r.body()
	if err != nil {
		return nil, err
	}
	body.Only("configs")
	body.Require("configs")
	change := catalog.Alteration{Topic: r.PathValue("topic")}
	for name, value := range body.Table("configs").All() {
		edit := catalog.ConfigEdit{Name: string(name), Value: value.String()}
		if value.IsVoid() {
			edit.Op = catalog.DeleteConfig
		}
		change.Edits = append(change.Edits, edit)
	}
	if err := body.Err(); err != nil {
		return nil, err
	}
	return noContent, r.asClient(func(c *broker.Client) error {
		change.DryRun = r.preview != nil
		if err := c.AlterTopic(change); err != nil || !change.DryRun {
			return err
		}
		return r.preview.AlterTopic(c.Access, change)
	})
}

func deleteTopic(r *request) (any, error) {
	return noContent, r.asClient(func(c *broker.Client) error { return c.DeleteTopic(r.PathValue("topic")) })
}
