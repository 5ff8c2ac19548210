package httpapi

import (
	"cmp"
	"fmt"
	"time"

	"github.com/usagi-mq/usagi/internal/config"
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

func (r *request) listeners() (views []view) {
	for _, l := range r.server.options.Listeners {
		views = append(views, object{
			"node": r.node(), "protocol": l.protocol(), "ip_address": hostOf(l.Addr), "port": portOf(l.Addr), "tls": l.TLS, "purpose": l.purpose(),
		})
	}
	return views
}

// contexts are the ports of this API.
func (r *request) contexts() (views []view) {
	for _, l := range r.server.options.Listeners {
		if l.Protocol == config.API {
			views = append(views, object{
				"node": r.node(), "description": "RabbitMQ Management", "path": cmp.Or(r.server.options.PathPrefix, "/"),
				"ip": hostOf(l.Addr), "port": fmt.Sprint(portOf(l.Addr)),
			})
		}
	}
	return views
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
