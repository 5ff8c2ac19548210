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
	// Join has the hosts and ports of some members.
	Join []string
}

// ClusterFlags are the [Flags] of a cluster. Secret stands in for the text of SecretFile.
type ClusterFlags struct {
	Address, Advertised, SecretFile, Secret string
	Join                                    []string // each may have several, with commas between
}

// clusterDraft keeps the entries unparsed, since each may still be overridden and they are checked together.
type clusterDraft struct {
	address, advertised, secretFile entry
	join                            []entry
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
	{name: "cluster.join.*", about: "the `host` or `host:port` of a member, or several with commas between", set: func(d *draft, e entry) error {
		d.cluster.join = append(d.cluster.join, e)
		return nil
	}},
}

// overridden returns the entries of a flag if it has any, or else of a variable, or else of the files.
func (d *draft) overridden(flag string, values []string, variable string, inFiles ...entry) (entries []entry) {
	for _, value := range values {
		if value != "" {
			entries = append(entries, entry{where: "the flags", key: flag, value: value})
		}
	}
	d.env.used[variable] = true
	switch e := cmp.Or(d.env.fromProcess(variable), d.env.fromFile(variable)); {
	case len(entries) > 0:
		return entries
	case e.value != "":
		return []entry{e}
	}
	return inFiles
}

func (d *draft) finishCluster(flags ClusterFlags) {
	address := d.overridden("--cluster", []string{flags.Address}, "USAGI_CLUSTER", d.cluster.address)[0]
	public := d.overridden("--cluster-advertised", []string{flags.Advertised}, "USAGI_CLUSTER_ADVERTISED", d.cluster.advertised)[0]
	secret := d.overridden("--cluster-secret-file", []string{flags.SecretFile}, "USAGI_CLUSTER_SECRET_FILE", d.cluster.secretFile)[0]
	join := d.overridden("--join", flags.Join, "USAGI_JOIN", d.cluster.join...)
	readSecret := d.readSecret
	if flags.Secret != "" {
		secret = entry{where: "usagi.Config", key: "ClusterSecret", value: flags.Secret}
		readSecret = func(e entry) ([]byte, error) { return clusterSecret(e.value) }
	}
	if address.value == "" || address.value == None {
		for _, e := range append([]entry{public, secret}, join...) {
			if e.key != "" && address.value == None {
				d.notice(e, "has no effect, since the cluster's address is none")
			} else if e.key != "" {
				d.fail(e.errorf("this needs --cluster, the address on which this node listens for the others, such as :%s", clusterPort))
			}
		}
		return
	}

	check := func(e entry, err error) {
		if err != nil {
			d.fail(e.errorf("%w", err))
		}
	}
	var err error
	d.Cluster.Address, err = clusterAddress(address.value)
	if err == nil {
		d.Cluster.Advertised, err = clusterAdvertised(public.value, d.Cluster.Address)
		check(cmp.Or(public, address), err)
	} else {
		check(address, err)
	}
	if secret.value == "" {
		check(address, errors.New("this needs --cluster-secret-file, a file of which every node has a copy; "+secretAdvice))
	} else {
		d.Cluster.Secret, err = readSecret(secret)
		check(secret, err)
	}
	for _, e := range join {
		for member := range strings.SplitSeq(e.value, ",") {
			member, err := nodeAddress(strings.TrimSpace(member), clusterPort)
			check(e, err)
			if err == nil && !slices.Contains(d.Cluster.Join, member) {
				d.Cluster.Join = append(d.Cluster.Join, member)
			}
		}
	}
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

func clusterAdvertised(given, listening string) (string, error) {
	host, number, err := net.SplitHostPort(listening)
	addr, _ := netip.ParseAddr(host) // a name is no wildcard
	switch {
	case given != "":
		return nodeAddress(given, number)
	case number == "0":
		return "", nil
	case host == "" || addr.IsUnspecified():
		host, err = os.Hostname()
		if err != nil {
			return "", fmt.Errorf("give --cluster-advertised, since the host's name is not known: %w", err)
		}
	}
	return net.JoinHostPort(host, number), err
}

func (d *draft) readSecret(file entry) ([]byte, error) {
	text, err := textfile.Read(file.value)
	if err != nil {
		return nil, fmt.Errorf("cannot read the secret: %w", err)
	}
	secret, err := clusterSecret(text)
	if err != nil {
		return nil, fmt.Errorf("in %.200q, %w", file.value, err)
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
