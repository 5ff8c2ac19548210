package migrate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/usagi-mq/usagi/internal/base/clock"
	"github.com/usagi-mq/usagi/internal/command/nodeclient"
)

var errDifferent = errors.New("--from-amqp and --from-http lead to different brokers")

// Without statistics RabbitMQ lists a connection at once, but with only its name, user and vhost.
var barePath = nodeclient.Path("connections") + "?disable_stats=true&columns=name,user,vhost"

type bareConnection struct{ Name, User, Vhost string }

// identify makes sure that both URLs lead to one broker, and that it is not the node. Names cannot tell,
// since brokers on one host share theirs, so it connects and sees who has gained a connection.
func (s *source) identify(ctx context.Context, vhosts []entry, node *nodeclient.API) error {
	var before []bareConnection
	if err := s.get(ctx, barePath, &before); err != nil {
		return err
	}
	if err := s.connectToAny(ctx, vhosts); err != nil {
		return err
	}
	var ours []struct {
		Properties any `json:"client_properties"`
	}
	if err := node.Get(ctx, nodeclient.Path("connections")+"?columns=client_properties.connection_name", &ours); err != nil {
		return err
	}
	for _, c := range ours {
		if entryOf(c.Properties).text("connection_name") == s.name {
			return errors.New("--from-amqp leads to the very usagi that is to be moved into")
		}
	}
	if s.cluster != s.conn.cluster {
		return fmt.Errorf("%w: one is called %q, and the other %q", errDifferent, s.conn.cluster, s.cluster)
	}
	return s.awaitOwnConnection(ctx, before)
}

func (s *source) connectToAny(ctx context.Context, vhosts []entry) error {
	var err error = queueError("there is none")
	for _, v := range vhosts {
		_, err = s.connect(ctx, v.text("name"))
		if !isQueueError(err) {
			return err
		}
	}
	return fmt.Errorf("no vhost that is to be moved can be opened at --from-amqp: %w", err)
}

// awaitOwnConnection waits until the HTTP API lists a new connection like ours. It does not compare addresses, which a
// proxy would change.
func (s *source) awaitOwnConnection(ctx context.Context, before []bareConnection) error {
	old := map[bareConnection]bool{}
	for _, c := range before {
		old[c] = true
	}
	isOurs := func(c bareConnection) bool { return !old[c] && c.User == s.login.Username && c.Vhost == s.conn.vhost }
	for began := time.Now(); ; {
		var now []bareConnection
		if err := s.get(ctx, barePath, &now); err != nil || slices.ContainsFunc(now, isOurs) {
			return err
		}
		if time.Since(began) >= s.lag || !clock.Pause(ctx, retryEvery) {
			return cmp.Or(context.Cause(ctx), errDifferent)
		}
	}
}
