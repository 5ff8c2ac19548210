package definitions

import (
	"cmp"
	"crypto/md5"
	"crypto/sha256"
	"crypto/sha512"
	"encoding/base64"
	"maps"
	"slices"
	"strings"

	"github.com/usagi-mq/usagi/internal/format/fieldtable"
	"github.com/usagi-mq/usagi/internal/state/catalog"
)

// The components of RabbitMQ's runtime parameters that usagi has.
const (
	PolicyComponent         = "policy"
	OperatorPolicyComponent = "operator_policy"
	LimitsComponent         = "vhost-limits"
	ShovelComponent         = "shovel"
)

// hashingPrefix makes the name of an algorithm into that of RabbitMQ's module for it.
const hashingPrefix = "rabbit_password_hashing_"

// algorithmsBySize recognises a salted hash that comes with no algorithm's name, as all did before RabbitMQ 3.6.
var algorithmsBySize = map[int]string{4 + md5.Size: catalog.MD5, 4 + sha256.Size: catalog.SHA256, 4 + sha512.Size: catalog.SHA512}

// Vhost reads changes to a vhost's metadata, which are at the top or under "metadata". Its default queue type and its
// protection stay unless they are named.
func (e *Entry) Vhost(old catalog.Vhost) catalog.Vhost {
	old.KeepQueueType, old.KeepProtection = true, true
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
				changed().QueueType, old.KeepQueueType = kind, false
			}
		}
		if from.Has("protected_from_deletion") {
			changed().Protected, old.KeepProtection = from.Flag("protected_from_deletion", false), false
		}
	}
	return old
}

// User reads a user. One with neither a password nor a hash cannot log in with any password.
func (e *Entry) User(name string) catalog.User {
	u := catalog.User{Name: name, Tags: e.Words("tags"), Credential: &catalog.Credential{Password: e.Text("password")}}
	if u.Tags == nil && e.Flag("administrator", false) { // from before there were tags
		u.Tags = []string{"administrator"}
	}
	hash, err := base64.StdEncoding.DecodeString(strings.TrimSpace(e.Text("password_hash")))
	switch {
	case err != nil:
		e.Fail("password_hash", "is not base64")
	case u.Credential.Password == "":
		named := strings.TrimPrefix(strings.ToLower(e.Text("hashing_algorithm")), hashingPrefix)
		u.Credential.Hash, u.Credential.Algorithm = hash, cmp.Or(named, algorithmsBySize[len(hash)])
	case len(hash) > 0:
		e.Fail("password", "and password_hash are both given: leave one out")
	}
	u.Credential.ScramKeys, err = base64.StdEncoding.DecodeString(strings.TrimSpace(e.Text("scram_keys")))
	if err != nil {
		e.Fail("scram_keys", "is not base64")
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

// AppendLimits adds the limits of a user or a vhost to a list, if it has any.
func (e *Entry) AppendLimits(all []catalog.LimitsOf, name string) []catalog.LimitsOf {
	if limits := e.entryOrPairs("limits").limits(); len(limits) > 0 {
		return append(all, catalog.LimitsOf{Name: name, Limits: limits})
	}
	return all
}

func (e *Entry) limits() catalog.Limits {
	limits := catalog.Limits{}
	for _, name := range slices.Sorted(maps.Keys(e.fields)) {
		e.Require(name)
		limits[name] = e.Int(name)
	}
	return limits
}

// GlobalParameter reads a global parameter.
func (e *Entry) GlobalParameter(name string) catalog.Parameter {
	if e.fields["value"] == nil {
		e.Fail("value", "is missing")
	} else if tooDeep(e.fields["value"], fieldtable.MaxDepth) >= 0 { // its export must fit in maxDepth
		e.Fail("value", "is nested more than %d levels deep", fieldtable.MaxDepth)
	}
	return catalog.Parameter{Name: name, Value: e.Raw("value")}
}

// AddParameter reads a runtime parameter as the policy, the limits or the shovel that it stands for.
func (e *Entry) AddParameter(d *catalog.Definitions, component, vhost, name string) {
	switch component {
	case PolicyComponent, OperatorPolicyComponent:
		e.Require("value")
		d.Policies = append(d.Policies, e.Entry("value").Policy(vhost, name, component == OperatorPolicyComponent))
	case LimitsComponent:
		e.Require("value")
		limits := NoVhostLimits() // it replaces them all
		maps.Copy(limits, e.Entry("value").limits())
		d.VhostLimits = append(d.VhostLimits, catalog.LimitsOf{Name: vhost, Limits: limits})
	case ShovelComponent:
		e.Require("value")
		spec := e.Entry("value").shovel()
		d.Shovels = append(d.Shovels, catalog.Shovel{Vhost: vhost, Name: name, Value: string(e.Raw("value")), Sources: spec.sources()})
	default:
		e.Fail("component", "'%.64s', of the parameter '%.255s', is not one that usagi has: those are %s, %s, %s and %s",
			component, name, PolicyComponent, OperatorPolicyComponent, LimitsComponent, ShovelComponent)
	}
}

// NoVhostLimits returns the definition that removes every limit of a vhost.
func NoVhostLimits() catalog.Limits {
	return catalog.Limits{catalog.MaxConnections: catalog.Unset, catalog.MaxQueues: catalog.Unset}
}

// Policy reads a policy, or an operator policy.
func (e *Entry) Policy(vhost, name string, operator bool) catalog.Policy {
	e.Require("pattern", "definition")
	return catalog.Policy{
		Vhost: vhost, Name: name, Pattern: e.Text("pattern"), ApplyTo: cmp.Or(e.Text("apply-to"), "all"),
		Priority: e.Int("priority"), Definition: e.Table("definition"), Operator: operator,
	}
}

// Exchange reads an exchange. durable is the default for that field.
func (e *Entry) Exchange(name string, durable bool) catalog.ExchangeSpec {
	return catalog.ExchangeSpec{
		Name: name, Type: cmp.Or(e.Text("type"), "direct"), Durable: e.Flag("durable", durable), AutoDelete: e.Flag("auto_delete", false),
		Internal: e.Flag("internal", false), Arguments: e.Table("arguments"),
	}
}

// Queue reads a queue. durable is the default for that field.
func (e *Entry) Queue(name string, durable bool) catalog.QueueSpec {
	return catalog.QueueSpec{Name: name, Durable: e.Flag("durable", durable), AutoDelete: e.Flag("auto_delete", false), Arguments: e.Table("arguments")}
}

// Binding reads a binding's key and arguments.
func (e *Entry) Binding(source, destination string, toExchange bool) catalog.Binding {
	return catalog.Binding{Source: source, Destination: destination, ToExchange: toExchange, Key: e.Text("routing_key"), Arguments: e.Table("arguments")}
}
