package peernet_test

import (
	"bytes"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/usagi-mq/usagi/internal/base/refusal"
	"github.com/usagi-mq/usagi/internal/replication/peernet"
)

func otherSecret(o *peernet.Options, _ *peernet.Identity)  { o.Secret = []byte("what others share") }
func otherCluster(_ *peernet.Options, i *peernet.Identity) { i.Cluster = "theirs" }
func yetToJoin(_ *peernet.Options, i *peernet.Identity)    { i.Cluster, i.Node = "", 0 }
func otherNumber(_ *peernet.Options, i *peernet.Identity)  { i.Node = 9 }

func (w *world) join(from *node, address string) error {
	w.Helper()
	response, err := peernet.CallJoin[string](w.Context(), from.Mesh, address, "join", "welcome")
	if err == nil && response != "welcome "+from.identity.Name {
		w.Fatalf("the answer is %q", response)
	}
	return err
}

func TestTheWrongNodeIsRefusedByNameAtBothEnds(t *testing.T) {
	for words, c := range map[string]struct {
		caller, acceptor []change
		mayJoin          bool
	}{
		"different cluster secret":                        {caller: []change{otherSecret}},
		"is of another cluster":                           {caller: []change{otherCluster}},
		"may only ask to join":                            {caller: []change{yetToJoin}, mayJoin: true},
		"expected, but its address is answered by node 9": {acceptor: []change{otherNumber}, mayJoin: true},
	} {
		t.Run(words, func(t *testing.T) {
			everywhere(t, func(w *world) {
				a, b := w.start(1, c.caller...), w.start(2, c.acceptor...)
				w.refused(w.greet(a, 2), refusal.Denied, words)
				_, err := a.Open(w.Context(), 2, "hold")
				w.refused(err, refusal.Denied, words)
				w.logged(b, words)
				if len(b.accepted) > 0 {
					w.Error("it was served")
				}
				if err := w.join(a, b.Addr()); c.mayJoin {
					w.must(err)
				} else {
					w.refused(err, refusal.Denied, words)
				}
			})
		})
	}
}

func TestANodeThatHasYetToJoinIsOnlyUnavailable(t *testing.T) {
	everywhere(t, func(w *world) {
		a, b := w.start(1), w.start(2, yetToJoin)
		w.refused(w.greet(a, 2), refusal.Unavailable, "which has yet to join")
		_, err := a.Open(w.Context(), 2, "hold")
		w.refused(err, refusal.Unavailable, "which has yet to join")
		if len(b.accepted) > 0 {
			w.Error("it was served")
		}
		if log := b.log.String(); log != "" {
			w.Errorf("it logs %q", log)
		}
		w.must(w.join(a, b.Addr()))
	})
}

func TestAdmitJudgesMembersButNotJoiners(t *testing.T) {
	everywhere(t, func(w *world) {
		b := w.start(2, func(o *peernet.Options, _ *peernet.Identity) {
			o.Admit = func(peer peernet.Identity) error {
				if peer.Node == 3 {
					return nil
				}
				return refusal.New(refusal.NotFound, "%s was removed", peer.Name)
			}
		})
		removed := w.start(1)
		w.refused(w.greet(removed, 2), refusal.NotFound, "n1 was removed")
		w.refused(w.join(removed, b.Addr()), refusal.NotFound, "n1 was removed")
		w.must(w.greet(w.start(3), 2))
		w.must(w.join(w.start(4, yetToJoin), b.Addr()))
	})
}

func TestANodeThatIsRemovedAsItIsAdmittedGetsNoLink(t *testing.T) {
	simulated(t, func(w *world) {
		w.start(2, func(o *peernet.Options, _ *peernet.Identity) {
			o.Admit = func(peernet.Identity) error {
				w.nodes[2].SetPeers(nil)
				return nil
			}
		})
		w.unreachable(w.greet(w.start(1), 2), peernet.ErrUnreachable)
	})
}

