package rabbitadmin

import (
	"net/http"
	"slices"
	"strings"
)

// An action is a verb, and as a rule the kind of object that it is for.
type action struct {
	name string
	// method and path are its request. The path is under /api, with fields in braces; the other fields are the body.
	method, path string
	// fields are its arguments: needed, one|or_other, [optional] and [optional=default].
	fields string
	// secondFields take the place of those of the same name, or are added, in a command line of version 2.
	secondFields string
	// columns are those that a list shows unless others are asked for. If it is empty, all are.
	columns string
	// run, if it is set, does more than send the request.
	run func(*call) error
}

const (
	get, put, post, remove = http.MethodGet, http.MethodPut, http.MethodPost, http.MethodDelete

	bindingPath  = "bindings/{vhost}/e/{source}/{destination_type}/{destination}"
	policyFields = "name pattern definition [priority=0] [apply-to]"
)

var actions = []action{
	{name: "list connections", path: "connections", columns: "name user channels", run: list},
	{name: "list channels", path: "channels", columns: "name user", run: list},
	{name: "list consumers", path: "consumers/{vhost}", run: list},
	{name: "list exchanges", path: "exchanges/{vhost}", columns: "name type", run: list},
	{name: "list queues", path: "queues/{vhost}", columns: "name messages", run: list},
	{name: "list bindings", path: "bindings/{vhost}", columns: "source destination routing_key", run: list},
	{name: "list users", path: "users", run: list},
	{name: "list vhosts", path: "vhosts", columns: "name messages", run: list},
	{name: "list permissions", path: "permissions", run: list},
	{name: "list nodes", path: "nodes", columns: "name type mem_used", run: list},
	{name: "list parameters", path: "parameters", run: list},
	{name: "list policies", path: "policies", run: list},
	{name: "list operator_policies", path: "operator-policies", run: list},
	{name: "list vhost_limits", path: "vhost-limits", run: list},
	{name: "list user_limits", path: "user-limits", run: list},
	{name: "show overview", path: "overview", columns: "rabbitmq_version cluster_name queue_totals.messages object_totals.queues", run: list},

	{name: "declare exchange", method: put, path: "exchanges/{vhost}/{name}",
		fields: "name type [auto_delete=false] [durable=true] [internal=false] [arguments={}]", secondFields: "[type=direct]"},
	{name: "declare queue", method: put, path: "queues/{vhost}/{name}", run: declareQueue,
		fields: "name [auto_delete=false] [durable=true] [arguments={}] [node] [queue_type]", secondFields: "[queue_type=classic]"},
	{name: "declare stream", method: put, path: "queues/{vhost}/{name}", run: declareQueue,
		fields: "name [expiration] [max_length_bytes] [stream_max_segment_size_bytes] [arguments={}] [durable=true] [queue_type=stream]"},
	{name: "declare binding", method: post, path: bindingPath, fields: "source destination [destination_type=queue] [routing_key=] [arguments={}]"},
	{name: "declare vhost", method: put, path: "vhosts/{name}", fields: "name [tracing] [default_queue_type] [description]"},
	{name: "declare user", method: put, path: "users/{name}", fields: "name password|password_hash tags [hashing_algorithm]", secondFields: "[tags=]"},
	{name: "declare permission", method: put, path: "permissions/{vhost}/{user}", fields: "vhost user configure write read", secondFields: "[vhost]"},
	{name: "declare parameter", method: put, path: "parameters/{component}/{vhost}/{name}", fields: "component name value"},
	{name: "declare policy", method: put, path: "policies/{vhost}/{name}", fields: policyFields},
	{name: "declare operator_policy", method: put, path: "operator-policies/{vhost}/{name}", fields: policyFields},
	{name: "declare vhost_limit", method: put, path: "vhost-limits/{vhost}/{name}", fields: "vhost name value", secondFields: "[vhost]"},
	{name: "declare user_limit", method: put, path: "user-limits/{user}/{name}", fields: "user name value"},

	{name: "delete exchange", method: remove, path: "exchanges/{vhost}/{name}", fields: "name"},
	{name: "delete queue", method: remove, path: "queues/{vhost}/{name}", fields: "name"},
	{name: "delete stream", method: remove, path: "queues/{vhost}/{name}", fields: "name"},
	{name: "delete binding", method: remove, path: bindingPath + "/{properties_key}", run: deleteBinding,
		fields: "source destination_type destination [properties_key=~] [routing_key] [arguments={}]"},
	{name: "delete vhost", method: remove, path: "vhosts/{name}", fields: "name"},
	{name: "delete user", method: remove, path: "users/{name}", fields: "name"},
	{name: "delete permission", method: remove, path: "permissions/{vhost}/{user}", fields: "vhost user", secondFields: "[vhost]"},
	{name: "delete parameter", method: remove, path: "parameters/{component}/{vhost}/{name}", fields: "component name"},
	{name: "delete policy", method: remove, path: "policies/{vhost}/{name}", fields: "name"},
	{name: "delete operator_policy", method: remove, path: "operator-policies/{vhost}/{name}", fields: "name"},
	{name: "delete vhost_limit", method: remove, path: "vhost-limits/{vhost}/{name}", fields: "vhost name", secondFields: "[vhost]"},
	{name: "delete user_limit", method: remove, path: "user-limits/{user}/{name}", fields: "user name"},
	{name: "close connection", method: remove, path: "connections/{name}", fields: "name"},
	{name: "purge queue", method: remove, path: "queues/{vhost}/{name}/contents", fields: "name"},

	{name: "publish", method: post, path: "exchanges/{vhost}/{exchange}/publish", run: publish,
		fields: "routing_key [payload] [properties={}] [exchange=amq.default] [payload_encoding=string]", secondFields: "[routing_key=] [payload=]"},
	{name: "get", method: post, path: "queues/{vhost}/{queue}/get", run: getMessages,
		fields: "queue [count=1] [ackmode=ack_requeue_true] [payload_file] [encoding=auto]", secondFields: "[ackmode=ack_requeue_false]"},
	{name: "export", method: get, path: "definitions/{vhost}", secondFields: "[file=-]", run: exportDefinitions},
	{name: "import", method: post, path: "definitions/{vhost}", secondFields: "file", run: importDefinitions},
}

