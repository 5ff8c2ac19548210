package rabbitctl

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/usagi-mq/usagi/internal/base/termsafe"
	"github.com/usagi-mq/usagi/internal/command/nodeclient"
)

func (c *call) wantsJSON() bool { return c.value(formatOption) == "json" }

func (c *call) quiet() bool {
	return c.on(quietOption) || c.on(silentOption) || c.wantsJSON() || c.value(formatOption) == "csv"
}

// sprintf escapes its strings and errors, but leaves the format's own tabs and newlines.
func sprintf(format string, args ...any) string {
	for i, arg := range args {
		switch arg.(type) {
		case string, error, fmt.Stringer:
			args[i] = termsafe.Line(fmt.Sprint(arg))
		}
	}
	return fmt.Sprintf(format, args...)
}

func (c *call) println(format string, args ...any) {
	c.announce()
	fmt.Fprintln(c.out, sprintf(format, args...))
}

// inform prints a line that --quiet leaves out. It is shown at once, since a wait may follow.
func (c *call) inform(format string, args ...any) {
	if !c.quiet() {
		c.println(format, args...)
		c.out.Flush()
	}
}

// printResult prints the result of a verb.
func (c *call) printResult(format string, args ...any) error {
	if c.wantsJSON() {
		return c.printJSON(object{"message": fmt.Sprintf(format, args...), "node": c.nodeName(), "result": "ok"})
	}
	c.println(format, args...)
	return nil
}

func (c *call) printJSON(value any) error {
	text, err := termsafe.JSON(value)
	c.printed = true
	if err == nil {
		fmt.Fprintln(c.out, text)
	}
	return err
}

var placeholder = regexp.MustCompile(`\{[a-z0-9.-]+\}`)

// loginInJSON finds the passwords in such a value as a shovel's.
var loginInJSON = regexp.MustCompile(`(:\\?/\\?/)(?:[^"\\]|\\.)*@|((?:[?&]|\\u0026)(?i:password)=)[^"&]*`)

// announce prints the verb's banner before whatever else it prints.
func (c *call) announce() {
	if c.announced || c.verb.banner == "" || c.quiet() || c.isDryRun() {
		return
	}
	c.announced = true
	for line := range strings.SplitSeq(c.verb.banner, "\n") {
		line = placeholder.ReplaceAllStringFunc(line, func(braced string) string { return c.fill(strings.Trim(braced, "{}")) })
		c.println("%s", loginInJSON.ReplaceAllString(line, "$1$2"))
	}
}

// announceUnless prints the banner, unless err says that the verb never began.
func (c *call) announceUnless(err error) {
	if f, ok := errors.AsType[*failure](err); (!ok || f.style != asUsage) && !errors.As(err, new(*nodeclient.Unreachable)) {
		c.announce()
	}
}

func (c *call) fill(name string) string {
	index, rest := strings.CutSuffix(name, "...")
	switch n, err := strconv.Atoi(index); {
	case err == nil && rest:
		return strings.Join(c.args[n-1:], ", ")
	case err == nil:
		return c.args[n-1]
	case name == "node":
		return c.nodeName()
	case strings.HasPrefix(name, "timeout") && c.timeout() == never:
		return "infinity"
	case name == "timeout":
		return fmt.Sprintf("%.1f", c.timeout().Seconds())
	case name == "timeout-ms":
		return strconv.FormatInt(c.timeout().Milliseconds(), 10)
	}
	return c.flags.Lookup(name).Value.String()
}
