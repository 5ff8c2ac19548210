package config

import (
	"cmp"
	"maps"
	"net"
	"net/netip"
	"regexp"
	"slices"
	"strings"
)

// A kafkaListener picks one of Kafka's listeners. With no name it stands for all of its kind.
type kafkaListener struct {
	secure bool
	name   string
}

// advertisements are the entries that give an advertised address, each with its value as host:port.
type advertisements map[kafkaListener]entry

func advertise(secure, named bool) setter {
	return func(d *draft, e entry) error {
		l := kafkaListener{secure: secure}
		if named {
			l.name = listenerName(e)
		}
		return d.advertise(l, e)
	}
}

func (d *draft) advertise(l kafkaListener, e entry) (err error) {
	e.value, err = advertised(e.value)
	d.advertisements[l] = e
	return err
}

// listenerName ignores case, as Kafka does.
func listenerName(e entry) string { return strings.ToLower(e.lastPart()) }

var hostName = regexp.MustCompile(`^[a-zA-Z0-9_][a-zA-Z0-9._-]{0,252}$`)

func advertised(s string) (string, error) {
	host, number, err := net.SplitHostPort(s)
	if err != nil {
		host, number, err = strings.Trim(s, "[]"), "", nil
	} else {
		number, err = port(number)
		if number == "0" {
			host = ""
		}
	}
	addr, notIP := netip.ParseAddr(host)
	if _, notPort := port(host); err != nil || addr.IsUnspecified() || notIP != nil && !hostName.MatchString(host) || notPort == nil {
		return "", isNot(s, "a host that clients can reach, perhaps with a port, such as broker.example.com:9092")
	}
	return net.JoinHostPort(host, number), nil
}

// A namedAddress is an item of a flag's list.
type namedAddress struct {
	name string
	entry
}

var namedAddressForm = regexp.MustCompile(`^([\w-]{1,64})://(.+)$`)

// namedAddresses reads a flag: one bare address, or a list in the form of Kafka's own listeners setting.
func (d *draft) namedAddresses(flag entry) (list []namedAddress) {
	if !strings.ContainsAny(flag.value, "/,") {
		return []namedAddress{{entry: flag}}
	}
	for item := range strings.SplitSeq(strings.TrimRight(flag.value, ", \t\r\n"), ",") {
		item = strings.TrimSpace(item)
		parts := namedAddressForm.FindStringSubmatch(item)
		if parts == nil {
			d.fail(flag.errorf("%w", isNot(item, "NAME://host:port, as each of several must be, such as inside://:29092")))
			continue
		}
		a := namedAddress{strings.ToLower(parts[1]), flag}
		a.value = parts[2]
		switch {
		case a.name == "ssl" || a.name == "sasl_ssl":
			d.fail(flag.errorf("%s would have no TLS here: set kafka.listeners.ssl.* and kafka.advertised.ssl.* in the file", parts[1]))
		case a.name == "controller":
			d.fail(flag.errorf("usagi has no listener for controllers, and clients could use this one: leave %s out", parts[1]))
		case slices.ContainsFunc(list, func(earlier namedAddress) bool { return earlier.name == a.name }):
			d.fail(flag.errorf("the name %s is given twice", parts[1]))
		default:
			list = append(list, a)
		}
	}
	return list
}

// listenKafka lets the flag name several listeners.
func (d *draft) listenKafka(p *Protocol, flag entry) {
	if flag.value == "" {
		d.listenSockets(p, flag)
		return
	}
	for _, a := range d.namedAddresses(flag) {
		d.addNamedFlag(p, a.entry, a.name)
	}
	d.add(p, "", &d.sslOptions, d.listenersOf(p.Listed).secure...)
}

// advertiseKafka gives each listener its own advertised address, or else that of its kind.
func (d *draft) advertiseKafka(flags Flags) {
	flag := d.flag("kafka-advertised", flags.KafkaAdvertised)
	if flag.value != "" {
		for _, a := range d.namedAddresses(flag) {
			if err := d.advertise(kafkaListener{name: a.name}, a.entry); err != nil {
				d.fail(flag.errorf("%w", err))
			}
		}
	}
	unused := maps.Clone(d.advertisements)
	for i := range d.Listeners {
		if l := &d.Listeners[i]; l.Protocol == Kafka {
			own := kafkaListener{l.TLS != nil, l.Name}
			l.Advertised = cmp.Or(d.advertisements[own].value, d.advertisements[kafkaListener{secure: own.secure}].value)
			delete(unused, own)
		}
	}
	replaced := d.flag(Kafka.Flag, flags.Listen[Kafka]).value
	for _, l := range slices.SortedFunc(maps.Keys(unused), func(a, b kafkaListener) int { return strings.Compare(a.name, b.name) }) {
		switch e := unused[l]; {
		case l.name == "" || len(d.errs) > 0: // one mistake would show as two
		case !l.secure && (replaced == None || replaced != "" && e.key != flag.key):
			d.notice(e, "has no effect, since --kafka gives no listener of that name")
		default:
			d.fail(e.errorf("no Kafka listener of that kind is named %s: give the listener and its advertised address the same name", l.name))
		}
	}
}
