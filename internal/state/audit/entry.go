package audit

import (
	"strings"

	"github.com/usagi-mq/usagi/internal/format/fieldtable"
	"github.com/usagi-mq/usagi/internal/format/record"
)

// An Origin says how a request came. The zero Origin is the broker itself, which may act for a user, as a shovel does.
type Origin struct {
	Protocol string
	Address  string // the client's, with its port
}

// The protocols of an Origin.
const (
	AMQP    = "amqp"
	Kafka   = "kafka"
	HTTP    = "http"
	Console = "console"
	// Socket is the one in the data directory, whose owner needs no login and has no name.
	Socket = "socket"
	// Cluster is the port between nodes, whose callers have the cluster's secret and no name.
	Cluster = "cluster"
)

// An Entry says that somebody did something. It must hold no secret, and nothing of a message's content.
type Entry struct {
	// ID is given by the trail, and is higher for each entry than for the last.
	ID   uint64
	Kind Kind
	Time int64  // in Unix milliseconds
	Node string // that took the request
	User string
	Origin

	// Action is the key of RabbitMQ's event, such as queue.deleted, where it has one.
	Action      string
	Vhost, Name string
	// Details have the names that the headers of RabbitMQ's event have.
	Details fieldtable.Table
	// Messages is how many were affected, or nil if that does not apply or is not known.
	Messages *int
	// Repeats is how often the same happened again, up to Time.
	Repeats int
	// Unfinished says that it had begun, and that no outcome has been recorded.
	Unfinished bool
}

// ClusterRequest is the entry that says that an operation on the cluster has been asked for.
func ClusterRequest(operation string) Entry {
	return Entry{Kind: Administration, Action: "cluster.requested", Details: Details("operation", operation)}
}

// These bound an entry, so that a few cannot fill the room of their kind.
const (
	maxText   = 255
	maxDetail = 1024
	maxFields = 32
)

// Clipped returns the entry with over-long texts and details cut short.
func (e Entry) Clipped() Entry {
	for _, text := range []*string{&e.User, &e.Vhost, &e.Name} {
		if len(*text) > maxText {
			*text = clip(*text, maxText)
		}
	}
	if len(e.Details) <= maxDetail {
		return e
	}
	var details fieldtable.Table
	fields := 0
	for name, value := range e.Details.All() {
		if len(value.Data) > maxDetail {
			text, isText := value.Text()
			if !isText {
				text, _ = value.MarshalJSON() // every value has a form in JSON
			}
			value = fieldtable.Text(clip(string(text), maxDetail))
		}
		fields++
		if fields <= maxFields {
			details = details.Append(name, value)
		}
	}
	e.Details = details
	return e
}

func clip(text string, most int) string {
	return strings.ToValidUTF8(text[:min(len(text), most)], "") + "…"
}

// Encode returns the stored form of all but the ID and the Kind. In the notation of the catalog's records, it is:
//
//	time#, node, user, protocol, address, action, vhost, name, details, messages# plus one or 0, repeats#, unfinished?
func (e *Entry) Encode() string {
	out := record.AppendUint(make([]byte, 0, 256), uint64(e.Time))
	for _, text := range e.texts() {
		out = record.AppendBytes(out, *text)
	}
	messages := 0
	if e.Messages != nil {
		messages = *e.Messages + 1
	}
	out = record.AppendUints(record.AppendBytes(out, e.Details), uint64(messages), uint64(e.Repeats))
	return string(record.AppendBool(out, e.Unfinished))
}

func (e *Entry) texts() [7]*string {
	return [...]*string{&e.Node, &e.User, &e.Protocol, &e.Address, &e.Action, &e.Vhost, &e.Name}
}

// decode returns what it can read of an entry that a salvage found damaged.
func decode(stored string) (e Entry) {
	in := record.NewReader([]byte(stored))
	e.Time = int64(in.Uint())
	for _, text := range e.texts() {
		*text = in.Text()
	}
	e.Details, _ = fieldtable.ParseTable(in.Bytes())
	if messages := int(in.Uint()); messages > 0 {
		e.Messages = new(messages - 1)
	}
	e.Repeats, e.Unfinished = int(in.Uint()), in.Bool()
	return e
}
