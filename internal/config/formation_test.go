package config

import (
	"maps"
	"testing"
)

const (
	cookie       = "$RABBITMQ_ERLANG_COOKIE"
	nodeName     = "$RABBITMQ_NODENAME"
	threeByName  = "cluster_formation.classic_config.nodes.1 = rabbit@a\ncluster_formation.classic_config.nodes.2 = rabbit@b\ncluster_formation.classic_config.nodes.3 = rabbit@c\n"
	byDNS        = "cluster_formation.peer_discovery_backend = dns\ncluster_formation.dns.hostname = all.example\n"
	byKubernetes = "cluster_formation.peer_discovery_backend = rabbit_peer_discovery_k8s\ncluster_formation.k8s.host = kubernetes.default\ncluster_formation.k8s.address_type = hostname\n"
	hintOf       = sizeHintKey + " = "
)

func TestPeerDiscoveryBecomesASizeAndAList(t *testing.T) {
	pods := []string{"mq-server-0.mq-nodes.shop:25672", "mq-server-1.mq-nodes.shop:25672", "mq-server-2.mq-nodes.shop:25672"}
	for name, c := range map[string]struct {
		site
		want Cluster
	}{
		"a list": {
			site{mainFile: threeByName, nodeName: "rabbit@b"},
			Cluster{Address: ":25672", Advertised: "b:25672", Join: []string{"a:25672", "b:25672", "c:25672"}, Size: 3},
		},
		"a list with a hint and a port": {
			site{mainFile: threeByName + hintOf + "5\ndistribution.listener.interface = 10.0.0.2", "$RABBITMQ_DIST_PORT": "7"},
			Cluster{Address: "10.0.0.2:7", Advertised: "10.0.0.2:7", Join: []string{"a:7", "b:7", "c:7"}, Size: 5},
		},
		"DNS": {
			site{mainFile: byDNS + hintOf + "3"},
			Cluster{Address: ":25672", Advertised: hostname() + ":25672", Join: []string{"all.example:25672"}, Size: 3},
		},
		"the Cluster Operator": {
			site{mainFile: byKubernetes + hintOf + "3", nodeName: "rabbit@mq-server-1.mq-nodes.shop", "$K8S_HOSTNAME_SUFFIX": ".mq-nodes.shop"},
			Cluster{Address: ":25672", Advertised: pods[1], Join: pods, Size: 3},
		},
		"pods with short names, from the ordinal 1": {
			site{mainFile: byKubernetes + hintOf + "2\ncluster_formation.k8s.ordinal_start = 1\ncluster_formation.k8s.hostname_suffix = .mq-nodes.shop", nodeName: "rabbit@mq-server-2"},
			Cluster{Address: ":25672", Advertised: pods[2], Join: pods[1:], Size: 2},
		},
		"the first pod of a set of unknown size": {
			site{mainFile: byKubernetes, nodeName: "rabbit@mq-server-0.mq-nodes.shop"},
			Cluster{Address: ":25672", Advertised: pods[0], Join: pods[:1], Size: 1},
		},
		"a later one, which cannot do without the first": {
			site{mainFile: byKubernetes, nodeName: "rabbit@mq-server-2.mq-nodes.shop"},
			Cluster{Address: ":25672", Advertised: pods[2], Join: pods[:1], Size: 2},
		},
		"a seed node": {
			site{mainFile: byKubernetes + hintOf + "3\ncluster_formation.k8s.seed_node = rabbit@seed", nodeName: "rabbit@other"},
			Cluster{Address: ":25672", Advertised: "other:25672", Join: []string{"seed:25672"}, Size: 3},
		},
		"usagi's own settings come first": {
			site{mainFile: threeByName + hintOf + "3\ncluster.listen = h:1\ncluster.size = 2\ncluster.join.1 = x"},
			Cluster{Address: "h:1", Advertised: "h:1", Join: []string{"x:25672"}, Size: 2},
		},
		"and stand in for a backend that it lacks": {
			site{mainFile: "cluster_formation.peer_discovery_backend = consul\n" + hintOf + "3", "$USAGI_JOIN": "all"},
			Cluster{Address: ":25672", Advertised: hostname() + ":25672", Join: []string{"all:25672"}, Size: 3},
		},
	} {
		t.Run(name, func(t *testing.T) {
			c.site[cookie], c.want.Secret = aSecret, []byte(aSecret)
			same(t, c.load(t, Flags{}).Cluster, c.want)
		})
	}
}

