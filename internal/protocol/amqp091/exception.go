package amqp091

import (
	"errors"
	"fmt"
	"strings"

	"github.com/usagi-mq/usagi/internal/base/refusal"
	"github.com/usagi-mq/usagi/internal/format/amqpwire"
	"github.com/usagi-mq/usagi/internal/protocol/sockio"
)

// An exception closes a channel or the connection, with a code and a text for the client.
type exception struct {
	code    amqpwire.Code
	text    string
	method  amqpwire.MethodID // that caused it, if any did
	secret  string            // the cause for the log, where the client is told less
	imposed bool              // the client could not have avoided it
}

var (
	errShutdown       = raise(amqpwire.ConnectionForced, "broker forced connection closure with reason 'shutdown'")
	errClosedByClient = sockio.Hangup{Cause: errors.New("closed by the client")}
)

func raise(code amqpwire.Code, format string, args ...any) *exception {
	return &exception{code: code, text: fmt.Sprintf(format, args...)}
}

func (e *exception) Error() string { return e.code.String() + " - " + e.text }

var refusalCodes = map[refusal.Kind]amqpwire.Code{
	refusal.NotFound:     amqpwire.NotFound,
	refusal.Denied:       amqpwire.AccessRefused,
	refusal.Locked:       amqpwire.ResourceLocked,
	refusal.Precondition: amqpwire.PreconditionFailed,
	refusal.NotAllowed:   amqpwire.NotAllowed,
	refusal.Unavailable:  amqpwire.ResourceError,
	refusal.Unsupported:  amqpwire.NotImplemented,
}

// asException finds the AMQP code for any error of the core.
func asException(err error) *exception {
	if e, ok := errors.AsType[*exception](err); ok {
		return e
	}
	if refused, ok := errors.AsType[*refusal.Error](err); ok {
		return &exception{code: refusalCodes[refused.Kind], text: refused.Text}
	}
	return &exception{code: amqpwire.InternalError, text: "see the broker's log", secret: err.Error()}
}

// during returns err as an exception that names the method which caused it. A hangup or a forced close is left as it is.
func during(method amqpwire.MethodID, err error) error {
	if err == nil || sockio.IsHangup(err) || isForced(err) {
		return err
	}
	e := *asException(err)
	e.method = method
	return &e
}

// isForced is true of a close that the broker or an operator wanted, and no method caused.
func isForced(err error) bool {
	e, ok := errors.AsType[*exception](err)
	return ok && e.code == amqpwire.ConnectionForced
}

// closesChannelOnly is true of what the specification calls soft errors.
func (e *exception) closesChannelOnly() bool {
	return e.code >= amqpwire.AccessRefused && e.code <= amqpwire.PreconditionFailed
}

// replyText fits the text into a short string, as RabbitMQ does.
func (e *exception) replyText() string {
	text := strings.ToValidUTF8(e.Error(), "\uFFFD")
	if len(text) > 255 {
		text = strings.ToValidUTF8(text[:252], "") + "..."
	}
	return text
}

// cause is the text for the log.
func (e *exception) cause() string {
	if e.secret != "" {
		return e.code.String() + " - " + e.secret
	}
	return e.Error()
}
