package config

import (
	"math"

	"github.com/usagi-mq/usagi/internal/base/listener"
)

func tcpOption[T any](read reader[T], at func(*listener.TCPOptions) *T) setter {
	return into(read, func(d *draft) *T { return at(&d.TCP) })
}

const lingerTerm, lingerForm = "rabbit.tcp_listen_options.linger", "{true, seconds}"

var tcpKeys = []key{
	{name: "proxy_protocol", usual: "`false`", about: "every connection must begin with a PROXY header, of version 1 or 2",
		set: into(boolean, func(d *draft) *bool { return &d.ProxyProtocol })},
	{name: "tcp_listen_options.backlog", usual: "the most that the kernel allows", about: "connections that may wait to be accepted",
		set: tcpOption(integer(0, math.MaxInt32), func(o *listener.TCPOptions) *int { return &o.Backlog })},
	{name: "tcp_listen_options.nodelay", usual: "`true`", about: "`false` lets the kernel hold short writes back",
		set: tcpOption(either("false", "true"), func(o *listener.TCPOptions) *bool { return &o.Delay })},
	{name: "tcp_listen_options.keepalive", usual: "`true`", about: "probe a connection that has been idle for 15 s",
		set: tcpOption(either("false", "true"), func(o *listener.TCPOptions) *bool { return &o.NoKeepAlive })},
	{name: "tcp_listen_options.sndbuf", usual: "the kernel tunes it", about: "the bytes of a socket's buffer for sending",
		set: tcpOption(integer(0, math.MaxInt32), func(o *listener.TCPOptions) *int { return &o.SendBuffer })},
	{name: "tcp_listen_options.recbuf", usual: "the kernel tunes it", about: "and for receiving",
		set: tcpOption(integer(0, math.MaxInt32), func(o *listener.TCPOptions) *int { return &o.ReceiveBuffer })},
	{name: "tcp_listen_options.linger.on", usual: "`false`", about: "closing a socket waits for what is unsent",
		term: lingerTerm, fromTerm: item(0, 2, lingerForm),
		set: tcpOption(boolean, func(o *listener.TCPOptions) *bool { return &o.Linger })},
	{name: "tcp_listen_options.linger.timeout", usual: "0", about: "for so many seconds; 0 resets the connection",
		term: lingerTerm, fromTerm: item(1, 2, lingerForm),
		set: tcpOption(integer(0, math.MaxUint16), func(o *listener.TCPOptions) *int { return &o.LingerSeconds })},
	{name: "tcp_listen_options.tos", usual: "0", about: "the type of service, or traffic class, of packets",
		set: tcpOption(integer(0, math.MaxUint8), func(o *listener.TCPOptions) *int { return &o.TypeOfService })},
}
