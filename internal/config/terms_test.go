package config

import (
	"log/slog"
	"strings"
	"testing"
	"time"
)

const (
	advanced     = "rabbitmq/advanced.config"
	erlArguments = "$RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS"
)

// effect is what a site's settings do, apart from where they are.
func (s site) effect(t *testing.T) Config {
	t.Helper()
	s[cookie], s[nodeName] = aSecret, "rabbit@mq-1.mq"
	c := s.load(t, Flags{})
	c.Files, c.Notices = nil, nil
	return c
}

// Each case has an application, its settings as "name value" with semicolons between, and the keys that RabbitMQ maps to them.
var termsAndTheirKeys = [][3]string{
	{"rabbit", `heartbeat 240; frame_max 8192; channel_max 0; max_message_size 1000; handshake_timeout 500; connection_max 9`,
		"heartbeat = 240; frame_max = 8192; channel_max = 0; max_message_size = 1000; handshake_timeout = 500; connection_max = 9"},
	{"rabbit", `consumer_timeout 36000000`, "consumer_timeout = 36000000"},
	{"rabbit", `consumer_timeout undefined`, "consumer_timeout = infinity"},
	{"rabbit", `consumer_timeout false`, "consumer_timeout = infinity"},
	{"rabbit", `default_consumer_prefetch {true,250}`, "default_consumer_prefetch = 250; default_consumer_prefetch.global = true"},
	{"rabbit", `loopback_users []`, "loopback_users = none"},
	{"rabbit", `loopback_users [<<"ada.l">>]`, `loopback_users.guest = false; loopback_users.ada\.l = true`},
	{"rabbit", `default_user <<"ada">>; default_pass <<"a b#">>; default_vhost "v"; default_user_tags [monitoring, policymaker]; cluster_name <<"shop">>`,
		"default_user = ada; default_pass = 'a b#'; default_vhost = v; default_user_tags.monitoring = true; default_user_tags.policymaker = true; cluster_name = shop"},
	{"rabbit", `default_user_tags []`, "default_user_tags.administrator = false"},
	{"rabbit", `default_permissions [<<"">>,<<"w">>,<<"^r\\.">>]`, `default_permissions.configure = ''; default_permissions.write = w; default_permissions.read = ^r\.`},
	{"rabbit", "auth_mechanisms [" + strings.Repeat("'PLAIN',", 9) + `'AMQPLAIN']; ` +
		`auth_backends [rabbit_auth_backend_internal,{rabbit_auth_backend_internal,[rabbit_auth_backend_internal]}]`,
		"auth_mechanisms.1 = PLAIN; auth_mechanisms.2 = AMQPLAIN"},
	{"rabbit", `vm_memory_high_watermark 0.5; disk_free_limit 2147483648`, "vm_memory_high_watermark.relative = 0.5; disk_free_limit.absolute = 2GiB"},
	{"rabbit", `vm_memory_high_watermark {absolute,"1024MiB"}; disk_free_limit {mem_relative,1.5}`,
		"vm_memory_high_watermark.absolute = 1GiB; disk_free_limit.relative = 1.5"},
	{"rabbit", `load_definitions "x.pem"`, "load_definitions = x.pem"},
	{"rabbit", `definitions [{import_backend,rabbit_definitions_import_local_filesystem},{local_path,"x.pem"},{skip_if_unchanged,true}]`,
		"definitions.local.path = x.pem; definitions.skip_if_unchanged = true"},
	{"rabbit", `tcp_listeners [1,{"127.0.0.1",2},{{10,0,0,1},3},{"auto",4},{{0,0,0,0,0,0,0,1},5,inet6}]`,
		"listeners.tcp.a = 1; listeners.tcp.b = 127.0.0.1:2; listeners.tcp.c = 10.0.0.1:3; listeners.tcp.d = 4; listeners.tcp.e = ::1:5"},
	{"rabbit", `tcp_listeners []; ssl_listeners [5671]; ssl_cert_login_from common_name; ssl_options [{certfile,"x.pem"},{cacertfile,"x.pem"},` +
		`{verify,verify_peer},{fail_if_no_peer_cert,false},{depth,2},{password,"p"},{versions,['tlsv1.2']},{honor_cipher_order,true},` +
		`{ciphers,["ECDHE-RSA-AES128-SHA",{ecdhe_rsa,aes_256_gcm,aead,sha384},#{prf=>sha256,cipher=>aes_128_gcm,mac=>aead,key_exchange=>ecdhe_ecdsa}]}]`,
		"listeners.tcp = none; listeners.ssl.1 = 5671; ssl_cert_login_from = common_name; ssl_options.certfile = x.pem; ssl_options.cacertfile = x.pem; " +
			"ssl_options.verify = verify_peer; ssl_options.fail_if_no_peer_cert = false; ssl_options.depth = 2; ssl_options.password = p; ssl_options.versions.1 = tlsv1.2; " +
			"ssl_options.ciphers.1 = ECDHE-RSA-AES128-SHA; ssl_options.ciphers.2 = ECDHE-RSA-AES256-GCM-SHA384; ssl_options.ciphers.3 = ECDHE-ECDSA-AES128-GCM-SHA256"},
	{"rabbit", `proxy_protocol true; tcp_listen_options [binary,{packet,raw},{backlog,128},{nodelay,false},{linger,{true,3}},{sndbuf,9000},{raw,6,18,<<0,1>>}]`,
		"proxy_protocol = true; tcp_listen_options.backlog = 128; tcp_listen_options.nodelay = false; tcp_listen_options.linger.on = true; " +
			"tcp_listen_options.linger.timeout = 3; tcp_listen_options.sndbuf = 9000"},
	{"rabbit", `log_root "/l"; log [{console,[{enabled,true},{level,error},{formatter,{rabbit_logger_json_fmt,#{}}}]},` +
		`{file,[{file,"a.log"},{level,debug},{size,9},{count,2},{date,""}]},{categories,[{connection,[{level,warning}]}]}]`,
		"log.dir = /l; log.console = true; log.console.level = error; log.console.formatter = json; log.file = a.log; log.file.level = debug; " +
			"log.file.rotation.size = 9; log.file.rotation.count = 2; log.connection.level = warning"},
	{"rabbit", `log_levels [{connection,error},{channel,none},{default,warning}]`, "log.connection.level = error; log.default.level = warning"},
	{"rabbit", `cluster_nodes {['rabbit@a',rabbit@b],disc}`,
		"cluster_formation.classic_config.nodes.1 = rabbit@a; cluster_formation.classic_config.nodes.2 = rabbit@b"},
	{"rabbit", `cluster_formation [{peer_discovery_backend,rabbit_peer_discovery_dns},{target_cluster_size_hint,3},{peer_discovery_dns,[{hostname,"all"}]}]`,
		"cluster_formation.peer_discovery_backend = dns; cluster_formation.target_cluster_size_hint = 3; cluster_formation.dns.hostname = all"},
	{"rabbit", `vhost_max 3; cluster_queue_limit 4; stream_queues_enabled false; runtime_parameters [{limits,[{<<"shovel">>,5}]}]`,
		"vhost_max = 3; cluster_queue_limit = 4; queue_types.stream.enabled = false; runtime_parameters.limits.shovel = 5"},
	{"rabbit", `default_users [{<<"a.b">>,[{<<"password">>,"p"},{<<"tags">>,[monitoring,management]},{<<"read">>,"r"}]}]`,
		`default_users.a\.b.password = p; default_users.a\.b.tags = monitoring,management; default_users.a\.b.read = r`},
	{"rabbit", `default_policies [{operator,[{<<"p">>,[{<<"expires">>,3600000},{<<"queue_pattern">>,<<"^q">>}]}]}]; default_limits [{vhosts,[{<<"l">>,[{<<"max_queues">>,7}]}]}]`,
		"default_policies.operator.p.expires = 1h; default_policies.operator.p.queue_pattern = ^q; default_limits.vhosts.l.max_queues = 7"},
	{"rabbit", `message_interceptors [{rabbit_msg_interceptor_timestamp,#{incoming=>true,overwrite=>true}},{rabbit_msg_interceptor_routing_node,#{overwrite=>false}}]`,
		"message_interceptors.incoming.set_header_timestamp.overwrite = true; message_interceptors.incoming.set_header_routing_node.overwrite = false"},
	{"rabbit", `incoming_message_interceptors [{set_header_timestamp,false}]`, "message_interceptors.incoming.set_header_timestamp.overwrite = false"},
	{"rabbitmq_management", `load_definitions 'x.pem'; path_prefix "/mq"; cors_allow_origins ["*"]; cors_max_age 5; max_http_body_size 9; strict_transport_security "s"`,
		"management.load_definitions = x.pem; management.path_prefix = /mq; management.cors.allow_origins.1 = *; management.cors.max_age = 5; " +
			"management.http.max_body_size = 9; management.hsts.policy = s"},
	{"rabbitmq_management", `load_definitions none; listener [{port, 15673},{ssl,false},{ip,"::1"}]`, "management.listener.port = 15673; management.listener.ip = ::1"},
	{"rabbitmq_management", `listener [{port,1},{ssl,true},{ssl_opts,[{certfile,"x.pem"}]}]`,
		"management.listener.port = 1; management.listener.ssl = true; management.listener.ssl_opts.certfile = x.pem"},
	{"rabbitmq_management", `tcp_config [{port,1},{ip,{127,0,0,1}}]; ssl_config [{port,2},{certfile,"x.pem"},{ssl_opts,[{depth,1}]},{cowboy_opts,[{compress,true}]}]`,
		"management.tcp.port = 1; management.tcp.ip = 127.0.0.1; management.ssl.port = 2; management.ssl.certfile = x.pem; management.ssl.depth = 1"},
	{"rabbitmq_prometheus", `return_per_object_metrics true; tcp_config [{port,1}]; ssl_config [{port,2},{ssl_opts,[{certfile,"x.pem"}]}]`,
		"prometheus.return_per_object_metrics = true; prometheus.tcp.port = 1; prometheus.ssl.port = 2; prometheus.ssl.certfile = x.pem"},
}

