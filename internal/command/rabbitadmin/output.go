package rabbitadmin

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/usagi-mq/usagi/internal/base/termsafe"
)

// A format prints the API's JSON, or a table that has been made of it. Scripts cut these by position, so they are version 1's
// to the space.
type format struct {
	json  func(*call, json.RawMessage) error
	table func(c *call, columns []string, rows [][]string)
}

var formats = map[string]format{
	"raw_json": {json: printRaw}, "pretty_json": {json: printPretty},
	"table": {table: printBoxed}, "tsv": {table: printTabbed}, "long": {table: printLong}, "kvp": {table: printPairs}, "bash": {table: printNames},
}

// leadingColumns come before the others, in this order, when all are shown.
var leadingColumns = strings.Fields("vhost name type source destination destination_type routing_key")

// wholeColumns are shown as JSON, and not as a column for each of their members.
var wholeColumns = []string{"definition", "value"}

// print shows a list of objects. Without columns it shows all that they have, down to --depth.
func (c *call) print(list json.RawMessage, columns []string) error {
	chosen := formats[c.option("format")]
	if c.on("non-interactive") && !c.options.Changed("format") {
		chosen = formats["tsv"]
	}
	if chosen.json != nil {
		return chosen.json(c, list)
	}
	var items []json.RawMessage
	if err := json.Unmarshal(list, &items); err != nil {
		return err
	}
	depth, _ := c.options.GetInt("depth") // it has that type
	for _, column := range columns {
		depth = max(depth, strings.Count(column, ".")+1)
	}
	cells, present := make([]map[string]string, len(items)), map[string]string{}
	for i, item := range items {
		cells[i] = map[string]string{}
		flatten(cells[i], "", item, depth)
		maps.Copy(present, cells[i])
	}
	if len(columns) == 0 {
		rank := func(column string) uint { return uint(slices.Index(leadingColumns, column)) } // the others' is the greatest
		columns = slices.SortedFunc(maps.Keys(present), func(a, b string) int { return cmp.Or(cmp.Compare(rank(a), rank(b)), cmp.Compare(a, b)) })
	}
	rows, header := make([][]string, len(items)), make([]string, len(columns))
	for j, column := range columns {
		header[j] = c.shown(column)
		for i := range rows {
			rows[i] = append(rows[i], c.shown(cells[i][column]))
		}
	}
	if len(rows) > 0 {
		chosen.table(c, header, rows)
	} else if !c.on("non-interactive") {
		c.inform("No items")
	}
	return nil
}

// flatten makes a cell of each member of an object, with dots in the names of those that are nested.
func flatten(cells map[string]string, prefix string, object json.RawMessage, depth int) {
	var members map[string]json.RawMessage
	_ = json.Unmarshal(object, &members) // what is no object has none
	for name, value := range members {
		switch {
		case prefix+name == "properties" && string(value) == "{}":
			cells[name] = "" // RabbitMQ gives an empty list for a message without any, which makes a column
		case value[0] != '{' || prefix == "" && slices.Contains(wholeColumns, name):
			cells[prefix+name] = cellOf(value)
		case depth > 1:
			flatten(cells, prefix+name+".", value, depth-1)
		}
	}
}

var (
	pythonWords = map[string]string{"true": "True", "false": "False"}
	oneLine     = strings.NewReplacer(",\n", ", ", "\n", "")
)

func cellOf(value json.RawMessage) string {
	var text string
	var words []string
	var spaced bytes.Buffer
	switch {
	case json.Unmarshal(value, &text) == nil:
		return text
	case json.Unmarshal(value, &words) == nil:
		return strings.Join(words, " ")
	}
	_ = json.Indent(&spaced, value, "", "") // it has been parsed once
	return cmp.Or(pythonWords[string(value)], oneLine.Replace(spaced.String()))
}

// decoded keeps numbers as they are written.
func decoded(valid json.RawMessage) (value any) {
	decoder := json.NewDecoder(bytes.NewReader(valid))
	decoder.UseNumber()
	_ = decoder.Decode(&value)
	return value
}

func printRaw(c *call, value json.RawMessage) error {
	text, err := termsafe.JSON(value)
	fmt.Fprintln(c.out, text)
	return err
}

func printPretty(c *call, value json.RawMessage) error {
	var indented bytes.Buffer
	sorted, err := termsafe.JSON(decoded(value))
	err = cmp.Or(err, json.Indent(&indented, []byte(sorted), "", "  "))
	fmt.Fprintln(c.out, indented.String())
	return err
}

func printBoxed(c *call, columns []string, rows [][]string) {
	widths, rule := make([]int, len(columns)), "+"
	for i, column := range columns {
		widths[i] = utf8.RuneCountInString(column)
		for _, row := range rows {
			widths[i] = max(widths[i], utf8.RuneCountInString(row[i]))
		}
		rule += strings.Repeat("-", widths[i]+2) + "+"
	}
	line := func(cells []string, centred bool) {
		for i, cell := range cells {
			before, spare := 0, widths[i]-utf8.RuneCountInString(cell)
			if centred {
				before = spare / 2
			}
			fmt.Fprint(c.out, "| ", strings.Repeat(" ", before), cell, strings.Repeat(" ", spare-before+1))
		}
		fmt.Fprintln(c.out, "|")
	}
	fmt.Fprintln(c.out, rule)
	line(columns, true)
	fmt.Fprintln(c.out, rule)
	for _, row := range rows {
		line(row, false)
	}
	fmt.Fprintln(c.out, rule)
}

func printTabbed(c *call, columns []string, rows [][]string) {
	if !c.on("quiet") && !c.on("non-interactive") {
		fmt.Fprintln(c.out, strings.Join(columns, "\t"))
	}
	for _, row := range rows {
		fmt.Fprintln(c.out, strings.Join(row, "\t"))
	}
}

func printLong(c *call, columns []string, rows [][]string) {
	width, rule := 0, "\n"+strings.Repeat("-", 80)+"\n"
	for _, column := range columns {
		width = max(width, utf8.RuneCountInString(column))
	}
	fmt.Fprintln(c.out, rule)
	for _, row := range rows {
		for i, cell := range row {
			fmt.Fprintf(c.out, "%*s: %s\n", width, columns[i], cell)
		}
		fmt.Fprintln(c.out, rule)
	}
}

func printPairs(c *call, columns []string, rows [][]string) {
	for _, row := range rows {
		for i, cell := range row {
			row[i] = columns[i] + `="` + cell + `"`
		}
		fmt.Fprintln(c.out, strings.Join(row, " "))
	}
}

func printNames(c *call, columns []string, rows [][]string) {
	if i := slices.Index(columns, "name"); i >= 0 {
		var names []string
		for _, row := range rows {
			names = append(names, row[i])
		}
		fmt.Fprintln(c.out, strings.Join(names, " "))
	}
}
