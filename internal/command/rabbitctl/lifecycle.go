package rabbitctl

import (
	"cmp"
	"errors"
	"io"
	"net/http"
	"os"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/usagi-mq/usagi/internal/command/nodeclient"
)

const (
	pollEvery = 50 * time.Millisecond
	// appearWithin is how long a pid file may take to come or to go.
	appearWithin = 10 * time.Second
)

func reachNode(c *call) error {
	_, err := c.status()
	return err
}

func requireReady(c *call) error {
	if err := c.get(nil, "usagi", "status", "started"); err != nil {
		return err
	}
	return reachNode(c)
}

// isNotReady says that the node has answered, and cannot serve yet.
func isNotReady(err error) bool { return nodeclient.StatusOf(err) == http.StatusServiceUnavailable }

func awaitStartup(c *call) error { return c.awaitReady(func(error) error { return nil }) }

// awaitReady cannot tell a node that is recovering from none at all, since neither listens. After each attempt, giveUp is told
// why the node could not be reached or is not ready, and may end the wait. If time runs out, that reason is the error.
func (c *call) awaitReady(giveUp func(absent error) error) error {
	var absent error
	for {
		switch err := requireReady(c); {
		case err != nil && c.ctx.Err() != nil:
			return cmp.Or(absent, err)
		case !isStarting(err):
			return err
		default:
			absent = err
		}
		if err := giveUp(absent); err != nil {
			return err
		}
		c.node.Close()
		c.node = nil // which data directory is the local node's may show only once that runs
		time.Sleep(pollEvery)
	}
}

// isStarting allows for a container's proxy, which accepts and hangs up until the node listens.
func isStarting(err error) bool {
	return isDown(err) || isNotReady(err) || errors.Is(err, io.EOF) || errors.Is(err, syscall.ECONNRESET)
}

// pidIn returns the id in a pid file, or zero.
func pidIn(file string) int {
	text, _ := os.ReadFile(file)
	pid, _ := strconv.Atoi(strings.TrimSpace(string(text)))
	return pid
}

func isAlive(pid int) bool { return pid > 0 && !errors.Is(syscall.Kill(pid, 0), syscall.ESRCH) }

// wait asks the node, so that the pid file need not exist. The process tells a slow start from one that has failed. A file
// that names a dead one is passed over, since a crash may have left it.
func wait(c *call) error {
	if len(c.args) == 0 && !c.given(pidOption) {
		return misuse("No pid or pidfile specified")
	}
	if len(c.args) > 0 {
		c.inform("Waiting for pid file '%s' to appear", c.args[0])
	}
	pid, began := int(c.number(pidOption)), time.Now()
	err := c.awaitReady(func(absent error) error {
		if pid == 0 && len(c.args) > 0 {
			if named := pidIn(c.args[0]); isAlive(named) {
				pid = named
			}
		}
		switch {
		case pid != 0 && !isAlive(pid):
			return fail(exitUnavailable, "process_not_running")
		case pid == 0 && !isNotReady(absent) && !c.given(timeoutOption) && time.Since(began) > appearWithin:
			return c.timedOutAfter(appearWithin)
		}
		return nil
	})
	if isStarting(err) {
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
	if err := c.halt(); err != nil || len(c.args) == 0 {
		return err
	}
	// Removing the pid file is the last that the process does. Its end cannot be awaited: in a container nobody may reap it.
	pid := c.cachedStatus.PID
	for began := time.Now(); pidIn(c.args[0]) == pid && isAlive(pid) && time.Since(began) < appearWithin; {
		time.Sleep(pollEvery)
	}
	return nil
}

// halt stops the node, and returns when it has released its ports and its data directory.
func (c *call) halt() error {
	return c.do(nodeclient.Request{Method: http.MethodPost, Path: nodeclient.Path("usagi", "shutdown") + "?wait=true"}, nil)
}

func setLogLevel(c *call) error { return c.put(object{"level": c.args[0]}, "usagi", "log-level") }
