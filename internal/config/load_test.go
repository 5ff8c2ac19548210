package config

import (
	"fmt"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"
)

// A site is a machine's files, by their paths, and its variables, whose names begin with $.
type site map[string]string

const mainFile = "rabbitmq/rabbitmq.conf"

// machine makes a directory that holds the files, and a file x.pem, the working one.
func (s site) machine(t *testing.T) Machine {
	t.Helper()
	t.Chdir(t.TempDir())
	must(t, os.WriteFile("x.pem", nil, 0o600))
	for path, text := range s {
		if path[0] != '$' {
			must(t, os.MkdirAll(filepath.Dir(path), 0o700))
			must(t, os.WriteFile(path, []byte(text), 0o600))
		}
	}
	return Machine{
		Getenv: func(name string) string { return s["$"+name] }, Dirs: []string{"rabbitmq", "usagi"},
		ServiceDataDir: "service", OwnDataDir: "own", UID: os.Geteuid(),
	}
}

func (s site) load(t *testing.T, flags Flags) Config {
	t.Helper()
	c, err := Load(s.machine(t), flags)
	must(t, err)
	return c
}

func loadText(t *testing.T, text string) Config {
	t.Helper()
	return site{mainFile: text}.load(t, Flags{})
}

// refused expects an error that has all of the words, and never the secret s3cret.
func (s site) refused(t *testing.T, words ...string) {
	t.Helper()
	_, err := Load(s.machine(t), Flags{})
	for _, word := range words {
		if err == nil || !strings.Contains(err.Error(), word) || strings.Contains(err.Error(), "s3cret") {
			t.Errorf("%.200q gives %v; want %q", s, err, word)
		}
	}
}

func same(t *testing.T, got, want any) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("\n got %+v\nwant %+v", got, want)
	}
}

func noticed(c Config) (settings []string) {
	for _, n := range c.Notices {
		settings = append(settings, n.Setting+" at "+n.Where)
	}
	return settings
}

func TestEveryKindOfSettingIsRead(t *testing.T) {
	same(t, loadText(t, `
cluster_name = shop
default_vhost = orders
default_user = ada
default_pass = 'a#b "c"'
default_user_tags.administrator = false
default_user_tags.monitoring = true
default_permissions.configure = ''
default_permissions.read = ^a$
loopback_users.guest = false
loopback_users.ada\.l = true
auth_mechanisms.2 = PLAIN
auth_mechanisms.1 = AMQPLAIN
auth_backends.1 = internal
password_hashing_module = rabbit_password_hashing_sha512
ssl_cert_login_from = subject_alternative_name
ssl_cert_login_san_type = email
ssl_cert_login_san_index = 1
heartbeat = 0
frame_max = 64KB
channel_max = 0
channel_max_per_node = 7
connection_max = infinity
consumer_max_per_channel = 9
handshake_timeout = 1500
max_message_size = 1000
consumer_timeout = 31622400000
default_queue_type = rabbit_quorum_queue
vm_memory_high_watermark.relative = 0.6
disk_free_limit.absolute = 2GB
total_memory_available_override_value = 4GiB
management.path_prefix = mq/
management.cors.allow_origins.1 = https://a.example
management.hsts.policy = max-age=60; includeSubDomains
management.login_session_timeout = 90
management.http.max_body_size = 500
log.dir = /logs
log.console = true
log.console.stdio = stdout
log.console.formatter = json
log.default.level = error
log.file.level = debug
log.file.rotation.size = 10485760
log.file.rotation.count = 5
log.connection.level = warning
`), Config{
		ClusterName: "shop", DataDir: "own", Files: []string{mainFile},
		Listeners:     []Listener{{Protocol: AMQP, Addr: ":5672"}, {Protocol: API, Addr: ":15672"}},
		Seed:          Seed{Vhost: "orders", User: "ada", Password: `a#b "c"`, Tags: []string{"monitoring"}, Configure: new(""), Read: new("^a$")},
		LoopbackUsers: []string{"ada.l"}, Mechanisms: []string{"AMQPLAIN", "PLAIN"}, Hashing: "sha512", CertificateUser: CertificateUser{Email, 1},
		Heartbeat: new(0), FrameMax: 65536, ChannelMax: 65535, MaxChannels: 7, ConsumerMax: 9, HandshakeTimeout: 1500 * time.Millisecond,
		MaxMessageSize: 1000, ConsumerTimeout: 366 * 24 * time.Hour, QueueType: "quorum",
		TotalMemory: 4 << 30, MemoryWatermark: &Amount{Relative: 0.6}, DiskFreeLimit: &Amount{Bytes: 2e9},
		HTTP: HTTP{
			PathPrefix: "/mq", CORSOrigins: []string{"https://a.example"}, CORSMaxAge: 30 * time.Minute, MaxBody: 500, SessionTimeout: 90 * time.Minute,
			Headers: http.Header{"Strict-Transport-Security": {"max-age=60; includeSubDomains"}},
		},
		Log: Log{
			Console: Sink{slog.LevelError, true}, File: Sink{slog.LevelDebug, false}, Stdout: true,
			Path: "/logs/usagi.log", RotateAt: 10 << 20, Keep: 5, Connections: slog.LevelWarn,
		},
	})
}

