package bench

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/usagi-mq/usagi/internal/base/clock"
	"github.com/usagi-mq/usagi/internal/bridge/amqpclient"
	"github.com/usagi-mq/usagi/internal/format/amqpwire"
	"github.com/usagi-mq/usagi/internal/format/fieldtable"
)

// Sizes of read buffers: for replies and confirms, and for deliveries.
const (
	smallBuffer = 4 << 10
	largeBuffer = 256 << 10
)

const (
	// startTimeout is how long a broker may take to accept clients. It is long, since that may include recovering a
	// backlog.
	startTimeout = 10 * time.Minute
	pollInterval = 5 * time.Millisecond
)

// A scenarioRun is one run of one scenario against one broker.
type scenarioRun struct {
	Sizes
	broker broker

	// The first failure, in any goroutine, cancels ctx. That closes every connection, and so
	// frees the goroutines that are waiting on one.
	ctx   context.Context
	abort context.CancelCauseFunc

	topology *topology // nil until declared
	dir      string    // these two only for a broker that the run starts
	process  *process
}

// runScenario returns a figure for each of the scenario's rows. It leaves nothing behind, even when ctx is cancelled.
func runScenario(ctx context.Context, s Scenario, b broker, sizes Sizes) (figures []float64, err error) {
	run := &scenarioRun{Sizes: sizes, broker: b}
	run.ctx, run.abort = context.WithCancelCause(ctx)
	defer func() {
		// After a failure elsewhere, this goroutine may know only that its connection closed.
		if cause := context.Cause(run.ctx); cause != nil && !errors.Is(err, cause) {
			err = cause
		}
		run.abort(nil)
		err = errors.Join(err, run.cleanUp())
	}()
	if b.start != "" {
		run.dir, err = os.MkdirTemp("", "usagi-bench-")
		if err != nil {
			return nil, err
		}
		if err := run.startBroker(); err != nil {
			return nil, err
		}
	}
	if s.withPeak {
		figure, peak, err := run.peakDuring(s.measure)
		return []float64{figure, peak}, err
	}
	figure, err := s.measure(run)
	return []float64{figure}, err
}

func (run *scenarioRun) cleanUp() error {
	switch {
	case run.process != nil:
		return errors.Join(run.process.stop(), os.RemoveAll(run.dir))
	case run.dir != "":
		return os.RemoveAll(run.dir)
	case run.topology != nil:
		if err := run.withConnection(context.WithoutCancel(run.ctx), declareChannels, run.topology.delete); err != nil {
			return fmt.Errorf("objects named %s* are left behind: %w", run.topology.name, err)
		}
	}
	return nil
}

// startBroker returns once the broker lets a client in.
func (run *scenarioRun) startBroker() (err error) {
	if socket, err := run.connect(run.ctx); err == nil {
		socket.Close()
		return errors.New("something listens there already, and would be measured in place of the broker that --start runs")
	}
	data := filepath.Join(run.dir, "broker")
	if err := os.MkdirAll(data, 0o700); err != nil {
		return err
	}
	run.process, err = startProcess(run.broker.start, data, filepath.Join(run.dir, "output"), run.abort)
	if err != nil {
		return err
	}
	return run.poll(startTimeout, func() error { return run.withConnection(run.ctx, 0, func(*amqpclient.Conn) error { return nil }) })
}

// poll repeats try until it succeeds, the time is up, or waiting would not help.
func (run *scenarioRun) poll(limit time.Duration, try func() error) error {
	for end := time.Now().Add(limit); ; {
		err := try()
		if refused, ok := errors.AsType[*amqpclient.Exception](err); err == nil || ok && refused.Code == amqpwire.AccessRefused {
			return err
		}
		if time.Now().After(end) {
			return fmt.Errorf("after %v: %w", limit, err)
		}
		if err := run.sleep(pollInterval); err != nil {
			return err
		}
	}
}

func (run *scenarioRun) sleep(d time.Duration) error {
	clock.Pause(run.ctx, d)
	return context.Cause(run.ctx)
}

// connect opens a socket that closes with ctx.
func (run *scenarioRun) connect(ctx context.Context) (net.Conn, error) {
	socket, err := (&net.Dialer{Timeout: stallTimeout}).DialContext(ctx, "tcp", run.broker.address())
	if err == nil {
		context.AfterFunc(ctx, func() { socket.Close() })
	}
	return socket, err
}

// dial logs in, and opens the channels from 1 to channels.
func (run *scenarioRun) dial(ctx context.Context, channels, bufferSize int) (*amqpclient.Conn, error) {
	socket, err := run.connect(ctx)
	if err != nil {
		return nil, err
	}
	opening, cancel := context.WithTimeout(ctx, stallTimeout)
	defer cancel()
	uri := run.broker.uri
	c, err := amqpclient.Open(opening, socket, amqpclient.Options{
		Peer: "the broker", Vhost: uri.Vhost, User: uri.Username, Password: uri.Password, Mechanisms: []string{"PLAIN"},
		Properties: fieldtable.Table{}.With("product", fieldtable.Text("usagi bench")),
		Heartbeat:  amqpclient.NoHeartbeat, WriteTimeout: stallTimeout, ReadBuffer: bufferSize, ManyChannels: true, NoAlarmNotices: true,
	})
	if err != nil {
		return nil, err
	}
	if err := openChannels(c, channels); err != nil {
		c.Abort()
		return nil, err
	}
	return c, nil
}

// openChannels opens channels that Close will not drain first, so that anything left over on one fails the run.
func openChannels(c *amqpclient.Conn, count int) error {
	return amqpclient.CallEach[*amqpwire.ChannelOpenOk](c, count, count, func(int) amqpwire.Method { return &amqpwire.ChannelOpen{} })
}

// withConnection opens a connection, passes it to use, and closes it.
func (run *scenarioRun) withConnection(ctx context.Context, channels int, use func(*amqpclient.Conn) error) error {
	c, err := run.dial(ctx, channels, smallBuffer)
	if err != nil {
		return err
	}
	if err := use(c); err != nil {
		c.Abort()
		return err
	}
	return c.Close(stallTimeout)
}

func (run *scenarioRun) declare(objects *topology) error {
	declarer := *run
	declarer.broker.uri.Port = run.broker.declarePort
	return declarer.withConnection(run.ctx, declareChannels, func(c *amqpclient.Conn) error {
		run.topology = objects // before the first of them exists, so that a part is deleted too
		return objects.declare(c)
	})
}

// concurrently runs tasks side by side, and returns how long they took.
func (run *scenarioRun) concurrently(tasks ...func() error) (time.Duration, error) {
	start := time.Now()
	var running sync.WaitGroup
	for _, task := range tasks {
		running.Go(func() {
			if err := task(); err != nil {
				run.abort(err)
			}
		})
	}
	running.Wait()
	return time.Since(start), context.Cause(run.ctx)
}
