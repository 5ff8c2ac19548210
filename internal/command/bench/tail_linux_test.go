package bench

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"net"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// BenchmarkKafkaTail reports the broker's processor time for a record that five readers wait for, each of which reads all
// of a topic's partitions. The records come one at a time, so each costs a sync and five fetches.
func BenchmarkKafkaTail(b *testing.B) {
	free, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		b.Fatal(err)
	}
	usagi, address := buildOwn(b), free.Addr().String()
	free.Close()
	usagi.broker.start += " --kafka " + address
	for _, sessions := range []bool{true, false} {
		for _, partitions := range []int32{10, 100, 1000} {
			b.Run(fmt.Sprint("sessions=", sessions, "/partitions=", partitions), func(b *testing.B) {
				used, _ := usagi.measure(b, func(run *scenarioRun) (float64, error) { return run.readAtTail(address, partitions, sessions) })
				b.ReportMetric(used, "ms/record")
			})
		}
	}
}

// A kafkaSocket sends requests as they are. A whole client would take longer over so many partitions than the broker does.
type kafkaSocket struct {
	net.Conn
	in    *bufio.Reader
	frame []byte
}

func dialKafka(address string) (*kafkaSocket, error) {
	socket, err := net.Dial("tcp", address)
	if err != nil {
		return nil, err
	}
	return &kafkaSocket{Conn: socket, in: bufio.NewReaderSize(socket, 64<<10)}, socket.SetDeadline(time.Now().Add(5 * time.Minute))
}

func (s *kafkaSocket) send(r kmsg.Request) error {
	s.frame = kmsg.NewRequestFormatter().AppendRequest(s.frame[:0], r, 0)
	_, err := s.Write(s.frame)
	return err
}

// receive reads a response of a flexible version, which is valid until the socket is next used.
func (s *kafkaSocket) receive(response kmsg.Response) error {
	const header = 5
	var size int32
	if err := binary.Read(s.in, binary.BigEndian, &size); err != nil {
		return err
	}
	s.frame = slices.Grow(s.frame[:0], int(size))[:size]
	if _, err := io.ReadFull(s.in, s.frame); err != nil {
		return err
	}
	return response.ReadFrom(s.frame[header:])
}

// A tailReader always has a fetch waiting.
type tailReader struct {
	*kafkaSocket
	request  *kmsg.FetchRequest
	response kmsg.FetchResponse
	all      []kmsg.FetchRequestTopicPartition
}

func startTailReader(socket *kafkaSocket, partitions int32, session bool) (*tailReader, error) {
	r := &tailReader{kafkaSocket: socket, request: kmsg.NewPtrFetchRequest()}
	for n := range partitions {
		p := kmsg.NewFetchRequestTopicPartition()
		p.Partition, p.PartitionMaxBytes = n, 1<<20
		r.all = append(r.all, p)
	}
	r.request.Version, r.response.Version, r.request.MinBytes, r.request.MaxWaitMillis = 12, 12, 1, 30_000
	r.request.Topics = []kmsg.FetchRequestTopic{{Topic: "t", Partitions: r.all}}
	if session {
		r.request.SessionEpoch = 0
	}
	return r, r.send(r.request)
}

// expect wants the waiting fetch to bring one batch and nothing else, and sends the next.
func (r *tailReader) expect(partition int32, batch []byte) error {
	const checksumAt = 17 // the broker sets the offset and the epoch, which come before it
	if err := r.receive(&r.response); err != nil {
		return err
	}
	found, wanted := 0, &r.all[partition]
	for _, t := range r.response.Topics {
		for i := range t.Partitions {
			switch p := &t.Partitions[i]; {
			case p.ErrorCode == 0 && len(p.RecordBatches) == 0:
			case p.Partition == partition && len(p.RecordBatches) == len(batch) && bytes.HasSuffix(p.RecordBatches, batch[checksumAt:]) &&
				int64(binary.BigEndian.Uint64(p.RecordBatches)) == wanted.FetchOffset:
				found++
			default:
				return fmt.Errorf("a reader waited for partition %d, and got %+v", partition, p)
			}
		}
	}
	if found != 1 {
		return fmt.Errorf("a reader got a record %d times, and the error code %d", found, r.response.ErrorCode)
	}
	wanted.FetchOffset++
	if r.request.SessionEpoch >= 0 {
		r.request.SessionID, r.request.Topics[0].Partitions = r.response.SessionID, r.all[partition:partition+1]
		r.request.SessionEpoch++
	}
	return r.send(r.request)
}

func batchWith(value string) []byte {
	const lengthEnd, checksumEnd = 12, 21
	record := kmsg.Record{Value: []byte(value)}
	record.Length = int32(len(record.AppendTo(nil)) - 1)
	b := kmsg.RecordBatch{Magic: 2, NumRecords: 1, ProducerID: -1, ProducerEpoch: -1, FirstSequence: -1, Records: record.AppendTo(nil)}
	b.Length = int32(len(b.AppendTo(nil)) - lengthEnd)
	b.CRC = int32(crc32.Checksum(b.AppendTo(nil)[checksumEnd:], crc32.MakeTable(crc32.Castagnoli)))
	return b.AppendTo(nil)
}

func (run *scenarioRun) readAtTail(address string, partitions int32, sessions bool) (milliseconds float64, _ error) {
	const warmUp, records = 1000, 5000
	producer, err := dialKafka(address)
	if err != nil {
		return 0, err
	}
	defer producer.Close()
	create := &kmsg.CreateTopicsRequest{Version: 5, Topics: []kmsg.CreateTopicsRequestTopic{{Topic: "t", NumPartitions: partitions, ReplicationFactor: 1}}}
	if err := errors.Join(producer.send(create), producer.receive(create.ResponseKind())); err != nil {
		return 0, err
	}
	var readers [5]*tailReader
	for i := range readers {
		socket, err := dialKafka(address)
		if err == nil {
			defer socket.Close()
			readers[i], err = startTailReader(socket, partitions, sessions)
		}
		if err != nil {
			return 0, err
		}
	}
	pass := func(from, to int32) (err error) {
		for n := from; n < to && err == nil; n++ {
			partition, batch := n%partitions, batchWith(strconv.Itoa(int(n)))
			produce := &kmsg.ProduceRequest{Version: 9, Acks: -1, TimeoutMillis: 30_000, Topics: []kmsg.ProduceRequestTopic{
				{Topic: "t", Partitions: []kmsg.ProduceRequestTopicPartition{{Partition: partition, Records: batch}}},
			}}
			err = errors.Join(producer.send(produce), producer.receive(produce.ResponseKind()))
			for _, r := range readers {
				err = errors.Join(err, r.expect(partition, batch))
			}
		}
		return err
	}
	if err := pass(0, warmUp); err != nil {
		return 0, err
	}
	used, err := run.processorTimeDuring(func() error { return pass(warmUp, warmUp+records) })
	return used.Seconds() * 1000 / records, err
}
