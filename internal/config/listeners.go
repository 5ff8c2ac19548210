package config

import (
	"cmp"
	"math"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"
)

// None in place of an address asks for no listener.
const None = "none"

// An address is one to listen on. Either part may be missing.
type address struct {
	host, port string
	where      entry
}

func (a address) given() bool { return a.host != "" || a.port != "" }

func (a address) or(port string) string { return net.JoinHostPort(a.host, cmp.Or(a.port, port)) }

// socketListeners are a protocol's lists of addresses, such as those of listeners.tcp.* and listeners.ssl.*.
type socketListeners struct {
	plain, secure     []address
	noPlain, noSecure bool
}

// listenersOf takes the Listed name of a protocol.
func (d *draft) listenersOf(protocol string) *socketListeners {
	if d.sockets[protocol] == nil {
		d.sockets[protocol] = new(socketListeners)
	}
	return d.sockets[protocol]
}

type httpListeners struct {
	plain, secure address
	noPlain       bool
	tls           tlsDraft
}

// legacyListener is management.listener, which is one listener with TLS or without.
type legacyListener struct {
	address
	secure bool
	tls    tlsDraft
}

var (
	port = convert(integer(0, math.MaxUint16), strconv.Itoa)
	none = convert(oneOf(None), func(string) bool { return true })
)

func ip(s string) (string, error) {
	addr, err := netip.ParseAddr(strings.Trim(s, "[]"))
	switch {
	case s == "localhost":
		return s, nil
	case err != nil:
		return "", isNot(s, "an IP address, such as 127.0.0.1 or ::")
	}
	return addr.String(), nil
}

// readAddress takes a port, or an IP address and a port. IPv6 needs no brackets.
func readAddress(e entry) (a address, err error) {
	a.where = e
	colon := strings.LastIndexByte(e.value, ':')
	a.port, err = port(e.value[colon+1:])
	if err == nil && colon > 0 {
		a.host, err = ip(e.value[:colon])
	}
	if err != nil {
		return a, isNot(e.value, "a port, or an IP address and a port, such as 5672 or 127.0.0.1:5672")
	}
	return a, nil
}

// addPlain and addSecure set the keys that add a listener to a protocol, given by its Listed name.
func addPlain(protocol string) setter {
	return addTo(func(d *draft) *[]address { return &d.listenersOf(protocol).plain })
}

func addSecure(protocol string) setter {
	return addTo(func(d *draft) *[]address { return &d.listenersOf(protocol).secure })
}

func addTo(at func(*draft) *[]address) setter {
	return func(d *draft, e entry) error {
		a, err := readAddress(e)
		*at(d) = append(*at(d), a)
		return err
	}
}

// addressKeys are the two keys, port and ip, of an HTTP listener. term is the path of the list that holds their terms.
func addressKeys(name, term, usual, about string, at func(*draft) *address) []key {
	keys := []key{
		{name: name + ".port", usual: usual, about: about, term: term + ".port", set: func(d *draft, e entry) (err error) {
			at(d).where = e
			at(d).port, err = port(e.value)
			return err
		}},
		{name: name + ".ip", usual: "all", about: "its address", term: term + ".ip", fromTerm: single(ipTerm), set: func(d *draft, e entry) (err error) {
			at(d).where = e
			at(d).host, err = ip(e.value)
			return err
		}},
	}
	if about == "" {
		return undocumented(keys)
	}
	return keys
}

var amqpKeys = []key{
	{name: "listeners.tcp.*", usual: "5672", about: "AMQP, on a port or `IP:port`",
		term: "rabbit.tcp_listeners", fromTerm: each(listenerTerm),
		set: addPlain("amqp")},
	{name: "listeners.tcp", about: "`none` for no AMQP without TLS",
		term: "rabbit.tcp_listeners", fromTerm: noneIfEmpty,
		set: into(none, func(d *draft) *bool { return &d.listenersOf("amqp").noPlain })},
	{name: "listeners.ssl.*", about: "AMQP with [TLS](tls.md)",
		term: "rabbit.ssl_listeners", fromTerm: each(listenerTerm),
		set: addSecure("amqp")},
	{name: "listeners.ssl",
		term: "rabbit.ssl_listeners", fromTerm: noneIfEmpty,
		set: into(none, func(d *draft) *bool { return &d.listenersOf("amqp").noSecure })},
}

var managementKeys = slices.Concat(
	addressKeys("management.tcp", "rabbitmq_management.tcp_config", "15672", "HTTP", func(d *draft) *address { return &d.http.plain }),
	addressKeys("management.ssl", "rabbitmq_management.ssl_config", "", "HTTPS, which replaces HTTP unless that is set too",
		func(d *draft) *address { return &d.http.secure }),
	addressKeys("management.listener", "rabbitmq_management.listener", "", "", func(d *draft) *address { return &d.legacy.address }),
	[]key{{name: "management.listener.ssl", set: into(boolean, func(d *draft) *bool { return &d.legacy.secure })}},
)

var prometheusKeys = slices.Concat(
	addressKeys("prometheus.tcp", "rabbitmq_prometheus.tcp_config", "15692 if `"+prometheusPlugin+"` is enabled", "metrics, with no login",
		func(d *draft) *address { return &d.metrics.plain }),
	addressKeys("prometheus.ssl", "rabbitmq_prometheus.ssl_config", "", "the same with TLS, which replaces that unless it is set too",
		func(d *draft) *address { return &d.metrics.secure }),
	[]key{{name: "prometheus.tcp.listener", about: "`none` for no metrics without TLS",
		term: "rabbitmq_prometheus.tcp_config", fromTerm: noneIfEmpty,
		set: func(d *draft, e entry) (err error) {
			d.metrics.noPlain = e.value == None
			if !d.metrics.noPlain {
				d.metrics.plain, err = readAddress(e)
			}
			return err
		}}},
)