func TestTheErlangCookieIsTheSecretIfNoOtherIsGiven(t *testing.T) {
	s := site{mainFile: threeByName, "$HOME": "home"}
	s.refused(t, "classic_config.nodes.1", "needs the Erlang cookie", "--cluster-secret-file")
	for _, next := range []site{
		{"home/.erlang.cookie": aSecret + "1"},
		{"$RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS": "-setcookie " + aSecret + "2"},
		{cookie: aSecret + "3"},
		{"$USAGI_CLUSTER_SECRET_FILE": "secret", "secret": aSecret + "4"},
	} {
		before := len(s)
		maps.Copy(s, next)
		same(t, string(s.load(t, Flags{}).Cluster.Secret), aSecret+string(rune('0'+before-1)))
	}
	site{mainFile: threeByName, cookie: "s3cret"}.refused(t, "RABBITMQ_ERLANG_COOKIE", "fewer than 16")
	site{mainFile: "cluster.listen = 1", cookie: aSecret}.refused(t, "needs --cluster-secret-file")
}

func TestSettingsThatAskForAClusterNeverGiveALoneNode(t *testing.T) {
	for text, fix := range map[string]string{
		byDNS:        "set " + sizeHintKey,
		byKubernetes: "not the name of a StatefulSet's pod",
		hintOf + "3": "nothing says where the other nodes are",
		"cluster_formation.peer_discovery_backend = dns\n" + hintOf + "3":      "needs cluster_formation.dns.hostname",
		"cluster_formation.dns.hostname = all":                                 "needs cluster_formation.peer_discovery_backend",
		"cluster_formation.peer_discovery_backend = rabbit_peer_discovery_aws": "give --join",
		byKubernetes + hintOf + "3":                                            "not the name of a StatefulSet's pod",
		threeByName + "cluster_formation.classic_config.nodes.4 = hare@a":      "on the same host",
		"cluster_formation.classic_config.nodes.1 = a":                         "is not the name of a node",
		"cluster_formation.classic_config.node.1 = rabbit@a":                   "did you mean cluster_formation.classic_config.nodes.1",
		"cluster_formation.classic_config.nodes = rabbit@a,rabbit@b":           "none",
		"cluster_formation.peer_discovery_backed = k8s":                        "did you mean cluster_formation.peer_discovery_backend",
		"cluster_formation.target_cluster_size = 3":                            "there is no such key",
		threeByName + hintOf + "many":                                          sizeHintKey,
	} {
		site{mainFile: text, cookie: aSecret, nodeName: "rabbit@10.0.0.1"}.refused(t, "rabbitmq.conf:", fix)
	}
	site{"rabbitmq/advanced.config": "[{rabbit, [{cluster_nodes, {['rabbit@a', 'rabbit@b'], disc}}]}]."}.refused(t, "advanced.config:1: rabbit.cluster_nodes", "needs the Erlang cookie")
}

func TestSettingsThatAskForNoClusterGiveALoneNode(t *testing.T) {
	for _, s := range []site{
		{mainFile: "cluster_formation.peer_discovery_backend = classic_config\ncluster_partition_handling = pause_minority\n" + hintOf + "1"},
		{mainFile: byKubernetes + hintOf + "1", nodeName: "rabbit@mq-server-0.mq-nodes.shop"},
		{mainFile: threeByName, "$USAGI_CLUSTER": None},
		{mainFile: "cluster_formation.classic_config.nodes = none\ncluster_formation.node_cleanup.interval = 30\ncluster_formation.node_type = disc"},
		{"rabbitmq/advanced.config": "[{rabbit, [{cluster_nodes, {[], disc}}]}]."},
	} {
		same(t, s.load(t, Flags{}).Cluster, Cluster{})
	}
}
