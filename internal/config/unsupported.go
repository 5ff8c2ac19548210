package config

import (
	"errors"
	"slices"
	"strings"

	"github.com/usagi-mq/usagi/internal/base/erlterm"
)

const noTrustStore = "trust a CA of your own in ssl_options.cacertfile, and remove this"

const internalBackendModule = "rabbit_auth_backend_internal"

var internalBackend = unenforceable("it has only the backend internal, whose users are in its definitions", "internal", internalBackendModule)

// refusedKeys stop the start, except with a value that asks for what usagi does anyway.
var refusedKeys = []key{
	{name: "auth_backends.*", fromTerm: each(backendTerm), set: internalBackend},
	{name: "auth_backends.*.{authn,authz}", term: noTerm, set: internalBackend},
	{name: "http_dispatch.auth_backends.*", fromTerm: each(backendTerm), set: internalBackend},
	{name: "http_dispatch.auth_backends.*.{authn,authz}", term: noTerm, set: internalBackend},
	{name: "credential_validator.validation_backend",
		set: unenforceable("check passwords where they are made, and remove this", "rabbit_credential_validator_accept_everything")},
	{name: "trust_store.**", term: noTerm, set: unenforceable(noTrustStore)},
	{name: "management.disable_basic_auth", set: unenforceable("remove this, or open no HTTP port with --http none", "false")},
	{name: "management.restrictions.operator_policy_changes.disabled", set: unenforceable("any administrator may change operator policies", "false")},
	{name: "prometheus.authentication.enabled",
		set: unenforceable("remove the prometheus keys and scrape /metrics on the HTTP port, which needs a login", "false")},
	// Without the definitions, the node would start with guest in place of their users.
	{name: "definitions.import_backend", set: func(_ *draft, e entry) error {
		if e.value == "local" || strings.HasSuffix(e.value, "local_filesystem") {
			return nil
		}
		return errors.New("usagi fetches no definitions: download them, and set local_filesystem and definitions.local.path")
	}},
}

// restrictingOptions are those of Erlang's sockets and TLS that narrow who may connect, where no key reads them.
var restrictingOptions = strings.Fields(`verify verify_fun fail_if_no_peer_cert partial_chain cacerts certs_keys sni_fun sni_hosts
	signature_algs signature_algs_cert cert_policy_opts user_lookup_fun crl_check
	ip ifaddr bind_to_device netns ipv6_v6only ranch_opts`)

// restricts reports whether to ignore a term that stands for no key could let in somebody whom it keeps out.
func restricts(path []string, t erlterm.Term) bool {
	switch {
	case path[0] == "rabbitmq_trust_store":
		return true
	case len(path) == 2 || t.IsAtom("false") || t.IsAtom("verify_none") || t.IsEmptyList():
		return false
	}
	return t.IsAtom("verify_peer") || slices.Contains(restrictingOptions, path[len(path)-1])
}

const (
	needsNoTuning  = ", whose nodes ask no service for each other, and wait for as long as it takes"
	majorityGoesOn = ", where a majority carries on through a partition"
)

// formationKeys are those that discoveryKeys leave of how RabbitMQ's nodes find one another, and what they do in a partition.
// They are spelt out so that a misspelt list of nodes stops the start, and does not give a lone node.
var formationKeys = []key{
	{name: "cluster_formation.{aws,consul,etcd,k8s,proxy}.**", instead: needsNoTuning},
	{name: "cluster_formation.{discovery_retry_limit,discovery_retry_interval,internal_lock_retries}", instead: needsNoTuning},
	{name: "cluster_formation.{lock_retry_limit,lock_retry_timeout,node_type,registration.enabled}", instead: needsNoTuning},
	{name: "cluster_formation.node_cleanup.{interval,only_log_warning}", instead: needsNoTuning},
	{name: "cluster_formation.randomized_startup_delay_range.{min,max}", instead: needsNoTuning},
	{name: "cluster_partition_handling", instead: majorityGoesOn},
	{name: "cluster_partition_handling.pause_if_all_down.recover", instead: majorityGoesOn},
	{name: "cluster_partition_handling.pause_if_all_down.nodes.*", instead: majorityGoesOn},
}