// What is said of an object once a verb has been done to it.
var participles = map[string]string{"declare": "declared", "delete": "deleted", "close": "closed", "purge": "purged"}

// jsonFields are given in JSON. Any other is sent as a string, which the API takes for a flag or a number too.
var jsonFields = strings.Fields("arguments definition priority properties value max_length_bytes stream_max_segment_size_bytes")

// Version 2 has a flag for each field, which but for these has the field's name with dashes.
var (
	secondNames      = map[string]string{"ackmode": "ack-mode", "queue_type": "type"}
	secondShorthands = map[string]map[string]string{
		"publish": {"exchange": "e", "routing_key": "k", "payload": "m", "properties": "p"},
		"get":     {"queue": "q", "count": "c", "ackmode": "a"},
	}
)

// secondSpellings are version 2's words for actions, besides the plural before the verb, as in "queues declare".
var secondSpellings = map[string]string{
	"publish message": "publish", "get messages": "get",
	"definitions export": "export", "definitions export_from_vhost": "export", "definitions import": "import", "definitions import_into_vhost": "import",
	"declare permissions": "declare permission", "delete permissions": "delete permission",
	"parameters set": "declare parameter", "parameters clear": "delete parameter",
}

func findAction(name string) *action {
	if i := slices.IndexFunc(actions, func(a action) bool { return a.name == name }); i >= 0 {
		return &actions[i]
	}
	return nil
}

func findSecondAction(first, second string) *action {
	if name, known := secondSpellings[first+" "+second]; known {
		return findAction(name)
	}
	if second == "list" {
		return findAction("list " + first)
	}
	return findAction(second + " " + strings.TrimSuffix(strings.Replace(first, "policies", "policy", 1), "s"))
}

// A field is one of an action's arguments.
type field struct {
	names                []string // of which any will do
	optional, hasDefault bool
	otherwise            string
}

func (a *action) fieldsIn(secondVersion bool) (fields []field) {
	specs := a.fields
	if secondVersion {
		specs += " " + a.secondFields
	}
	for spec := range strings.FieldsSeq(specs) {
		names, otherwise, hasDefault := strings.Cut(strings.Trim(spec, "[]"), "=")
		f := field{strings.Split(names, "|"), spec[0] == '[', hasDefault, otherwise}
		fields = append(slices.DeleteFunc(fields, func(earlier field) bool { return earlier.names[0] == f.names[0] }), f)
	}
	return fields
}

// takes says whether version 1 may give the action a field. It may name the vhost so for any object that has one.
func (a *action) takes(name string) bool {
	return a.fields != "" && name == "vhost" && strings.Contains(a.path, "{vhost}") ||
		slices.ContainsFunc(a.fieldsIn(false), func(f field) bool { return slices.Contains(f.names, name) })
}
