package migrate

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/usagi-mq/usagi/internal/broker/definitions"
	"github.com/usagi-mq/usagi/internal/state/catalog"
)

type (
	// A definitionSet is definitions by list, as either broker exports them. Only the node knows what they mean.
	definitionSet map[string][]entry
	entry         map[string]any
)

// entryOf is nil for anything but an object, such as the [] that Erlang writes for an empty one.
func entryOf(value any) entry {
	object, _ := value.(map[string]any)
	return object
}

func (e entry) text(field string) string {
	text, _ := e[field].(string)
	return text
}

// A kind describes one of the lists in a definitionSet.
type kind struct {
	list, noun string
	// key has the fields that identify an entry, and compared those in which two entries with one key may differ.
	key, compared []string
	// immutable says that an import cannot replace an entry.
	immutable bool
}

var kinds = []kind{
	{list: "vhosts", noun: "vhost", key: []string{"name"}, compared: []string{"metadata"}},
	{list: "users", noun: "user", key: []string{"name"}, compared: []string{"password_hash", "tags", "limits"}},
	{list: "permissions", noun: "permissions of", key: []string{"vhost", "user"}, compared: []string{"configure", "write", "read"}},
	{list: "topic_permissions", noun: "topic permissions of", key: []string{"vhost", "user", "exchange"}, compared: []string{"write", "read"}},
	{list: "global_parameters", noun: "global parameter", key: []string{"name"}, compared: []string{"value"}},
	{list: "parameters", key: []string{"vhost", "component", "name"}, compared: []string{"value"}},
	{list: "policies", noun: "policy", key: []string{"vhost", "name"}, compared: []string{"pattern", "apply-to", "priority", "definition"}},
	{list: "exchanges", noun: "exchange", key: []string{"vhost", "name"}, compared: []string{"type", "durable", "auto_delete", "internal", "arguments"}, immutable: true},
	{list: "queues", noun: "queue", key: []string{"vhost", "name"}, compared: []string{"durable", "auto_delete", "arguments"}, immutable: true},
	{list: "bindings", key: []string{"vhost", "source", "destination", "destination_type", "routing_key", "arguments"}, immutable: true},
}

// definitionsOf reads an export. It makes each queue's type explicit, as older releases do not, so that the vhost's
// default type does not apply at the node. It also marks the queues from RabbitMQ 3.x that an import of its export
// would mark.
func definitionsOf(export map[string]any) definitionSet {
	addPolicyScopes(export)
	f := definitionSet{}
	for _, k := range kinds {
		items, _ := export[k.list].([]any)
		for _, item := range items {
			if e := entryOf(item); e != nil && (k.list != "exchanges" || !strings.HasPrefix(e.text("name"), "amq.")) {
				f[k.list] = append(f[k.list], e)
			}
		}
	}
	rabbitMQ3 := definitions.IsRabbitMQ3(entry(export).text("rabbit_version"))
	for _, q := range f["queues"] {
		if given := entryOf(q["arguments"]); given.text("x-queue-type") == "" || given.text("x-queue-type") == "undefined" {
			arguments := map[string]any{}
			maps.Copy(arguments, given)
			arguments["x-queue-type"], q["arguments"] = "classic", arguments
		}
		if given := entryOf(q["arguments"]); rabbitMQ3 && (given.text("x-queue-type") == "quorum" || given["x-delivery-limit"] != nil) {
			given[catalog.AsOnRabbitMQ3] = true
		}
	}
	return f
}

// within returns the definitions in some vhosts, or in all if none is named, without the source's cluster id.
func (f definitionSet) within(vhosts []string) (definitionSet, error) {
	for _, name := range vhosts {
		if !slices.ContainsFunc(f["vhosts"], func(v entry) bool { return v.text("name") == name }) {
			return nil, fmt.Errorf("the source has no vhost '%s'", name)
		}
	}
	chosen := definitionSet{}
	for list, entries := range f {
		chosen[list] = slices.DeleteFunc(slices.Clone(entries), func(e entry) bool {
			vhost, inOne := e["vhost"].(string)
			if list == "vhosts" {
				vhost, inOne = e.text("name"), true
			}
			return inOne && len(vhosts) > 0 && !slices.Contains(vhosts, vhost) || list == "global_parameters" && e.text("name") == catalog.ClusterIDParameter
		})
	}
	return chosen, nil
}

// fingerprint is equal for entries that agree in the given fields.
func (e entry) fingerprint(fields []string) string {
	values := make([]any, len(fields))
	for i, field := range fields {
		switch value := e[field].(type) {
		case []any:
			if len(value) > 0 {
				values[i] = value
			}
		case map[string]any:
			if field == "metadata" { // either broker may leave out what is the default
				value = maps.Clone(value)
				maps.DeleteFunc(value, func(name string, v any) bool {
					return slices.Contains([]string{"", "[]", "false"}, fmt.Sprint(v)) || name == "default_queue_type" && (v == "classic" || v == "undefined")
				})
			}
			if len(value) > 0 {
				values[i] = value
			}
		default:
			values[i] = value
		}
	}
	text, _ := json.Marshal(values) // they came from JSON
	return string(text)
}

func (k kind) describe(e entry) string {
	switch k.list {
	case "bindings":
		return fmt.Sprintf("binding from '%s' to '%s' in vhost '%s'", e.text("source"), e.text("destination"), e.text("vhost"))
	case "parameters":
		return named(e.text("component"), e.text("name"), e.text("vhost"))
	}
	return named(k.noun, e.text("name")+e.text("user"), e.text("vhost"))
}

func named(noun, name, vhost string) string {
	if vhost == "" {
		return fmt.Sprintf("%s '%s'", noun, name)
	}
	return fmt.Sprintf("%s '%s' in vhost '%s'", noun, name, vhost)
}
