package node

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"slices"

	"github.com/usagi-mq/usagi/internal/admin"
	"github.com/usagi-mq/usagi/internal/broker"
	"github.com/usagi-mq/usagi/internal/cluster/membership"
	"github.com/usagi-mq/usagi/internal/config"
	"github.com/usagi-mq/usagi/internal/state/catalog"
	"github.com/usagi-mq/usagi/internal/storage/vfs"
)

// open starts the broker, and puts in its catalog what the settings ask for. waiting is as in [membership.Settings].
func open(settings config.Config, options Options, waiting func(reason string)) (*broker.Broker, error) {
	if options.FS == vfs.OS {
		if err := config.CheckDataDir(settings.DataDir); err != nil {
			return nil, err
		}
	}
	core := coreOptions(settings, options, waiting)
	boot, err := readDefinitions(settings.Definitions)
	if err != nil {
		return nil, err
	}
	if boot != nil {
		if settings.SkipUnchanged {
			boot.Parameters = append(boot.Parameters, boot.fingerprint)
		}
		if !settings.KeepSeed {
			core.Seed = &boot.Definitions
		}
		if !settings.KeepSeed && !settings.SkipUnchanged {
			core.Definitions = &boot.Definitions
		}
	}
	b, err := broker.Open(core)
	if _, seeding := errors.AsType[broker.SeedError](err); seeding {
		return nil, boot.addOrigin(err)
	} else if err != nil {
		return nil, err
	}
	err = b.WhenCatalogReady(func() error {
		if boot != nil && core.Definitions == nil && (!settings.SkipUnchanged || !hasParameter(b, boot.fingerprint)) {
			if err := b.Catalog().Define(boot.Definitions); err != nil {
				return boot.addOrigin(err)
			}
		}
		if name := textParameter(broker.ClusterNameParameter, settings.ClusterName); settings.ClusterName != "" && !hasParameter(b, name) {
			if err := b.Catalog().Define(catalog.Definitions{Parameters: []catalog.Parameter{name}}); err != nil {
				return fmt.Errorf("cannot set cluster_name: %w", err)
			}
		}
		offerPasswords(b, settings)
		return b.Catalog().IdentifyCluster()
	})
	if err != nil {
		return nil, errors.Join(err, b.Close())
	}
	warnOfPublicPasswords(b, options.Logger)
	if settings.Audit.Off {
		options.Logger.Warn("what is done through this node is left out of the audit trail, since audit.enabled is false")
	}
	return b, nil
}

func coreOptions(settings config.Config, options Options, waiting func(reason string)) broker.Options {
	memory := cmp.Or(settings.TotalMemory, int64(broker.UsableMemory()))
	threshold := func(amount *config.Amount) int64 {
		if amount == nil {
			return 0
		}
		return max(amount.Of(memory), 1) // zero would ask for the default
	}
	var member *membership.Settings
	if c := settings.Cluster; c.Address != "" {
		member = &membership.Settings{Address: c.Address, Advertised: c.Advertised, Secret: c.Secret, Join: c.Join, Size: c.Size, Waiting: waiting}
	}
	return broker.Options{
		FS: options.FS, DataDir: settings.DataDir, Logger: options.Logger, Name: settings.Name, Cluster: member, PeerCalls: admin.PeerCalls,
		Starting: options.Starting,
		Seed:     new(initialDefinitions(settings.Seed)), LoopbackUsers: settings.LoopbackUsers, LoginBackends: options.LoginBackends, Hashing: settings.Hashing,
		Scram:   slices.ContainsFunc(settings.Listeners, func(l config.Listener) bool { return l.Protocol == config.Kafka }),
		NoAudit: settings.Audit.Off, EventVhost: settings.Audit.EventVhost,
		QueueType: settings.QueueType, ConsumerTimeout: settings.ConsumerTimeout,
		VhostDefaults: vhostDefaults(settings.VhostDefaults), Interceptors: settings.Interceptors,
		Limits:         catalog.ClusterLimits{Most: settings.ClusterLimits.Most, DisabledTypes: settings.ClusterLimits.DisabledTypes},
		MaxMessageSize: settings.MaxMessageSize, MaxConnections: settings.MaxConnections, MaxChannels: settings.MaxChannels,
		TotalMemory: memory, MemoryWatermark: threshold(settings.MemoryWatermark), DiskFreeLimit: threshold(settings.DiskFreeLimit),
	}
}

func initialDefinitions(seed config.Seed) catalog.Definitions {
	d := catalog.InitialDefinitions(cmp.Or(seed.Vhost, broker.DefaultVhost), cmp.Or(seed.User, broker.DefaultUser), cmp.Or(seed.Password, broker.DefaultPassword))
	if seed.Tags != nil {
		d.Users[0].Tags = seed.Tags
	}
	p := &d.Grants[0].Permissions
	p.Configure, p.Write, p.Read = *cmp.Or(seed.Configure, &p.Configure), *cmp.Or(seed.Write, &p.Write), *cmp.Or(seed.Read, &p.Read)
	return d
}

// offerPasswords lets the users whose passwords are in the settings use SCRAM, even if they are older than the Kafka listener.
func offerPasswords(b *broker.Broker, settings config.Config) {
	first := initialDefinitions(settings.Seed).Users[0]
	b.Catalog().OfferPassword(first.Name, first.Credential.Password)
	for name, u := range settings.VhostDefaults.Users {
		b.Catalog().OfferPassword(name, u.Password)
	}
}

func textParameter(name, text string) catalog.Parameter {
	value, _ := json.Marshal(text) // any string has a form in JSON
	return catalog.Parameter{Name: name, Value: value}
}

func hasParameter(b *broker.Broker, p catalog.Parameter) bool {
	value, _ := b.Catalog().Parameter(p.Name)
	return bytes.Equal(value, p.Value)
}

func warnOfPublicPasswords(b *broker.Broker, logger *slog.Logger) {
	for _, user := range b.Catalog().UsersWithPublicPassword() {
		if !slices.Contains(b.Options().LoopbackUsers, user) {
			logger.Warn("a user who may log in from the network still has the default password: change it", "user", user)
		}
	}
}
