package definitions

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"maps"
	"slices"

	"github.com/usagi-mq/usagi/internal/state/catalog"
)

// An Object is ready for encoding as JSON.
type Object = map[string]any

// File gives the lists of a file that holds all of d.
func File(d catalog.Definitions) Object {
	return Object{
		"users": Users(d), "vhosts": Each(d.Vhosts, Vhost), "permissions": Each(d.Grants, Grant),
		"topic_permissions": Each(d.TopicGrants, TopicGrant), "global_parameters": Each(d.Parameters, GlobalParameter),
		"parameters": Parameters(d, OperatorPolicyComponent, LimitsComponent, ShovelComponent), "policies": Policies(d, false),
		"exchanges": Each(d.Exchanges, exchange), "queues": Each(d.Queues, queueObject), "bindings": Each(d.Bindings, binding),
		formatField: format,
	}
}

// VhostFile is File for what is in one vhost. Its entries name none, so they can go into another.
func VhostFile(d catalog.Definitions, vhost string) Object {
	whole, file := File(d), Object{formatField: format}
	for _, s := range sections {
		if s.ofVhost {
			entries := slices.DeleteFunc(whole[s.name].([]Object), func(entry Object) bool { return entry["vhost"] != vhost })
			for _, entry := range entries {
				delete(entry, "vhost")
			}
			file[s.name] = entries
		}
	}
	return file
}

// Each writes every item of a list.
func Each[T any](items []T, write func(T) Object) []Object {
	objects := make([]Object, len(items))
	for i, item := range items {
		objects[i] = write(item)
	}
	return objects
}

// Users gives the users, each with its limits.
func Users(d catalog.Definitions) []Object {
	limits := map[string]catalog.Limits{}
	for _, l := range d.UserLimits {
		limits[l.Name] = l.Limits
	}
	return Each(d.Users, func(u catalog.User) Object {
		own := limits[u.Name]
		if own == nil {
			own = catalog.Limits{}
		}
		return Object{
			"name": u.Name, "tags": u.Tags, "limits": own,
			"password_hash": base64.StdEncoding.EncodeToString(u.Credential.Hash), "hashing_algorithm": hashingPrefix + u.Credential.Algorithm,
		}
	})
}

// Vhost gives a vhost. RabbitMQ has some of its metadata twice.
func Vhost(v catalog.Vhost) Object {
	about := cmp.Or(v.Metadata, &catalog.VhostMetadata{})
	tags := append([]string{}, about.Tags...)
	metadata := Object{"description": about.Description, "tags": tags}
	if about.QueueType != "" {
		metadata["default_queue_type"] = about.QueueType
	}
	if about.Protected {
		metadata["protected_from_deletion"] = true
	}
	return Object{"name": v.Name, "description": about.Description, "tags": tags, "metadata": metadata}
}

// Grant gives a user's permissions in a vhost.
func Grant(g catalog.Grant) Object {
	return Object{"user": g.User, "vhost": g.Vhost, "configure": g.Configure, "write": g.Write, "read": g.Read}
}

// TopicGrant gives a user's permissions for a topic exchange.
func TopicGrant(t catalog.TopicGrant) Object {
	return Object{"user": t.User, "vhost": t.Vhost, "exchange": t.Exchange, "write": t.Write, "read": t.Read}
}

// GlobalParameter gives a global parameter.
func GlobalParameter(p catalog.Parameter) Object { return Object{"name": p.Name, "value": p.Value} }

// Policies gives the operator policies, or the others.
func Policies(d catalog.Definitions, operator bool) []Object {
	policies := []Object{}
	for _, p := range d.Policies {
		if p.Operator == operator {
			value := policyValue(p)
			value["vhost"], value["name"] = p.Vhost, p.Name
			maps.Copy(value, ReachFields(p))
			policies = append(policies, value)
		}
	}
	return policies
}

func policyValue(p catalog.Policy) Object {
	return Object{"pattern": p.Pattern, "apply-to": p.ApplyTo, "definition": p.Definition, "priority": p.Priority}
}

// Parameters gives policies, limits and shovels as the runtime parameters of some components.
func Parameters(d catalog.Definitions, components ...string) []Object {
	parameters := []Object{}
	add := func(component, vhost, name string, value any) Object {
		entry := Object{"component": component, "vhost": vhost, "name": name, "value": value}
		if slices.Contains(components, component) {
			parameters = append(parameters, entry)
		}
		return entry
	}
	for _, l := range d.VhostLimits {
		add(LimitsComponent, l.Name, "limits", l.Limits)
	}
	for _, p := range d.Policies {
		component := PolicyComponent
		if p.Operator {
			component = OperatorPolicyComponent
		}
		maps.Copy(add(component, p.Vhost, p.Name, policyValue(p)), ReachFields(p)) // RabbitMQ refuses a value with more fields
	}
	for _, s := range d.Shovels {
		add(ShovelComponent, s.Vhost, s.Name, json.RawMessage(s.Value))
	}
	return parameters
}

func exchange(x catalog.In[catalog.ExchangeSpec]) Object {
	return Object{
		"name": x.Spec.Name, "vhost": x.Vhost, "type": x.Spec.Type, "durable": x.Spec.Durable,
		"auto_delete": x.Spec.AutoDelete, "internal": x.Spec.Internal, "arguments": x.Spec.Arguments,
	}
}

func queueObject(q catalog.In[catalog.QueueSpec]) Object {
	return Object{"name": q.Spec.Name, "vhost": q.Vhost, "durable": q.Spec.Durable, "auto_delete": q.Spec.AutoDelete, "arguments": q.Spec.Arguments}
}

func binding(b catalog.In[catalog.Binding]) Object {
	return Object{
		"source": b.Spec.Source, "vhost": b.Vhost, "destination": b.Spec.Destination, "destination_type": DestinationType(b.Spec),
		"routing_key": b.Spec.Key, "arguments": b.Spec.Arguments,
	}
}

// DestinationType is queue or exchange.
func DestinationType(b catalog.Binding) string {
	if b.ToExchange {
		return "exchange"
	}
	return "queue"
}
