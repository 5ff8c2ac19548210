package listener

import (
	"net"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func inspect(t *testing.T, socket syscall.Conn, ask func(fd int) error) {
	raw, err := socket.SyscallConn()
	must(t, err)
	must(t, control(raw, ask))
}

// effectOf asks the kernel how it treats a listener with some options, and a socket that it has accepted.
func effectOf(t *testing.T, o TCPOptions) (effect TCPOptions) {
	l, err := ListenTCP("127.0.0.1:0", o)
	must(t, err)
	defer l.Close()
	client, err := net.Dial("tcp", l.Addr().String())
	must(t, err)
	defer client.Close()
	socket, err := l.Accept()
	must(t, err)
	defer socket.Close()

	inspect(t, l.(syscall.Conn), func(fd int) error {
		info, err := unix.GetsockoptTCPInfo(fd, unix.IPPROTO_TCP, unix.TCP_INFO)
		effect.Backlog = int(info.Sacked) // as the field is used for a listener
		return err
	})
	inspect(t, PlainTCP(socket), func(fd int) error {
		get := func(level, option int) int {
			value, err := unix.GetsockoptInt(fd, level, option)
			must(t, err)
			return value
		}
		effect.Delay, effect.NoKeepAlive = get(unix.IPPROTO_TCP, unix.TCP_NODELAY) == 0, get(unix.SOL_SOCKET, unix.SO_KEEPALIVE) == 0
		// Linux doubles a buffer, for its own records.
		effect.SendBuffer, effect.ReceiveBuffer = get(unix.SOL_SOCKET, unix.SO_SNDBUF)/2, get(unix.SOL_SOCKET, unix.SO_RCVBUF)/2
		effect.TypeOfService = get(unix.IPPROTO_IP, unix.IP_TOS)
		linger, err := unix.GetsockoptLinger(fd, unix.SOL_SOCKET, unix.SO_LINGER)
		effect.Linger, effect.LingerSeconds = linger.Onoff != 0, int(linger.Linger)
		return err
	})
	return effect
}

func TestTCPOptionsReachTheKernel(t *testing.T) {
	want := TCPOptions{Backlog: 7, Delay: true, NoKeepAlive: true, SendBuffer: 9000, ReceiveBuffer: 11000, Linger: true, LingerSeconds: 3, TypeOfService: 0x10}
	if got := effectOf(t, want); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
	if got := effectOf(t, TCPOptions{}); got.Delay || got.NoKeepAlive || got.Linger || got.Backlog < 128 {
		t.Errorf("the defaults are %+v", got)
	}
}
