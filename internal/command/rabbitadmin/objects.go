package rabbitadmin

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/url"
	"os"
	"reflect"
	"strconv"
	"strings"

	"github.com/usagi-mq/usagi/internal/base/textfile"
)

// change is an action that is one request. Version 2 says nothing of one that succeeds.
func change(c *call) error {
	verb, kind, _ := strings.Cut(c.action.name, " ")
	err := c.unlessGone(c.request(nil))
	if err == nil && !c.secondVersion {
		c.inform("%s %s", kind, participles[verb])
	}
	return err
}

func (c *call) unlessGone(err error) error {
	if c.action.method == remove && c.on("idempotently") && errors.As(err, new(notFound)) {
		return nil
	}
	return err
}

// queueArguments are the fields that stand for an argument of the queue.
var queueArguments = map[string]string{
	"queue_type": "x-queue-type", "expiration": "x-max-age",
	"max_length_bytes": "x-max-length-bytes", "stream_max_segment_size_bytes": "x-stream-max-segment-size-bytes",
}

func declareQueue(c *call) error {
	var arguments map[string]json.RawMessage
	if json.Unmarshal(c.fields["arguments"].(json.RawMessage), &arguments) != nil || arguments == nil {
		return misuse(`Argument "arguments" must be an object in JSON`)
	}
	for name, argument := range queueArguments {
		value, given := c.fields[name]
		if _, explicit := arguments[argument]; given && (!explicit || !c.secondVersion) { // there the type may be a mere default
			arguments[argument], _ = json.Marshal(value) // a string, or valid JSON
		}
		delete(c.fields, name)
	}
	c.fields["arguments"] = arguments
	return change(c)
}

// deleteBinding looks up the properties_key of a binding that is given by its routing key and arguments.
func deleteBinding(c *call) error {
	if c.fields["routing_key"] == nil {
		return change(c)
	}
	path, err := c.pathOf(bindingPath)
	if err != nil {
		return err
	}
	var bindings []struct {
		RoutingKey    string `json:"routing_key"`
		PropertiesKey string `json:"properties_key"`
		Arguments     json.RawMessage
	}
	if err := c.send(get, path, nil, &bindings); err != nil {
		return c.unlessGone(err)
	}
	for _, b := range bindings {
		if b.RoutingKey == c.text("routing_key") && reflect.DeepEqual(decoded(b.Arguments), decoded(c.fields["arguments"].(json.RawMessage))) {
			c.fields["properties_key"] = b.PropertiesKey
			return change(c)
		}
	}
	return c.unlessGone(notFound(path + ", with that routing key and those arguments"))
}

func list(c *call) error {
	path, err := c.pathOfAll()
	if err != nil {
		return err
	}
	columns, _ := c.options.GetStringSlice("columns") // it has that type
	columns = append(columns, c.args...)
	if len(columns) == 0 && !c.options.Changed("depth") && !strings.HasSuffix(c.option("format"), "json") {
		columns = strings.Fields(c.action.columns)
	}
	query := url.Values{"columns": {strings.Join(columns, ",")}, "sort": {c.option("sort")}, "sort_reverse": {strconv.FormatBool(c.on("sort-reverse"))}}
	for name := range query {
		if value := query.Get(name); value == "" || value == "false" {
			query.Del(name)
		}
	}
	var items json.RawMessage
	if err := c.send(get, strings.TrimSuffix(path+"?"+query.Encode(), "?"), nil, &items); err != nil {
		return err
	}
	if items[0] == '{' {
		items = fmt.Appendf(nil, "[%s]", items)
	}
	return c.print(items, columns)
}

// fileAndPath returns the file of definitions, which is - for a standard stream, and their path in the API.
func (c *call) fileAndPath() (file, path string, err error) {
	if c.secondVersion {
		c.args = append(c.args, c.text("file"))
	}
	if len(c.args) != 1 {
		return "", "", misuse("Exactly one argument required")
	}
	if c.secondVersion {
		path, err = c.pathOf(c.action.path)
	} else {
		path, err = c.pathOfAll()
	}
	return c.args[0], path, err
}

func exportDefinitions(c *call) error {
	file, path, err := c.fileAndPath()
	if err != nil {
		return err
	}
	var text json.RawMessage
	if err := c.send(get, path, nil, &text); err != nil {
		return err
	}
	if file == "-" {
		return printRaw(c, text)
	}
	// It holds the hashes of passwords, so a new file is for its owner alone.
	if err := os.WriteFile(file, append(text, '\n'), 0o600); err != nil {
		return err
	}
	c.inform(`Exported definitions for %s to "%s"`, c.node.Host(), file)
	return nil
}

func importDefinitions(c *call) error {
	file, path, err := c.fileAndPath()
	if err != nil {
		return err
	}
	var text []byte
	if file == "-" {
		text, err = io.ReadAll(c.in)
	} else {
		text, err = os.ReadFile(file)
	}
	if err == nil {
		text, err = textfile.Decode(text)
	}
	if err == nil {
		err = c.send(post, path, text, nil)
	}
	if err == nil {
		c.inform(`Uploaded definitions from "%s" to %s.`, file, c.node.Host())
	}
	return err
}
