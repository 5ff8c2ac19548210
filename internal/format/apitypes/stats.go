package apitypes

// Details go with a count or a level.
type Details struct {
	// Rate is the change per second between the last two samples.
	Rate float64 `json:"rate"`
	// History is nil unless the request asks for it, with parameters such as lengths_age and lengths_incr.
	*History
}

// History is the past of a count or a level.
type History struct {
	Samples     []Sample `json:"samples"` // newest first
	Average     float64  `json:"avg"`
	AverageRate float64  `json:"avg_rate"`
	// ShortenedBy says why the samples go back less far than was asked.
	ShortenedBy string `json:"shortened_by,omitzero"`
	// InterpolatedAcross is the widest gap between the stored samples, in seconds, if that is wider than the step.
	InterpolatedAcross int64 `json:"interpolated_across,omitzero"`
}

// Sample is a value at one time.
type Sample struct {
	Value int64 `json:"sample"`
	Time  int64 `json:"timestamp"`
}

// MessageCounts are the messages in one or more queues.
type MessageCounts struct {
	// Messages are those that are ready or unacked: the work that consumers could do now. Stored counts the others too.
	Messages  int64 `json:"messages"`
	Ready     int64 `json:"messages_ready"`
	Unacked   int64 `json:"messages_unacknowledged"`
	Scheduled int64 `json:"messages_delayed"`
	Parked    int64 `json:"messages_parked"`
}

// Stored counts every message, whatever its state.
func (c *MessageCounts) Stored() int64 { return c.Messages + c.Scheduled + c.Parked }

// Lengths are MessageCounts with their details.
type Lengths struct {
	MessageCounts
	MessagesDetails Details `json:"messages_details"`
	ReadyDetails    Details `json:"messages_ready_details"`
	UnackedDetails  Details `json:"messages_unacknowledged_details"`
}

// QueueStats are a queue's message_stats. As in RabbitMQ, an object has none until one of them has been counted.
type QueueStats struct {
	Publish             int64   `json:"publish"`
	PublishDetails      Details `json:"publish_details"`
	Deliver             int64   `json:"deliver"`
	DeliverDetails      Details `json:"deliver_details"`
	DeliverNoAck        int64   `json:"deliver_no_ack"`
	DeliverNoAckDetails Details `json:"deliver_no_ack_details"`
	Get                 int64   `json:"get"`
	GetDetails          Details `json:"get_details"`
	GetNoAck            int64   `json:"get_no_ack"`
	GetNoAckDetails     Details `json:"get_no_ack_details"`
	GetEmpty            int64   `json:"get_empty"`
	GetEmptyDetails     Details `json:"get_empty_details"`
	DeliverGet          int64   `json:"deliver_get"`
	DeliverGetDetails   Details `json:"deliver_get_details"`
	Redeliver           int64   `json:"redeliver"`
	RedeliverDetails    Details `json:"redeliver_details"`
	Ack                 int64   `json:"ack"`
	AckDetails          Details `json:"ack_details"`
}

// ClientStats are the message_stats of a channel, a vhost or the whole cluster.
type ClientStats struct {
	QueueStats
	Confirm         int64   `json:"confirm"`
	ConfirmDetails  Details `json:"confirm_details"`
	Returned        int64   `json:"return_unroutable"`
	ReturnedDetails Details `json:"return_unroutable_details"`
	Dropped         int64   `json:"drop_unroutable"`
	DroppedDetails  Details `json:"drop_unroutable_details"`
}

// ExchangeStats are an exchange's message_stats.
type ExchangeStats struct {
	In         int64   `json:"publish_in"`
	InDetails  Details `json:"publish_in_details"`
	Out        int64   `json:"publish_out"`
	OutDetails Details `json:"publish_out_details"`
}

// ByteStats counts the bytes from and to clients.
type ByteStats struct {
	Received        int64   `json:"recv_oct"`
	ReceivedDetails Details `json:"recv_oct_details"`
	Sent            int64   `json:"send_oct"`
	SentDetails     Details `json:"send_oct_details"`
}

// Churn counts what has been opened and closed.
type Churn struct {
	ConnectionCreated        int64   `json:"connection_created"`
	ConnectionCreatedDetails Details `json:"connection_created_details"`
	ConnectionClosed         int64   `json:"connection_closed"`
	ConnectionClosedDetails  Details `json:"connection_closed_details"`
	ChannelCreated           int64   `json:"channel_created"`
	ChannelCreatedDetails    Details `json:"channel_created_details"`
	ChannelClosed            int64   `json:"channel_closed"`
	ChannelClosedDetails     Details `json:"channel_closed_details"`
	QueueDeclared            int64   `json:"queue_declared"`
	QueueDeclaredDetails     Details `json:"queue_declared_details"`
	QueueCreated             int64   `json:"queue_created"`
	QueueCreatedDetails      Details `json:"queue_created_details"`
	QueueDeleted             int64   `json:"queue_deleted"`
	QueueDeletedDetails      Details `json:"queue_deleted_details"`
}
