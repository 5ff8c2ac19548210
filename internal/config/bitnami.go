package config

import (
	"errors"
	"slices"
	"strings"
)

// Bitnami's image of RabbitMQ has scripts that turn paths and variables of its own into settings. usagi's image has none of them.

// bitnamiVariables are the commonest of those, each with the one that does its work. Applications often share these names, so
// they are not read.
var bitnamiVariables = [][2]string{
	{"USERNAME", "DEFAULT_USER"}, {"NODE_NAME", "NODENAME"}, {"ERL_COOKIE", "ERLANG_COOKIE"}, {"PLUGINS", "ENABLED_PLUGINS"},
}

// checkBitnami refuses a container that has Bitnami's mounts. Its node would run alone, with the default user, and outside its volume.
func (d *draft) checkBitnami(m Machine) {
	if m.ImageMounts == nil {
		return
	}
	mounts, _ := m.ImageMounts() // choosing the data directory reports a failure
	i := slices.IndexFunc(mounts, func(mount Mount) bool {
		return strings.HasPrefix(strings.TrimPrefix(mount.Path, "/opt")+"/", "/bitnami/")
	})
	if i >= 0 {
		d.fail(errors.New(mounts[i].Path + " is mounted as for Bitnami's image, whose paths and variables usagi does not read: mount the data at " +
			m.ServiceDataDir + " and the settings in /etc/rabbitmq, and set RABBITMQ_DEFAULT_USER and RABBITMQ_DEFAULT_PASS"))
	}
	for _, pair := range bitnamiVariables {
		if e := d.env.fromProcess(prefix + pair[0]); mounts != nil && e.value != "" && d.env.get(pair[1]) == "" {
			d.notice(e, "has an effect only in Bitnami's image: use "+prefix+pair[1])
		}
	}
}
