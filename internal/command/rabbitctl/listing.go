package rabbitctl

import (
	"cmp"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/jedib0t/go-pretty/v6/table"
	"github.com/jedib0t/go-pretty/v6/text"

	"github.com/usagi-mq/usagi/internal/base/termsafe"
	"github.com/usagi-mq/usagi/internal/command/nodeclient"
	"github.com/usagi-mq/usagi/internal/format/apitypes"
)

// A listing is a table made from a list in the API.
type listing struct {
	// path is under /api, with placeholders as in a banner. Spaces part several, whose lists are joined.
	path string
	// missing explains a path that is not found. If it gives nil, the table is empty.
	missing func(*call) error
	// keep, if set, picks the items.
	keep func(*call, object) bool
	// amend, if set, adds to each item what the API leaves out.
	amend func(object)
	// also names the members that those two read, beside the vhost.
	also string

	columns []column
	// usual names the columns that are shown when none is asked for. If it is empty, all are.
	usual string
	// streamed marks the lists that RabbitMQ prints as it goes, which look different when empty.
	streamed bool
	headless bool
}

// A column shows one member of each item.
type column struct {
	name string
	from string // the member's path, with dots, if that is not its name
	// as converts the member, if it is not to be shown as it is.
	as func(c *call, member any) any
}

// plain makes columns that show the members of those names.
func plain(names string) (columns []column) {
	for name := range strings.FieldsSeq(names) {
		columns = append(columns, column{name: name})
	}
	return columns
}

func (col column) member() string { return cmp.Or(col.from, col.name) }

// of gives the empty string for what an item lacks, as RabbitMQ does.
func (col column) of(c *call, item any) any {
	for name := range strings.SplitSeq(col.member(), ".") {
		members, _ := item.(object)
		item = members[name]
		if item == nil {
			return ""
		}
	}
	if col.as != nil {
		return col.as(c, item)
	}
	return item
}

func (l *listing) names() (names []string) {
	for _, col := range l.columns {
		names = append(names, col.name)
	}
	return names
}

// choose finds the columns that the arguments name, which spaces or commas may separate.
func (l *listing) choose(c *call) (chosen []column, err error) {
	asked := l.usual
	if c.verb.parameter(0) == "column" && len(c.args) > 0 {
		asked = strings.Join(c.args, " ")
	}
	if strings.Trim(asked, ", ") == "" {
		return l.columns, nil
	}
	var seen, unknown []string
	for name := range strings.FieldsSeq(strings.ReplaceAll(asked, ",", " ")) {
		switch i := slices.Index(l.names(), name); {
		case i < 0:
			unknown = append(unknown, name)
		case !slices.Contains(seen, name):
			seen, chosen = append(seen, name), append(chosen, l.columns[i])
		}
	}
	if unknown != nil {
		return nil, misuse("Info key(s) %s are not supported", strings.Join(unknown, ","))
	}
	return chosen, nil
}

// fetch asks only for the members that are shown, and those by which items are picked.
func (l *listing) fetch(c *call, columns []column) (items []object, err error) {
	members := strings.Fields("vhost " + l.also)
	for _, col := range columns {
		members = append(members, col.member())
	}
	for pattern := range strings.FieldsSeq(l.path) {
		var more []object
		path := c.pathOf(pattern) + "?columns=" + strings.Join(members, ",")
		err = c.do(nodeclient.Request{Method: http.MethodGet, Path: path, OnHeader: c.warnOfGaps}, &more)
		if err != nil {
			break
		}
		items = append(items, more...)
	}
	if nodeclient.IsNotFound(err) && l.missing != nil {
		err = l.missing(c)
	}
	for _, item := range items {
		if l.amend != nil {
			l.amend(item)
		}
	}
	return slices.DeleteFunc(items, func(item object) bool { return l.keep != nil && !l.keep(c, item) }), err
}

// warnOfGaps says on standard error what a list leaves out.
func (c *call) warnOfGaps(header http.Header) {
	warn := func(what string) { fmt.Fprintln(c.errs, sprintf("Not examined: %s.", what)) }
	if nodes, _ := url.PathUnescape(header.Get(apitypes.UnansweredHeader)); nodes != "" {
		warn("the clients of " + nodes + ", which did not answer")
	}
	if slices.Contains(header.Values(apitypes.WithheldHeader), apitypes.OtherUsers) {
		warn("other users' connections, which need the tag monitoring")
	}
}

func (c *call) pathOf(pattern string) string {
	segments := strings.Split(pattern, "/")
	for i, segment := range segments {
		if placeholder.MatchString(segment) {
			segments[i] = c.fill(strings.Trim(segment, "{}"))
		}
	}
	return nodeclient.Path(segments...)
}

func (l *listing) print(c *call) error {
	columns, err := l.choose(c)
	if err != nil {
		return err
	}
	items, err := l.fetch(c, columns)
	c.announceUnless(err)
	if err != nil {
		return err
	}
	c.answered = true
	var header []string
	for _, col := range columns {
		header = append(header, col.name)
	}
	rows := make([][]any, len(items))
	for i, item := range items {
		for _, col := range columns {
			rows[i] = append(rows[i], col.of(c, item))
		}
	}
	switch {
	case c.wantsJSON() && len(rows) == 0 && !l.streamed:
		c.println("[]")
	case c.wantsJSON():
		return c.printRecords(header, rows)
	case len(rows) > 0:
		c.printTable(header, rows, l.headless || c.on(silentOption) || c.on(headlessOption))
	case !l.streamed:
		c.println("")
	}
	return nil
}

// printRecords writes an object a line, with its members in the order of the columns.
func (c *call) printRecords(header []string, rows [][]any) error {
	c.println("[")
	for i, row := range rows {
		members := make([]string, len(row))
		for j, value := range row {
			encoded, err := termsafe.JSON(value)
			if err != nil {
				return err
			}
			members[j] = fmt.Sprintf("%q:%s", header[j], encoded)
		}
		fmt.Fprintf(c.out, "%s{%s}\n", ","[:min(i, 1)], strings.Join(members, ","))
	}
	c.println("]")
	return nil
}

func (c *call) printTable(header []string, rows [][]any, headless bool) {
	var lines [][]string
	if !headless {
		lines = append(lines, header)
	}
	for _, row := range rows {
		cells := make([]string, len(row))
		for i, value := range row {
			cells[i] = termsafe.Line(fmt.Sprint(value))
		}
		lines = append(lines, cells)
	}
	if c.value(formatOption) == "pretty_table" {
		fmt.Fprintln(c.out, boxed(lines, headless))
		return
	}
	for _, cells := range lines {
		line := strings.Join(cells, "\t")
		if c.value(formatOption) == "csv" { // encoding/csv cannot quote every cell, as RabbitMQ does
			line = `"` + csvQuoting.Replace(line) + `"`
		}
		fmt.Fprintln(c.out, line)
	}
}

var csvQuoting = strings.NewReplacer(`"`, `""`, "\t", `","`)

func boxed(lines [][]string, headless bool) string {
	box := table.NewWriter()
	box.SetStyle(table.StyleLight)
	box.Style().Format.Header = text.FormatDefault
	for i, cells := range lines {
		row := make(table.Row, len(cells))
		for j, cell := range cells {
			row[j] = cell
		}
		if i == 0 && !headless {
			box.AppendHeader(row)
		} else {
			box.AppendRow(row)
		}
	}
	return box.Render()
}
