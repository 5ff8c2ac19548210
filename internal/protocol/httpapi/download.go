package httpapi

import (
	"io"
	"net/http"
)

// adminScript stands in for the program that RabbitMQ serves without a login, and that scripts fetch before they use it. It may
// be saved anywhere in the PATH, so it does not call rabbitmqadmin by that name.
const adminScript = `#!/bin/sh
PATH=/usr/bin:$PATH
command -v usagi >/dev/null || { echo 'rabbitmqadmin: this is part of usagi, which must be installed on this machine' >&2; exit 127; }
exec usagi rabbitmqadmin "$@"
`

func sendAdminScript(w http.ResponseWriter) {
	w.Header().Set("Content-Type", "application/octet-stream")
	_, _ = io.WriteString(w, adminScript) // the caller need not stay
}
