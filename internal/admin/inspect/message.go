package inspect

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"unicode"
	"unicode/utf8"

	"github.com/usagi-mq/usagi/internal/format/apitypes"
	"github.com/usagi-mq/usagi/internal/format/fieldtable"
	"github.com/usagi-mq/usagi/internal/format/message"
	"github.com/usagi-mq/usagi/internal/state/shard"
)

// describeMessage copies what a peek shows of a message itself, with at most so many bytes of its body.
func describeMessage(seen *shard.BrowsedMessage, state string, inStream bool, truncate int) apitypes.Message {
	m, extras := seen.Message.Message(), seen.Message.Extras()
	named := message.Named(m.Properties)
	described := apitypes.Message{
		ID: seen.ID().String(), State: state, Exchange: string(m.Exchange), Key: string(m.Key), Arrived: m.Time,
		Persistent: !seen.Transient, Redelivered: seen.Redelivered, Returns: int(seen.Returns),
		Readable: readable(named, extras.Died), Size: len(m.Body),
	}
	described.Properties, _ = json.Marshal(named) // every table has a form in JSON
	described.Payload, described.Encoding, described.Truncated = payloadOf(m.Body, truncate)
	if inStream && state != apitypes.Scheduled { // it gets one when it falls due
		described.Offset = new(seen.Position)
	}
	if state == apitypes.Scheduled {
		described.Due, described.HeldFor = extras.Due, heldFor(&extras)
	}
	if extras.Died {
		o := message.LastDeath(message.Headers(m.Properties))
		described.Death = &apitypes.Death{Queue: o.Queue, Reason: o.Reason, Count: o.Count, Exchange: string(o.Exchange), Key: string(o.Key)}
	}
	return described
}

func heldFor(extras *message.Extras) string {
	switch {
	case extras.DeathReason != 0:
		return "dead_letter"
	case extras.Returns > 0:
		return "retry"
	}
	return "delay"
}

func payloadOf(body []byte, truncate int) (payload, encoding string, truncated bool) {
	end := min(len(body), truncate)
	text := end
	for text > max(end-utf8.UTFMax+1, 0) && text < len(body) && !utf8.RuneStart(body[text]) {
		text-- // a cut must not make text look binary
	}
	// Control characters are valid UTF-8, but only those of layout and colour are found in text.
	if utf8.Valid(body[:text]) && !bytes.ContainsFunc(body[:text], func(c rune) bool { return c < ' ' && !unicode.IsSpace(c) && c != '\x1b' }) {
		return string(body[:text]), "string", text < len(body)
	}
	return base64.StdEncoding.EncodeToString(body[:end]), "base64", end < len(body)
}

// readable leaves out the headers of a dead letter that only repeat its x-death.
func readable(named fieldtable.Table, died bool) []apitypes.Field {
	fields := []apitypes.Field{}
	for name, value := range named.All() {
		if value.Type != fieldtable.TypeTable {
			fields = append(fields, apitypes.Field{Name: string(name), Value: value.Readable()})
		}
	}
	headers, _ := named.Get("headers")
	for name, value := range fieldtable.Table(headers.Data).All() {
		if died && (bytes.HasPrefix(name, []byte("x-first-death-")) || bytes.HasPrefix(name, []byte("x-last-death-"))) {
			continue
		}
		field := apitypes.Field{Name: string(name), Value: value.Readable(), Header: true}
		if millis, isNumber := value.Number(); isNumber && (field.Name == "x-deliver-at" || field.Name == "timestamp_in_ms") {
			field.Value = fieldtable.ReadableTime(millis)
		}
		fields = append(fields, field)
	}
	return fields
}
