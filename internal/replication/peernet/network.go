package peernet

import (
	"context"
	"errors"
	"fmt"
	"net"
)

// Network is where connections come from. It is [TCP] except in tests.
type Network interface {
	Listen(address string) (net.Listener, error)
	Dial(ctx context.Context, address string) (net.Conn, error)
	// LookupHost returns at least one host to dial for a name, or else an error.
	LookupHost(ctx context.Context, name string) ([]string, error)
}

// TCP is the machine's network.
var TCP Network = tcp{}

type tcp struct{}

func (tcp) Listen(address string) (net.Listener, error) { return net.Listen("tcp", address) }

func (tcp) Dial(ctx context.Context, address string) (net.Conn, error) {
	return new(net.Dialer).DialContext(ctx, "tcp", address)
}

func (tcp) LookupHost(ctx context.Context, name string) ([]string, error) {
	return net.DefaultResolver.LookupHost(ctx, name)
}

// ErrUnreachable is wrapped, with the cause, by every failure of the network, by the end of a link, and by the refusal of
// another protocol version. It is never wrapped by a peer's response, nor by the end of the caller's own context.
var ErrUnreachable = errors.New("unreachable")

func unreachable(who string, cause error) error {
	return fmt.Errorf("%s is %w: %w", who, ErrUnreachable, cause)
}
