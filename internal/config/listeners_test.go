package config

import (
	"crypto/tls"
	"fmt"
	"strings"
	"testing"
)

func TestListeners(t *testing.T) {
	const certificate = "\nssl_options.certfile = x.pem"
	for _, c := range []struct {
		site  site
		flags Flags
		want  string
	}{
		{site{}, Flags{}, "AMQP :5672, HTTP :15672"},
		{site{}, Flags{Listen: Addresses{AMQP: "1", API: None}}, "AMQP :1"},
		{site{mainFile: "listeners.tcp.a = 127.0.0.1:1\nlisteners.tcp.b = ::1:2\nlisteners.tcp.c = [::]:3\nlisteners.tcp.d = :::4"}, Flags{Listen: Addresses{API: None}},
			"AMQP 127.0.0.1:1, AMQP [::1]:2, AMQP [::]:3, AMQP [::]:4"},
		{site{mainFile: "listeners.ssl.1 = 1" + certificate}, Flags{}, "AMQP :5672, AMQP :1 TLS, HTTP :15672"},
		{site{mainFile: "listeners.ssl.1 = 1\nlisteners.tcp = none" + certificate}, Flags{}, "AMQP :1 TLS, HTTP :15672"},
		{site{mainFile: "listeners.ssl.1 = 1\nlisteners.tcp.1 = 2" + certificate}, Flags{Listen: Addresses{AMQP: "[::1]:3", API: ":4"}}, "AMQP [::1]:3, AMQP :1 TLS, HTTP :4"},
		{site{mainFile: "listeners.tcp.1 = 127.0.0.1:1", "$RABBITMQ_NODE_PORT": "2"}, Flags{Listen: Addresses{API: None}}, "AMQP 127.0.0.1:2"},
		{site{"$RABBITMQ_NODE_IP_ADDRESS": "::1"}, Flags{Listen: Addresses{API: None}}, "AMQP [::1]:5672"},
		{site{"$RABBITMQ_NODE_PORT": "2"}, Flags{Listen: Addresses{AMQP: ":3", API: None}}, "AMQP :3"},
		{site{mainFile: "management.tcp.ip = 127.0.0.1"}, Flags{Listen: Addresses{AMQP: None}}, "HTTP 127.0.0.1:15672"},
		{site{mainFile: "management.ssl.certfile = x.pem"}, Flags{Listen: Addresses{AMQP: None}}, "HTTP :15671 TLS"},
		{site{mainFile: "management.ssl.port = 1\nmanagement.ssl.certfile = x.pem\nmanagement.tcp.port = 2"}, Flags{Listen: Addresses{AMQP: None}}, "HTTP :2, HTTP :1 TLS"},
		{site{mainFile: "management.listener.port = 1\nmanagement.listener.ip = ::1\nmanagement.listener.ssl = false"}, Flags{Listen: Addresses{AMQP: None}}, "HTTP [::1]:1"},
		{site{mainFile: "management.listener.ssl = true\nmanagement.listener.ssl_opts.certfile = x.pem"}, Flags{Listen: Addresses{AMQP: None}}, "HTTP :15672 TLS"},
		{site{mainFile: "prometheus.tcp.port = 1\nprometheus.ssl.port = 2\nprometheus.ssl.certfile = x.pem"}, Flags{Listen: Addresses{AMQP: None, API: None}}, "metrics :1, metrics :2 TLS"},
		{site{"rabbitmq/enabled_plugins": "[rabbitmq_prometheus]."}, Flags{}, "AMQP :5672, HTTP :15672, metrics :15692"},
		{site{"$RABBITMQ_ENABLED_PLUGINS": "rabbitmq_prometheus", mainFile: "prometheus.tcp.ip = ::1"}, Flags{}, "AMQP :5672, HTTP :15672, metrics [::1]:15692"},
		{site{"$RABBITMQ_ENABLED_PLUGINS": "rabbitmq_prometheus", mainFile: "prometheus.tcp.listener = none"}, Flags{}, "AMQP :5672, HTTP :15672"},
		{site{"$RABBITMQ_ENABLED_PLUGINS": "rabbitmq_prometheus", "$USAGI_METRICS": "none"}, Flags{}, "AMQP :5672, HTTP :15672"},
		{site{"$RABBITMQ_ENABLED_PLUGINS": "rabbitmq_prometheus", mainFile: "prometheus.ssl.port = 2\nprometheus.ssl.certfile = x.pem"}, Flags{}, "AMQP :5672, HTTP :15672, metrics :2 TLS"},
		{site{mainFile: "listeners.tcp.1 = 1", "$USAGI_AMQP": "2", "$USAGI_HTTP": "3", "rabbitmq/rabbitmq-env.conf": "USAGI_KAFKA=[::1]:4"},
			Flags{Listen: Addresses{API: ":5"}}, "AMQP :2, HTTP :5, Kafka [::1]:4"},
	} {
		var got []string
		for _, l := range c.site.load(t, c.flags).Listeners {
			got = append(got, fmt.Sprint(l.Protocol, " ", l.Addr, map[bool]string{true: " TLS"}[l.TLS != nil]))
		}
		same(t, strings.Join(got, ", "), c.want)
	}
}

func TestTLSSettings(t *testing.T) {
	text := func(lines ...string) string {
		return strings.Join(append([]string{"listeners.ssl.1 = 1", "certfile = x.pem"}, lines...), "\nssl_options.")
	}
	v12, v13 := uint16(tls.VersionTLS12), uint16(tls.VersionTLS13)
	for conf, want := range map[string]TLS{
		text("cacertfile = x.pem", "verify = verify_peer", "depth = 0"): {CAFile: "x.pem", VerifyPeer: true, Depth: new(0)},
		text("versions.1 = tlsv1.3", "versions.2 = tlsv1.1"):            {Versions: []uint16{v13}},
		text("ciphers.1 = ECDHE-RSA-AES256-GCM-SHA384", "ciphers.2 = DHE-DSS-AES128-SHA", "ciphers.3 = ECDHE-ECDSA-CHACHA20-POLY1305", "ciphers.4 = ECDHE-RSA-AES128-SHA"): {
			Versions:     []uint16{v12},
			CipherSuites: []uint16{tls.TLS_ECDHE_RSA_WITH_AES_256_GCM_SHA384, tls.TLS_ECDHE_ECDSA_WITH_CHACHA20_POLY1305_SHA256, tls.TLS_ECDHE_RSA_WITH_AES_128_CBC_SHA},
		},
		text("ciphers.1 = TLS_AES_128_GCM_SHA256", "ciphers.2 = TLS_AES_256_GCM_SHA384", "ciphers.3 = TLS_CHACHA20_POLY1305_SHA256"): {Versions: []uint16{v13}},
	} {
		want.CertFile, want.KeyFile = "x.pem", "x.pem"
		same(t, *loadText(t, conf).Listeners[1].TLS, want)
	}
	for line, fix := range map[string]string{
		"verify = verify_peer":               "set ssl_options.cacertfile",
		"fail_if_no_peer_cert = true":        "set ssl_options.verify = verify_peer",
		"versions.1 = tlsv1":                 "add tlsv1.2",
		"ciphers.1 = RC4-MD5":                "none of the listed suites",
		"ciphers.1 = TLS_AES_256_GCM_SHA384": "only some suites of TLS 1.3",
		"password = s3cret#1":                "single quotes",
	} {
		site{mainFile: text(line)}.refused(t, mainFile+":3: ", fix)
	}
}
