package rabbitctl

import (
	"github.com/usagi-mq/usagi/internal/broker/definitions"
	"github.com/usagi-mq/usagi/internal/format/apitypes"
	"github.com/usagi-mq/usagi/internal/state/catalog"
)

func setVhostLimits(c *call) error {
	return c.putValue(c.args[0], "parameters", definitions.LimitsComponent, c.vhost(), "limits")
}

func clearVhostLimits(c *call) error {
	return ifNotFound(c.delete("parameters", definitions.LimitsComponent, c.vhost(), "limits"), errNoParameter)
}

func listVhostLimits(c *call) error {
	if c.on(globalOption) {
		c.inform("Listing limits for all vhosts ...")
		return vhostLimitList.print(c)
	}
	c.inform(`Listing limits for vhost "%s" ...`, c.vhost())
	return ifNotFound(c.showLimits("vhost-limits", c.vhost(), ""), noVhost(c.vhost()))
}

func setUserLimits(c *call) error {
	limits, err := parseJSON(c.args[1])
	if err != nil {
		return err
	}
	return c.changeUser(object{"limits": limits}, noUserTerm(c.args[0]))
}

func clearUserLimits(c *call) error {
	limits := c.args[1:]
	if limits[0] == "all" {
		limits = []string{catalog.MaxConnections, catalog.MaxChannels}
		c.inform(`Clearing all limits for user "%s" ...`, c.args[0])
	} else {
		c.inform(`Clearing "%s" limit for user "%s" ...`, limits[0], c.args[0])
	}
	for _, limit := range limits {
		if err := c.delete("user-limits", c.args[0], limit); err != nil {
			return ifNotFound(err, noUserTerm(c.args[0]))
		}
	}
	return nil
}

func listUserLimits(c *call) error {
	if c.on(globalOption) {
		c.inform("Listing limits for all users ...")
		return userLimitList.print(c)
	}
	name := c.value(userOption)
	c.inform(`Listing limits for user "%s" ...`, name)
	return ifNotFound(c.showLimits("user-limits", name, "{}"), noUserTerm(name))
}

// showLimits prints the limits of one vhost or user, or else none.
func (c *call) showLimits(kind, name, none string) error {
	var found []apitypes.LimitsInfo
	if err := c.get(&found, kind, name); err != nil {
		return err
	}
	var limits any = none
	if len(found) > 0 {
		limits = asDocument(c, found[0].Limits)
	}
	if c.wantsJSON() {
		return c.printJSON(object{"node": c.nodeName(), "result": "ok", "value": limits})
	}
	return c.printResult("%s", limits)
}
