package kafka

import (
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/usagi-mq/usagi/internal/base/refusal"
	"github.com/usagi-mq/usagi/internal/format/kafkabatch"
	"github.com/usagi-mq/usagi/internal/state/catalog"
	"github.com/usagi-mq/usagi/internal/state/shard"
)

var codes = []struct {
	err  error
	code *kerr.Error
}{
	{shard.ErrNoQueue, kerr.UnknownTopicOrPartition},
	{shard.ErrElsewhere, kerr.NotLeaderForPartition},
	{shard.ErrOutOfRange, kerr.OffsetOutOfRange},
	{shard.ErrSequence, kerr.OutOfOrderSequenceNumber},
	{shard.ErrFenced, kerr.InvalidProducerEpoch},
	{shard.ErrNotEnlisted, kerr.InvalidTxnState},
	{shard.ErrTooManyOffsets, kerr.PolicyViolation},
	{catalog.ErrTopicName, kerr.InvalidTopicException},
	{catalog.ErrTopicExists, kerr.TopicAlreadyExists},
	{catalog.ErrPartitions, kerr.InvalidPartitions},
	{catalog.ErrConfig, kerr.InvalidConfig},
}

var refusals = map[refusal.Kind]*kerr.Error{
	refusal.NotFound:     kerr.UnknownTopicOrPartition,
	refusal.Denied:       kerr.TopicAuthorizationFailed,
	refusal.NotAllowed:   kerr.TopicAuthorizationFailed,
	refusal.Precondition: kerr.PolicyViolation,
	refusal.Unavailable:  kerr.RequestTimedOut,
}

// codeOf returns Kafka's code for an error, or zero for nil.
func codeOf(err error) int16 {
	if err == nil {
		return 0
	}
	for _, known := range codes {
		if errors.Is(err, known.err) {
			return known.code.Code
		}
	}
	if fault, ok := errors.AsType[*kafkabatch.Fault](err); ok {
		return fault.Code.Code
	}
	if code, ok := errors.AsType[*kerr.Error](err); ok {
		return code.Code
	}
	if refused, ok := errors.AsType[*refusal.Error](err); ok && refusals[refused.Kind] != nil {
		return refusals[refused.Kind].Code
	}
	return kerr.KafkaStorageError.Code // a fault of the node, which a client may try again after
}

// ofCoordinator turns an error of the shards into the one that a request about a group expects.
func ofCoordinator(err error) error {
	switch {
	case errors.Is(err, shard.ErrElsewhere): // the client tries again here, and stays in its group
		return kerr.CoordinatorLoadInProgress
	case errors.Is(err, shard.ErrStopped):
		return kerr.CoordinatorNotAvailable
	}
	return err
}

// codeAndText is for a response that has an error message beside its code.
func codeAndText(err error) (code int16, text *string) {
	const longest = 1000 // the text may quote a name that would not fit in a string
	if err == nil {
		return 0, nil
	}
	return codeOf(err), new(fmt.Sprintf("%.*s", longest, err))
}

func refuse(code *kerr.Error, format string, args ...any) error {
	return &kafkabatch.Fault{Code: code, Text: fmt.Sprintf(format, args...)}
}
