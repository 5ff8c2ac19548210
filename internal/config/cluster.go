package config

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/usagi-mq/usagi/internal/base/textfile"
)

const (
	clusterPort    = "25672"
	shortestSecret = 16
	largestCluster = 1000
	secretAdvice   = "make one with: openssl rand -hex 32"
)

// Cluster is how a node and the other nodes reach each other.
type Cluster struct {
	// Address is the host and port to listen on, or empty for a node that is in no cluster.
	Address string
	// Advertised is the address that the other nodes connect to. It is empty if that is Address, once its port 0 is
	// bound.
	Advertised string
	Secret     []byte
	// Join has the hosts and ports of some nodes.
	Join []string
	// Size is how many nodes found the cluster together, or zero if none has been asked for.
	Size int
}

// ClusterFlags are the [Flags] of a cluster. Secret stands in for the text of SecretFile.
type ClusterFlags struct {
	Address, Advertised, SecretFile, Secret, Size string
	Join                                          []string // each may have several, with commas between
}

// clusterDraft keeps the entries unparsed, since each may still be overridden and they are checked together.
type clusterDraft struct {
	formationDraft
	address, advertised, secretFile, secret, size entry
	join                                          []entry
}

func storeEntry(at func(*clusterDraft) *entry) setter {
	return func(d *draft, e entry) error {
		*at(&d.cluster) = e
		_, err := text(e.value)
		return err
	}
}

var clusterKeys = []key{
	{name: "cluster.listen", about: "where the other nodes are listened for: a port, a host or `host:port`. The usual port is " + clusterPort,
		set: storeEntry(func(c *clusterDraft) *entry { return &c.address })},
	{name: "cluster.advertised", usual: "that address or, if it is a wildcard, the host's name", about: "the `host` or `host:port` at which they reach this one",
		set: storeEntry(func(c *clusterDraft) *entry { return &c.advertised })},
	{name: "cluster.secret_file", about: "a file with the secret that all nodes share",
		set: storeEntry(func(c *clusterDraft) *entry { return &c.secretFile })},
	{name: "cluster.size", about: "how many nodes found the cluster together",
		set: storeEntry(func(c *clusterDraft) *entry { return &c.size })},
	{name: "cluster.join.*", about: "the `host` or `host:port` of a node, or several with commas between. A name stands for all of its addresses", set: func(d *draft, e entry) error {
		d.cluster.join = append(d.cluster.join, e)
		return nil
	}},
}

func (d *draft) finishCluster(m Machine, flags ClusterFlags) {
	c := &d.cluster
	c.address = cmp.Or(d.flag("cluster", flags.Address), c.address)
	c.advertised = cmp.Or(d.flag("cluster-advertised", flags.Advertised), c.advertised)
	c.secretFile = cmp.Or(d.flag("cluster-secret-file", flags.SecretFile), c.secretFile)
	c.size = cmp.Or(d.flag("cluster-size", flags.Size), c.size)
	c.join = d.repeatedFlag("join", flags.Join, c.join)
	if flags.Secret != "" {
		c.secretFile = entry{}
		c.secret = entry{where: "usagi.Config", key: "ClusterSecret", value: flags.Secret}
	}
	request := c.request()
	if c.address.value != None && cmp.Or(c.address, request).key != "" {
		if err := d.readCluster(m, request); err != nil {
			d.fail(err)
		}
		return
	}
	for _, e := range append([]entry{c.advertised, c.secretFile, c.secret, c.size, request}, c.join...) {
		if e.key != "" && c.address.value == None {
			d.notice(e, "has no effect, since the cluster's address is none")
		} else if e.key != "" {
			d.fail(e.errorf("this needs --cluster, the address on which this node listens for the others, such as :%s", clusterPort))
		}
	}
}

// readCluster fills in the Cluster of a node that is to be in one. request is the entry by which RabbitMQ's settings ask for
// that, if they do. usagi's own settings come before those.
func (d *draft) readCluster(m Machine, request entry) (err error) {
	c, cluster := &d.cluster, Cluster{}
	if size := cmp.Or(c.size, c.sizeHint); size.key != "" {
		cluster.Size, err = integer(1, largestCluster)(size.value)
		if err != nil {
			return size.errorf("%w", err)
		}
	}
	var found discovery
	if request.key != "" {
		found, err = d.discover(cluster.Size)
		switch {
		case err == nil:
			cluster.Size = cmp.Or(cluster.Size, found.size)
		case len(c.join) > 0 || c.address.key != "" && request == c.sizeHint: // the nodes find each other without it
			found = discovery{}
		default:
			return err
		}
	}

	address := cmp.Or(c.address, entry{where: request.where, key: request.key, value: d.distributionAddress()})
	cluster.Address, err = clusterAddress(address.value)
	if err != nil {
		return address.errorf("%w", err)
	}
	cluster.Advertised, err = clusterAdvertised(c.advertised.value, cluster.Address, found.ownHost)
	if err != nil {
		return cmp.Or(c.advertised, address).errorf("%w", err)
	}
	cluster.Join, err = d.readJoin(request, found.hosts, cluster.Address)
	if err != nil {
		return err
	}
	cluster.Secret, err = d.chooseSecret(m, request)
	if errors.Is(err, errNoCookie) && cluster.Size == 1 && c.address.key == "" && slices.Equal(cluster.Join, []string{cluster.Advertised}) {
		d.notice(request, "has no effect, since it names no other node, and there is no Erlang cookie")
		return nil
	}
	d.Cluster = cluster
	return err
}

