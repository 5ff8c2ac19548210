package config

import (
	"strings"
	"testing"
)

func TestAnAdvertisedAddressIsOneThatClientsCanReach(t *testing.T) {
	for given, want := range map[string]string{
		"broker.example.com": "broker.example.com:", "broker:19092": "broker:19092", "10.0.0.1": "10.0.0.1:", "::1": "[::1]:", "[::1]:9092": "[::1]:9092",
		"9092": "", ":9092": "", "0.0.0.0:9092": "", "broker:0": "", "broker:http": "", "PLAINTEXT://broker:9092": "", "a,b": "",
	} {
		if got, err := advertised(given); got != want || (err == nil) != (want != "") {
			t.Errorf("%q gives %q, %v, want %q", given, got, err, want)
		}
	}
}

func TestEachKafkaListenerHasItsAdvertisedAddress(t *testing.T) {
	const pair = "kafka.listeners.tcp.inside = 1\nkafka.listeners.tcp.Outside = 2\nkafka.advertised.tcp.outside = out:3\n"
	for want, s := range map[string]site{
		"inside :1 , outside :2 out:3":       {mainFile: pair},
		"inside :1 all:, outside :2 out:3":   {mainFile: pair + "kafka.advertised.tcp = all"},
		"inside :1 flag:4, outside :2 out:3": {mainFile: pair + "kafka.advertised.tcp = all", "$USAGI_KAFKA_ADVERTISED": "flag:4"},
		"inside :1 , outside :2 flag:4":      {mainFile: pair, "$USAGI_KAFKA_ADVERTISED": "OUTSIDE://flag:4"},
		" :5 ":                               {mainFile: pair, "$USAGI_KAFKA": "5"},
		"":                                   {"$USAGI_KAFKA": "none", "$USAGI_KAFKA_ADVERTISED": "a://b"},
		"plaintext :6 kafka:6, plaintext_host [::1]:7 localhost:": {
			"$USAGI_KAFKA": "PLAINTEXT://:6, PLAINTEXT_HOST://[::1]:7,\n", "$USAGI_KAFKA_ADVERTISED": "plaintext_host://localhost,PLAINTEXT://kafka:6",
		},
	} {
		var got []string
		for _, l := range s.load(t, Flags{}).Listeners {
			if l.Protocol == Kafka {
				got = append(got, l.Name+" "+l.Addr+" "+l.Advertised)
			}
		}
		same(t, strings.Join(got, ", "), want)
	}
	site{mainFile: pair + "kafka.advertised.tcp.insde = in"}.refused(t, "rabbitmq.conf:4", "is named insde")
	site{mainFile: pair + "kafka.advertised.ssl.inside = in"}.refused(t, "rabbitmq.conf:4", "is named inside")
	site{"$USAGI_KAFKA": "a://:1", "$USAGI_KAFKA_ADVERTISED": "b://host"}.refused(t, "USAGI_KAFKA_ADVERTISED", "is named b")
	site{"$USAGI_KAFKA": "a://:1", "$USAGI_KAFKA_ADVERTISED": "a://0.0.0.0:1"}.refused(t, "USAGI_KAFKA_ADVERTISED", "clients can reach")
	for list, want := range map[string]string{
		":1,:2": "NAME://host:port", "a://:1,A://:2": "twice", "SASL_SSL://:1": "no TLS", "a://:1,CONTROLLER://:2": "leave CONTROLLER out",
		"a://host": "host:port", ",": "NAME://host:port",
	} {
		site{"$USAGI_KAFKA": list}.refused(t, "USAGI_KAFKA", want)
	}
}