func TestATermDoesWhatItsKeyDoesWhereverItIsGiven(t *testing.T) {
	for _, c := range termsAndTheirKeys {
		application, settings := c[0], strings.Split(c[1], "; ")
		var tuples []string
		for _, setting := range settings {
			tuples = append(tuples, "{"+strings.Replace(setting, " ", ", ", 1)+"}")
		}
		file := "% settings\r\n[{" + application + ", [" + strings.Join(tuples, ",\r\n") + "]}].\r\n"
		want := site{mainFile: strings.ReplaceAll(c[2], "; ", "\n")}.effect(t)
		for _, s := range []site{
			{advanced: file}, {"rabbitmq/rabbitmq.config": file},
			{erlArguments: "+S 2:2 -" + application + " " + strings.Join(settings, " ") + " +sbwt none"},
			{"$RABBITMQ_SERVER_START_ARGS": "-" + application + " " + strings.Join(settings, "\n -"+application+" ")},
		} {
			same(t, s.effect(t), want)
		}
	}
}

func TestKernelsTermsPlaceTheClustersListener(t *testing.T) {
	c := site{mainFile: threeByName, erlArguments: "-kernel inet_dist_use_interface {127,0,0,1} inet_dist_listen_min 44001"}.effect(t)
	same(t, c.Cluster.Address, "127.0.0.1:44001")
}

