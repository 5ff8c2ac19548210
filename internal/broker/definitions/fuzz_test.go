package definitions

import (
	"bytes"
	"encoding/json"
	"reflect"
	"strings"
	"testing"
)

const fuzzShovel = `{"src-uri":["amqp://u:p@h/v","amqp://"],"src-queue":"q","src-delete-after":3,"dest-uri":"amqps://h?password=p&certfile=c",
	"dest-exchange":"x","dest-publish-properties":{"delivery_mode":2},"reconnect-delay":1,"src-consumer-args":{"x-priority":1}}`

func FuzzFile(f *testing.F) {
	f.Add([]byte(`{"vhosts":[{"name":"v","metadata":{"tags":["a"]}}],"users":[{"name":"u","password_hash":"","tags":"a,b","limits":{"max-channels":1}}],
		"permissions":[{"vhost":"v","user":"u","configure":".*","read":"","write":"^a"}],"global_parameters":[{"name":"g","value":1}]}`))
	f.Add([]byte(`{"queues":[{"vhost":"v","name":"q","durable":true,"arguments":{"x-max-length":1}}],"exchanges":[{"vhost":"v","name":"x","type":"topic"}],
		"bindings":[{"vhost":"v","source":"x","destination":"q","destination_type":"queue","routing_key":"#"}]}`))
	f.Add([]byte("\xef\xbb\xbf" + `{"policies":[{"vhost":"v","name":"p","pattern":"a","definition":{"max-length":1},"priority":1,"apply-to":"queues"}]}`))
	f.Add([]byte(`{"parameters":[{"vhost":"v","component":"shovel","name":"s","value":` + fuzzShovel + `}]}`))
	f.Add([]byte(`{"vhosts":[{"name":"with no metadata"}]}`))
	f.Add([]byte("\xff\xfe{\x00}\x00"))
	f.Fuzz(func(t *testing.T, saved []byte) {
		d, err := Decode(saved, "")
		if err != nil {
			return
		}
		// Writing leaves out what is said of something that is not in the file, so it is the second that must be stable.
		var written [3][]byte
		for i := range written {
			written[i], err = json.Marshal(File(d))
			if err == nil {
				d, err = Decode(written[i], "")
			}
			if err != nil {
				t.Fatalf("it is written as %s: %v", written[i], err)
			}
		}
		if !bytes.Equal(written[1], written[2]) {
			t.Fatalf("%s is written back as %s", written[1], written[2])
		}
	})
}

func FuzzShovel(f *testing.F) {
	f.Add(fuzzShovel)
	f.Fuzz(func(t *testing.T, value string) {
		s, err := ParseShovel(value)
		if err != nil {
			return
		}
		masked, err := ParseShovel(MaskShovel(value))
		if err != nil || len(masked.Source.URIs) != len(s.Source.URIs) || !reflect.DeepEqual(masked.Source.Fields(), s.Source.Fields()) {
			t.Fatalf("masked, it is %s: %v", MaskShovel(value), err)
		}
	})
}

func FuzzURI(f *testing.F) {
	f.Add("amqp://u:", "@[::1]:1/%2F?heartbeat=1&auth_mechanism=plain")
	f.Add("amqps://?password=", "")
	f.Add("amqps://h?certfile=c&password=", "&verify=verify_none")
	f.Fuzz(func(t *testing.T, before, after string) {
		const secret = "s3cr3t"
		u, err := parseURI(before + secret + after)
		if err != nil {
			if strings.Contains(err.Error(), secret) {
				t.Fatal(err)
			}
			return
		}
		masked, err := parseURI(u.masked)
		if err != nil || masked.Address != u.Address || masked.Vhost != u.Vhost || masked.User != u.User {
			t.Fatalf("%+v is masked as %s, which is %+v, %v", u, u.masked, masked, err)
		}
		isPassword := strings.Contains(u.Password, secret) || u.TLS != nil && strings.Contains(u.TLS.KeyPassword, secret)
		if isPassword && !strings.Contains(before+after, secret[:3]) && !strings.Contains(before+after, "%") && strings.Contains(u.masked+u.String(), secret) {
			t.Fatalf("the password shows in %s or %s", u.masked, u)
		}
	})
}
