package config

import (
	"math"
	"net/http"
	"path"
	"slices"
	"strings"
	"time"
)

// The limits of the AMQP server and of the broker.
const (
	SmallestFrame  = 4096
	LargestFrame   = 128 << 10
	LargestMessage = 128 << 20
)

// keys are those that usagi honours. The tables in docs/configuration.md and docs/tls.md follow from them.
var keys = slices.Concat(protocolKeys(), tcpKeys, accessKeys, limitKeys, httpKeys, logKeys, amqpTLSKeys, certificateKeys, clusterKeys, discoveryKeys,
	vhostDefaultKeys, clusterLimitKeys, interceptorKeys, auditKeys,
	undocumented(tlsKeys("management.ssl", "rabbitmq_management.ssl_config rabbitmq_management.ssl_config.ssl_opts",
		func(d *draft) *tlsDraft { return &d.http.tls })),
	undocumented(tlsKeys("management.listener.ssl_opts", "rabbitmq_management.listener.ssl_opts",
		func(d *draft) *tlsDraft { return &d.legacy.tls })),
	undocumented(tlsKeys("prometheus.ssl", "rabbitmq_prometheus.ssl_config.ssl_opts rabbitmq_prometheus.ssl_config",
		func(d *draft) *tlsDraft { return &d.metrics.tls })),
)

func undocumented(keys []key) []key {
	for i := range keys {
		keys[i].about = ""
	}
	return keys
}

var (
	definitionsPath = into(readable, func(d *draft) *string { return &d.Definitions })
	hashingModule   = convert(oneOf(hashingPrefix+"sha256", hashingPrefix+"sha512", hashingPrefix+"md5"),
		func(module string) string { return strings.TrimPrefix(module, hashingPrefix) })
)

const (
	hashingPrefix = "rabbit_password_hashing_"

	permissionsTerm, permissionsForm = "rabbit.default_permissions", "[configure, write, read]"
)

var accessKeys = []key{
	{name: "cluster_name", usual: "the node's name", about: "what clients and the API are told",
		set: into(text, func(d *draft) *string { return &d.ClusterName })},
	{name: "default_vhost", usual: "`/`", about: "the vhost of a new node",
		set: into(text, func(d *draft) *string { return &d.Seed.Vhost })},
	{name: "default_user", usual: "`guest`", about: "the user of a new node",
		set: into(text, func(d *draft) *string { return &d.Seed.User })},
	{name: "default_pass", usual: "`guest`", about: "that user's password", secret: true,
		set: into(secret, func(d *draft) *string { return &d.Seed.Password })},
	{name: "default_user_tags.*", usual: "`administrator`", about: "`true` gives that user the tag; any such key drops the default",
		fromTerm: tagsTerm,
		set: func(d *draft, e entry) error {
			tagged, err := boolean(e.value)
			if d.Seed.Tags == nil {
				d.Seed.Tags = []string{}
			}
			if tagged {
				d.Seed.Tags = append(d.Seed.Tags, e.lastPart())
			}
			return err
		}},
	{name: "default_permissions.configure", usual: "`.*`", about: "what that user may declare and delete",
		term: permissionsTerm, fromTerm: item(0, 3, permissionsForm),
		set: into(optional(pattern), func(d *draft) **string { return &d.Seed.Configure })},
	{name: "default_permissions.write", usual: "`.*`", about: "and publish to",
		term: permissionsTerm, fromTerm: item(1, 3, permissionsForm),
		set: into(optional(pattern), func(d *draft) **string { return &d.Seed.Write })},
	{name: "default_permissions.read", usual: "`.*`", about: "and read from",
		term: permissionsTerm, fromTerm: item(2, 3, permissionsForm),
		set: into(optional(pattern), func(d *draft) **string { return &d.Seed.Read })},
	{name: "definitions.local.path", about: "a file of definitions, or a directory of `*.json`, to import at every start",
		term: "rabbit.definitions.local_path",
		set:  definitionsPath},
	{name: "load_definitions", about: "the same", fromTerm: unlessNone, set: definitionsPath},
	{name: "management.load_definitions", fromTerm: unlessNone, set: definitionsPath},
	{name: "definitions.skip_if_unchanged", usual: "`false`", about: "import them only when they have changed",
		set: into(boolean, func(d *draft) *bool { return &d.SkipUnchanged })},
	{name: "definitions.keep_default_user", usual: "`false`", about: "give a new node the default user and vhost as well",
		set: into(boolean, func(d *draft) *bool { return &d.KeepSeed })},
	{name: "loopback_users", about: "`none` lets all who were named before log in from anywhere", fromTerm: alwaysNone,
		set: onNone(func(d *draft) { clear(d.loopback) })},
	{name: "loopback_users.*", usual: "`guest`", about: "`true` lets that user log in from this machine only; `false`, from anywhere",
		fromTerm: eachTrue,
		set: func(d *draft, e entry) (err error) {
			d.loopback[e.lastPart()], err = boolean(e.value)
			return err
		}},
	{name: "auth_mechanisms.*", usual: "`PLAIN`, `AMQPLAIN`", about: "those that are offered, which may include `EXTERNAL`",
		set: func(d *draft, e entry) (err error) {
			e.value, err = oneOf("PLAIN", "AMQPLAIN", "EXTERNAL", "ANONYMOUS", "RABBIT-CR-DEMO")(e.value)
			d.mechanisms = append(d.mechanisms, e)
			return err
		}},
	{name: "password_hashing_module", usual: "PBKDF2", about: "for new passwords: `rabbit_password_hashing_sha256`, `_sha512` or `_md5`",
		set: into(hashingModule, func(d *draft) *string { return &d.Hashing })},
}

