package rabbitctl

import (
	"cmp"
	"errors"
	"io"
	"net/http"
	"syscall"
	"time"

	"github.com/usagi-mq/usagi/internal/command/nodeclient"
)

const pollEvery = 50 * time.Millisecond

func reachNode(c *call) error {
	_, err := c.status()
	return err
}

func requireReady(c *call) error {
	if err := c.get(nil, "health", "checks", "is-in-service"); err != nil {
		return err
	}
	return reachNode(c)
}

// isNotReady says that the node has answered, and cannot serve yet.
func isNotReady(err error) bool { return nodeclient.StatusOf(err) == http.StatusServiceUnavailable }

// awaitStartup cannot tell a node that is recovering from none at all, since neither listens. If time runs out, the error is
// why it could not be reached, or is not ready.
func awaitStartup(c *call) error {
	var absent error
	for {
		if pid := int(c.number(pidOption)); pid > 0 && errors.Is(syscall.Kill(pid, 0), syscall.ESRCH) {
			return fail(exitUnavailable, "process_not_running")
		}
		switch err := requireReady(c); {
		case err != nil && c.ctx.Err() != nil:
			return cmp.Or(absent, err)
		case !isStarting(err):
			return err
		default:
			absent = err
		}
		time.Sleep(pollEvery)
	}
}

// isStarting allows for a container's proxy, which accepts and hangs up until the node listens.
func isStarting(err error) bool {
	return isDown(err) || isNotReady(err) || errors.Is(err, io.EOF) || errors.Is(err, syscall.ECONNRESET)
}

// wait does not read the pid file, which usagi does not write: it asks the node.
func wait(c *call) error {
	if len(c.args) == 0 && !c.given(pidOption) {
		return misuse("No pid or pidfile specified")
	}
	if len(c.args) > 0 {
		c.inform("Waiting for pid file '%s' to appear", c.args[0])
	}
	if err := awaitStartup(c); isStarting(err) {
		return c.timedOut()
	} else if err != nil {
		return err
	}
	c.inform("pid is %d", c.cachedStatus.PID)
	c.inform("Applications 'rabbit_and_plugins' are running on node '%s'", c.cachedStatus.Node)
	return nil
}

func shutDown(c *call) error {
	s, err := c.status()
	if err != nil {
		return err
	}
	c.inform("Shutting down RabbitMQ node %s running at PID %d", s.Node, s.PID)
	if c.on(noWaitOption) {
		return c.post(nil, "usagi", "shutdown")
	}
	c.inform("Waiting for PID %d to terminate", s.PID)
	if err := c.halt(); err != nil {
		return err
	}
	return c.printResult("RabbitMQ node %s running at PID %d successfully shut down", s.Node, s.PID)
}

func stop(c *call) error {
	err := reachNode(c)
	c.announce()
	switch {
	case isDown(err) && c.on(idempotentOption):
		return c.printResult("Node %s is no longer running", c.nodeName())
	case err != nil:
		return err
	}
	return c.halt()
}

// halt stops the node, and returns when it has released its ports and its data directory.
func (c *call) halt() error {
	return c.do(nodeclient.Request{Method: http.MethodPost, Path: nodeclient.Path("usagi", "shutdown") + "?wait=true"}, nil)
}
