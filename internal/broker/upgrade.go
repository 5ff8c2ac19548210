package broker

// CheckUpgraded refuses a feature while a member of the cluster is known to run the previous release.
func (b *Broker) CheckUpgraded(feature string) error {
	if b.cluster == nil {
		return nil
	}
	return b.cluster.CheckUpgraded(feature)
}

func (b *Broker) allUpgraded() bool { return b.CheckUpgraded("") == nil }