// readJoin returns the addresses of --join, or else of the hosts that have been discovered. Those have this node's port.
func (d *draft) readJoin(request entry, discovered []string, listening string) (addresses []string, _ error) {
	entries, defaultPort := d.cluster.join, clusterPort
	if len(entries) == 0 && len(discovered) > 0 {
		request.value = strings.Join(discovered, ",")
		entries = []entry{request}
		_, defaultPort, _ = net.SplitHostPort(listening) // it has been checked
	}
	for _, e := range entries {
		for node := range strings.SplitSeq(e.value, ",") {
			address, err := nodeAddress(strings.TrimSpace(node), defaultPort)
			if err != nil {
				return nil, e.errorf("%w", err)
			}
			if !slices.Contains(addresses, address) {
				addresses = append(addresses, address)
			}
		}
	}
	return addresses, nil
}

// chooseSecret falls back on the Erlang cookie only for a cluster that RabbitMQ's settings ask for.
func (d *draft) chooseSecret(m Machine, request entry) (secret []byte, err error) {
	c := &d.cluster
	switch {
	case c.secret.key != "":
		secret, err = clusterSecret(c.secret.value)
	case c.secretFile.key != "":
		secret, err = d.readSecret(c.secretFile)
	case request.key != "":
		return d.readCookie(m, request)
	default:
		err = errors.New("this needs --cluster-secret-file, a file of which every node has a copy; " + secretAdvice)
	}
	if err != nil {
		return nil, cmp.Or(c.secret, c.secretFile, c.address).errorf("%w", err)
	}
	return secret, nil
}

// clusterAddress reads an address to listen on, of which either part may be missing.
func clusterAddress(s string) (string, error) {
	host, number, err := net.SplitHostPort(s)
	if err != nil {
		host, number = strings.Trim(s, "[]"), clusterPort
		if strings.Trim(s, "0123456789") == "" {
			host, number = "", s
		}
	}
	_, notIP := netip.ParseAddr(host)
	number, err = port(number)
	if err != nil || host != "" && notIP != nil && !hostName.MatchString(host) {
		return "", isNot(s, "a port, a host or both, such as 10.0.0.1:"+clusterPort)
	}
	return net.JoinHostPort(host, number), nil
}

// nodeAddress reads an address to connect to.
func nodeAddress(s, defaultPort string) (string, error) {
	address, err := advertised(s)
	if err != nil {
		return "", isNot(s, "a host that the nodes can reach, perhaps with a port, such as node1.example.com:"+clusterPort)
	}
	host, number, err := net.SplitHostPort(address)
	number = cmp.Or(number, defaultPort)
	if number == "0" {
		return "", errors.New("this needs a port, since the one to listen on is 0")
	}
	return net.JoinHostPort(host, number), err
}

// clusterAdvertised completes the address that is given, or else works one out. ownHost, if it is set, stands in for the host's name.
func clusterAdvertised(given, listening, ownHost string) (string, error) {
	host, number, err := net.SplitHostPort(listening)
	addr, _ := netip.ParseAddr(host) // a name is no wildcard
	switch {
	case given != "":
		return nodeAddress(given, number)
	case number == "0":
		return "", nil
	case host != "" && !addr.IsUnspecified():
	case ownHost != "":
		return nodeAddress(ownHost, number)
	default:
		host, err = os.Hostname()
		if err != nil {
			return "", fmt.Errorf("give --cluster-advertised, since the host's name is not known: %w", err)
		}
	}
	return net.JoinHostPort(host, number), err
}

// ReadClusterSecret reads the file that all nodes share.
func ReadClusterSecret(path string) ([]byte, error) {
	text, err := textfile.Read(path)
	if err != nil {
		return nil, fmt.Errorf("cannot read the secret: %w", err)
	}
	secret, err := clusterSecret(text)
	if err != nil {
		return nil, fmt.Errorf("in %.200q, %w", path, err)
	}
	return secret, nil
}

func (d *draft) readSecret(file entry) ([]byte, error) {
	secret, err := ReadClusterSecret(file.value)
	if err != nil {
		return nil, err
	}
	if info, err := os.Stat(file.value); err == nil && info.Mode().IsRegular() && info.Mode().Perm()&0o004 != 0 {
		d.notice(file, "names a file that every user of this machine can read, and so pass for a node: chmod 600 it")
	}
	return secret, nil
}

// clusterSecret drops what an editor may add or change, since the secret must be the same on all nodes.
func clusterSecret(text string) ([]byte, error) {
	text = strings.TrimSpace(textfile.UnixLineEnds(text))
	switch {
	case text == "":
		return nil, errors.New("the secret is empty; " + secretAdvice)
	case !utf8.ValidString(text):
		return nil, errors.New("the secret is not UTF-8 text; " + secretAdvice)
	case utf8.RuneCountInString(text) < shortestSecret:
		return nil, fmt.Errorf("the secret has fewer than %d characters; %s", shortestSecret, secretAdvice)
	}
	return []byte(text), nil
}
