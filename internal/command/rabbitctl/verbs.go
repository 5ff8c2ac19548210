package rabbitctl

import "time"

var (
	descriptionOption = &option{name: "description", placeholder: "text", about: "what it is for"}
	tagsOption        = &option{name: "tags", placeholder: "tags", about: "its tags, with commas between"}
	queueTypeOption   = &option{name: "default-queue-type", placeholder: "type", about: "classic, quorum or stream, for a queue that names none"}
	protectedOption   = &option{name: "protected-from-deletion", about: "refuse to delete it; =false lifts that"}
	hashedOption      = &option{name: "pre-hashed-password", about: "the password is a hash, as from hash_password"}
	priorityOption    = &option{name: "priority", placeholder: "number", otherwise: "0", whole: true, about: "of the policies that match, the highest counts"}
	applyToOption     = &option{
		name: "apply-to", placeholder: "kind", otherwise: "all", about: "all, exchanges, queues, classic_queues, quorum_queues or streams",
	}
	globalOption     = &option{name: "global", about: "all of them, in the whole node"}
	userOption       = &option{name: "user", placeholder: "user", otherwise: "guest", about: "whose limits"}
	onlineOption     = &option{name: "online", about: "only the queues that some node serves"}
	offlineOption    = &option{name: "offline", about: "only the queues that no node serves; a removal cannot be offline"}
	localOption      = &option{name: "local", about: "only the queues that this node serves"}
	ifEmptyOption    = &option{name: "if-empty", short: "e", about: "only if it has no messages"}
	ifUnusedOption   = &option{name: "if-unused", short: "u", about: "only if it has no consumers"}
	limitOption      = &option{name: "limit", placeholder: "count", whole: true, about: "close no more than so many"}
	delayOption      = &option{name: "per-connection-delay", placeholder: "ms", whole: true, about: "wait so long between two"}
	fileFormatOption = &option{name: "format", placeholder: "format", choices: []string{"json"}, about: "json is the only one"}
	unchangedOption  = &option{name: "skip-if-unchanged", about: "has no effect: what is unchanged is left as it is"}
	pidOption        = &option{name: "pid", short: "P", placeholder: "pid", whole: true, about: "fail if this process ends"}
	waitOption       = &option{name: "wait", about: "return when it has stopped, which is the default"}
	noWaitOption     = &option{name: "no-wait", about: "return once it has begun to stop"}
	idempotentOption = &option{name: "idempotent", about: "succeed if it is not running"}
	addressOption    = &option{name: "address", placeholder: "host", about: "connect to this host"}
	optInOption      = &option{name: "opt-in", about: "has no effect"}
	unitOption       = &option{
		name: "unit", placeholder: "unit", otherwise: "gb", choices: []string{"bytes", "mb", "megabytes", "gb", "gigabytes"}, about: "bytes, mb or gb",
	}

	metadataOptions = []*option{descriptionOption, tagsOption, queueTypeOption, protectedOption}
	policyOptions   = []*option{priorityOption, applyToOption, dryRunOption}
	previewOptions  = []*option{dryRunOption}
)

var helpSection = section{"Help", []verb{
	{usage: "help [<command>]", about: "Show the commands, or how to use one", run: help},
	{usage: "version", about: "Show the version of RabbitMQ that usagi stands in for", run: showVersion},
}}