func TestSizes(t *testing.T) {
	for text, want := range map[string]int64{
		"0": 0, "50000000": 5e7, "2GB": 2e9, "2G": 2e9, "2gb": 2e9, "2 GB": 2e9, "2\u00a0GB": 2e9, "1.5GB": 15e8,
		"2GiB": 2 << 30, "2Gi": 2 << 30, "2kiB": 2048, "1TB": 1e12,
	} {
		if got, err := ParseSize(text); got != want || err != nil {
			t.Errorf("%q is %d, %v", text, got, err)
		}
	}
	for _, text := range []string{"", "1,5GB", "50,000", "50.000", "-1", "2GBs", "GB", "99999EB", "60%"} {
		if got, err := ParseSize(text); err == nil {
			t.Errorf("%q is %d", text, got)
		}
	}
}

func TestAMistakeStopsTheStartWithItsPlaceAndTheFix(t *testing.T) {
	site{"$USAGI_HTTP": "localhost"}.refused(t, "USAGI_HTTP", "host:port, a port or none")
	for line, fix := range map[string]string{
		"hartbeat = 30":                           "did you mean heartbeat?",
		"Heartbeat = 30":                          "did you mean heartbeat?",
		"default_password = s3cret":               "did you mean default_pass?",
		"listener.tcp.default = 5672":             "did you mean listeners.tcp.default?",
		"tcp_listen_options.backlg = 1":           "did you mean tcp_listen_options.backlog?",
		"log.channel.levl = info":                 "remove the line",
		`loopback_user.a\.b = true`:               "did you mean loopback_users.a",
		"num_acceptor.tcp = 1":                    "remove the line",
		"disk_free_limit = 2GB":                   "disk_free_limit.absolute or disk_free_limit.relative",
		"colour = blue":                           "remove the line",
		"heartbeat = 30s":                         `"30s" is not a whole number from 0 to 65535`,
		"connection_max = -1":                     "at least 1, or infinity",
		"consumer_timeout = 30m":                  "milliseconds",
		"frame_max = 512":                         "at least 4096 bytes",
		"vm_memory_high_watermark.relative = 60":  "from 0 to 1",
		"vm_memory_high_watermark.relative = 0,6": "such as 0.5",
		"vm_memory_high_watermark.relative = NaN": "such as 0.5",
		"disk_free_limit.absolute = lots":         "such as 50000000, 50MB or 2GiB",
		"default_queue_type = lazy":               "classic, quorum or stream",
		"default_permissions.read = *":            "such as .*",
		"default_pass = encrypted:s3cret":         "cannot decrypt",
		"default_user = ''":                       "empty",
		"loopback_users.guest = no":               "true or false",
		"listeners.tcp.1 = 70000":                 "such as 5672",
		"listeners.tcp.1 = example.com:5672":      "such as 5672",
		"listeners.ssl.1 = 5671":                  "set ssl_options.certfile",
		"management.ssl.verify = verify_peer":     "set management.ssl.certfile",
		"management.listener.ssl = true":          "set management.listener.ssl_opts.certfile",
		"prometheus.ssl.port = 1":                 "set prometheus.ssl.certfile",
		"ssl_options.certfile = gone.pem":         "no such file",
		"load_definitions = gone.json":            "no such file",
		"auth_mechanisms.1 = ANONYMOUS":           "add PLAIN",
		"include gone.conf":                       "no such file",
	} {
		site{mainFile: "# a comment\n\n" + line}.refused(t, mainFile+":3: ", fix)
	}
}

func TestSeveralMistakesAreReportedAtOnce(t *testing.T) {
	var text strings.Builder
	for i := range 25 {
		fmt.Fprintf(&text, "wrong%d = 1\n", i)
	}
	site{mainFile: text.String()}.refused(t, ":1: wrong0", ":10: wrong9", "and 15 more")
}

