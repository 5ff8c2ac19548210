package httpapi

import (
	"io"
	"net/http"
	"strings"
	"time"
)

// tunnel hands the socket to the AMQP server, so that a command needs only one address and one login. The client must wait for
// the 101 before it speaks AMQP.
func tunnel(r *request) (any, error) {
	if r.server.options.Tunnel == nil {
		return nil, errNotFound
	}
	if !strings.EqualFold(r.Header.Get("Upgrade"), "amqp") {
		r.w.Header().Set("Upgrade", "amqp")
		return nil, &failure{http.StatusUpgradeRequired, "upgrade_required", `this path needs the header "Upgrade: amqp"`}
	}
	socket, buffered, err := http.NewResponseController(r.w).Hijack()
	if err != nil {
		return nil, err
	}
	_ = socket.SetDeadline(time.Now().Add(stallTimeout))
	_, err = io.WriteString(socket, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: amqp\r\n\r\n")
	if err != nil || buffered.Reader.Buffered() > 0 || socket.SetDeadline(time.Time{}) != nil {
		socket.Close()
	} else {
		r.server.options.Tunnel(socket, r.caller.Principal)
	}
	return written{}, nil
}
