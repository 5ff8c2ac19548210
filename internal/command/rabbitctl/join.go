package rabbitctl

// This file has the verbs with which a script forms a cluster. Each restarts the node within its process.

var nodeTypeOptions = []*option{{name: "ram", about: "has no effect: every node keeps its data on disk"}, {name: "disc", about: "likewise"}}

func reset(c *call) error {
	if err := c.post(nil, "usagi", "reset"); err != nil {
		return err
	}
	// With peer discovery it may now wait for nodes that the script has yet to reset.
	err := c.awaitReady(func(absent error) error {
		if isNotReady(absent) {
			return absent
		}
		return nil
	})
	if isNotReady(err) {
		return nil
	}
	return err
}

func joinCluster(c *call) error {
	if err := c.post(object{"node": c.args[0]}, "usagi", "cluster", "join"); err != nil {
		return err
	}
	if err := awaitStartup(c); err != nil {
		return err
	}
	cluster, err := c.cluster()
	if err == nil && len(cluster.Nodes) < 2 {
		return fail(exitUnavailable, "Node %s has not joined, and runs alone: its log says why", c.nodeName())
	}
	return err
}
