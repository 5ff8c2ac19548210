package rabbitctl

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"time"

	"github.com/usagi-mq/usagi/internal/base/termsafe"
	"github.com/usagi-mq/usagi/internal/command/nodeclient"
)

// The exit codes are those of sysexits.h, used as RabbitMQ uses them.
const (
	exitUsage       = 64
	exitData        = 65
	exitNoUser      = 67
	exitUnavailable = 69
	exitSoftware    = 70
	exitTimeout     = 75
	exitNotAllowed  = 77
)

type style uint8

const (
	asError style = iota // under the heading "Error:"
	asIs
	asUsage // followed by the verb's usage
)

// A failure is an error in RabbitMQ's terms. Its text is printable.
type failure struct {
	code  int
	style style
	text  string
}

func (f *failure) Error() string { return f.text }

func fail(code int, format string, args ...any) error {
	return &failure{code, asError, sprintf(format, args...)}
}

func failBare(code int, format string, args ...any) error {
	return &failure{code, asIs, sprintf(format, args...)}
}

func misuse(format string, args ...any) error {
	return &failure{exitUsage, asUsage, sprintf(format, args...)}
}

func badArgument(format string, args ...any) error {
	return &failure{exitData, asUsage, sprintf("Bad argument: "+format, args...)}
}

var (
	errNoVerb      = misuse("no command is given.")
	errTooFew      = misuse("not enough arguments.")
	errTooMany     = misuse("too many arguments.")
	errNoObject    = failBare(exitData, "Object (queue, stream, exchange, etc) was not found")
	errNoParameter = fail(exitUnavailable, "Parameter does not exist")
)

func noVhost(name string) error { return failBare(exitData, "Virtual host '%s' does not exist", name) }

// noUserTerm is the Erlang term with which some of RabbitMQ's verbs say that a user is missing.
func noUserTerm(name string) error { return fail(exitUnavailable, `{:no_such_user, "%s"}`, name) }

func (c *call) timedOut() error { return c.timedOutAfter(c.timeout()) }

func (c *call) timedOutAfter(limit time.Duration) error {
	return failBare(exitTimeout, "Error: operation %s on node %s timed out. Timeout value used: %d", c.verb.name(), c.nodeName(), limit.Milliseconds())
}

func (c *call) failureOf(err error) error {
	const invalid = "Validation failed\n\n" // its newlines are printed as they are, unlike those in a name
	refused, isRefusal := errors.AsType[*nodeclient.Refusal](err)
	switch {
	case errors.As(err, new(*failure)):
		return err
	case errors.Is(err, context.DeadlineExceeded) && c.ctx.Err() != nil:
		return c.timedOut()
	case errors.As(err, new(*nodeclient.Unreachable)):
		return failBare(exitUnavailable, "Error: unable to perform an operation on node '%s': %v", c.nodeName(), err)
	case isRefusal && refused.Status == http.StatusUnauthorized:
		return fail(exitNotAllowed, "%v", err)
	case isRefusal && strings.HasPrefix(refused.Reason, invalid):
		return fail(exitUnavailable, invalid+"%s", strings.TrimSpace(refused.Reason[len(invalid):]))
	}
	return fail(exitUnavailable, "%v", err)
}

// report prints an error, and returns its exit code.
func (c *call) report(err error) int {
	c.out.Flush()
	f, _ := errors.AsType[*failure](c.failureOf(err))
	switch {
	case f.style == asUsage:
		fmt.Fprintf(c.errs, "Error (argument validation): %s\n%s%s", f.text, c.echo(), c.tool.usage(c.verb))
	case f.style == asIs:
		fmt.Fprintln(c.errs, f.text)
	case c.wantsJSON():
		text, _ := termsafe.JSON(object{"message": f.text, "node": c.nodeName(), "result": "error"}) // they are all strings
		fmt.Fprintln(c.errs, text)
		if f.code == exitNoUser || f.code == exitSoftware { // RabbitMQ tells these apart only in text
			return exitUnavailable
		}
	default:
		fmt.Fprintln(c.errs, "Error:\n"+f.text)
	}
	return f.code
}

var loginOfURL = regexp.MustCompile(`://.*@`)

// echo shows how the shell split the arguments, unless any of them may be a password.
func (c *call) echo() string {
	if c.verb == nil || c.verb.hasSecret() {
		return ""
	}
	words := strings.Join(append([]string{c.verb.name()}, c.args...), " ")
	return sprintf("Arguments given:\n\t%s\n", loginOfURL.ReplaceAllString(words, "://"))
}
