package httpapi

import (
	"cmp"
	"fmt"
	"time"
)

var namesWithTLS = map[string]string{"kafka": "kafka/ssl", "amqp": "amqp/ssl", "http": "https", "http/prometheus": "https/prometheus"}

func (l Listener) protocol() string {
	if l.TLS {
		return cmp.Or(namesWithTLS[l.Protocol], l.Protocol)
	}
	return l.Protocol
}

var purposes = map[string]string{"amqp": "AMQP 0-9-1", "kafka": "Kafka", "http": "HTTP API", "http/prometheus": "Prometheus exporter API over HTTP"}

func (l Listener) purpose() string {
	if l.TLS {
		return purposes[l.Protocol] + " over TLS"
	}
	return purposes[l.Protocol]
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
		if protocol := l.protocol(); protocol == "http" || protocol == "https" {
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
