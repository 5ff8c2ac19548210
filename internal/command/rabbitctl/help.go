package rabbitctl

import (
	"fmt"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
	"github.com/spf13/pflag"

	"github.com/usagi-mq/usagi/internal/command/nodeclient"
)

// unsupportedVerbs are those of RabbitMQ's tools that usagi does not have, so that none is taken for a typo.
var unsupportedVerbs = strings.Fields(`activate_free_disk_space_monitoring autocomplete certificates change_cluster_node_type
	check_certificate_expiration check_if_any_deprecated_features_are_used cipher_suites command_line_arguments consume_event_stream
	deactivate_free_disk_space_monitoring decode decrypt_conf_value directories discover_peers encode encrypt_conf_value
	environment erlang_cookie_hash erlang_cookie_sources erlang_version eval_file exec federation_status force_boot force_gc
	force_reset force_standalone_khepri_boot is_booting list_ciphers
	list_deprecated_features list_hashes list_network_interfaces list_node_auth_attempt_stats list_unresponsive_queues log_location
	log_tail log_tail_stream maybe_stuck memory_breakdown observer os_env reconcile_vhosts remote_shell
	remove_classic_queue_mirroring_from_policies rename_cluster_node report reset_stats_db resolve_hostname resolver_info
	restart_vhost resume_listeners rotate_logs runtime_thread_stats schema_info
	suspend_listeners tls_versions trace_off trace_on update_cluster_nodes
	force_checkpoint reclaim_quorum_memory check_if_cluster_has_classic_queue_mirroring_policy
	list_policies_with_classic_queue_mirroring list_operator_policies_with_classic_queue_mirroring`)

const (
	howToReset     = "Use reset. If the cluster cannot be reached, stop the node and empty its data directory."
	howToReplicate = "Replicas belong to shards, and follow the members by themselves: see 'usagi cluster replicas', 'drain' and 'rebalance'."
	howToRecover   = "Nodes start in any order, and go on once most are up. If most are lost for good, see 'usagi cluster recover --help'."
)

// alternatives say what to do instead of the unsupported verbs with which a script would form or repair a cluster.
var alternatives = map[string]string{
	"force_reset": howToReset,
	"force_boot":  howToRecover, "force_standalone_khepri_boot": howToRecover,
	"grow": howToReplicate, "shrink": howToReplicate, "add_member": howToReplicate, "delete_member": howToReplicate,
	"peek":                     "'usagi peek QUEUE' shows messages without taking them.",
	"change_cluster_node_type": "Every node keeps its data on disk.",
	"rename_cluster_node":      "A node keeps the name under which it joined: remove it, and let it join again under another.",
	"update_cluster_nodes":     "A node learns the others' addresses from any member that it reaches.",
}

func (t *Tool) unknown(name string) error {
	if way, has := alternatives[name]; has {
		return failBare(exitUsage, "Command '%s' is one of RabbitMQ's that usagi does not have. See '%s help'.\n%s", name, t.name, way)
	}
	if slices.Contains(unsupportedVerbs, name) {
		return failBare(exitUsage, "Command '%s' is one of RabbitMQ's that usagi does not have. See '%s help'.", name, t.name)
	}
	hint, least := fmt.Sprintf("See '%s help'.", t.name), 4
	name = fmt.Sprintf("%.64s", loginOfURL.ReplaceAllString(name, "://"))
	for v := range t.verbs() {
		if distance := levenshtein.ComputeDistance(name, v.name()); distance < least {
			hint, least = fmt.Sprintf("Did you mean '%s'?", v.name()), distance
		}
	}
	return failBare(exitUsage, "Command '%s' not found.\n%s", name, hint)
}

func help(c *call) error {
	c.printed = true
	var v *verb
	if len(c.args) > 0 {
		v = c.tool.find(c.args[0])
		if v == nil {
			return c.tool.unknown(c.args[0])
		}
	}
	fmt.Fprint(c.out, c.tool.usage(v)+"\nGeneral options:\n\n"+describe(generalOptions))
	reaching := pflag.NewFlagSet("", pflag.ContinueOnError)
	new(nodeclient.Target).AddFlags(reaching)
	fmt.Fprint(c.out, "\nWithout these, the local node is meant:\n\n"+reaching.FlagUsages())
	return nil
}

// usage describes a verb, or with nil lists them all.
func (t *Tool) usage(v *verb) string {
	var text strings.Builder
	if v != nil {
		fmt.Fprintf(&text, "\nUsage\n\n%s [<option>...] %s\n\n%s.\n", t.name, v.usage, v.about)
		if v.options != nil {
			fmt.Fprintf(&text, "\nOptions:\n\n%s", describe(v.options))
		}
		if v.parameter(0) == "column" {
			fmt.Fprintf(&text, "\nColumns: %s\n", strings.Join(v.list.names(), ", "))
		}
		return text.String()
	}
	fmt.Fprintf(&text, "\nUsage\n\n%s [<option>...] <command> [<argument>...]\n", t.name)
	for _, section := range t.sections {
		fmt.Fprintf(&text, "\n%s:\n\n", section.title)
		for _, v := range section.verbs {
			fmt.Fprintf(&text, "   %-34s %s\n", v.name(), v.about)
		}
	}
	fmt.Fprintf(&text, "\nUse '%s help <command>' to learn more about one.\n", t.name)
	return text.String()
}

func describe(options []*option) string {
	var text strings.Builder
	for _, o := range options {
		form := "    --" + o.name
		if o.short != "" {
			form = "-" + o.short + ", --" + o.name
		}
		if o.placeholder != "" {
			form += " <" + o.placeholder + ">"
		}
		fmt.Fprintf(&text, "  %-36s%s\n", form, o.about)
	}
	return text.String()
}
