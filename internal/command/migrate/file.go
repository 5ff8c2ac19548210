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

// clusterID is the global parameter by which RabbitMQ knows itself. It is not imported.
const clusterID = "internal_cluster_id"

type (
	// A file is definitions by list, as either broker exports them. Only the node knows what they mean.
	file  map[string][]entry
	entry map[string]any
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

// A kind is one of a file's lists.
type kind struct {
	list, noun string
	// key are the fields that tell its entries apart, and gist those in which two of one key may differ.
	key, gist []string
	// fixed says that an import cannot replace one.
	fixed bool
}

var kinds = []kind{
	{list: "vhosts", noun: "vhost", key: []string{"name"}, gist: []string{"metadata"}},
	{list: "users", noun: "user", key: []string{"name"}, gist: []string{"password_hash", "tags", "limits"}},
	{list: "permissions", noun: "permissions of", key: []string{"vhost", "user"}, gist: []string{"configure", "write", "read"}},
	{list: "topic_permissions", noun: "topic permissions of", key: []string{"vhost", "user", "exchange"}, gist: []string{"write", "read"}},
	{list: "global_parameters", noun: "global parameter", key: []string{"name"}, gist: []string{"value"}},
	{list: "parameters", key: []string{"vhost", "component", "name"}, gist: []string{"value"}},
	{list: "policies", noun: "policy", key: []string{"vhost", "name"}, gist: []string{"pattern", "apply-to", "priority", "definition"}},
	{list: "exchanges", noun: "exchange", key: []string{"vhost", "name"}, gist: []string{"type", "durable", "auto_delete", "internal", "arguments"}, fixed: true},
	{list: "queues", noun: "queue", key: []string{"vhost", "name"}, gist: []string{"durable", "auto_delete", "arguments"}, fixed: true},
	{list: "bindings", key: []string{"vhost", "source", "destination", "destination_type", "routing_key", "arguments"}, fixed: true},
}

// fileOf spells out each queue's type, as older releases do not, lest its vhost's default apply here. It also
// marks the queues from RabbitMQ 3.x that an import of its export would mark.
func fileOf(export map[string]any) file {
	spellOutReach(export)
	f := file{}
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

// within leaves out what is in other vhosts than those, if there are any, and the source's identity.
func (f file) within(vhosts []string) (file, error) {
	for _, name := range vhosts {
		if !slices.ContainsFunc(f["vhosts"], func(v entry) bool { return v.text("name") == name }) {
			return nil, fmt.Errorf("the source has no vhost '%s'", name)
		}
	}
	kept := file{}
	for list, entries := range f {
		kept[list] = slices.DeleteFunc(slices.Clone(entries), func(e entry) bool {
			vhost, inOne := e["vhost"].(string)
			if list == "vhosts" {
				vhost, inOne = e.text("name"), true
			}
			return inOne && len(vhosts) > 0 && !slices.Contains(vhosts, vhost) || list == "global_parameters" && e.text("name") == clusterID
		})
	}
	return kept, nil
}

// digest is equal for entries that are alike in some fields.
func (e entry) digest(fields []string) string {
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