// unusedKeys are the rest of those that RabbitMQ 4.2 and its plugins know, with some that 3.x knew.
// They tune Erlang, its storage or its cluster, or belong to a feature that usagi lacks. The settings
// of an auth backend are here, since they act only if auth_backends names it.
const unusedKeys = `
{mqtt,stomp,web_mqtt,web_stomp,stream,shovel,federation,tracing,aws,amqp1_0}.** event_exchange.protocol
{auth_ldap,auth_http,auth_oauth2,auth_cache,credentials_obfuscation,sysmon_handler,raft,distribution}.**
{quorum_queue,metadata_store}.** message_interceptors.outgoing.timestamp.enabled
default_policies.operator.*.{max_in_memory_bytes,max_in_memory_length,classic_queues.*}
{cluster_tags,node_tags,deprecated_features.permit,runtime_parameters.limits}.*

num_acceptors.{tcp,ssl} socket_writer.gc_threshold reverse_dns_lookups erlang.K initial_frame_max
session_max_per_connection link_max_per_session anonymous_login_{user,pass}
ssl_options ssl_allow_poodle_attack ssl_handshake_timeout credential_validator.{min_length,regexp}
tcp_listen_options tcp_listen_options.{buffer,delay_send,dontroute,exit_on_close,fd,port,priority}
tcp_listen_options.{high,low}_{msgq_,}watermark tcp_listen_options.{send_timeout,send_timeout_close}
definitions.{hashing.algorithm,https.url,tls.**}

vm_memory_{high_watermark_paging_ratio,calculation_strategy} memory_monitor_interval background_gc_{enabled,target_interval}
default_worker_pool_size delegate_count hipe_compile net_ticktime cluster_keepalive_interval vhost_restart_strategy
mirroring_sync_{batch_size,max_throughput}
queue_{master,leader}_locator queue_index_embed_msgs_below classic_queue.default_version lazy_queue_explicit_gc_run_operation_threshold
queue_explicit_gc_run_operation_threshold mnesia_table_loading_retry_{timeout,limit} message_store_shutdown_timeout
prevent_startup_if_node_was_reset
collect_statistics collect_statistics_interval product.{name,version} motd_file

log.{summarize_process_state,error_logger_format_depth} log.{exchange,journald,syslog} log.{exchange,journald,syslog}.**
log.console.{use_colors,color_esc_seqs.*} log.{console,file}.formatter.** log.file.rotation.{date,compress}
log.{channel,mirroring,queue,federation,upgrade,ra}.level log.{connection,channel,mirroring,queue,federation,upgrade,ra}.file
log.{connection,channel,mirroring,queue,federation,upgrade,ra,default}.rotation.{date,compress,size,count}

management.{http_log_dir,delegate_count,db_cache_multiplier,disable_stats,enable_queue_totals}
management.{rates_mode,sample_retention_policies.*.*,require_auth_for_api_reference,restrictions.quorum_queue_replica_operations.disabled}
management.oauth_{enabled,disable_basic_auth,provider_url,client_id,client_secret,response_type,metadata_url,scopes,initiated_logon_type}
management.oauth_{authorization_endpoint_params,token_endpoint_params,resource_servers}.**
management.listener.ssl_opts management_agent.{disable_metrics_collector,filter_aggregated_queue_metrics_pattern}
{management.tcp,management.ssl,management.listener.server,prometheus.tcp,prometheus.ssl}.{compress,max_keepalive}
{management.tcp,management.ssl,management.listener.server,prometheus.tcp,prometheus.ssl}.{idle,inactivity,request,shutdown}_timeout
{management,prometheus}.ssl.backlog prometheus.{path,filter_aggregated_queue_metrics_pattern}

{ssl_options,management.ssl,management.listener.ssl_opts,prometheus.ssl}.{honor_cipher_order,honor_ecc_order,reuse_sessions}
{ssl_options,management.ssl,management.listener.ssl_opts,prometheus.ssl}.{secure_renegotiate,client_renegotiation}
{ssl_options,management.listener.ssl_opts}.{cert,key.*,dh,dhfile,log_level,log_alert,psk_identity,bypass_pem_cache,crl_sources.**}
`