func TestTermsRankAsInRabbitMQ(t *testing.T) {
	s := site{
		mainFile:                      "heartbeat = 1\nchannel_max = 1\nconnection_max = 1\nconsumer_max_per_channel = 1\nlog.console.formatter = json",
		advanced:                      `[{rabbit, [{channel_max, 9}, {channel_max, 2}, {connection_max, 2}, {default_user, <<"file">>}]}].`,
		erlArguments:                  `-rabbit connection_max 3 consumer_max_per_channel 3 default_user <<"argument">> log [{console,[{level,error}]}]`,
		"$RABBITMQ_SERVER_START_ARGS": "-rabbit consumer_max_per_channel 4 channel_max_per_node 4",
		"$RABBITMQ_DEFAULT_USER":      "variable",
	}
	c := s.load(t, Flags{Erlang: []string{"-rabbit", "channel_max_per_node", "5"}})
	same(t, []any{*c.Heartbeat, c.ChannelMax, c.MaxConnections, c.ConsumerMax, c.MaxChannels, c.Seed.User, c.Log.Console},
		[]any{1, 2, 3, 4, 5, "variable", Sink{Level: slog.LevelError}})
	same(t, noticed(c), []string{
		"channel_max at " + mainFile + ":2", "connection_max at " + mainFile + ":3", "consumer_max_per_channel at " + mainFile + ":4",
		"log.console.formatter at " + mainFile + ":5",
		"rabbit.channel_max at " + advanced + ":1", "rabbit.connection_max at " + advanced + ":1", "rabbit.default_user at " + advanced + ":1",
		"rabbit.consumer_max_per_channel at the environment: " + erlArguments[1:], "rabbit.channel_max_per_node at the environment: RABBITMQ_SERVER_START_ARGS",
	})
	c = site{mainFile: "listeners.tcp = none", erlArguments: "-rabbit tcp_listeners [1]"}.load(t, Flags{})
	same(t, c.Listeners[0].Addr, ":1")
}

