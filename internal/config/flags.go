package config

import (
	"strings"
)

// Addresses has one for each protocol to listen on, or None.
type Addresses map[*Protocol]string

// Flags override everything else, unless they are empty. Each has a variable, which comes next.
type Flags struct {
	Config, DataDir, Name, KafkaAdvertised string
	KafkaAnonymousUser                     string
	Listen                                 Addresses
	Cluster                                ClusterFlags
	// Erlang are the arguments of rabbitmq-server that RabbitMQ would pass on.
	Erlang []string
	// AsRabbitMQ says that the node has been started under that name.
	AsRabbitMQ bool
}

// FlagVariable is the variable that stands for a flag: USAGI_DATA_DIR for data-dir.
func FlagVariable(flag string) string {
	return "USAGI_" + strings.ToUpper(strings.ReplaceAll(flag, "-", "_"))
}

// flag returns the entry of a flag if it has a value, or else that of its variable, if any.
func (d *draft) flag(name, value string) entry {
	variable := d.env.findWhole(FlagVariable(name))
	if value == "" {
		return variable
	}
	return entry{where: "the flags", key: "--" + name, value: value}
}

// repeatedFlag is flag for one that may be given several times. It falls back on the entries of the files.
func (d *draft) repeatedFlag(name string, values []string, inFiles []entry) (entries []entry) {
	for _, value := range values {
		if value != "" {
			entries = append(entries, d.flag(name, value))
		}
	}
	switch variable := d.flag(name, ""); {
	case len(entries) > 0:
		return entries
	case variable.value != "":
		return []entry{variable}
	}
	return inFiles
}
