package campaign

import (
	"bufio"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/binary"
	"encoding/pem"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/usagi-mq/usagi/internal/format/amqpwire"
)

// endpoints are the addresses of a node, for clients that speak its protocols by hand.
type endpoints struct {
	amqp, kafka, http, cluster string
	tls                        *tls.Config // nil for the listeners without

	mu   sync.Mutex
	open []net.Conn
	over bool
}

// withEveryListener starts a cluster of one, and gives its listeners without TLS and with.
func (n *node) withEveryListener() (plain, secure *endpoints) {
	t := n.t
	t.Helper()
	public, private, err := ed25519.GenerateKey(nil)
	must(t, err)
	template := &x509.Certificate{DNSNames: []string{"localhost"}, NotAfter: time.Now().Add(time.Hour)}
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	must(t, err)
	key, err := x509.MarshalPKCS8PrivateKey(private)
	must(t, err)
	text := slices.Concat(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate}), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}))
	file, secret := filepath.Join(t.TempDir(), "server.pem"), filepath.Join(t.TempDir(), "secret")
	must(t, os.WriteFile(file, text, 0o600))
	must(t, os.WriteFile(secret, []byte("the secret of a cluster of one node"), 0o600))

	free := freeAddresses(t, 4)
	secure = &endpoints{amqp: free[0], kafka: free[1], http: free[2], cluster: free[3], tls: &tls.Config{ServerName: "localhost", RootCAs: x509.NewCertPool()}}
	secure.tls.RootCAs.AppendCertsFromPEM(text)
	_, port, _ := net.SplitHostPort(secure.http)
	n.config += fmt.Sprintf("listeners.ssl.1 = %s\nkafka.listeners.ssl.1 = %s\nmanagement.ssl.ip = 127.0.0.1\nmanagement.ssl.port = %s\n", secure.amqp, secure.kafka, port) +
		fmt.Sprintf("ssl_options.certfile = %s\nmanagement.ssl.certfile = %[1]s\n", file)
	n.flags = []string{"--cluster", secure.cluster, "--cluster-secret-file", secret}
	n.start()
	plain = &endpoints{amqp: n.amqp, kafka: n.kafka, http: n.http, cluster: secure.cluster}
	t.Cleanup(func() { plain.hangUp(); secure.hangUp() })
	return plain, secure
}

func freeAddresses(t *testing.T, count int) (addresses []string) {
	t.Helper()
	for range count {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		must(t, err)
		defer listener.Close()
		addresses = append(addresses, listener.Addr().String())
	}
	return addresses
}

// hangUp closes every socket, and each that is opened later.
func (d *endpoints) hangUp() {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, socket := range d.open {
		socket.Close()
	}
	d.open, d.over = nil, true
}

// A caller is one socket. After its first error it does nothing more.
type caller struct {
	socket net.Conn
	in     *bufio.Reader
	err    error
}

func (d *endpoints) bare(address string) *caller {
	socket, err := net.DialTimeout("tcp", address, waitLimit)
	if err != nil {
		return &caller{err: err}
	}
	// Small buffers leave what is unread with the node, and a reset leaves no port in TIME_WAIT.
	tcp := socket.(*net.TCPConn)
	_, _, _ = tcp.SetReadBuffer(64<<10), tcp.SetWriteBuffer(64<<10), tcp.SetLinger(0)
	d.mu.Lock()
	defer d.mu.Unlock()
	d.open = append(d.open, socket)
	if d.over {
		socket.Close()
	}
	return &caller{socket: socket, in: bufio.NewReader(socket)}
}

func (d *endpoints) dial(address string) *caller {
	c := d.bare(address)
	if c.err == nil && d.tls != nil {
		c.socket = tls.Client(c.socket, d.tls)
		c.in.Reset(c.socket)
	}
	return c
}

func (c *caller) close() {
	if c.socket != nil {
		c.socket.Close()
	}
}

func (c *caller) send(pieces ...[]byte) *caller {
	for _, piece := range pieces {
		if c.err == nil {
			_, c.err = c.socket.Write(piece)
		}
	}
	return c
}

func (c *caller) repeat(times int, pieces ...[]byte) *caller {
	for i := 0; i < times && c.err == nil; i++ {
		c.send(pieces...)
	}
	return c
}

func (c *caller) read(size int) []byte {
	got := make([]byte, size)
	if c.err == nil {
		_, c.err = io.ReadFull(c.in, got)
	}
	return got
}

// drain reads all that comes.
func (c *caller) drain() *caller {
	if c.err == nil {
		_, _ = io.Copy(io.Discard, c.in) // until one side hangs up
	}
	return c
}

// ask sends a method of AMQP, and passes over one frame.
func (c *caller) ask(channel uint16, m amqpwire.Method) *caller {
	return c.send(m.Append(nil, channel)).skipFrame()
}

func (c *caller) skipFrame() *caller {
	c.read(int(binary.BigEndian.Uint32(c.read(7)[3:])) + 1)
	return c
}

// logIn opens channel 1, without heartbeats.
func (c *caller) logIn(mechanism string) *caller {
	return c.send([]byte(amqpwire.ProtocolHeader)).skipFrame().
		ask(0, &amqpwire.ConnectionStartOk{Mechanism: mechanism, Response: "\x00guest\x00guest"}).
		send((&amqpwire.ConnectionTuneOk{}).Append(nil, 0)).
		ask(0, &amqpwire.ConnectionOpen{VirtualHost: "/"}).
		ask(1, &amqpwire.ChannelOpen{})
}

func (d *endpoints) session() *caller { return d.dial(d.amqp).logIn("PLAIN") }

func (d *endpoints) tunnel() *caller {
	c := d.dial(d.http).send(head("GET", "/api/usagi/amqp", 0, "Upgrade: amqp\r\n"))
	c.reply()
	return c.logIn("EXTERNAL")
}

func head(method, path string, length int, headers string) []byte {
	return fmt.Appendf(nil, "%s %s HTTP/1.1\r\nHost: localhost\r\nAuthorization: Basic Z3Vlc3Q6Z3Vlc3Q=\r\nContent-Length: %d\r\n%s\r\n", method, path, length, headers)
}

func (c *caller) reply() *http.Response {
	if c.err == nil {
		var reply *http.Response
		reply, c.err = http.ReadResponse(c.in, nil)
		if c.err == nil {
			_, c.err = io.Copy(io.Discard, reply.Body)
			return reply
		}
	}
	return &http.Response{}
}

func (d *endpoints) post(path string, content []byte) *caller {
	return d.dial(d.http).send(head("POST", path, len(content), ""), content)
}

// postForm logs in to the console, and sends it a form.
func (d *endpoints) postForm(content []byte) *caller {
	const login = "username=guest&password=guest"
	headers := "Content-Type: application/x-www-form-urlencoded\r\n"
	c := d.dial(d.http).send(head("POST", "/login", len(login), headers), []byte(login))
	cookies := c.reply().Cookies()
	if len(cookies) == 0 {
		return &caller{err: http.ErrNoCookie}
	}
	return c.send(head("POST", "/declare-queue", len(content), headers+"Cookie: "+cookies[0].Name+"="+cookies[0].Value+"\r\n"), content)
}

func kafkaFrame(r kmsg.Request, version int16) []byte {
	r.SetVersion(version)
	return kmsg.NewRequestFormatter().AppendRequest(nil, r, 1)
}

// claim is how a request of Kafka begins.
func claim(key kmsg.Key, size int) []byte {
	return binary.BigEndian.AppendUint16(binary.BigEndian.AppendUint32(nil, uint32(size)), uint16(key))
}