func TestArgumentsAsPeopleTypeThem(t *testing.T) {
	for _, s := range []site{
		{erlArguments: `"-rabbit consumer_timeout 5000 -rabbitmq_management path_prefix "/a-b""`},
		{erlArguments: "\t-rabbit consumer_timeout 5_000\r\n-rabbitmq_management path_prefix /a-b "},
		{"rabbitmq/rabbitmq-env.conf": "SERVER_ADDITIONAL_ERL_ARGS=\"+A 128 \\\n -rabbit consumer_timeout 5000 -rabbitmq_management path_prefix \\\"/a-b\\\"\""},
	} {
		c := s.load(t, Flags{})
		same(t, []any{c.ConsumerTimeout, c.HTTP.PathPrefix}, []any{5 * time.Second, "/a-b"})
	}
	same(t, site{erlArguments: `-rabbit default_pass <<"$(HOME)">>`, "$HOME": "/"}.load(t, Flags{}).Seed.Password, "$(HOME)")
}

func TestATermWithNoMeaningGivesANotice(t *testing.T) {
	for arguments, want := range map[string]string{
		"+S 2:2 -pa /lib -proto_dist inet_tls -ssl_dist_opt server_password s3cret": "+S -pa -proto_dist -ssl_dist_opt",
		"--rabbit consumer_timeout 1":                      "--rabbit",
		"-rabbitmq_stream advertised_host 10.0.0.1":        "rabbitmq_stream.advertised_host",
		"-rabbitmq_auth_backend_ldap servers [\"a\"]":      "rabbitmq_auth_backend_ldap.servers",
		"-rabbit length_max 10000000":                      "rabbit.length_max",
		"-rabbit tcp_listen_options [{ipv6_v6only,false}]": "rabbit.tcp_listen_options.ipv6_v6only",
		"-rabbitmq_prometheus s3cret":                      "-rabbitmq_prometheus",
	} {
		same(t, noticed(site{erlArguments: arguments}.load(t, Flags{})), []string{want + " at the environment: " + erlArguments[1:]})
	}
}

