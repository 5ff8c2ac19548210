package config

import (
	"errors"
	"fmt"
	"net"
	"strings"
)

// Standby is what a node that runs alone needs to enter a cluster later, at the command join_cluster.
type Standby struct {
	// Cluster has no Join and no Size. It has no Address either if the node cannot enter one, and Hindrance then says why.
	Cluster
	Hindrance string
}

// finishStandby takes the Erlang cookie for the secret only in RabbitMQ's place, where the port would be open to its holders anyway.
func (d *draft) finishStandby(m Machine, flags Flags) {
	var err error
	switch {
	case d.Cluster.Address != "" || !flags.AsRabbitMQ:
		return
	case d.cluster.address.value == None:
		err = errors.New("its cluster's address is none")
	default:
		d.Standby.Cluster, err = d.readStandby(m)
	}
	if err != nil {
		d.Standby = Standby{Hindrance: err.Error()}
	}
}

func (d *draft) readStandby(m Machine) (c Cluster, err error) {
	c.Secret, err = d.readCookie(m, entry{where: "rabbitmqctl", key: "join_cluster"})
	if err != nil {
		return c, err
	}
	c.Address, err = clusterAddress(d.distributionAddress())
	if err != nil {
		return c, fmt.Errorf("its address for the other nodes: %w", err)
	}
	c.Advertised, err = clusterAdvertised("", c.Address, d.ownHost())
	return c, err
}

// AddressOf returns where a node such as rabbit@one is reached. Unless its name ends in a port, it has that of this node.
func (c Cluster) AddressOf(node string) (string, error) {
	_, port, _ := net.SplitHostPort(c.Address) // it has been checked
	_, host, found := strings.Cut(strings.Trim(node, "'"), "@")
	if !found {
		return "", isNot(node, "the name of a node, such as rabbit@node1")
	}
	return nodeAddress(host, port)
}
