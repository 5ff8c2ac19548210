package config

import (
	"cmp"
	"path/filepath"
	"strings"
)

// finishPIDFile finds the places where scripts that were written for RabbitMQ look for the process's id.
func (d *draft) finishPIDFile(m Machine) {
	d.PIDFile = d.env.get("PID_FILE")
	switch dir, base := d.env.get("MNESIA_DIR"), d.env.get("MNESIA_BASE"); {
	case dir != "":
		d.UsualPIDFile = filepath.Clean(dir) + ".pid"
	case base != "" || exists(m.RabbitMQHome):
		d.UsualPIDFile = filepath.Join(cmp.Or(base, filepath.Join(m.RabbitMQHome, "mnesia")), d.NodeName()+".pid")
	}
}

// NodeName is Name, or the one that a node takes without it.
func (c *Config) NodeName() string { return cmp.Or(c.Name, DefaultNodeName()) }

// DefaultNodeName is rabbit@ and the host's short name.
func DefaultNodeName() string {
	host, _, _ := strings.Cut(hostname(), ".")
	return "rabbit@" + host
}