var controlSections = []section{
	helpSection,
	{"Node", []verb{
		{usage: "status", about: "Show the node's version, alarms, memory, disk and listeners", options: []*option{unitOption},
			banner: "Status of node {node} ...", run: showStatus},
		{usage: "await_startup", about: "Wait until the node is ready", timeout: 5 * time.Minute, run: awaitStartup},
		{usage: "wait [<pid_file>]", about: "Wait until the node accepts clients; the file need not exist", options: []*option{pidOption},
			timeout: 5 * time.Minute, run: wait},
		{usage: "stop_app", about: "Put the node under maintenance, as drain does", timeout: never, banner: "Stopping rabbit application on node {node} ...", run: drain},
		{usage: "start_app", about: "Undo stop_app, as revive does", banner: "Starting node {node} ...", run: revive},
		{usage: "reset", about: "After stop_app: leave any cluster, delete all data, and start as a new node", timeout: 10 * time.Minute,
			banner: "Resetting node {node} ...", run: reset},
		{usage: "shutdown", about: "Stop the node", options: []*option{waitOption, noWaitOption}, timeout: 2 * time.Minute, run: shutDown},
		{usage: "stop [<pid_file>]", about: "Stop the node", options: []*option{idempotentOption}, timeout: never,
			banner: "Stopping and halting node {node} ...", run: stop},
		{usage: "set_cluster_name <name>", about: "Name the cluster", banner: "Setting cluster name to {1} ...", run: setClusterName},
		{usage: "set_vm_memory_high_watermark <fraction|absolute> [<size>]", about: "Set the memory above which publishers are blocked, until a restart",
			run: setWatermark},
		{usage: "set_disk_free_limit <size|mem_relative> [<multiple>]", about: "Set the free disk below which publishers are blocked, until a restart",
			run: setDiskLimit},
		{usage: "set_log_level <level>", about: "Set the least that the node logs, until a restart: debug, info, warning, error, critical or none",
			banner: `Setting log level to "{1}" ...`, run: setLogLevel},
		drainVerb, reviveVerb,
		{usage: "list_feature_flags [<column>...]", about: "List the feature flags, which are all enabled", banner: "Listing feature flags ...",
			list: featureFlagList},
		{usage: "enable_feature_flag <flag|all>", about: "Succeed if usagi has the feature", options: []*option{optInOption}, run: enableFeatureFlag},
	}},
	{"Cluster", []verb{
		{usage: "cluster_status", about: "Show the nodes, with their versions, alarms and listeners", banner: "Cluster status of node {node} ...", run: showCluster},
		{usage: "await_online_nodes <count>", about: "Wait until so many nodes run", timeout: 5 * time.Minute, run: awaitNodes},
		{usage: "join_cluster <node>", about: "Give up this node's definitions, and join the cluster of another", options: nodeTypeOptions,
			timeout: 5 * time.Minute, banner: "Clustering node {node} with {1}", run: joinCluster},
		{usage: "forget_cluster_node <node>", about: "Move a node's replicas to the others, and end its membership", options: []*option{offlineOption},
			timeout: never, banner: "Removing node {1} from the cluster", run: forgetNode},
		checkQuorumVerb, awaitQuorumVerb, checkSyncVerb, checkMirrorsVerb, checkSizeVerb,
	}},
	{"Health checks", []verb{
		{usage: "ping", about: "Fail unless the node answers", run: ping,
			banner: "Will ping {node}. This only checks if the OS process is running and registered with epmd. Timeout: {timeout-ms} ms."},
		{usage: "check_running", about: "Fail unless the node is ready", banner: "Checking if RabbitMQ is running on node {node} ...", run: checkRunning},
		{usage: "is_running", about: "Say that the node accepts clients", banner: "Asking node {node} for its status ...", run: isRunning},
		{usage: "node_health_check", about: "The old name of check_running", run: checkRunning},
		{usage: "check_local_alarms", about: "Fail if memory or disk is short on this node", run: checkAlarms(true, true),
			banner: "Asking node {node} to report any local resource alarms ..."},
		{usage: "check_alarms", about: "Fail if memory or disk is short on any node", run: checkAlarms(false, true),
			banner: "Asking node {node} to report any local resource alarms ..."},
		{usage: "alarms", about: "List the alarms", run: checkAlarms(false, false),
			banner: "Asking node {node} to report any known resource alarms ..."},
		{usage: "check_port_connectivity", about: "Fail unless every port takes a connection", options: []*option{addressOption}, run: checkPorts,
			banner: "Testing TCP connections to all active listeners on node {node} using hostname resolution ..."},
		{usage: "check_port_listener <port>", about: "Fail unless the node listens on a port", run: checkPortListener,
			banner: "Asking node {node} if there's an active listener on port {1} ..."},
		{usage: "check_protocol_listener <protocol>", about: "Fail unless the node listens for a protocol", run: checkProtocolListener,
			banner: "Asking node {node} if there's an active listener for protocol {1} ..."},
		{usage: "check_virtual_hosts", about: "Fail unless the vhosts run, as they do while the node does", run: checkVhosts,
			banner: "Checking if all vhosts are running on node {node} ..."},
		{usage: "listeners", about: "List the node's ports", banner: "Asking node {node} to report its protocol listeners ...", run: showListeners},
		{usage: "server_version", about: "Show the version of RabbitMQ that the node stands in for", run: showServerVersion,
			banner: "Asking node {node} for its RabbitMQ version..."},
	}},
	{"Virtual hosts", []verb{
		{usage: "add_vhost <name>", about: "Add a vhost, unless it exists", options: metadataOptions, banner: `Adding vhost "{1}" ...`, run: addVhost},
		{usage: "delete_vhost <vhost>", about: "Delete a vhost and all that is in it", options: previewOptions,
			banner: `Deleting vhost "{1}" ...`, run: deleteVhost},
		{usage: "list_vhosts [<column>...]", about: "List the vhosts", banner: "Listing vhosts ...", list: vhostList},
		{usage: "update_vhost_metadata <vhost>", about: "Change what the options name", options: metadataOptions, run: updateVhost,
			banner: `Updating metadata of vhost "{1}" ...`},
		{usage: "set_vhost_tags <vhost> [<tag>...]", about: "Replace a vhost's tags", run: setVhostTags,
			banner: `Setting tags for virtual host "{1}" to [{2...}] ...`},
		{usage: "enable_vhost_deletion_protection <vhost>", about: "Refuse to delete a vhost", run: protectVhost(true),
			banner: `Protecting virtual host "{1}" from removal by updating its metadata...`},
		{usage: "disable_vhost_deletion_protection <vhost>", about: "Let a vhost be deleted", run: protectVhost(false),
			banner: `Removing deletion protection from virtual host "{1}" by updating its metadata...`},
	}},
	{"Users", []verb{
		{usage: "add_user <name> [<password>]", about: "Add a user; the password may come on standard input", options: []*option{hashedOption},
			banner: `Adding user "{1}" ...`, run: addUser},
		{usage: "delete_user <user>", about: "Delete a user, and close its connections", options: previewOptions, banner: `Deleting user "{1}" ...`, run: deleteUser},
		{usage: "list_users", about: "List the users and their tags", banner: "Listing users ...", list: userList},
		{usage: "change_password <user> [<password>]", about: "Change a password; it may come on standard input", run: changePassword,
			banner: `Changing password for user "{1}" ...`},
		{usage: "clear_password <user>", about: "Let no password log a user in", banner: `Clearing password for user "{1}" ...`, run: clearPassword},
		{usage: "authenticate_user <user> [<password>]", about: "Fail unless a password is right", run: authenticateUser,
			banner: `Authenticating user "{1}" ...`},
		{usage: "eval <expression>", about: "Check a password, as Puppet does by rabbit_access_control:check_user_pass_login; nothing else", run: evaluate},
		{usage: "hash_password [<password>]", about: "Hash a password for a file of definitions, with no node", run: hashPassword,
			banner: "Will hash provided password"},
		{usage: "set_user_tags <user> [<tag>...]", about: "Replace a user's tags", options: previewOptions, banner: `Setting tags for user "{1}" to [{2...}] ...`, run: setUserTags},
	}},
	{"Permissions", []verb{
		{usage: "set_permissions <user> <configure> <write> <read>", about: "Let a user into a vhost, with three patterns of names", options: previewOptions, run: setPermissions,
			banner: `Setting permissions for user "{1}" in vhost "{vhost}" ...`},
		{usage: "set_permissions_globally <user> <configure> <write> <read>", about: "Let a user into every vhost that exists", options: previewOptions, run: setPermissionsGlobally,
			banner: `Setting permissions for user "{1}" in all virtual hosts ...`},
		{usage: "clear_permissions <user>", about: "Shut a user out of a vhost", options: previewOptions, run: clearPermissions,
			banner: `Clearing permissions for user "{1}" in vhost "{vhost}" ...`},
		{usage: "list_permissions", about: "List the permissions in a vhost", banner: `Listing permissions for vhost "{vhost}" ...`, list: permissionList},
		{usage: "list_user_permissions <user>", about: "List a user's permissions", banner: `Listing permissions for user "{1}" ...`, list: userPermissionList},
		{usage: "set_topic_permissions <user> <exchange> <write> <read>", about: "Narrow a user's routing keys on a topic exchange", options: previewOptions, run: setTopicPermissions,
			banner: `Setting topic permissions on "{2}" for user "{1}" in vhost "{vhost}" ...`},
		{usage: "clear_topic_permissions <user> [<exchange>]", about: "Lift a user's topic permissions", run: clearTopicPermissions},
		{usage: "list_topic_permissions", about: "List the topic permissions in a vhost", list: topicPermissionList,
			banner: `Listing topic permissions for vhost "{vhost}" ...`},
		{usage: "list_user_topic_permissions <user>", about: "List a user's topic permissions", list: userTopicPermissionList,
			banner: `Listing topic permissions for user "{1}" ...`},
	}},
	{"Queues and exchanges", []verb{
		{usage: "list_queues [<column>...]", about: "List a vhost's queues", options: []*option{onlineOption, offlineOption, localOption},
			banner: "Timeout: {timeout} seconds ...\nListing queues for vhost {vhost} ...", list: queueList},
		{usage: "list_exchanges [<column>...]", about: "List a vhost's exchanges", banner: "Listing exchanges for vhost {vhost} ...", list: exchangeList},
		{usage: "list_bindings [<column>...]", about: "List a vhost's bindings", banner: "Listing bindings for vhost {vhost}...", list: bindingList},
		{usage: "purge_queue <queue>", about: "Remove the messages that wait in a queue", banner: "Purging queue '{1}' in vhost '{vhost}' ...", run: purgeQueue},
		{usage: "delete_queue <queue>", about: "Delete a queue", options: []*option{ifEmptyOption, ifUnusedOption, dryRunOption}, run: deleteQueue},
	}},
	{"Connections", []verb{
		{usage: "list_connections [<column>...]", about: "List the connections", banner: "Listing connections ...", list: connectionList},
		{usage: "list_channels [<column>...]", about: "List the channels", banner: "Listing channels ...", list: channelList},
		{usage: "list_consumers [<column>...]", about: "List a vhost's consumers", banner: "Listing consumers in vhost {vhost} ...", list: consumerList},
		{usage: "close_connection <pid|name> <reason>", about: "Close a connection", banner: "Closing connection {1}, reason: {2}...", run: closeConnection},
		{usage: "close_all_connections <reason>", about: "Close a vhost's connections, or all", options: []*option{globalOption, limitOption, delayOption},
			timeout: never, run: closeAllConnections},
		{usage: "close_all_user_connections <user> <reason>", about: "Close a user's connections", run: closeUserConnections,
			banner: "Closing connections of user {1}, reason: {2}..."},
	}},
	{"Policies", []verb{
		{usage: "set_policy <policy> <pattern> <definition>", about: "Add or replace a policy", options: policyOptions, run: setPolicy("policies"),
			banner: `Setting policy "{1}" for pattern "{2}" to "{3}" with priority "{priority}" for vhost "{vhost}" ...`},
		{usage: "clear_policy <policy>", about: "Delete a policy", options: previewOptions,
			banner: `Clearing policy "{1}" on vhost "{vhost}" ...`, run: clearPolicy("policies")},
		{usage: "list_policies", about: "List a vhost's policies", banner: `Listing policies for vhost "{vhost}" ...`, list: policyList},
		{usage: "set_operator_policy <name> <pattern> <definition>", about: "Add or replace an operator policy", options: policyOptions,
			banner: `Setting operator policy override "{1}" for pattern "{2}" to "{3}" with priority "{priority}" for vhost "{vhost}" ...`,
			run:    setPolicy("operator-policies")},
		{usage: "clear_operator_policy <name>", about: "Delete an operator policy", options: previewOptions, run: clearPolicy("operator-policies"),
			banner: `Clearing operator policy "{1}" on vhost "{vhost}" ...`},
		{usage: "list_operator_policies", about: "List a vhost's operator policies", list: operatorPolicyList,
			banner: `Listing operator policy overrides for vhost "{vhost}" ...`},
	}},
	{"Parameters", []verb{
		{usage: "set_parameter <component> <name> <value>", about: "Set a parameter of a vhost", options: previewOptions, run: setParameter,
			banner: `Setting runtime parameter "{2}" for component "{1}" to "{3}" in vhost "{vhost}" ...`},
		{usage: "clear_parameter <component> <name>", about: "Delete a parameter of a vhost", options: previewOptions, run: clearParameter,
			banner: `Clearing runtime parameter "{2}" for component "{1}" on vhost "{vhost}" ...`},
		{usage: "list_parameters", about: "List a vhost's parameters", banner: `Listing runtime parameters for vhost "{vhost}" ...`, list: parameterList},
		{usage: "set_global_parameter <name> <value>", about: "Set a global parameter", run: setGlobalParameter,
			banner: `Setting global runtime parameter "{1}" to "{2}" ...`},
		{usage: "clear_global_parameter <name>", about: "Delete a global parameter", run: clearGlobalParameter,
			banner: `Clearing global runtime parameter "{1}" ...`},
		{usage: "list_global_parameters", about: "List the global parameters", banner: "Listing global runtime parameters ...", list: globalParameterList},
	}},
	{"Shovels", []verb{
		{usage: "shovel_status", about: "List the shovels of all vhosts, and how they are doing", banner: "Shovel status on node {node}", list: shovelList},
		{usage: "restart_shovel <name>", about: "Have a shovel connect again", run: changeShovel("restart"),
			banner: "Restarting dynamic Shovel {1} in virtual host {vhost} on node {node}"},
		{usage: "delete_shovel <name>", about: "Delete a shovel", options: previewOptions, run: changeShovel(), banner: "Deleting shovel {1} in vhost {vhost}"},
	}},
	{"Limits", []verb{
		{usage: "set_vhost_limits <definition>", about: "Replace a vhost's max-connections and max-queues", run: setVhostLimits,
			banner: `Setting vhost limits to "{1}" for vhost "{vhost}" ...`},
		{usage: "clear_vhost_limits", about: "Lift a vhost's limits", banner: `Clearing vhost "{vhost}" limits ...`, run: clearVhostLimits},
		{usage: "list_vhost_limits", about: "Show a vhost's limits", options: []*option{globalOption}, run: listVhostLimits},
		{usage: "set_user_limits <user> <definition>", about: "Set a user's max-connections or max-channels", run: setUserLimits,
			banner: `Setting user limits to "{2}" for user "{1}" ...`},
		{usage: "clear_user_limits <user> <limit|all>", about: "Lift a user's limits", run: clearUserLimits},
		{usage: "list_user_limits", about: "Show a user's limits", options: []*option{globalOption, userOption}, run: listUserLimits},
	}},
	{"Definitions", []verb{
		{usage: "export_definitions <file>", about: "Write the definitions to a file, or with - to standard output", options: []*option{fileFormatOption},
			run: exportDefinitions},
		{usage: "import_definitions [<file>]", about: "Add all the definitions in a file or on standard input, or none", timeout: never,
			options: []*option{fileFormatOption, unchangedOption, dryRunOption}, run: importDefinitions},
	}},
}
