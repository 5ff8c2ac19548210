package httpapi

import (
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/usagi-mq/usagi/internal/broker"
	"github.com/usagi-mq/usagi/internal/config"
)

// checkResult replies to a health check with its findings: 200, or 503 if there is a reason to fail.
func (r *request) checkResult(reason string, findings object) (any, error) {
	if !r.running() {
		reason = "the node is stopping"
	}
	if reason == "" {
		findings["status"] = "ok"
		return findings, nil
	}
	findings["status"], findings["reason"] = "failed", reason
	r.send(http.StatusServiceUnavailable, findings)
	return written{}, nil
}

func (r *request) running() bool {
	select {
	case <-r.broker.Done():
	case <-r.server.closing.Done():
	default:
		return true
	}
	return false
}

// checkRunning stands in for the checks on parts that RabbitMQ can lose one at a time: a vhost, or the metadata. A node of
// usagi has them for as long as it runs.
func checkRunning(r *request) (any, error) { return r.checkResult("", object{}) }

// checkAliveness checks only that the caller can open the vhost, as RabbitMQ has done since 4.1.
func checkAliveness(r *request) (any, error) {
	if err := r.asClient(func(c *broker.Client) error { return c.CheckAccess() }); err != nil {
		return nil, err
	}
	return checkRunning(r)
}

func checkConnectionLimit(r *request) (any, error) {
	if limit := r.broker.Options().MaxConnections; limit > 0 && len(r.broker.Connections().List()) >= limit {
		return r.checkResult("node connection limit is reached", object{})
	}
	return checkRunning(r)
}

func checkPort(r *request) (any, error) {
	wanted, err := strconv.Atoi(r.PathValue("port"))
	if err != nil {
		return nil, badRequest("Invalid port")
	}
	ports := []int{}
	for _, l := range r.listeners() {
		ports = append(ports, l.Port)
	}
	if !slices.Contains(ports, wanted) {
		return r.checkResult("No active listener", object{"missing": wanted, "ports": ports})
	}
	return r.checkResult("", object{"port": wanted})
}

func checkProtocols(r *request) (any, error) {
	active := []string{}
	for _, l := range r.server.options.Listeners {
		active = append(active, l.protocol())
	}
	slices.Sort(active)
	findings := object{"protocols": slices.Compact(slices.Clone(active))}
	var missing []string
	for name := range strings.SplitSeq(strings.ToLower(r.PathValue("protocols")), ",") {
		if !slices.Contains(active, config.ListedProtocol(name)) {
			missing = append(missing, name)
		}
	}
	if missing == nil {
		return r.checkResult("", findings)
	}
	findings["missing"] = missing
	return r.checkResult("No active listener", findings)
}

var daysIn = map[string]int{"days": 1, "weeks": 7, "months": 30, "years": 365}

func checkCertificates(r *request) (any, error) {
	within, err := strconv.ParseUint(r.PathValue("within"), 10, 16)
	days := daysIn[r.PathValue("unit")]
	switch {
	case err != nil:
		return nil, badRequest("within must be a whole number up to 65535")
	case days == 0:
		return nil, badRequest("Time unit not recognised. Supported units: days, weeks, months, years.")
	}
	var expired []object
	deadline := time.Now().AddDate(0, 0, int(within)*days)
	for _, l := range r.server.options.Listeners {
		if dates := l.expiringBefore(deadline); dates != nil {
			ip, port := l.address()
			expired = append(expired, object{"node": r.nodeName(), "protocol": l.protocol(), "interface": ip, "port": port, "certfile_expires_on": dates})
		}
	}
	if expired == nil {
		return checkRunning(r)
	}
	return r.checkResult("Certificates expiring", object{"expired": expired})
}
