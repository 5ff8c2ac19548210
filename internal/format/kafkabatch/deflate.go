package kafkabatch

import (
	"bytes"
	"io"
	"sync"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/snappy/xerial"
	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"
)

// deflaters append compressed records to a buffer, by codec.
var deflaters = [...]func(buf, records []byte) []byte{
	codecNone:   func(buf, records []byte) []byte { return append(buf, records...) },
	codecGzip:   deflateWith(func() compressor { return gzip.NewWriter(nil) }),
	codecSnappy: func(buf, records []byte) []byte { return append(buf, xerial.Encode(nil, records)...) },
	codecLZ4: deflateWith(func() compressor {
		w := lz4.NewWriter(nil)
		_ = w.Apply(lz4.BlockSizeOption(lz4.Block64Kb)) // as Kafka writes them; only a bad option could fail
		return w
	}),
	codecZstd: deflateWith(func() compressor {
		w, _ := zstd.NewWriter(nil, zstd.WithEncoderConcurrency(1), zstd.WithWindowSize(1<<20)) // only a bad option could fail
		return w
	}),
}

type compressor interface {
	io.WriteCloser
	Reset(io.Writer)
}

func deflateWith(create func() compressor) func(buf, records []byte) []byte {
	writers := sync.Pool{New: func() any { return create() }}
	return func(buf, records []byte) []byte {
		w, out := writers.Get().(compressor), bytes.NewBuffer(buf)
		defer writers.Put(w)
		w.Reset(out)
		_, _ = w.Write(records) // a bytes.Buffer takes everything
		_ = w.Close()
		return out.Bytes()
	}
}

// appendWithRecords appends a batch that has b's header, and count encoded records in a codec.
func (b Batch) appendWithRecords(buf []byte, codec uint16, count int, records []byte) []byte {
	start := len(buf)
	buf = deflaters[codec](append(buf, b[:headerSize]...), records)
	made := Batch(buf[start:])
	be.PutUint32(made[lengthAt:], uint32(len(made)-leaderEpochAt))
	be.PutUint16(made[attributesAt:], b.attributes()&^codecMask|codec)
	be.PutUint32(made[countAt:], uint32(count))
	made.seal()
	return buf
}