func TestATermThatRestrictsIsNeverDropped(t *testing.T) {
	for arguments, term := range map[string]string{
		"-rabbit auth_backends [rabbit_auth_backend_ldap]":                                           "rabbit.auth_backends",
		"-rabbit auth_backends [{rabbit_auth_backend_internal,[rabbit_auth_backend_internal,http]}]": "rabbit.auth_backends",
		"-rabbitmq_web_dispatch auth_backends [rabbit_auth_backend_http]":                            "rabbitmq_web_dispatch.auth_backends",
		"-rabbit credential_validator [{validation_backend,strict}]":                                 "rabbit.credential_validator.validation_backend",
		"-rabbit ssl_options [{crl_check,true}]":                                                     "rabbit.ssl_options.crl_check",
		`-rabbit ssl_options [{verify_fun,{fun m:f/3,"s3cret"}}]`:                                    "rabbit.ssl_options.verify_fun",
		"-rabbit ssl_options [{verfy,verify_peer}]":                                                  "rabbit.ssl_options.verfy",
		"-rabbit tcp_listen_options [{ip,{127,0,0,1}}]":                                              "rabbit.tcp_listen_options.ip",
		"-rabbitmq_management listener [{ssl,true},{fail_if_no_peer_cert,true}]":                     "rabbitmq_management.listener.fail_if_no_peer_cert",
		"-rabbitmq_management disable_basic_auth true":                                               "rabbitmq_management.disable_basic_auth",
		"-rabbitmq_management restrictions [{operator_policy_changes,[{disabled,true}]}]":            "rabbitmq_management.restrictions.operator_policy_changes.disabled",
		"-rabbitmq_prometheus authentication [{enabled,true}]":                                       "rabbitmq_prometheus.authentication.enabled",
		`-rabbitmq_trust_store directory "/x"`:                                                       "rabbitmq_trust_store.directory",
		"-config /etc/more":                                                                          "-config",
	} {
		site{erlArguments: arguments}.refused(t, erlArguments[1:]+": "+term+": ", "restrict")
	}
}

func TestAWrongTermStopsTheStartWithItsPlaceAndTheFix(t *testing.T) {
	for setting, fix := range map[string]string{
		`{heartbeat, soon}`:                         `rabbit.heartbeat: "soon" is not a whole number`,
		`{default_pass, {encrypted, <<"s3cret">>}}`: "cannot decrypt",
		`{default_pass, ["s3cret"]}`:                "must be one value",
		`{default_pass, <<s3cret>>}`:                "text in quotes",
		`{default_consumer_prefetch, 250}`:          "{false, count}",
		`{loopback_users, <<"guest">>}`:             "must be a list",
		`{tcp_listeners, [{{127,0,0,256}, 1}]}`:     "not an IP address",
		`{disk_free_limit, {relative, 1}}`:          "{absolute, value} or {mem_relative, value}",
		`{ssl_options, {password, "s3cret"}}`:       "[{name, value}]",
		`{ssl_options, ["s3cret"]}`:                 "[{name, value}]",
		`{ssl_options, [{depth, 1}, {depth, 2}]}`:   "given twice",
		`{ssl_listeners, [5671]}`:                   "rabbit.ssl_listeners: TLS needs a certificate",
		`{definitions, [{import_backend, https}]}`:  "fetches no definitions",
		`"s3cret"`:                          "not of the form",
		`{log, ` + strings.Repeat("[", 1e5): "nested more than 64 deep",
		`{cluster_name, "` + strings.Repeat("a", 2e4) + `"}`: "longer than",
	} {
		site{advanced: "% a comment\n[{rabbit, [\n" + setting + "]}]."}.refused(t, advanced+":3: ", fix)
	}
	site{advanced: `["/etc/more.config"].`}.refused(t, "not of the form")
	site{"rabbitmq/rabbitmq.config": "default_pass = s3cret"}.refused(t, "rabbitmq.config:1: this file must hold Erlang terms")
	site{"rabbitmq/enabled_plugins": "rabbitmq_trust_store"}.refused(t, "enabled_plugins:1: this is not of the form")
	site{erlArguments: `-rabbit default_pass <<"s3cret>>`}.refused(t, erlArguments[1:]+": rabbit.default_pass: ", "never closed")
}