var channelMax = convert(integer(0, math.MaxUint16), func(n int) int {
	if n == 0 {
		return math.MaxUint16
	}
	return n
})

const prefetchForm = "{false, count}"

var limitKeys = []key{
	{name: "heartbeat", usual: "60", about: "the seconds that are proposed to clients; 0 for none",
		set: into(optional(integer(0, math.MaxUint16)), func(d *draft) **int { return &d.Heartbeat })},
	{name: "frame_max", usual: "131072", about: "the largest frame, up to the default",
		set: bounded(SmallestFrame, LargestFrame, func(d *draft) *int { return &d.FrameMax })},
	{name: "max_message_size", usual: "134217728", about: "the largest body, up to the default",
		set: bounded(1, LargestMessage, func(d *draft) *int { return &d.MaxMessageSize })},
	{name: "channel_max", usual: "2047", about: "channels on a connection; 0 for 65,535",
		set: into(channelMax, func(d *draft) *int { return &d.ChannelMax })},
	{name: "channel_max_per_node", usual: "`infinity`", about: "channels in all",
		set: into(limit, func(d *draft) *int { return &d.MaxChannels })},
	{name: "connection_max", usual: "`infinity`", about: "AMQP connections in all",
		set: into(limit, func(d *draft) *int { return &d.MaxConnections })},
	{name: "ranch_connection_max", usual: "`infinity`", about: "the same once it is multiplied by the number of AMQP listeners; the lower of the two holds",
		set: into(limit, func(d *draft) *int { return &d.connectionsPerListener })},
	{name: "consumer_max_per_channel", usual: "`infinity`", about: "consumers on a channel",
		set: into(limit, func(d *draft) *int { return &d.ConsumerMax })},
	{name: "handshake_timeout", usual: "10000", about: "milliseconds for TLS and the login",
		set: into(milliseconds, func(d *draft) *time.Duration { return &d.HandshakeTimeout })},
	{name: "consumer_timeout", usual: "on quorum queues only", about: "milliseconds to settle a delivery, on any queue",
		fromTerm: timeoutTerm,
		set:      into(milliseconds, func(d *draft) *time.Duration { return &d.ConsumerTimeout })},
	{name: "default_consumer_prefetch", usual: "0", about: "the prefetch of a channel's consumers, until its client sets one; 0 for no limit",
		fromTerm: item(1, 2, prefetchForm),
		set:      into(integer(0, math.MaxUint16), func(d *draft) *int { return &d.Prefetch })},
	{name: "default_consumer_prefetch.global", usual: "`false`", about: "`true` limits them all together too",
		term: "rabbit.default_consumer_prefetch", fromTerm: item(0, 2, prefetchForm),
		set: into(boolean, func(d *draft) *bool { return &d.GlobalPrefetch })},
	{name: "default_queue_type", usual: "`classic`", about: "or `quorum`, `stream`; a vhost's own default comes first",
		set: func(d *draft, e entry) (err error) {
			short := strings.TrimSuffix(strings.TrimPrefix(e.value, "rabbit_"), "_queue") // it may be named by its module
			d.QueueType, err = oneOf("classic", "quorum", "stream")(short)
			return err
		}},
	{name: "vm_memory_high_watermark.relative", usual: "0.4", about: "the share of memory above which publishers are blocked",
		term: "rabbit.vm_memory_high_watermark", fromTerm: tagged(relativeMemory, absoluteMemory),
		set: into(fraction(1), func(d *draft) **Amount { return &d.watermark.relative })},
	{name: "vm_memory_high_watermark.absolute", about: "the same as a size, which wins",
		term: "rabbit.vm_memory_high_watermark", fromTerm: tagged(absoluteMemory, relativeMemory),
		set: into(absolute, func(d *draft) **Amount { return &d.watermark.absolute })},
	{name: "disk_free_limit.absolute", usual: "256MiB", about: "the free disk below which publishers are blocked",
		term: "rabbit.disk_free_limit", fromTerm: tagged(absoluteDisk, relativeDisk),
		set: into(absolute, func(d *draft) **Amount { return &d.diskFree.absolute })},
	{name: "disk_free_limit.relative", about: "the same as a multiple of memory, which loses",
		term: "rabbit.disk_free_limit", fromTerm: tagged(relativeDisk, absoluteDisk),
		set: into(fraction(1000), func(d *draft) **Amount { return &d.diskFree.relative })},
	{name: "total_memory_available_override_value", usual: "the machine's, or the container's", about: "the memory that those two go by",
		set: into(ParseSize, func(d *draft) *int64 { return &d.TotalMemory })},
}

