package definitions

import (
	"reflect"
	"strings"
	"testing"
	"time"
)

func shovelWith(fields string) string {
	return `{"src-uri":"amqp://","src-queue":"a","dest-uri":"amqp://u:hunter2@h",` + fields + `}`
}

func TestABadShovelIsRefusedByItsField(t *testing.T) {
	for fields, want := range map[string]string{
		`"src-uri":null`:                                    "src-uri is missing",
		`"src-uri":[]`:                                      "src-uri must have from 1",
		`"src-uri":[1]`:                                     "src-uri must be a URI",
		`"src-uri":"http://u:hunter2@h"`:                    "src-uri must begin with amqp://",
		`"dest-uri":"amqp://u:hunter2/x@h"`:                 "dest-uri is not a valid URI",
		`"dest-uri":"amqp://u:12/hunter2@h"`:                "dest-uri is not a valid URI",
		`"dest-uri":"amqp://u:12?hunter2@h"`:                "dest-uri is not a valid URI",
		`"dest-uri":"amqp://u:#hunter2@h"`:                  "dest-uri is not a valid URI",
		`"dest-uri":"amqp://u:hunter2%@h"`:                  "dest-uri is not a valid URI",
		`"dest-uri":"amqp://guest%00guest:hunter2@h"`:       "dest-uri has a NUL",
		`"dest-uri":"amqps://h&password=hunter2"`:           "dest-uri has a password= within",
		`"dest-uri":"amqps://h/v&password=hunter2"`:         "dest-uri has a password= within",
		`"src-uri":"amqps://h?certfile=c?Password=hunter2"`: "src-uri has a password= within",
		`"dest-uri":"amqp://h:70000"`:                       "dest-uri has a port that",
		`"dest-uri":"amqp://:1"`:                            "dest-uri has a port but no host",
		`"dest-uri":"amqp://h?heartbeat=x"`:                 "dest-uri has a heartbeat",
		`"dest-uri":"amqp://h?auth_mechanism=x"`:            "dest-uri has an auth_mechanism",
		`"dest-uri":"amqps://h?verify=no"`:                  "dest-uri has a verify",
		`"dest-uri":"amqps://h?keyfile=k"`:                  "dest-uri has a keyfile but no certfile",
		`"src-queue":null`:                                  "src-queue or src-exchange must be given",
		`"src-queue":5`:                                     "src-queue must be a string",
		`"src-queue":null,"src-exchange":""`:                "src-exchange is empty",
		`"src-exchange":"x"`:                                "src-queue and src-exchange are both given",
		`"dest-queue":"q","dest-exchange":"x"`:              "dest-queue and dest-exchange are both given",
		`"dest-queue":""`:                                   "dest-queue is empty",
		`"dest-queue-args":{"x-max-length":"many"}`:         "dest-queue-args is invalid",
		`"dest-protocol":"amqp10","dest-address":"q"`:       "dest-protocol is amqp10",
		`"src-protocol":"mqtt"`:                             "src-protocol must be one of",
		`"ack-mode":"never"`:                                "ack-mode must be one of",
		`"prefetch-count":-1`:                               "prefetch-count must be from 0",
		`"src-delete-after":"soon"`:                         "src-delete-after must be never",
		`"reconnect-delay":"NaN"`:                           "reconnect-delay must be a number",
		`"dest-add-forward-headers":"yes"`:                  "dest-add-forward-headers must be true or false",
		`"src-consumer-args":{"x-stream-offset":"frst"}`:    "src-consumer-args.x-stream-offset must be",
		`"publish-properties":{"priority":256}`:             "publish-properties.priority must be from 0 to 255",
		`"dest-publish-properties":{"expiration":"1h"}`:     "dest-publish-properties.expiration must be",
		`"dest-publish-properties":{"colour":"red"}`:        "dest-publish-properties.colour is unknown",
		`"dest-qeue":"q"`:                                   "dest-qeue is unknown",
	} {
		_, err := ParseShovel(shovelWith(fields))
		if err == nil || !strings.HasPrefix(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s gave %v; want %s", fields, err, want)
		}
	}
}

func TestAShovelsOlderFieldsMeanTheSame(t *testing.T) {
	const fields = `"SRCprefetch-count":5,"SRCdelete-after":9,"DESTpublish-properties":{"type":"t"},"DESTadd-forward-headers":true,"DESTadd-timestamp-header":true`
	older, err := ParseShovel(shovelWith(strings.NewReplacer("SRC", "", "DEST", "").Replace(fields)))
	newer, _ := ParseShovel(shovelWith(strings.NewReplacer("SRC", "src-", "DEST", "dest-").Replace(fields) + `,"prefetch-count":6`))
	if err != nil || !reflect.DeepEqual(older, newer) || older.Prefetch != 5 || older.DeleteAfter != 9 || !older.ForwardHeaders || !older.TimestampHeader {
		t.Errorf("got %#v and %#v: %v", older, newer, err)
	}
}

func TestAURIIsReadAndShownWithoutItsSecrets(t *testing.T) {
	const text = "amqps://us%40er:hunter2@[::1]/%2Fa?heartbeat=5&certfile=/c+d.pem&password=hunter2&server_name_indication=n&auth_mechanism=EXTERNAL&depth=2"
	got, err := parseURI(text)
	want := URI{
		Address: "[::1]:5671", Vhost: "/a", User: "us@er", Password: "hunter2", Mechanisms: []string{External}, Heartbeat: 5 * time.Second,
		TLS:   &TLS{CertFile: "/c+d.pem", KeyFile: "/c+d.pem", KeyPassword: "hunter2", ServerName: "n", Verify: true},
		shown: "amqps://[::1]/%2Fa", masked: got.masked,
	}
	if err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %#v: %v", got, err)
	}
	masked := MaskShovel(shovelWith(`"src-uri":["` + text + `"]`))
	if strings.Contains(masked, "hunter2") || !strings.Contains(masked, `"dest-uri":"amqp://u:xxxxx@h"`) {
		t.Errorf("masked as %s", masked)
	}
}

func TestAMistypedPasswordIsMaskedToo(t *testing.T) {
	for text, want := range map[string]string{
		"amqp://":                                  "amqp://",
		"amqp:///%2Fv":                             "amqp:///%2Fv",
		"amqp://u:hunter2@":                        "amqp://u:xxxxx@",
		"amqp://u@h/v?heartbeat=5":                 "amqp://u@h/v?heartbeat=5",
		"amqp://u%3Ahunter2@h":                     "amqp://u:xxxxx@h",
		"amqps://h?Password=hunter2":               "amqps://h?Password=xxxxx",
		"amqps://h?password=a&hunter2&certfile=/c": "amqps://h?password=xxxxx&xxxxx&certfile=/c",
	} {
		if got, err := parseURI(text); err != nil || got.masked != want {
			t.Errorf("%s gave %s, %v", text, got.masked, err)
		}
	}
}
