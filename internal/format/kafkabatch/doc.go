// Package kafkabatch is Kafka's record batch: the unit in which its clients produce and fetch.
//
// A batch is checked once, on arrival, and is then stored as it came, compressed or not, as the
// body of one message that stands for as many offsets as it has records. It is opened again only
// for a reader who cannot take it as it is: an AMQP consumer, or an old Kafka client. The other
// way round, messages that came over AMQP become records as they are fetched.
//
// The package has no state but for pools, and a bound on how many batches are inflated at once.
package kafkabatch
