package definitions

import (
	"encoding/json"
	"errors"
	"reflect"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/usagi-mq/usagi/internal/base/refusal"
	"github.com/usagi-mq/usagi/internal/state/catalog"
)

const clean = `{
  "vhosts": [{"name": "開発", "metadata": {"description": "d", "tags": ["a", "b"]}}],
  "users": [{"name": "u", "tags": ["a", "b"], "limits": {},
    "password_hash": "AAAAAAAAAAAAAAAAAAAAAAAAAAA=", "hashing_algorithm": "rabbit_password_hashing_md5"}],
  "global_parameters": [{"name": "g", "value": {
    "k": "[{"}}],
  "policies": [{"vhost": "開発", "name": "p", "pattern": "", "apply-to": "all", "priority": 20, "definition": {"expires": 1}}],
  "queues": [{"vhost": "開発", "name": "q", "durable": true, "auto_delete": false, "arguments": {}}]
}`

func TestAFileReadsTheSameHoweverItWasSaved(t *testing.T) {
	wanted, err := Decode([]byte(clean), "")
	if err != nil || wanted.Users[0].Credential.Algorithm != catalog.MD5 || wanted.Policies[0].Priority != 20 || wanted.Queues[0].Vhost != "開発" {
		t.Fatalf("got %+v, %v", wanted, err)
	}
	changed := func(pairs ...string) string { return strings.NewReplacer(pairs...).Replace(clean) }
	wide := func(order unicode.Endianness) string {
		text, _ := unicode.UTF16(order, unicode.UseBOM).NewEncoder().String(changed("\n", "\r\n"))
		return text
	}
	for name, saved := range map[string]string{
		"a byte-order mark":    "\uFEFF" + clean,
		"CRLF":                 changed("\n", "\r\n"),
		"by PowerShell":        wide(unicode.LittleEndian),
		"UTF-16, big-endian":   wide(unicode.BigEndian),
		"tags as a string":     changed(`["a", "b"]`, `"a, b"`),
		"empty objects as []":  changed("{}", "[ ]"),
		"nulls":                changed("{}", "null", "false", "null"),
		"no hashing algorithm": changed(`, "hashing_algorithm": "rabbit_password_hashing_md5"`, ""),
		"values in quotes":     changed("true", `"true"`, "20", `"20"`),
		"a point":              changed("20", "20.0"),
		"defaults left out":    changed(`"apply-to": "all",`, "", `"durable": true,`, ""),
		"metadata at the top":  changed(`"metadata": {`, `"default_queue_type": "undefined", `, `]}}]`, `]}]`),
		"a cluster's id":       changed(`[{"name": "g"`, `[{"name": "internal_cluster_id", "value": "x"}, {"name": "g"`),
	} {
		if got, err := Decode([]byte(saved), ""); err != nil || !reflect.DeepEqual(got, wanted) || saved == clean {
			t.Errorf("%s: got %+v, %v", name, got, err)
		}
	}
}

func TestLimitsAsRabbitmqctlExportsThem(t *testing.T) {
	d, err := Decode([]byte(`{"vhosts":[{"name":"v","limits":[["max-connections",30],["max-queues",7]]},{"name":"w","limits":[]}]}`), "")
	if wanted := []catalog.LimitsOf{{Name: "v", Limits: catalog.Limits{"max-connections": 30, "max-queues": 7}}}; err != nil || !reflect.DeepEqual(d.VhostLimits, wanted) {
		t.Errorf("got %v, %v", d.VhostLimits, err)
	}
}

func TestAFaultIsNamedWithItsPlace(t *testing.T) {
	for saved, wanted := range map[string]string{
		"":                            "the definitions are empty",
		"null":                        "must be an object",
		`{"error":"not_authorised"}`:  "these are not definitions",
		"{\r\n \"vhosts\": [\"é\",]}": "line 2, column 17: not JSON",
		`{"vhosts":[{"name":"v"}`:     "unexpected end",
		"{\n\"vhosts\":[{\"name\":\"caf\xe9\"}]}":                                            "line 2, column 23: the text is not UTF-8",
		`{"queues":[],"users":[],"queues":[]}`:                                               "queues is there twice",
		`{"users":{}}`:                                                                       "users must be a list",
		`{"users":["u"]}`:                                                                    "users[0] must be an object",
		`{"users":[{"name":"u"},{}]}`:                                                        "users[1].name is missing",
		`{"users":[{"name":"u","limits":{"max-channels":"many"}}]}`:                          "users[0].limits.max-channels must be a whole number",
		`{"vhosts":[{"name":"v","limits":[["max-queues"]]}]}`:                                "vhosts[0].limits must be an object, or a list of pairs",
		`{"queues":[{"name":"q"}]}`:                                                          "queues[0].vhost is missing",
		`{"parameters":[{"vhost":"/","component":"federation-upstream","name":"f"}]}`:        "parameters[0].component 'federation-upstream', of the parameter 'f', is not",
		`{"bindings":[{"vhost":"/","source":"a","destination":"b","destination_type":"q"}]}`: "bindings[0].destination_type must be queue or exchange",
		`{"users":` + strings.Repeat("[", maxDepth):                                          "line 1, column 109: the JSON is nested more than 100",
	} {
		if _, err := Decode([]byte(saved), ""); !refusal.Is(err, refusal.Precondition) || !strings.Contains(err.Error(), wanted) {
			t.Errorf("%q: got %v, want %s", saved, err, wanted)
		}
	}
}

func TestAFileHasRabbitMQsShape(t *testing.T) {
	const file = `{
		"usagi_definitions_format": 2,
		"users": [{"name": "u", "password_hash": "", "hashing_algorithm": "rabbit_password_hashing_sha256", "tags": [], "limits": {"max-channels": 1}}],
		"vhosts": [{"name": "v", "description": "", "tags": [], "metadata": {"description": "", "tags": [], "default_queue_type": "quorum"}}],
		"permissions": [{"user": "u", "vhost": "v", "configure": "c", "write": "w", "read": "r"}],
		"topic_permissions": [{"user": "u", "vhost": "v", "exchange": "x", "write": "w", "read": "r"}],
		"parameters": [
			{"component": "vhost-limits", "vhost": "v", "name": "limits", "value": {"max-connections": 1, "max-queues": 2}},
			{"component": "operator_policy", "vhost": "v", "name": "o", "value": {"pattern": "", "apply-to": "queues", "priority": 1, "definition": {"expires": 1}}}],
		"global_parameters": [{"name": "g", "value": null}],
		"policies": [{"vhost": "v", "name": "p", "pattern": "", "apply-to": "all", "priority": 0, "definition": {"expires": 1}}],
		"queues": [{"name": "q", "vhost": "v", "durable": false, "auto_delete": true, "arguments": {}}],
		"exchanges": [{"name": "x", "vhost": "v", "type": "topic", "durable": true, "auto_delete": false, "internal": true, "arguments": {"a": "b"}}],
		"bindings": [{"source": "x", "vhost": "v", "destination": "x", "destination_type": "exchange", "routing_key": "k", "arguments": {}}]}`
	d, err := Decode([]byte(file), "")
	written, writeErr := json.Marshal(File(d))
	var got, wanted any
	if err := errors.Join(err, writeErr, json.Unmarshal(written, &got), json.Unmarshal([]byte(file), &wanted)); err != nil || !reflect.DeepEqual(got, wanted) {
		t.Errorf("got %s, %v", written, err)
	}
}
