package listener

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"syscall"
)

// TCPOptions tune a listener and the sockets that it accepts. A zero field leaves the default.
type TCPOptions struct {
	Backlog                   int
	Delay, NoKeepAlive        bool
	SendBuffer, ReceiveBuffer int
	Linger                    bool
	LingerSeconds             int
	TypeOfService             int
}

// ListenTCP listens on a host and port.
func ListenTCP(address string, o TCPOptions) (net.Listener, error) {
	network := "tcp"
	if addr, err := netip.ParseAddrPort(address); err == nil && addr.Addr().Is4() {
		network = "tcp4" // or 0.0.0.0 would take in IPv6 too
	}
	settings := net.ListenConfig{Control: func(network, _ string, socket syscall.RawConn) error {
		return control(socket, func(fd int) error { return o.setInherited(fd, network) })
	}}
	if o.NoKeepAlive {
		settings.KeepAlive = -1
	}
	l, err := settings.Listen(context.Background(), network, address)
	if err != nil {
		return nil, err
	}
	tcp := l.(*net.TCPListener)
	if o.Backlog > 0 { // Go has no setting for it, but a socket may be told to listen again
		socket, _ := tcp.SyscallConn() // which fails only on a nil listener
		if err := control(socket, func(fd int) error { return syscall.Listen(fd, o.Backlog) }); err != nil {
			return nil, errors.Join(err, l.Close())
		}
	}
	return tunedListener{tcp, o}, nil
}

func control(socket syscall.RawConn, set func(fd int) error) (err error) {
	closed := socket.Control(func(fd uintptr) { err = set(int(fd)) })
	return errors.Join(closed, err)
}

// setInherited sets on a listening socket what must hold from a connection's first packet, in which the scale of its
// window is agreed.
func (o TCPOptions) setInherited(fd int, network string) (err error) {
	set := func(level, option, value int) {
		if value != 0 && err == nil {
			err = syscall.SetsockoptInt(fd, level, option, value)
		}
	}
	set(syscall.SOL_SOCKET, syscall.SO_SNDBUF, o.SendBuffer)
	set(syscall.SOL_SOCKET, syscall.SO_RCVBUF, o.ReceiveBuffer)
	set(syscall.IPPROTO_IP, syscall.IP_TOS, o.TypeOfService) // an IPv6 socket has clients of both families
	if network == "tcp6" {
		set(syscall.IPPROTO_IPV6, syscall.IPV6_TCLASS, o.TypeOfService)
	}
	return err
}

type tunedListener struct {
	*net.TCPListener
	options TCPOptions
}

// Accept ignores a failure to set an option: the client has then gone, as the first read will show.
func (l tunedListener) Accept() (net.Conn, error) {
	socket, err := l.AcceptTCP()
	if err != nil {
		return nil, err
	}
	if l.options.Delay {
		_ = socket.SetNoDelay(false)
	}
	if l.options.Linger {
		_ = socket.SetLinger(l.options.LingerSeconds)
	}
	return socket, nil
}