// pretend serves one connection as something else than a node.
func (w *world) pretend(serve func(net.Conn)) (address string) {
	network, address := w.host("other")
	listener, err := network.Listen(address)
	w.must(err)
	w.Cleanup(func() { listener.Close() })
	go func() {
		if conn, err := listener.Accept(); err == nil {
			defer conn.Close()
			serve(conn)
			_, _ = io.Copy(io.Discard, conn)
		}
	}()
	return listener.Addr().String()
}

func (w *world) connect(to *node) net.Conn {
	network, _ := w.host("other")
	conn, err := network.Dial(w.Context(), to.Addr())
	w.must(err)
	w.Cleanup(func() { conn.Close() })
	return conn
}

func TestAnotherKindOfPortIsRefusedByName(t *testing.T) {
	everywhere(t, func(w *world) {
		a := w.start(1)
		says := func(text string) func(net.Conn) { return func(c net.Conn) { _, _ = io.WriteString(c, text) } }
		secure := func(protocols ...string) func(net.Conn) {
			return func(c net.Conn) {
				_ = tls.Server(c, &tls.Config{Certificates: []tls.Certificate{a.Certificate()}, NextProtos: protocols}).Handshake()
			}
		}
		for _, serve := range []func(net.Conn){says("AMQP\x00\x00\x09\x01"), says("HTTP/1.1 400 Bad Request\r\n\r\n"), secure(), secure("h2")} {
			w.refused(w.join(a, w.pretend(serve)), refusal.Denied, "is no usagi cluster port")
		}
		_, err := io.WriteString(w.connect(a), "AMQP\x00\x00\x09\x01")
		w.must(err)
		w.logged(a, "no usagi node")
	})
}

const upgradeStep = "stop all nodes, upgrade them to the same release, and start them again"

var second = peernet.Identity{Cluster: "ours", Node: 2, Name: "n2"}

// callAs greets a node as a peer of some version would, and waits until that hangs up.
func (w *world) callAs(newerBy int, from peernet.Identity, to *node) (reply []byte) {
	conn := to.AsClient(w.connect(to))
	_, err := conn.Write(peernet.Greeting(newerBy, from))
	w.must(err)
	reply, _ = io.ReadAll(conn)
	return reply
}

func TestAnAcceptorOfAnotherVersionIsRefused(t *testing.T) {
	for _, newerBy := range []int{-1, 1} {
		everywhere(t, func(w *world) {
			a := w.start(1)
			a.SetPeers(map[uint64]string{2: w.pretend(func(c net.Conn) {
				secured := a.AsServer(c)
				_, _ = secured.Read(make([]byte, 1<<16)) // the hello
				_, _ = secured.Write(peernet.Greeting(newerBy, second))
				c.Close()
			})})
			err := w.greet(a, 2)
			if !errors.Is(err, peernet.ErrUnreachable) || !strings.Contains(err.Error(), upgradeStep) || !a.Incompatible(2) {
				w.Errorf("got %v, and incompatible is %v", err, a.Incompatible(2))
			}
			w.logged(a, upgradeStep)
		})
	}
}

func TestACallerOfAnotherVersionIsRefusedAndSeldomLogged(t *testing.T) {
	for _, newerBy := range []int{-1, 1} {
		simulated(t, func(w *world) {
			a := w.start(1)
			w.start(2)
			for range 15 {
				if reply := w.callAs(newerBy, second, a); !bytes.HasPrefix(reply, peernet.Greeting(0, second)[:2]) {
					w.Fatalf("the reply %q does not begin with the node's own version", reply)
				}
				time.Sleep(time.Second)
			}
			if log := a.log.String(); strings.Count(log, upgradeStep) != 2 || !strings.Contains(log, "node=n2") || len(a.accepted) > 0 {
				w.Errorf("%d were served, and the log is %s", len(a.accepted), log)
			}
		})
	}
}

