package httpapi

import (
	"cmp"
	"net"
	"strconv"
	"time"

	"github.com/usagi-mq/usagi/internal/config"
	"github.com/usagi-mq/usagi/internal/format/apitypes"
)

func (l Listener) protocol() string {
	if l.TLS {
		return l.Protocol.ListedTLS
	}
	return l.Protocol.Listed
}

func (l Listener) purpose() string {
	if l.TLS {
		return l.Protocol.Purpose + " over TLS"
	}
	return l.Protocol.Purpose
}

func (l Listener) address() (ip string, port int) {
	tcp := l.Addr.(*net.TCPAddr)
	return tcp.IP.String(), tcp.Port
}

func (r *request) listeners() []apitypes.Listener {
	listeners := []apitypes.Listener{}
	for _, l := range r.server.options.Listeners {
		ip, port := l.address()
		listeners = append(listeners, apitypes.Listener{Node: r.nodeName(), Protocol: l.protocol(), IP: ip, Port: port, TLS: l.TLS, Purpose: l.purpose()})
	}
	return listeners
}

// contexts are the ports of this API.
func (r *request) contexts() []apitypes.WebContext {
	contexts := []apitypes.WebContext{}
	for _, l := range r.server.options.Listeners {
		if l.Protocol == config.API {
			ip, port := l.address()
			contexts = append(contexts, apitypes.WebContext{
				Node: r.nodeName(), Description: "RabbitMQ Management", Path: cmp.Or(r.server.options.PathPrefix, "/"), IP: ip, Port: strconv.Itoa(port),
			})
		}
	}
	return contexts
}

func (l Listener) expiringBefore(deadline time.Time) (dates []string) {
	if l.Certificates == nil {
		return nil
	}
	for _, c := range l.Certificates() {
		if c.NotAfter.Before(deadline) {
			dates = append(dates, c.NotAfter.UTC().Format(time.DateTime))
		}
	}
	return dates
}
