package catalog

import (
	"errors"
	"log/slog"
	"testing"
)

// laggingCluster grants each turn, but the node never catches up.
type laggingCluster struct {
	Cluster
	turnsHeld int
}

var errLagging = errors.New("the node is behind")

func (c *laggingCluster) Reserve() (release func(), err error) {
	c.turnsHeld++
	return func() { c.turnsHeld-- }, errLagging
}

func TestATurnIsReleasedAfterAFailedReserve(t *testing.T) {
	cluster := new(laggingCluster)
	c := New(nil, nil, Options{Logger: slog.New(slog.DiscardHandler), Cluster: cluster})
	if err := c.Define(Definitions{Vhosts: []Vhost{{Name: "v"}}}); !errors.Is(err, errLagging) || cluster.turnsHeld != 0 {
		t.Errorf("got %v, with %d turns held", err, cluster.turnsHeld)
	}
}
