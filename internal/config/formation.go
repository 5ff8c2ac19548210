package config

import (
	"cmp"
	"errors"
	"net"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// This file turns RabbitMQ's peer discovery into a size and a list of nodes to join.

const (
	backendPrefix = "rabbit_peer_discovery_"
	sizeHintKey   = "cluster_formation.target_cluster_size_hint"
	giveSize      = "set " + sizeHintKey + " or --cluster-size to the number of nodes"
	giveJoin      = "give --join, with the nodes' addresses or one DNS name for all, and --cluster-size"
	cookieFile    = ".erlang.cookie"
)

// formationDraft keeps the entries unparsed, since only those of one backend count.
type formationDraft struct {
	backend, sizeHint, dnsName             entry
	seedNode, firstOrdinal, hostnameSuffix entry
	listenOn, port                         entry
	nodes                                  []entry
	erlangCookie                           entry // among Erlang's arguments
}

var discoveryKeys = []key{
	{name: "cluster_formation.peer_discovery_backend", usual: "`classic_config`", about: "or `dns`, `k8s`, or the name of such a module",
		set: storeEntry(func(c *clusterDraft) *entry { return &c.backend })},
	{name: sizeHintKey, usual: "for `classic_config`, the nodes that it lists", about: "the same as `cluster.size`. `dns` needs it",
		set: storeEntry(func(c *clusterDraft) *entry { return &c.sizeHint })},
	{name: "cluster_formation.classic_config.nodes.*", about: "a node, as `rabbit@host`",
		term: "rabbit.cluster_nodes", fromTerm: nodesTerm,
		set: func(d *draft, e entry) error {
			d.cluster.nodes = append(d.cluster.nodes, e)
			return nil
		}},
	{name: "cluster_formation.classic_config.nodes", term: noTerm, set: onNone(func(d *draft) { d.cluster.nodes = nil })},
	{name: "cluster_formation.dns.hostname", about: "a name that has the addresses of all nodes",
		term: "rabbit.cluster_formation.peer_discovery_dns.hostname",
		set:  storeEntry(func(c *clusterDraft) *entry { return &c.dnsName })},
	{name: "cluster_formation.k8s.ordinal_start", usual: "0", about: "the number of the StatefulSet's first pod",
		term: "rabbit.cluster_formation.peer_discovery_k8s.ordinal_start",
		set:  storeEntry(func(c *clusterDraft) *entry { return &c.firstOrdinal })},
	{name: "cluster_formation.k8s.hostname_suffix", usual: "`K8S_HOSTNAME_SUFFIX`", about: "completes a pod's name, if the node's name has no domain",
		term: "rabbit.cluster_formation.peer_discovery_k8s.k8s_hostname_suffix",
		set:  storeEntry(func(c *clusterDraft) *entry { return &c.hostnameSuffix })},
	{name: "cluster_formation.k8s.seed_node", about: "a node, as `rabbit@host`, through which the others find each other, in place of the pods' names",
		term: "rabbit.cluster_formation.peer_discovery_k8s.seed_node",
		set:  storeEntry(func(c *clusterDraft) *entry { return &c.seedNode })},
	{name: "distribution.listener.interface", usual: "all", about: "the IP address to listen on, without `cluster.listen`",
		term: "kernel.inet_dist_use_interface", fromTerm: single(ipTerm),
		set: storeEntry(func(c *clusterDraft) *entry { return &c.listenOn })},
	{name: "distribution.listener.port_range.min", usual: "`RABBITMQ_DIST_PORT`, or " + clusterPort, about: "and the port",
		term: "kernel.inet_dist_listen_min",
		set:  storeEntry(func(c *clusterDraft) *entry { return &c.port })},
}

// A discovery is what a backend says of a cluster's nodes.
type discovery struct {
	hosts []string
	// size is zero if it cannot tell.
	size int
	// ownHost is the name by which the others reach this node, if it is not that of the machine.
	ownHost string
}

// backendName is the backend's, without its module's prefix and its aliases.
func (f *formationDraft) backendName() string {
	switch name := strings.TrimPrefix(f.backend.value, backendPrefix); name {
	case "", "classic", "config":
		return "classic_config"
	case "kubernetes":
		return "k8s"
	default:
		return name
	}
}

// request returns the entry by which RabbitMQ's settings ask for a cluster, if they do.
func (f *formationDraft) request() entry {
	switch {
	case f.backendName() != "classic_config":
		return f.backend
	case len(f.nodes) > 0:
		return f.nodes[0]
	case f.backend.key == "" && cmp.Or(f.dnsName, f.seedNode).key != "":
		return cmp.Or(f.dnsName, f.seedNode)
	case f.sizeHint.value != "1":
		return f.sizeHint
	}
	return entry{}
}

// ownHost is the host in the node's name, if it has been given one.
func (d *draft) ownHost() string {
	_, host, _ := strings.Cut(d.Name, "@")
	return host
}

// discover reads the settings of the backend that is in use. size is zero if none has been given.
func (d *draft) discover(size int) (found discovery, err error) {
	f := &d.cluster.formationDraft
	found.ownHost = d.ownHost()
	switch backend := f.backendName(); {
	case backend == "classic_config" && len(f.nodes) > 0:
		found.hosts, err = hostsOf(f.nodes)
		found.size = len(found.hosts)
		return found, err
	case backend == "classic_config" && f.request() == f.sizeHint:
		return found, f.sizeHint.errorf("nothing says where the other nodes are: list them as cluster_formation.classic_config.nodes.1 and so on, or give --join")
	case backend == "classic_config":
		return found, f.request().errorf("this needs cluster_formation.peer_discovery_backend, without which the node would run alone")
	case backend != "dns" && backend != "k8s":
		return found, f.backend.errorf("usagi has only the backends classic_config, dns and k8s: %s", giveJoin)
	case backend == "k8s" && size == 0:
		return d.discoverFirstPod()
	case backend == "k8s":
		return d.discoverPods(size)
	case size == 0:
		return found, f.backend.errorf("without knowing how many nodes to wait for, each could found a cluster of its own: %s", giveSize)
	case f.dnsName.key == "":
		return found, f.backend.errorf("this needs cluster_formation.dns.hostname")
	}
	found.hosts = []string{f.dnsName.value}
	return found, nil
}

// hostsOf reads the names of nodes. RabbitMQ asks a daemon on each host for a node's port, so there they may share a host.
func hostsOf(nodes []entry) (hosts []string, _ error) {
	names := map[string]string{} // by host
	for _, e := range nodes {
		name := strings.Trim(e.value, "'")
		_, host, found := strings.Cut(name, "@")
		switch {
		case !found || host == "":
			return nil, e.errorf("%w", isNot(e.value, "the name of a node, such as rabbit@node1"))
		case names[host] == "":
			hosts = append(hosts, host)
		case names[host] != name:
			return nil, e.errorf("%s is on the same host, and nothing says which port each has: give --cluster with this node's, and --join with all", names[host])
		}
		names[host] = name
	}
	return hosts, nil
}

// podName is a StatefulSet's name with its dash, a pod's ordinal, and any domain.
var podName = regexp.MustCompile(`^([^.]+-)([0-9]{1,9})(\..*)?$`)

// discoverPods works out the other pods' names from this one's, as RabbitMQ has done since 4.1. It asks nothing of Kubernetes.
func (d *draft) discoverPods(size int) (found discovery, err error) {
	f := &d.cluster.formationDraft
	found.ownHost = cmp.Or(d.ownHost(), hostname())
	if suffix := cmp.Or(d.env.lookup("K8S_HOSTNAME_SUFFIX"), f.hostnameSuffix.value); !strings.Contains(found.ownHost, ".") {
		found.ownHost += suffix
	}
	if f.seedNode.key != "" {
		found.hosts, err = hostsOf([]entry{f.seedNode})
		return found, err
	}
	first, err := integer(0, 1e9)(cmp.Or(f.firstOrdinal.value, "0"))
	if err != nil {
		return found, f.firstOrdinal.errorf("%w", err)
	}
	parts := podName.FindStringSubmatch(found.ownHost)
	if parts == nil {
		return found, f.backend.errorf("%.200q is not the name of a StatefulSet's pod, such as rabbitmq-0.rabbitmq-nodes: "+
			"set RABBITMQ_NODENAME to rabbit@ and such a name, or %s", found.ownHost, giveJoin)
	}
	for ordinal := first; ordinal < first+size; ordinal++ {
		found.hosts = append(found.hosts, parts[1]+strconv.Itoa(ordinal)+parts[3])
	}
	return found, nil
}

// discoverFirstPod lets only the first pod found a cluster by itself, as RabbitMQ does. The others need an answer from that one,
// so any cluster that they found has it too.
func (d *draft) discoverFirstPod() (discovery, error) {
	found, err := d.discoverPods(1)
	if err != nil {
		return found, err
	}
	found.size = 2
	if found.hosts[0] == found.ownHost {
		found.size = 1
	}
	return found, nil
}

// distributionAddress is where RabbitMQ would listen for the other nodes.
func (d *draft) distributionAddress() string {
	f := &d.cluster.formationDraft
	return net.JoinHostPort(f.listenOn.value, cmp.Or(f.port.value, d.env.get("DIST_PORT"), clusterPort))
}

var errNoCookie = errors.New("this needs the Erlang cookie, in RABBITMQ_ERLANG_COOKIE or ~/" + cookieFile +
	", or else --cluster-secret-file, a file of which every node has a copy; " + secretAdvice)

// readCookie returns the Erlang cookie as a secret. An error names its own entry, or else the one that asks for a cluster.
func (d *draft) readCookie(m Machine, request entry) ([]byte, error) {
	if e := cmp.Or(d.env.find("ERLANG_COOKIE"), d.cluster.erlangCookie); e.value != "" {
		secret, err := clusterSecret(e.value)
		if err != nil {
			return nil, e.errorf("the cookie is the cluster's secret, and %w", err)
		}
		return secret, nil
	}
	for _, home := range slices.DeleteFunc([]string{m.Getenv("HOME"), m.RabbitMQHome}, func(dir string) bool { return dir == "" }) {
		if path := filepath.Join(home, cookieFile); exists(path) {
			secret, err := d.readSecret(entry{where: path, key: "the Erlang cookie", value: path})
			if err != nil {
				return nil, request.errorf("%w; or give --cluster-secret-file in place of the Erlang cookie", err)
			}
			return secret, nil
		}
	}
	return nil, request.errorf("%w", errNoCookie)
}
