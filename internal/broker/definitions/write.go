package definitions

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"slices"

	"github.com/usagi-mq/usagi/internal/format/apitypes"
	"github.com/usagi-mq/usagi/internal/state/catalog"
)

// An Object is ready for encoding as JSON.
type Object = map[string]any

// File returns the lists of a file that holds all of d.
func File(d catalog.Definitions) Object {
	return Object{
		"users": exportedUsers(d), "vhosts": Each(d.Vhosts, vhostObject), "permissions": Each(d.Grants, Grant),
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
			switch entries := whole[s.name].(type) {
			case []apitypes.Parameter:
				file[s.name] = takeFrom(vhost, entries, func(p *apitypes.Parameter) *string { return &p.Vhost })
			case []apitypes.PolicyInfo:
				file[s.name] = takeFrom(vhost, entries, func(p *apitypes.PolicyInfo) *string { return &p.Vhost })
			case []Object:
				entries = slices.DeleteFunc(entries, func(entry Object) bool { return entry["vhost"] != vhost })
				for _, entry := range entries {
					delete(entry, "vhost")
				}
				file[s.name] = entries
			}
		}
	}
	return file
}

// takeFrom keeps the entries of one vhost, and clears their vhost.
func takeFrom[T any](vhost string, entries []T, vhostOf func(*T) *string) []T {
	entries = slices.DeleteFunc(entries, func(entry T) bool { return *vhostOf(&entry) != vhost })
	for i := range entries {
		*vhostOf(&entries[i]) = ""
	}
	return entries
}

// Each converts every item of a list.
func Each[T, Entry any](items []T, convert func(T) Entry) []Entry {
	entries := make([]Entry, len(items))
	for i, item := range items {
		entries[i] = convert(item)
	}
	return entries
}

// Users returns the users, each with its limits.
func Users(d catalog.Definitions) []apitypes.UserInfo {
	limits := map[string]catalog.Limits{}
	for _, l := range d.UserLimits {
		limits[l.Name] = l.Limits
	}
	return Each(d.Users, func(u catalog.User) apitypes.UserInfo {
		own := limits[u.Name]
		if own == nil {
			own = catalog.Limits{}
		}
		return apitypes.UserInfo{
			Name: u.Name, Tags: u.Tags, Limits: own,
			PasswordHash: base64.StdEncoding.EncodeToString(u.Credential.Hash), Algorithm: hashingPrefix + u.Credential.Algorithm,
		}
	})
}

// An exportedUser has what the API's item leaves out. RabbitMQ ignores the field.
type exportedUser struct {
	apitypes.UserInfo
	ScramKeys []byte `json:"scram_keys,omitempty"`
}

func exportedUsers(d catalog.Definitions) []exportedUser {
	users := make([]exportedUser, len(d.Users))
	for i, info := range Users(d) {
		users[i] = exportedUser{info, d.Users[i].Credential.ScramKeys}
	}
	return users
}

// VhostMetadata converts a vhost's metadata, which may be nil.
func VhostMetadata(v catalog.Vhost) apitypes.VhostMetadata {
	about := cmp.Or(v.Metadata, &catalog.VhostMetadata{})
	return apitypes.VhostMetadata{Description: about.Description, Tags: append([]string{}, about.Tags...), QueueType: about.QueueType, Protected: about.Protected}
}

// InheritsQueueType is the field of an exported vhost that says that its default_queue_type is the node's, and not its own.
const InheritsQueueType = "inherits_queue_type"

// vhostObject has some of the metadata twice, as RabbitMQ does.
func vhostObject(v catalog.Vhost) Object {
	about := VhostMetadata(v)
	object := Object{"name": v.Name, "description": about.Description, "tags": about.Tags, "metadata": about}
	if v.InheritsQueueType {
		object[InheritsQueueType] = true
	}
	return object
}

// Grant converts a user's permissions in a vhost.
func Grant(g catalog.Grant) apitypes.Permission {
	return apitypes.Permission{User: g.User, Vhost: g.Vhost, Configure: g.Configure, Write: g.Write, Read: g.Read}
}

// TopicGrant converts a user's permissions for a topic exchange.
func TopicGrant(t catalog.TopicGrant) apitypes.TopicPermission {
	return apitypes.TopicPermission{User: t.User, Vhost: t.Vhost, Exchange: t.Exchange, Write: t.Write, Read: t.Read}
}

// GlobalParameter converts a global parameter.
func GlobalParameter(p catalog.Parameter) apitypes.Parameter {
	return apitypes.Parameter{Name: p.Name, Value: p.Value}
}

// Policies returns the operator policies, or the others.
func Policies(d catalog.Definitions, operator bool) []apitypes.PolicyInfo {
	policies := []apitypes.PolicyInfo{}
	for _, p := range d.Policies {
		if p.Operator == operator {
			policies = append(policies, apitypes.PolicyInfo{Vhost: p.Vhost, Name: p.Name, PolicyRule: policyRule(p), PolicyReach: ReachFields(p)})
		}
	}
	return policies
}

func policyRule(p catalog.Policy) apitypes.PolicyRule {
	return apitypes.PolicyRule{Pattern: p.Pattern, ApplyTo: p.ApplyTo, Definition: apitypes.TableOf(p.Definition), Priority: p.Priority}
}

// Parameters returns policies, limits and shovels as the runtime parameters of some components.
func Parameters(d catalog.Definitions, components ...string) []apitypes.Parameter {
	all := []apitypes.Parameter{}
	for _, l := range d.VhostLimits {
		all = append(all, apitypes.Parameter{Component: LimitsComponent, Vhost: l.Name, Name: "limits", Value: l.Limits})
	}
	for _, p := range d.Policies {
		component := PolicyComponent
		if p.Operator {
			component = OperatorPolicyComponent
		}
		all = append(all, apitypes.Parameter{Component: component, Vhost: p.Vhost, Name: p.Name, Value: policyRule(p), PolicyReach: ReachFields(p)})
	}
	for _, s := range d.Shovels {
		all = append(all, apitypes.Parameter{Component: ShovelComponent, Vhost: s.Vhost, Name: s.Name, Value: json.RawMessage(s.Value)})
	}
	return slices.DeleteFunc(all, func(p apitypes.Parameter) bool { return !slices.Contains(components, p.Component) })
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
