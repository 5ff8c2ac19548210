package cli

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/jedib0t/go-pretty/v6/table"
	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/usagi-mq/usagi/internal/base/termsafe"
)

// A printer escapes control characters in whatever clients have named or sent. It remembers the first write error.
type printer struct {
	to  io.Writer
	err *error
}

func newPrinter(cmd *cobra.Command) printer { return printer{cmd.OutOrStdout(), new(error)} }

func (out printer) raw(text string) {
	if *out.err == nil {
		_, *out.err = io.WriteString(out.to, text)
	}
}

func (out printer) line(format string, args ...any) {
	out.raw(termsafe.Line(fmt.Sprintf(format, args...)) + "\n")
}

func (out printer) json(value any, after string) {
	text, err := termsafe.JSON(value)
	if err != nil {
		*out.err = err
	}
	out.raw(text + after)
}

// table does not escape its cells: the caller must.
func (out printer) table(header table.Row, rows []table.Row) {
	t := table.NewWriter()
	t.SetStyle(table.StyleLight)
	t.AppendHeader(header)
	t.AppendRows(rows)
	out.raw(t.Render() + "\n")
}

func isTerminal(stream any) bool {
	file, ok := stream.(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}

func confirmDeletion(cmd *cobra.Command, what string) error {
	if !agrees(cmd, "Delete "+what+" for good?") {
		return errors.New("nothing was deleted")
	}
	return nil
}

func agrees(cmd *cobra.Command, question string) bool {
	fmt.Fprintf(cmd.ErrOrStderr(), "%s [y/N] ", question)
	reply, _ := bufio.NewReader(cmd.InOrStdin()).ReadString('\n')
	reply = strings.ToLower(strings.TrimSpace(reply))
	return reply == "y" || reply == "yes"
}

// exchangeName is the name by which the HTTP API, and people, know an exchange.
func exchangeName(name string) string { return cmp.Or(name, "amq.default") }

func comma(n int) string { return humanize.Comma(int64(n)) }

func formatTime(millis int64) string { return time.UnixMilli(millis).Format(time.DateTime) }

func formatTimeAndAge(millis int64) string {
	return fmt.Sprintf("%s (%s)", formatTime(millis), humanize.Time(time.UnixMilli(millis)))
}
