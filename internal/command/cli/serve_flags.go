package cli

import (
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/pflag"

	"github.com/usagi-mq/usagi/internal/config"
)

// addServeFlags returns the function that gives their values, once they have been parsed.
func addServeFlags(f *pflag.FlagSet) (read func() (config.Flags, error)) {
	var flags config.Flags
	f.StringVar(&flags.DataDir, "data-dir", "", "keep definitions and messages in `DIR` (default "+config.ThisMachine().OwnDataDir+")")
	f.StringVar(&flags.Config, "config", "", "read settings from `FILE`, or a directory, and not from /etc")
	flags.Listen = config.Addresses{}
	for _, p := range config.Protocols {
		f.String(p.Flag, "", p.FlagHelp)
	}
	f.StringVar(&flags.KafkaAdvertised, "kafka-advertised", "", "send them on to `HOST[:PORT]`, or by listener, as NAME://HOST[:PORT],... (default the address by which each came)")
	f.StringVar(&flags.KafkaAnonymousUser, "kafka-anonymous-user", "", "take those that give no credentials for `USER` (default none)")
	f.StringVar(&flags.Cluster.Address, "cluster", "", "listen for the other nodes of a cluster on `ADDR`, such as :25672 (default none)")
	f.StringVar(&flags.Cluster.Advertised, "cluster-advertised", "", "have them come to `HOST[:PORT]` (default that address, or the host's name)")
	f.StringVar(&flags.Cluster.SecretFile, "cluster-secret-file", "", "read the secret that all nodes share from `FILE`")
	f.StringArrayVar(&flags.Cluster.Join, "join", nil, "look for the other nodes at `ADDR`; repeat it, or use commas, for several")
	f.StringVar(&flags.Cluster.Size, "cluster-size", "", "found a cluster once `N` nodes are there, if none of them is in one")
	f.StringVar(&flags.Name, "name", "", "call this node `NAME` (default rabbit@ and the host's name)")

	return func() (_ config.Flags, err error) {
		for _, p := range config.Protocols {
			flags.Listen[p] = f.Lookup(p.Flag).Value.String()
		}
		// An unset variable in a script must not start a node with other data, or open to all.
		f.Visit(func(given *pflag.Flag) {
			if given.Value.String() == "" {
				err = fmt.Errorf("--%s is empty", given.Name)
			}
		})
		if slices.Contains(flags.Cluster.Join, "") {
			err = errors.New("--join is empty")
		}
		return flags, err
	}
}
