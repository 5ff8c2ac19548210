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
	// startPatience is how long a broker may take to accept clients. It is long, since that may
	// include recovering a backlog.
	startPatience = 10 * time.Minute
	pollInterval  = 5 * time.Millisecond
)

// A trial is one run of one scenario against one broker.
type trial struct {
	Sizes
	broker broker

	// The first failure, in any goroutine, cancels ctx. That closes every connection, and so
	// frees the goroutines that are waiting on one.
	ctx   context.Context
	abort context.CancelCauseFunc

	topology *topology // nil until declared
	dir      string    // these two only for a broker that the trial starts
	process  *process
}

// runTrial gives a figure for each of the scenario's rows. It leaves nothing behind, even when ctx is cancelled.
func runTrial(ctx context.Context, s Scenario, b broker, sizes Sizes) (figures []float64, err error) {
	t := &trial{Sizes: sizes, broker: b}
	t.ctx, t.abort = context.WithCancelCause(ctx)
	defer func() {
		// After a failure elsewhere, this goroutine may know only that its connection closed.
		if cause := context.Cause(t.ctx); cause != nil && !errors.Is(err, cause) {
			err = cause
		}
		t.abort(nil)
		err = errors.Join(err, t.cleanUp())
	}()
	if b.start != "" {
		t.dir, err = os.MkdirTemp("", "usagi-bench-")
		if err != nil {
			return nil, err
		}
		if err := t.startBroker(); err != nil {
			return nil, err
		}
	}
	if s.withPeak {
		figure, peak, err := t.peakDuring(s.measure)
		return []float64{figure, peak}, err
	}
	figure, err := s.measure(t)
	return []float64{figure}, err
}

func (t *trial) cleanUp() error {
	switch {
	case t.process != nil:
		return errors.Join(t.process.stop(), os.RemoveAll(t.dir))
	case t.dir != "":
		return os.RemoveAll(t.dir)
	case t.topology != nil:
		if err := t.session(context.WithoutCancel(t.ctx), declareChannels, t.topology.delete); err != nil {
			return fmt.Errorf("objects named %s* are left behind: %w", t.topology.name, err)
		}
	}
	return nil
}

// startBroker returns once the broker lets a client in.
func (t *trial) startBroker() (err error) {
	if socket, err := t.connect(t.ctx); err == nil {
		socket.Close()
		return errors.New("something listens there already, and would be measured in place of the broker that --start runs")
	}
	data := filepath.Join(t.dir, "broker")
	if err := os.MkdirAll(data, 0o700); err != nil {
		return err
	}
	t.process, err = startProcess(t.broker.start, data, filepath.Join(t.dir, "output"), t.abort)
	if err != nil {
		return err
	}
	return t.poll(startPatience, func() error { return t.session(t.ctx, 0, func(*amqpclient.Conn) error { return nil }) })
}

// poll repeats try until it succeeds, the time is up, or waiting would not help.
func (t *trial) poll(limit time.Duration, try func() error) error {
	for end := time.Now().Add(limit); ; {
		err := try()
		if refused, ok := errors.AsType[*amqpclient.Exception](err); err == nil || ok && refused.Code == amqpwire.AccessRefused {
			return err
		}
		if time.Now().After(end) {
			return fmt.Errorf("after %v: %w", limit, err)
		}
		if err := t.sleep(pollInterval); err != nil {
			return err
		}
	}
}

func (t *trial) sleep(d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-t.ctx.Done():
		return context.Cause(t.ctx)
	}
}

// connect opens a socket that closes with ctx.
func (t *trial) connect(ctx context.Context) (net.Conn, error) {
	socket, err := (&net.Dialer{Timeout: stallTimeout}).DialContext(ctx, "tcp", t.broker.address())
	if err == nil {
		context.AfterFunc(ctx, func() { socket.Close() })
	}
	return socket, err
}

// dial logs in, and opens the channels from 1 to channels.
func (t *trial) dial(ctx context.Context, channels, bufferSize int) (*amqpclient.Conn, error) {
	socket, err := t.connect(ctx)
	if err != nil {
		return nil, err
	}
	opening, cancel := context.WithTimeout(ctx, stallTimeout)
	defer cancel()
	uri := t.broker.uri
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

// openChannels opens channels that Close will not drain first, so that anything left over on one fails the trial.
func openChannels(c *amqpclient.Conn, count int) error {
	return amqpclient.CallEach[*amqpwire.ChannelOpenOk](c, count, count, func(int) amqpwire.Method { return &amqpwire.ChannelOpen{} })
}

// session gives use a connection of its own.
func (t *trial) session(ctx context.Context, channels int, use func(*amqpclient.Conn) error) error {
	c, err := t.dial(ctx, channels, smallBuffer)
	if err != nil {
		return err
	}
	if err := use(c); err != nil {
		c.Abort()
		return err
	}
	return c.Close(stallTimeout)
}

func (t *trial) declare(objects *topology) error {
	return t.session(t.ctx, declareChannels, func(c *amqpclient.Conn) error {
		t.topology = objects // before the first of them exists, so that a part is deleted too
		return objects.declare(c)
	})
}

// together runs tasks side by side, and returns how long they took.
func (t *trial) together(tasks ...func() error) (time.Duration, error) {
	start := time.Now()
	var running sync.WaitGroup
	for _, task := range tasks {
		running.Go(func() {
			if err := task(); err != nil {
				t.abort(err)
			}
		})
	}
	running.Wait()
	return time.Since(start), context.Cause(t.ctx)
}
