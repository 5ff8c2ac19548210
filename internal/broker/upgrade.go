package broker

// allUpgraded says that no member of the cluster is known to run the previous release.
func (b *Broker) allUpgraded() bool { return b.cluster == nil || b.cluster.CheckUpgraded("") == nil }
