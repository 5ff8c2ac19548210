package rabbitadmin

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/usagi-mq/usagi/internal/format/apitypes"
)

func publish(c *call) (err error) {
	c.fields["exchange"] = cmp.Or(c.text("exchange"), "amq.default")
	payload, fromInput := []byte(c.text("payload")), c.fields["payload"] == nil
	if fromInput {
		payload, err = io.ReadAll(c.in)
		if err != nil {
			return err
		}
	}
	if fromInput || c.text("payload_encoding") == "string" { // JSON would alter what is not UTF-8
		c.fields["payload"], c.fields["payload_encoding"] = base64.StdEncoding.EncodeToString(payload), "base64"
	}
	var outcome apitypes.Publication
	switch err := c.request(&outcome); {
	case err != nil:
		return err
	case !outcome.Routed:
		c.inform("Message published but NOT routed")
	case c.secondVersion:
		c.inform("Message published and routed successfully")
	default:
		c.inform("Message published")
	}
	return nil
}

func getMessages(c *call) error {
	if c.text("payload_file") != "" {
		return getIntoFile(c)
	}
	var messages json.RawMessage
	if err := c.request(&messages); err != nil {
		return err
	}
	return c.print(messages, nil)
}

// getIntoFile opens the file before it takes the message, and prints one that it then cannot write, so that none is lost.
func getIntoFile(c *call) error {
	if c.text("count") != "1" {
		return misuse("Cannot get multiple messages using payload_file")
	}
	name := c.text("payload_file")
	_, absent := os.Lstat(name)
	file, err := os.OpenFile(name, os.O_WRONLY|os.O_CREATE, 0o666)
	if err != nil {
		return err
	}
	file.Close()
	c.fields["encoding"] = "base64"
	var messages json.RawMessage
	var taken []struct{ Payload []byte }
	err = c.request(&messages)
	if err == nil {
		err = json.Unmarshal(messages, &taken)
	}
	if err != nil || len(taken) == 0 {
		if absent != nil {
			_ = os.Remove(name) // it is empty
		}
		return cmp.Or(err, fmt.Errorf("queue '%s' has no message", c.text("queue")))
	}
	if err := os.WriteFile(name, taken[0].Payload, 0o666); err != nil {
		return errors.Join(err, printRaw(c, messages))
	}
	return c.print(messages, strings.Fields("routing_key exchange message_count payload_bytes redelivered"))
}
