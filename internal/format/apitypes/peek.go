package apitypes

import (
	"bytes"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"strings"
)

// The states of a message in a queue. All of a stream's are Ready.
const (
	Ready     = "ready"
	Scheduled = "scheduled"
	Unacked   = "unacked"
	// Parked messages have passed a delivery limit that nobody set, and had nowhere to go.
	Parked = "parked"
)

// Page is some of a queue's messages in one state.
type Page struct {
	Messages []Message `json:"messages"`
	// Total is how many the queue has in that state, and Scanned how many this page looked at.
	Total   int `json:"total"`
	Scanned int `json:"scanned"`
	// Next is where to go on, or empty at the end. A search gives up after a second, so a page may
	// have a Next and yet few messages, or none.
	Next string `json:"next,omitempty"`
	// Previous is where the page begins, if any message lies before that. Pass it as until to get the page before.
	Previous string `json:"previous,omitempty"`
	// Note says why messages that Total counts are not listed.
	Note string `json:"note,omitempty"`
}

// Message is a message as it is in its queue.
type Message struct {
	// ID names it for as long as it is in its queue, whatever its state. In a stream it changes once, if it was scheduled.
	ID    string `json:"id"`
	State string `json:"state"`
	// Offset is its place in a stream.
	Offset *uint64 `json:"offset,omitempty"`

	Exchange  string     `json:"exchange"`
	Key       string     `json:"routing_key"`
	Arrived   int64      `json:"arrived_at"`
	Publisher *Publisher `json:"publisher,omitempty"`

	// Persistent says that it would outlive a restart.
	Persistent  bool `json:"persistent"`
	Redelivered bool `json:"redelivered"`
	// Returns is how often consumers have requeued it.
	Returns int `json:"returns"`
	// Due and HeldFor say until when a scheduled message waits, and why: "delay", "retry", or
	// "dead_letter" for one that its dead-letter exchange cannot take yet.
	Due     int64   `json:"due_at,omitempty"`
	HeldFor string  `json:"held_for,omitempty"`
	Holder  *Holder `json:"holder,omitempty"`
	// Death is set for a dead letter, which a replay would send back.
	Death *Death `json:"death,omitempty"`

	// Properties are in the form of the API's get. Readable has the same for people, with the headers last and times written
	// out.
	Properties json.RawMessage `json:"properties"`
	Readable   []Field         `json:"readable_properties"`

	// Payload is the body, or its beginning, in the Encoding "string" or "base64". Size is the whole.
	Payload   string `json:"payload"`
	Encoding  string `json:"payload_encoding"`
	Size      int    `json:"payload_bytes"`
	Truncated bool   `json:"truncated,omitempty"`

	// Matches are why a search has found it: the first in each part of the whole message, whatever is left out above.
	Matches []Match `json:"matches,omitempty"`
}

// The parts of a message in which a search looks.
const (
	InBody     = "body"
	InKey      = "routing_key"
	InExchange = "exchange"
	InProperty = "property"
	InHeader   = "header"
)

// Match is some Text that a search has found, with a little of what lies around it.
type Match struct {
	In string `json:"in"`
	// Name is that of a property or a header. If the match is in the name, Text is the value.
	Name   string `json:"name,omitempty"`
	Before string `json:"before"`
	Text   string `json:"text"`
	After  string `json:"after"`
}

// Where names the part for people.
func (m Match) Where() string {
	return strings.TrimSpace(strings.ReplaceAll(m.In, "_", " ") + " " + m.Name)
}

// Field is a property or a header, as text.
type Field struct {
	Name   string `json:"name"`
	Value  string `json:"value"`
	Header bool   `json:"header,omitempty"`
}

// Holder is who has an unacked message.
type Holder struct {
	User       string `json:"user"`
	Connection string `json:"connection"`
	Client     string `json:"client,omitempty"` // as in Publisher
	Channel    int    `json:"channel"`
	// Consumer is the consumer's tag, and empty after a basic.get.
	Consumer string `json:"consumer_tag,omitempty"`
	Since    int64  `json:"since"`
}

func (h *Holder) String() string {
	where := fmt.Sprintf("channel %d of %s", h.Channel, &Publisher{h.User, h.Connection, h.Client})
	if h.Consumer == "" {
		return where
	}
	return fmt.Sprintf("consumer '%s' on %s", h.Consumer, where)
}

// Death is the last time that a message was dead-lettered.
type Death struct {
	Queue  string `json:"queue"`
	Reason string `json:"reason"`
	Count  int64  `json:"count"` // of its deaths there for that reason
	// Exchange and Key are those by which it had come to Queue.
	Exchange string `json:"exchange"`
	Key      string `json:"routing_key"`
}

// The forms in which Body shows a payload.
const (
	AsJSON = "json"
	AsText = "text"
	AsHex  = "hex"
)

// maxDepth keeps indentation from making a body many times longer than it is.
const maxDepth = 32

// Body returns the payload for people to read: JSON indented, other text as it is, and the rest in hex.
func (m *Message) Body() (text, form string) {
	if m.Encoding == "base64" {
		raw, _ := base64.StdEncoding.DecodeString(m.Payload)
		return strings.TrimSuffix(hex.Dump(raw), "\n"), AsHex
	}
	var indented bytes.Buffer
	if depth := depthOf(m.Payload); depth == 0 || depth > maxDepth || json.Indent(&indented, []byte(m.Payload), "", "  ") != nil {
		return m.Payload, AsText
	}
	return strings.TrimSpace(indented.String()), AsJSON
}

// depthOf is how deeply the JSON at the start of a text is nested, up to a little past maxDepth.
func depthOf(text string) (deepest int) {
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.UseNumber()
	for depth := 0; deepest <= maxDepth; deepest = max(deepest, depth) {
		switch token, err := decoder.Token(); {
		case err != nil:
			return deepest
		case token == json.Delim('{'), token == json.Delim('['):
			depth++
		case token == json.Delim('}'), token == json.Delim(']'):
			depth--
		}
	}
	return deepest
}