func TestAPeerIsIncompatibleUntilItIsUpgradedOrSilent(t *testing.T) {
	simulated(t, func(w *world) {
		a, b := w.start(1), w.start(2)
		after := func(event string, want bool) {
			if a.Incompatible(2) != want {
				w.Errorf("after %s, incompatible is %v", event, !want)
			}
		}
		w.callAs(1, peernet.Identity{Cluster: "theirs", Node: 2}, a)
		after("a call from another cluster", false)
		w.callAs(1, second, a)
		after("its call", true)
		time.Sleep(5 * time.Second)
		after("silence", false)
		w.callAs(1, second, a)
		w.must(w.greet(b, 1))
		after("its upgrade", false)
	})
}

func TestANodesCertificateIsNoUseWithoutItsKey(t *testing.T) {
	simulated(t, func(w *world) {
		a := w.start(1)
		copied := a.Certificate()
		copied.PrivateKey = w.start(2, otherSecret).Certificate().PrivateKey
		settings := &tls.Config{Certificates: []tls.Certificate{copied}, NextProtos: []string{"usagi-cluster"}, InsecureSkipVerify: true}
		w.refused(w.join(a, w.pretend(func(c net.Conn) { _ = tls.Server(c, settings).Handshake() })), refusal.Denied, "no usagi cluster port")
		w.must(tls.Client(w.connect(a), settings).Handshake()) // in TLS 1.3 a client is done before it is judged
		w.logged(a, "no usagi node")
	})
}

func TestAHandshakeHasATimeLimitAtBothEnds(t *testing.T) {
	simulated(t, func(w *world) {
		a := w.start(1)
		began := time.Now()
		w.unreachable(w.join(a, w.pretend(func(net.Conn) {})), os.ErrDeadlineExceeded)
		if time.Since(began) != time.Second {
			w.Errorf("the caller waited %v", time.Since(began))
		}
		conn := w.connect(a)
		began = time.Now()
		if _, err := io.ReadAll(conn); err != nil || time.Since(began).Truncate(10*time.Millisecond) != 5*time.Second {
			w.Errorf("the acceptor waited %v: %v", time.Since(began), err)
		}
	})
}

func TestEachKindOfRefusalIsLoggedNowAndThen(t *testing.T) {
	simulated(t, func(w *world) {
		a, b, c := w.start(1, otherSecret), w.start(2), w.start(3, otherCluster)
		for range 15 {
			w.refused(w.join(a, b.Addr()), refusal.Denied, "secret")
			w.refused(w.join(c, b.Addr()), refusal.Denied, "another cluster")
			time.Sleep(time.Second)
		}
		if log := b.log.String(); strings.Count(log, "different cluster secret") != 2 || strings.Count(log, "another cluster") != 2 {
			w.Error(log)
		}
	})
}

func TestNothingIsAcceptedBeforeStart(t *testing.T) {
	simulated(t, func(w *world) {
		a := w.start(1)
		_, err := peernet.Listen(peernet.Options{Network: w.sim.Host("n2"), Address: "n2:7"})
		if err == nil || !strings.Contains(err.Error(), "needs a secret") {
			w.Fatal(err)
		}
		b, err := peernet.Listen(peernet.Options{Network: w.sim.Host("n2"), Address: "n2:7", Secret: []byte(secret)})
		w.must(err)
		defer b.Close()
		w.unreachable(w.join(a, "n2:7"), os.ErrDeadlineExceeded)
		b.Start()
		w.refused(w.join(a, "n2:7"), refusal.Unsupported, `no method "join"`)
	})
}

// Only so many handshakes are under way, so the oldest make way.
func TestPeersThatStallInTheHandshakeKeepNoNodeOut(t *testing.T) {
	simulated(t, func(w *world) {
		a, b := w.start(1), w.start(2)
		oldest, began := w.connect(b), time.Now()
		for range 600 {
			w.connect(b)
		}
		w.must(w.join(a, b.Addr()))
		if _, err := oldest.Read(make([]byte, 1)); err == nil || time.Since(began) > time.Second {
			t.Errorf("the oldest stranger got %v after %v", err, time.Since(began))
		}
	})
}