// overrideAMQPAddress puts one listener in place of those without TLS. It keeps whichever of the first one's address
// and port is not given, so that a new port does not open a loopback node to the network.
func (d *draft) overrideAMQPAddress(host, number entry) {
	if host.value == "" && number.value == "" {
		return
	}
	var a address
	amqp := d.listenersOf(AMQP.Listed)
	if len(amqp.plain) > 0 {
		a = amqp.plain[0]
	}
	var err error
	if host.value == "auto" {
		a.host = ""
	} else if host.value != "" {
		a.host, err = ip(host.value)
		if err != nil {
			d.fail(host.errorf("%w", err))
		}
	}
	if number.value != "" {
		a.port, err = port(number.value)
		if err != nil {
			d.fail(number.errorf("%w", err))
		}
	}
	amqp.plain, amqp.noPlain = []address{a}, false
}

// listen works out the listeners. A flag takes the place of those of its protocol that have no TLS.
func (d *draft) listen(flags Flags) {
	for _, p := range Protocols {
		if flag := d.flag(p.Flag, flags.Listen[p]); p.listen == nil {
			d.listenSockets(p, flag)
		} else {
			p.listen(d, p, flag)
		}
	}
	for _, tls := range []*tlsDraft{&d.sslOptions, &d.legacy.tls, &d.metrics.tls} {
		if tls.prefix != "" && !tls.used {
			d.notice(entry{where: tls.where.where, key: tls.prefix}, "has no effect, since no listener with TLS uses it")
		}
	}
}

func (d *draft) noticeDisabled(addresses []address) {
	for _, a := range addresses {
		d.notice(a.where, "has no effect, since another line asks for none")
	}
}

func (d *draft) listenSockets(p *Protocol, flag entry) {
	set := d.listenersOf(p.Listed)
	switch {
	case flag.value != "":
		d.addFlag(p, flag)
	case set.noPlain:
		d.noticeDisabled(set.plain)
	case len(set.plain) == 0 && p.defaultPort != "":
		d.add(p, p.defaultPort, nil, address{})
	default:
		d.add(p, p.defaultPort, nil, set.plain...)
	}
	if set.noSecure {
		d.noticeDisabled(set.secure)
	} else {
		d.add(p, "", &d.sslOptions, set.secure...) // each has its port
	}
}

// listenMetrics lets TLS replace the plugin's usual port, on which anybody could read what TLS was meant to protect.
func (d *draft) listenMetrics(p *Protocol, flag entry) {
	switch {
	case flag.value != "":
		d.addFlag(p, flag)
	case d.metrics.noPlain:
	case d.metrics.plain.given() || d.plugins[prometheusPlugin] && !d.metrics.secure.given():
		d.add(p, "15692", nil, d.metrics.plain)
	}
	if d.metrics.secure.given() {
		d.add(p, "15691", d.orSSLOptions(&d.metrics.tls, d.metrics.secure.where), d.metrics.secure)
	}
}

func (d *draft) listenHTTP(p *Protocol, flag entry) {
	// The older keys stand for whichever of the newer are missing.
	secure, tls := d.http.secure, &d.http.tls
	switch legacy := d.legacy.address; {
	case d.legacy.secure && !secure.given():
		legacy.port, legacy.where = cmp.Or(legacy.port, p.defaultPort), d.entries["management.listener.ssl"].entry
		secure, tls = legacy, d.orSSLOptions(&d.legacy.tls, legacy.where)
	case !d.legacy.secure && !d.http.plain.given():
		d.http.plain = legacy
	case legacy.given():
		d.notice(legacy.where, "has no effect, since management.tcp or management.ssl takes its place")
	}
	if !secure.given() && tls.prefix != "" {
		secure = address{port: "15671", where: tls.where}
	}
	switch {
	case flag.value != "":
		d.addFlag(p, flag)
	case d.http.plain.given() || !secure.given():
		d.add(p, p.defaultPort, nil, d.http.plain)
	}
	if secure.given() {
		d.add(p, "15671", tls, secure)
	}
}

func (d *draft) add(protocol *Protocol, defaultPort string, tls *tlsDraft, addresses ...address) {
	var settings *TLS
	if tls != nil && len(addresses) > 0 {
		settings = d.finishTLS(tls, addresses[0].where)
	}
	for _, a := range addresses {
		l := Listener{Protocol: protocol, Addr: a.or(defaultPort), TLS: settings}
		if protocol.namesListeners {
			l.Name = listenerName(a.where)
		}
		d.Listeners = append(d.Listeners, l)
	}
}

func (d *draft) addFlag(protocol *Protocol, flag entry) { d.addNamedFlag(protocol, flag, "") }

func (d *draft) addNamedFlag(protocol *Protocol, flag entry, name string) {
	addr := flag.value
	if addr == None {
		return
	}
	if _, err := port(addr); err == nil {
		addr = ":" + addr
	}
	if _, _, err := net.SplitHostPort(addr); err != nil {
		d.fail(flag.errorf("%w", isNot(addr, "host:port, a port or none")))
	}
	d.Listeners = append(d.Listeners, Listener{Protocol: protocol, Addr: addr, Name: name})
}
