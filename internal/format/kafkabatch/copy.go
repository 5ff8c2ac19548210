package kafkabatch

import "github.com/usagi-mq/usagi/internal/format/message"

// AppendWithTime appends a message's properties with the header that gives its record a timestamp, in Unix milliseconds.
func AppendWithTime(buf, properties []byte, millis int64) []byte {
	return message.AppendWithNumber(buf, properties, timeHeader, millis)
}

// NextRecord finds a stored message's first record from a delta on, and returns its delta. If there is none, that is the span.
func NextRecord(m message.Stored, from uint64) (delta uint64, _ error) {
	batch := Of(m)
	switch {
	case IsBlank(m):
		return Span(m), nil
	case batch == nil || uint64(batch.Count()) == Span(m):
		return from, nil
	}
	records, err := batch.open()
	if err != nil {
		return from, err
	}
	defer records.close()
	for records.next() {
		if uint64(records.delta) >= from {
			return uint64(records.delta), nil
		}
	}
	return Span(m), nil
}
