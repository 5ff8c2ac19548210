package auth

import (
	"context"
	"net"

	"github.com/usagi-mq/usagi/internal/state/catalog"
)

// Credentials are what a client presents.
type Credentials struct {
	User, Password string
	// Certified says that a verified certificate or a setting names the User, so that there is no Password to check.
	Certified bool
	// Protocol is one of those of an [audit.Origin].
	Protocol string
	// Address is the client's, with its port.
	Address string
	// Proxied says that a proxy has given the Address. Such a client is never taken to be on this machine.
	Proxied bool

	verdict *verdict // unless it is nil, there is no Password, and no backend is asked
}

// A Backend knows some users. It is asked once for each login, from many goroutines at a time.
type Backend interface {
	// Authenticate returns whom the credentials prove the client to be, or else the cause, for the log.
	// ctx ends when the broker stops.
	Authenticate(ctx context.Context, c Credentials) (catalog.Principal, error)
}

// chain lists the backends in the order in which they are asked. The first that accepts a login decides.
func chain(o Options) []Backend {
	return append([]Backend{
		internalUsers{o.Catalog},
	}, o.Backends...)
}

// internalUsers is the backend for the users in the catalog.
type internalUsers struct{ catalog *catalog.Catalog }

func (b internalUsers) Authenticate(_ context.Context, c Credentials) (catalog.Principal, error) {
	if c.Certified {
		return b.catalog.Principal(c.User)
	}
	host, _, _ := net.SplitHostPort(c.Address) // clients that have no host count as one
	return b.catalog.Authenticate(host, c.User, c.Password)
}
