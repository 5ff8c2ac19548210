package rabbitctl

import (
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/usagi-mq/usagi/internal/base/termsafe"
	"github.com/usagi-mq/usagi/internal/command/nodeclient"
	"github.com/usagi-mq/usagi/internal/format/apitypes"
)

// closeAt closes the connections at a path, if they are still open. The reason is the verb's last argument.
func (c *call) closeAt(path ...string) error {
	return ifNotFound(c.do(nodeclient.Request{
		Method: http.MethodDelete, Path: nodeclient.Path(append([]string{"connections"}, path...)...),
		Header: http.Header{"X-Reason": {termsafe.Line(c.args[len(c.args)-1])}},
	}, nil), nil)
}

// closeConnection succeeds for a pid that is no longer there, as RabbitMQ's does.
func closeConnection(c *call) error {
	open, err := connectionList.fetch(c)
	if err != nil {
		return err
	}
	wanted := c.args[0]
	for _, connection := range open {
		if connection.Name == wanted || asPID(c, connection.Name) == wanted {
			return c.closeAt(connection.Name)
		}
	}
	if !strings.HasPrefix(wanted, "<") || !strings.HasSuffix(wanted, ">") {
		return fail(exitUnavailable, `"%s" is neither a pid nor the name of an open connection: see list_connections pid name`, wanted)
	}
	return nil
}

func closeAllConnections(c *call) error {
	switch limit := c.number(limitOption); {
	case c.on(globalOption):
		c.inform("Closing all connections to node %s (across all vhosts), reason: %s...", c.nodeName(), c.args[0])
	case limit > 0:
		c.inform("Closing %d connections in vhost %s, reason: %s...", limit, c.vhost(), c.args[0])
	default:
		c.inform("Closing all connections in vhost %s, reason: %s...", c.vhost(), c.args[0])
	}
	open, err := connectionList.fetch(c)
	if err != nil {
		return err
	}
	open = slices.DeleteFunc(open, func(connection *apitypes.ConnectionInfo) bool {
		return !c.on(globalOption) && connection.Vhost != c.vhost()
	})
	if limit := c.number(limitOption); limit > 0 {
		open = open[:min(limit, int64(len(open)))]
	}
	for i, connection := range open {
		if i > 0 {
			time.Sleep(time.Duration(c.number(delayOption)) * time.Millisecond)
		}
		if err := c.closeAt(connection.Name); err != nil {
			return err
		}
	}
	return c.printResult("Closed %d connections", len(open))
}

func closeUserConnections(c *call) error { return c.closeAt("username", c.args[0]) }
