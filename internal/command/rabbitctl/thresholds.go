package rabbitctl

import (
	"strconv"

	"github.com/usagi-mq/usagi/internal/config"
)

// setting returns the last argument, and says whether the keyword came before it.
func (c *call) setting(keyword string) (value string, keyed bool, err error) {
	keyed = c.args[0] == keyword
	switch {
	case keyed && len(c.args) == 1:
		err = errTooFew
	case !keyed && len(c.args) == 2:
		err = errTooMany
	}
	return c.args[len(c.args)-1], keyed, err
}

func setWatermark(c *call) error {
	value, absolute, err := c.setting("absolute")
	if err != nil {
		return err
	}
	if absolute {
		return c.setSize("memory-watermark", "memory threshold", value)
	}
	fraction, err := strconv.ParseFloat(value, 64)
	if within := fraction >= 0 && fraction <= 1; err != nil || !within {
		return badArgument("The threshold should be a fraction between 0.0 and 1.0")
	}
	c.inform("Setting memory threshold on %s to %s ...", c.nodeName(), value)
	return c.put(object{"relative": fraction}, "usagi", "memory-watermark")
}

func setDiskLimit(c *call) error {
	value, relative, err := c.setting("mem_relative")
	if err != nil {
		return err
	}
	if !relative {
		return c.setSize("disk-free-limit", "disk free limit", value)
	}
	multiple, err := strconv.ParseFloat(value, 64)
	if within := multiple >= 0 && multiple <= 1e6; err != nil || !within {
		return badArgument("The multiple should be a number, such as 1.5")
	}
	c.inform("Setting disk free limit on %s to %s times the total RAM ...", c.nodeName(), value)
	return c.put(object{"relative": multiple}, "usagi", "disk-free-limit")
}

func (c *call) setSize(route, name, size string) error {
	bytes, err := config.ParseSize(size)
	if err != nil {
		return badArgument("%v", err)
	}
	c.inform("Setting %s on %s to %s bytes ...", name, c.nodeName(), size)
	return c.put(object{"absolute": bytes}, "usagi", route)
}
