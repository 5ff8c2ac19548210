package rabbitctl

import "github.com/usagi-mq/usagi/internal/format/apitypes"

func setPermissions(c *call) error {
	return c.grant("permissions", object{"configure": c.args[1], "write": c.args[2], "read": c.args[3]})
}

func setTopicPermissions(c *call) error {
	return c.grant("topic-permissions", object{"exchange": c.args[1], "write": c.args[2], "read": c.args[3]})
}

// grant looks for the user and the vhost first, since the API does not say which is missing.
func (c *call) grant(kind string, body object) error {
	if err := c.checkGrantee(); err != nil {
		return err
	}
	if err := c.get(nil, "vhost-limits", c.vhost()); err != nil { // the cheapest route that needs the vhost
		return ifNotFound(err, fail(exitUnavailable, "Virtual host %s does not exist", c.vhost()))
	}
	return c.put(body, kind, c.vhost(), c.args[0])
}

func (c *call) checkGrantee() error {
	exists, err := c.hasUser(c.args[0])
	if err == nil && !exists {
		return fail(exitNoUser, "User %s does not exist", c.args[0])
	}
	return err
}

// setPermissionsGlobally imports the permissions, so that it sets all of them or none.
func setPermissionsGlobally(c *call) error {
	if err := c.checkGrantee(); err != nil {
		return err
	}
	vhosts, err := vhostList.fetch(c)
	if err != nil {
		return err
	}
	grants := []apitypes.Permission{}
	for _, vhost := range vhosts {
		grants = append(grants, apitypes.Permission{User: c.args[0], Vhost: vhost.Name, Configure: c.args[1], Write: c.args[2], Read: c.args[3]})
	}
	return c.post(object{"permissions": grants}, "definitions")
}

func clearPermissions(c *call) error {
	return ifNotFound(c.delete("permissions", c.vhost(), c.args[0]), nil)
}

func clearTopicPermissions(c *call) error {
	if len(c.args) == 1 {
		c.inform(`Clearing topic permissions for user "%s" in vhost "%s" ...`, c.args[0], c.vhost())
	} else {
		c.inform(`Clearing topic permissions on "%s" for user "%s" in vhost "%s" ...`, c.args[1], c.args[0], c.vhost())
	}
	return ifNotFound(c.delete(append([]string{"topic-permissions", c.vhost()}, c.args...)...), nil)
}
