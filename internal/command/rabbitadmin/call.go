package rabbitadmin

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"time"

	"github.com/spf13/pflag"
	"golang.org/x/term"

	"github.com/usagi-mq/usagi/internal/base/termsafe"
	"github.com/usagi-mq/usagi/internal/command/nodeclient"
)

// Name is the one under which the binary is this tool.
const Name = "rabbitmqadmin"

// A call is one run of the tool.
type call struct {
	ctx context.Context
	in  io.Reader
	out *bufio.Writer
	// onTerminal says that what is printed must be escaped. A script gets names and payloads as they are.
	onTerminal bool

	options *pflag.FlagSet
	typed   map[string]bool // the options that are on the command line
	target  nodeclient.Target
	node    *nodeclient.API

	action        *action
	secondVersion bool
	fields        map[string]any
	args          []string // the columns of a list, or the file of definitions
}

// A usageError is a fault of the command line.
type usageError string

func (e usageError) Error() string { return string(e) }

func misuse(format string, args ...any) error { return usageError(fmt.Sprintf(format, args...)) }

// Run carries out a command line, and returns the exit code.
func Run(ctx context.Context, args []string, in io.Reader, out, errs io.Writer) int {
	file, isFile := out.(*os.File)
	c := &call{ctx: ctx, in: in, out: bufio.NewWriter(out), onTerminal: isFile && term.IsTerminal(int(file.Fd())), fields: map[string]any{}}
	switch err := cmp.Or(c.run(args), c.out.Flush()); {
	case err == nil:
		return 0
	case errors.As(err, new(usageError)):
		fmt.Fprintf(errs, "\nERROR: %s\n\n%s --help for help\n\n", termsafe.Line(err.Error()), Name)
	default:
		fmt.Fprintf(errs, "*** %s\n\n", termsafe.Text(err.Error()))
	}
	return 1
}

func (c *call) run(args []string) error {
	if err := c.parse(args); err != nil || c.action == nil {
		return err
	}
	if err := c.applySettings(); err != nil {
		return err
	}
	if _, known := formats[c.option("format")]; !known { // before a get takes any message
		return misuse("Format %s not recognised", c.option("format"))
	}
	if err := c.connect(); err != nil {
		return err
	}
	defer c.node.Close()
	if c.action.run != nil {
		return c.action.run(c)
	}
	return change(c)
}

// text returns a field that is not JSON, or nothing.
func (c *call) text(name string) string {
	text, _ := c.fields[name].(string)
	return text
}

// pathOf fills in a path. An empty name is refused, since it would mean all objects, or none.
func (c *call) pathOf(pattern string) (string, error) {
	segments := strings.Split(pattern, "/")
	for i, segment := range segments {
		name, isField := strings.CutPrefix(strings.TrimSuffix(segment, "}"), "{")
		value, given := c.fields[name].(string)
		switch {
		case !isField:
		case name == "vhost" && !given:
			segments[i] = cmp.Or(c.option("vhost"), c.option("declare-vhost"))
		case value == "":
			return "", misuse("Argument %q is empty", name)
		case name == "destination_type" && value[0] != 'q' && value[0] != 'e':
			return "", misuse("Argument %q must be queue or exchange", name)
		case name == "destination_type":
			segments[i] = value[:1]
		default:
			segments[i] = value
		}
	}
	return nodeclient.Path(segments...), nil
}

// pathOfAll is the action's path, for one that covers all vhosts unless it is given one.
func (c *call) pathOfAll() (string, error) {
	if c.option("vhost") == "" {
		return c.pathOf(strings.TrimSuffix(c.action.path, "/{vhost}"))
	}
	return c.pathOf(c.action.path)
}

// send makes a request, and puts a failure in version 1's words.
func (c *call) send(method, path string, body, reply any) error {
	seconds, _ := c.options.GetUint32("request-timeout") // it has that type
	ctx, cancel := context.WithTimeout(c.ctx, time.Duration(seconds)*time.Second)
	defer cancel()
	switch err := c.node.Do(ctx, nodeclient.Request{Method: method, Path: path, Body: body}, reply); {
	case errors.Is(err, context.DeadlineExceeded):
		return fmt.Errorf("Timed out getting HTTP response (request timeout: %d seconds)", seconds) //nolint:staticcheck // scripts match on it
	case errors.As(err, new(*nodeclient.Unreachable)):
		return fmt.Errorf("%s: %w", "Could not connect", err)
	case nodeclient.StatusOf(err) == http.StatusUnauthorized:
		return fmt.Errorf("%s: %s\n%w", "Access refused", path, err)
	case nodeclient.IsNotFound(err):
		return notFound(path)
	default:
		return err
	}
}

// notFound is the error for a path that leads nowhere.
type notFound string

func (path notFound) Error() string { return "Not found: " + string(path) }

// request sends the action's request, with the fields as its body.
func (c *call) request(reply any) error {
	path, err := c.pathOf(c.action.path)
	if err != nil {
		return err
	}
	if c.action.method == remove {
		return c.send(remove, path, nil, reply)
	}
	return c.send(c.action.method, path, c.fields, reply)
}

func (c *call) shown(text string) string {
	if c.onTerminal {
		return termsafe.Line(text)
	}
	return text
}

// inform prints a line that --quiet leaves out.
func (c *call) inform(format string, args ...any) {
	if !c.on("quiet") {
		fmt.Fprintln(c.out, c.shown(fmt.Sprintf(format, args...)))
	}
}
