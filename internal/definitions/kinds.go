package definitions

import (
	"cmp"
	"crypto/md5"
	"encoding/base64"
	"maps"
	"strings"

	"github.com/usagi-mq/usagi/internal/catalog"
)

// The components of RabbitMQ's runtime parameters that usagi has.
const (
	PolicyComponent         = "policy"
	OperatorPolicyComponent = "operator_policy"
	LimitsComponent         = "vhost-limits"
)

// hashingPrefix makes the name of an algorithm into that of RabbitMQ's module for it.
const hashingPrefix = "rabbit_password_hashing_"

// Vhost reads changes to a vhost's metadata, which are at the top or under "metadata".
func (e *Entry) Vhost(old catalog.Vhost) catalog.Vhost {
	changed := func() *catalog.VhostMetadata {
		old.Metadata = new(*cmp.Or(old.Metadata, &catalog.VhostMetadata{}))
		return old.Metadata
	}
	for _, from := range []*Entry{e, e.Entry("metadata")} {
		if from.Has("description") {
			changed().Description = from.Text("description")
		}
		if from.Has("tags") {
			changed().Tags = from.Words("tags")
		}
		for _, name := range []string{"defaultqueuetype", "default_queue_type"} {
			if kind := from.Text(name); kind != "" && kind != "undefined" { // Erlang's nil
				changed().QueueType = kind
			}
		}
		if from.Has("protected_from_deletion") {
			changed().Protected = from.Flag("protected_from_deletion", false)
		}
	}
	return old
}

// User reads a user. One with neither a password nor a hash keeps what it has.
func (e *Entry) User(name string) catalog.User {
	u := catalog.User{Name: name, Tags: e.Words("tags")}
	if u.Tags == nil && e.Flag("administrator", false) { // from before there were tags
		u.Tags = []string{"administrator"}
	}
	if !e.Has("password") && !e.Has("password_hash") {
		return u
	}
	hash, err := base64.StdEncoding.DecodeString(e.Text("password_hash"))
	if err != nil {
		e.Fail("password_hash", "is not base64")
	}
	u.Credential = &catalog.Credential{Password: e.Text("password"), Hash: hash}
	switch {
	case u.Credential.Password != "" && len(hash) > 0:
		e.Fail("password", "and password_hash are both given: leave one out")
	case u.Credential.Password != "":
	case e.Text("hashing_algorithm") != "":
		u.Credential.Algorithm = strings.TrimPrefix(strings.ToLower(e.Text("hashing_algorithm")), hashingPrefix)
	case len(hash) == 4+md5.Size: // before 3.6 there was no other, and so no name
		u.Credential.Algorithm = catalog.MD5
	}
	return u
}

// Grant reads a user's permissions in a vhost.
func (e *Entry) Grant(vhost, user string) catalog.Grant {
	e.Require("configure", "write", "read")
	return catalog.Grant{User: user, Vhost: vhost, Permissions: catalog.Permissions{Configure: e.Text("configure"), Write: e.Text("write"), Read: e.Text("read")}}
}

// TopicGrant reads a user's permissions for a topic exchange.
func (e *Entry) TopicGrant(vhost, user string) catalog.TopicGrant {
	e.Require("exchange", "write", "read")
	return catalog.TopicGrant{User: user, Vhost: vhost, Exchange: e.Text("exchange"), Write: e.Text("write"), Read: e.Text("read")}
}

// Limits reads an object whose every field is a limit.
func (e *Entry) Limits() catalog.Limits {
	limits := catalog.Limits{}
	for _, name := range e.Names() {
		e.Require(name)
		limits[name] = e.Int(name)
	}
	return limits
}

// GlobalParameter reads a global parameter.
func (e *Entry) GlobalParameter(name string) catalog.Parameter {
	if e.fields["value"] == nil {
		e.Fail("value", "is missing")
	}
	return catalog.Parameter{Name: name, Value: e.Raw("value")}
}

// AddParameter reads a runtime parameter as the policy or the limits that it stands for.
func (e *Entry) AddParameter(d *catalog.Definitions, component, vhost, name string) {
	switch component {
	case PolicyComponent, OperatorPolicyComponent:
		e.Require("value")
		d.Policies = append(d.Policies, e.Entry("value").Policy(vhost, name, component == OperatorPolicyComponent))
	case LimitsComponent:
		e.Require("value")
		limits := catalog.Limits{catalog.MaxConnections: catalog.Unset, catalog.MaxQueues: catalog.Unset} // it replaces them all
		maps.Copy(limits, e.Entry("value").Limits())
		d.VhostLimits = append(d.VhostLimits, catalog.LimitsOf{Name: vhost, Limits: limits})
	default:
		e.Fail("component", "'%.64s', of the parameter '%.255s', is not one that usagi has: those are %s, %s and %s",
			component, name, PolicyComponent, OperatorPolicyComponent, LimitsComponent)
	}
}

// Policy reads a policy, or an operator policy.
func (e *Entry) Policy(vhost, name string, operator bool) catalog.Policy {
	e.Require("pattern", "definition")
	applyTo := cmp.Or(e.Text("apply-to"), "all")
	if operator && applyTo == "all" { // all that an operator policy can govern
		applyTo = "queues"
	}
	return catalog.Policy{
		Vhost: vhost, Name: name, Pattern: e.Text("pattern"), ApplyTo: applyTo,
		Priority: e.Int("priority"), Definition: e.Table("definition"), Operator: operator,
	}
}

// Exchange reads an exchange.
func (e *Entry) Exchange(name string) catalog.ExchangeSpec {
	e.Require("type")
	return catalog.ExchangeSpec{
		Name: name, Type: e.Text("type"), Durable: e.Flag("durable", true), AutoDelete: e.Flag("auto_delete", false),
		Internal: e.Flag("internal", false), Arguments: e.Table("arguments"),
	}
}

// Queue reads a queue.
func (e *Entry) Queue(name string) catalog.QueueSpec {
	return catalog.QueueSpec{Name: name, Durable: e.Flag("durable", true), AutoDelete: e.Flag("auto_delete", false), Arguments: e.Table("arguments")}
}

// Binding reads a binding's key and arguments.
func (e *Entry) Binding(source, destination string, toExchange bool) catalog.Binding {
	return catalog.Binding{Source: source, Destination: destination, ToExchange: toExchange, Key: e.Text("routing_key"), Arguments: e.Table("arguments")}
}
