package rabbitctl

import (
	"cmp"
	"fmt"
	"net/http"
	"net/url"
	"reflect"
	"slices"
	"strings"

	"github.com/jedib0t/go-pretty/v6/table"
	"github.com/jedib0t/go-pretty/v6/text"

	"github.com/usagi-mq/usagi/internal/base/termsafe"
	"github.com/usagi-mq/usagi/internal/command/nodeclient"
	"github.com/usagi-mq/usagi/internal/format/apitypes"
)

// A listing is a table made from one of the API's lists, whose items are of type T.
type listing[T any] struct {
	// path is under /api, with placeholders as in a banner. The lists of several, separated by spaces, are joined.
	path string
	// missing explains a path that is not found. If it returns nil, the table is empty.
	missing func(*call) error
	// keep, if set, picks the items.
	keep func(*call, *T) bool
	// view, if set, returns what the columns are read from, in place of the item itself.
	view func(*T) any
	// also returns the addresses of the fields that keep and view read, besides the name and the vhost.
	also func(*T) []any

	// columns is called with a zero T, whose fields they refer to.
	columns func(*T) []column
	// defaults names the columns that are shown when none is asked for. If it is empty, all are.
	defaults string
	// streamed marks the lists that RabbitMQ prints as it goes, which look different when empty.
	streamed bool
	headless bool
}

// A column shows one member of each item.
type column struct {
	name  string // if it is empty, the member's own
	field any    // the member's address; nil for a column that is always empty
	// as converts the member, if it is not to be shown as it is.
	as func(c *call, member any) any

	path string // the member's path in JSON, which allColumns works out
}

// plain makes columns that show fields as they are, under their names in JSON.
func plain(fields ...any) (columns []column) {
	for _, field := range fields {
		columns = append(columns, column{field: field})
	}
	return columns
}

// blank makes columns for what RabbitMQ measures of Erlang's internals. They are accepted, and are empty.
func blank(names string) (columns []column) {
	for name := range strings.FieldsSeq(names) {
		columns = append(columns, column{name: name})
	}
	return columns
}

// of returns the empty string for a member that an item lacks, as RabbitMQ does.
func (col column) of(c *call, item any) any {
	switch member := apitypes.ValueAt(item, col.path); {
	case !member.IsValid() || member.Kind() == reflect.Slice && member.IsNil():
		return ""
	case col.as != nil:
		return col.as(c, member.Interface())
	case member.Kind() == reflect.String && member.Len() == 0: // even a NullString
		return ""
	default:
		return member.Interface()
	}
}

func (l *listing[T]) allColumns() []column {
	item := new(T)
	columns := l.columns(item)
	for i, col := range columns {
		if col.field != nil {
			columns[i].path = apitypes.Paths(item, col.field)[0]
			columns[i].name = cmp.Or(col.name, columns[i].path)
		}
	}
	return columns
}

func (l *listing[T]) names() (names []string) {
	for _, col := range l.allColumns() {
		names = append(names, col.name)
	}
	return names
}

// choose finds the columns that the arguments name, which spaces or commas may separate.
func (l *listing[T]) choose(c *call) (chosen []column, err error) {
	all, asked := l.allColumns(), l.defaults
	if c.verb.parameter(0) == "column" && len(c.args) > 0 {
		asked = strings.Join(c.args, " ")
	}
	if strings.Trim(asked, ", ") == "" {
		return all, nil
	}
	var seen, unknown []string
	for name := range strings.FieldsSeq(strings.ReplaceAll(asked, ",", " ")) {
		switch i := slices.IndexFunc(all, func(col column) bool { return col.name == name }); {
		case i < 0:
			unknown = append(unknown, name)
		case !slices.Contains(seen, name):
			seen, chosen = append(seen, name), append(chosen, all[i])
		}
	}
	if unknown != nil {
		return nil, misuse("Info key(s) %s are not supported", strings.Join(unknown, ","))
	}
	return chosen, nil
}

// fetch asks only for the name, the vhost, the members of some columns, and those that keep and view read.
func (l *listing[T]) fetch(c *call, columns ...column) (items []*T, err error) {
	members := []string{"name", "vhost"}
	if l.also != nil {
		item := new(T)
		members = append(members, apitypes.Paths(item, l.also(item)...)...)
	}
	for _, col := range columns {
		if col.path != "" {
			members = append(members, col.path)
		}
	}
	for pattern := range strings.FieldsSeq(l.path) {
		var more []*T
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
	return slices.DeleteFunc(items, func(item *T) bool { return l.keep != nil && !l.keep(c, item) }), err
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

func (l *listing[T]) print(c *call) error {
	columns, err := l.choose(c)
	if err != nil {
		return err
	}
	items, err := l.fetch(c, columns...)
	c.announceUnless(err)
	if err != nil {
		return err
	}
	c.printed = true
	var header []string
	for _, col := range columns {
		header = append(header, col.name)
	}
	rows := make([][]any, len(items))
	for i, item := range items {
		var shown any = item
		if l.view != nil {
			shown = l.view(item)
		}
		for _, col := range columns {
			rows[i] = append(rows[i], col.of(c, shown))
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
