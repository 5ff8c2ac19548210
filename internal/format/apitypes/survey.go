package apitypes

import "math"

// AMQP cannot tell how many partitions a topic has, nor where a stream with gaps ends. A shovel asks usagi by a
// basic.consume with the argument SurveyArgument, which leaves no consumer behind. The reply is one delivery, with the
// delivery tag 0, whose body is a Survey.
const (
	// SurveyProperty is among the server properties of a broker that answers surveys.
	SurveyProperty = "usagi_survey"
	// SurveyArgument has a SurveyRequest, in JSON.
	SurveyArgument = "x-survey"
	// MaxSurveyed is how many partitions one request may ask about.
	MaxSurveyed = 256
)

// The values of SurveyQuestion.From that are no offset.
const (
	// FromNowhere asks only for a stream's bounds, which needs no read.
	FromNowhere = math.MaxUint64
	// FromStart asks where a consumer with the request's x-stream-offset would begin.
	FromStart = math.MaxUint64 - 1
)

// A SurveyRequest is about a topic or else a stream, which counts as partition 0.
type SurveyRequest struct {
	Topic     bool             `json:"topic,omitzero"`
	Questions []SurveyQuestion `json:"questions,omitzero"`
}

// A SurveyQuestion asks what a partition has from an offset on.
type SurveyQuestion struct {
	Partition int    `json:"partition"`
	From      uint64 `json:"from"`
}

// A Survey answers a SurveyRequest.
type Survey struct {
	Partitions int `json:"partitions"`
	// Plain says that it is a single stream, with no exchange.
	Plain bool `json:"plain,omitzero"`
	// Arguments are those of its first stream, as a field table.
	Arguments []byte `json:"arguments,omitzero"`
	// Streams has one for each question, in their order.
	Streams []SurveyedStream `json:"streams,omitzero"`
}

// A SurveyedStream has the offsets from First up to End. What lies beyond that is not committed.
type SurveyedStream struct {
	ID    uint64 `json:"id"`
	First uint64 `json:"first"`
	End   uint64 `json:"end"`
	// Next is where a consumer may go on: none of the offsets from the question's up to this has a message for it.
	Next uint64 `json:"next"`
	// Partial says that the search ran out of time, so that more offsets without a message may follow Next.
	Partial bool `json:"partial,omitzero"`
}

// Backlog is how many offsets are left to read, of which some may have no message.
func (s SurveyedStream) Backlog() int { return int(s.End - min(s.Next, s.End)) }
