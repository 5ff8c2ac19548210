package cli

import (
	"bufio"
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

// A screen prints whatever clients have named or sent as text alone. It remembers the first failure.
type screen struct {
	out io.Writer
	err *error
}

func newScreen(cmd *cobra.Command) screen { return screen{cmd.OutOrStdout(), new(error)} }

func (s screen) raw(text string) {
	if *s.err == nil {
		_, *s.err = io.WriteString(s.out, text)
	}
}

func (s screen) line(format string, args ...any) {
	s.raw(termsafe.Line(fmt.Sprintf(format, args...)) + "\n")
}

func (s screen) json(value any, after string) {
	text, err := termsafe.JSON(value)
	if err != nil {
		*s.err = err
	}
	s.raw(text + after)
}

// table takes cells that are printable already.
func (s screen) table(header table.Row, rows []table.Row) {
	t := table.NewWriter()
	t.SetStyle(table.StyleLight)
	t.AppendHeader(header)
	t.AppendRows(rows)
	s.raw(t.Render() + "\n")
}

func isTerminal(stream any) bool {
	file, ok := stream.(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}

func confirmDeletion(cmd *cobra.Command, what string) error {
	fmt.Fprintf(cmd.ErrOrStderr(), "Delete %s for good? [y/N] ", what)
	reply, _ := bufio.NewReader(cmd.InOrStdin()).ReadString('\n')
	reply = strings.ToLower(strings.TrimSpace(reply))
	if reply != "y" && reply != "yes" {
		return errors.New("nothing was deleted")
	}
	return nil
}

func exchangeName(name string) string {
	if name == "" {
		return "amq.default"
	}
	return name
}

func clock(millis int64) string { return time.UnixMilli(millis).Format(time.DateTime) }

func moment(millis int64) string {
	return fmt.Sprintf("%s (%s)", clock(millis), humanize.Time(time.UnixMilli(millis)))
}