func header(name string) setter {
	return func(d *draft, e entry) error {
		if d.HTTP.Headers == nil {
			d.HTTP.Headers = http.Header{}
		}
		d.HTTP.Headers.Set(name, e.value)
		return nil
	}
}

func pathPrefix(s string) (string, error) { return strings.TrimSuffix(path.Join("/", s), "/"), nil }

const minutesInAYear = 366 * 24 * 60

var (
	seconds = convert(integer(0, math.MaxInt32), func(n int) time.Duration { return time.Duration(n) * time.Second })
	// A longer time, which is how RabbitMQ is told "never", is taken for a year.
	minutes = convert(integer(1, math.MaxInt32), func(n int) time.Duration { return time.Duration(min(n, minutesInAYear)) * time.Minute })
)

var httpKeys = []key{
	{name: "management.path_prefix", about: "a path under which all of HTTP is served",
		set: into(pathPrefix, func(d *draft) *string { return &d.HTTP.PathPrefix })},
	{name: "management.cors.allow_origins.*", about: "an origin whose pages may call the API, or `*`",
		term: "rabbitmq_management.cors_allow_origins",
		set: func(d *draft, e entry) error {
			d.HTTP.CORSOrigins = append(d.HTTP.CORSOrigins, e.value)
			return nil
		}},
	{name: "management.cors.allow_origins", term: noTerm, set: onNone(func(d *draft) { d.HTTP.CORSOrigins = nil })},
	{name: "management.cors.max_age", usual: "1800", about: "the seconds for which a browser may remember that",
		term: "rabbitmq_management.cors_max_age",
		set:  into(seconds, func(d *draft) *time.Duration { return &d.HTTP.CORSMaxAge })},
	{name: "management.http.max_body_size", usual: "20MiB", about: "the largest request, but for an import of definitions",
		term: "rabbitmq_management.max_http_body_size",
		set:  into(ParseSize, func(d *draft) *int64 { return &d.HTTP.MaxBody })},
	{name: "management.login_session_timeout", usual: "480", about: "the minutes for which a login to the [console](console.md) lasts, up to a year",
		set: into(minutes, func(d *draft) *time.Duration { return &d.HTTP.SessionTimeout })},
	{name: "management.hsts.policy", about: "the header `Strict-Transport-Security`",
		term: "rabbitmq_management.strict_transport_security",
		set:  header("Strict-Transport-Security")},
	{name: "management.csp.policy", about: "`Content-Security-Policy`, which holds beside the console's own",
		term: "rabbitmq_management.content_security_policy",
		set:  header("Content-Security-Policy")},
	{name: "management.headers.frame_options", about: "`X-Frame-Options`", set: header("X-Frame-Options")},
	{name: "management.headers.content_type_options", about: "`X-Content-Type-Options`", set: header("X-Content-Type-Options")},
	{name: "management.headers.xss_protection", about: "`X-XSS-Protection`", set: header("X-XSS-Protection")},
	{name: "prometheus.return_per_object_metrics", usual: "`false`", about: "`/metrics` gives what `/metrics/per-object` does",
		set: into(boolean, func(d *draft) *bool { return &d.HTTP.MetricsPerObject })},
}