func TestARestrictionIsNeverDropped(t *testing.T) {
	for _, line := range []string{
		"auth_backends.1 = ldap", "auth_backends.1.authz = rabbit_auth_backend_ip_range", "auth_backends.2 = internal_loopback",
		"http_dispatch.auth_backends.1 = http", "trust_store.directory = /x",
		"credential_validator.validation_backend = rabbit_credential_validator_min_password_length",
		"ssl_options.crl_check = peer", "management.listener.ssl_opts.crl_check = true", "management.disable_basic_auth = true",
		"management.restrictions.operator_policy_changes.disabled = true", "prometheus.authentication.enabled = true",
	} {
		site{mainFile: line}.refused(t, mainFile+":1: ", "restricts access")
	}
	site{mainFile: "definitions.import_backend = https"}.refused(t, "fetches no definitions")
	site{"rabbitmq/enabled_plugins": "[rabbitmq_management,\n rabbitmq_trust_store]."}.refused(t, "enabled_plugins:2: rabbitmq_trust_store")
	site{"$RABBITMQ_ENABLED_PLUGINS": "rabbitmq_trust_store"}.refused(t, "restricts access")
	site{"$RABBITMQ_DEFAULT_PASS_FILE": "/run/password"}.refused(t, "retired")
}

func TestWhatHasNoEffectGivesOneNotice(t *testing.T) {
	c := site{
		mainFile: `num_acceptors.tcp = 10
mqtt.listeners.tcp.default = 1883
auth_ldap.dn_lookup_bind.password = $(UNSET)#s3cret
heartbeat = 5
heartbeat = 6
max_message_size = 536870912
proxy_protocol = false
ssl_options.verify = verify_peer
disk_free_limit.absolute = 1
disk_free_limit.relative = 2
log.console = false`,
		"rabbitmq/advanced.config":   "[{kernel, [{net_ticktime, 9}]}, {rabbit, [{hipe_compile, true}]}, {rabbitmq_management, []}].",
		"rabbitmq/enabled_plugins":   "[rabbitmq_management,rabbitmq_mqtt].",
		"rabbitmq/rabbitmq-env.conf": "DIST_PORT=25672",
	}.load(t, Flags{})
	same(t, noticed(c), []string{
		"heartbeat at " + mainFile + ":4", "kernel.net_ticktime at rabbitmq/advanced.config:1", "rabbit.hipe_compile at rabbitmq/advanced.config:1",
		"num_acceptors.tcp at " + mainFile + ":1", "mqtt.listeners.tcp.default at " + mainFile + ":2",
		"auth_ldap.dn_lookup_bind.password at " + mainFile + ":3", "max_message_size at " + mainFile + ":6",
		"rabbitmq_mqtt at rabbitmq/enabled_plugins:1", "ssl_options at " + mainFile + ":8", "log.console at " + mainFile + ":11",
		"disk_free_limit.relative at " + mainFile + ":10", "DIST_PORT at rabbitmq/rabbitmq-env.conf:1",
	})
	same(t, []any{*c.Heartbeat, c.MaxMessageSize, *c.DiskFreeLimit, c.Log.Console}, []any{6, LargestMessage, Amount{Bytes: 1}, Sink{}})
}

func TestGuestStaysOnLoopbackUntilItIsFreed(t *testing.T) {
	for text, want := range map[string][]string{
		"": {"guest"}, "loopback_users.ada = true": {"ada", "guest"}, "loopback_users.guest = false": {}, "loopback_users = none": {},
	} {
		same(t, loadText(t, text).LoopbackUsers, want)
	}
	same(t, site{mainFile: "loopback_users.guest = true", "$USAGI_LOOPBACK_USERS": "none"}.load(t, Flags{}).LoopbackUsers, []string{})
}

func TestWhereTheLogGoes(t *testing.T) {
	type place struct {
		path    string
		console bool
	}
	for want, sites := range map[place][]site{
		{"", true}:          {{}, {mainFile: "log.file = rabbit.log"}, {mainFile: "log.dir = /l\nlog.file = false"}, {mainFile: "log.file = /a", "$RABBITMQ_LOGS": "-"}},
		{"", false}:         {{mainFile: "log.console = false\nlog.file = false"}},
		{"/l/a.log", false}: {{mainFile: "log.file = /l/a.log"}, {mainFile: "log.file = a.log\nlog.dir = /x", "$RABBITMQ_LOG_BASE": "/l"}, {"$RABBITMQ_LOGS": "/l/a.log"}},
	} {
		for _, s := range sites {
			log := s.load(t, Flags{}).Log
			same(t, place{log.Path, log.Console.Level != Silent}, want)
		}
	}
}
