package kafkabatch

import (
	"bytes"
	"errors"
	"io"
	"runtime"
	"sync"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/snappy/xerial"
	"github.com/klauspost/compress/zstd"
	pool "github.com/libp2p/go-buffer-pool"
	"github.com/pierrec/lz4/v4"
	"github.com/twmb/franz-go/pkg/kerr"
)

const (
	codecNone = iota
	codecGzip
	codecSnappy
	codecLZ4
	codecZstd
)

var codecs = [...]struct {
	name    string
	inflate func(compressed []byte) ([]byte, error)
}{
	codecGzip:   {"gzip", streamed(func() *gzip.Reader { return new(gzip.Reader) }, (*gzip.Reader).Reset)},
	codecSnappy: {"snappy", inflateSnappy},
	codecLZ4: {"lz4", streamed(func() *lz4.Reader { return lz4.NewReader(nil) }, func(r *lz4.Reader, from io.Reader) error {
		r.Reset(from)
		return nil
	})},
	codecZstd: {"zstd", streamed(func() *zstd.Decoder {
		// With one goroutine it starts none, and so need not be closed. Only a bad option could fail.
		decoder, _ := zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(2*MaxInflated))
		return decoder
	}, (*zstd.Decoder).Reset)},
}

var (
	errTooLarge = errors.New("too large")
	// inflating keeps many small requests from taking MaxInflated each.
	inflating = make(chan struct{}, runtime.GOMAXPROCS(0))
)

// inflate decompresses into a pooled buffer, which the caller must release.
func inflate(codec uint16, compressed []byte) ([]byte, error) {
	if int(codec) >= len(codecs) {
		return nil, refuse(kerr.UnsupportedCompressionType, "there is no compression %d", codec)
	}
	inflating <- struct{}{}
	defer func() { <-inflating }()
	inflated, err := codecs[codec].inflate(compressed)
	switch {
	case errors.Is(err, errTooLarge):
		return nil, refuse(kerr.MessageTooLarge, "the batch inflates past the limit of %d bytes", MaxInflated)
	case err != nil:
		return nil, refuse(kerr.CorruptMessage, "the batch is not valid %s: %v", codecs[codec].name, err)
	}
	return inflated, nil
}

// pooled is the largest buffer that is kept for reuse.
const pooled = 4 << 20

func obtain(size int) []byte {
	if size > pooled {
		return make([]byte, 0, size)
	}
	return pool.Get(size)[:0]
}

func release(buf []byte) {
	if cap(buf) <= pooled {
		pool.Put(buf)
	}
}

func firstGuess(compressed []byte) int { return min(max(4*len(compressed), 4<<10), MaxInflated) }

func streamed[R io.Reader](create func() R, reset func(R, io.Reader) error) func([]byte) ([]byte, error) {
	readers := sync.Pool{New: func() any { return create() }}
	return func(compressed []byte) ([]byte, error) {
		r := readers.Get().(R)
		defer readers.Put(r)
		if err := reset(r, bytes.NewReader(compressed)); err != nil {
			return nil, err
		}
		out := obtain(firstGuess(compressed))
		for len(out) <= MaxInflated {
			if len(out) == cap(out) {
				grown := append(obtain(min(4*len(out), MaxInflated+1)), out...)
				release(out)
				out = grown
			}
			n, err := r.Read(out[len(out):cap(out)])
			out = out[:len(out)+n]
			if errors.Is(err, io.EOF) && len(out) <= MaxInflated {
				return out, nil
			} else if err != nil && !errors.Is(err, io.EOF) {
				return nil, err
			}
		}
		return nil, errTooLarge
	}
}

// inflateSnappy accepts a bare snappy block, or the frames that Java's library writes.
func inflateSnappy(compressed []byte) ([]byte, error) {
	for size := firstGuess(compressed); ; size = min(4*size, MaxInflated) {
		room := obtain(size)
		out, err := xerial.DecodeCapped(room, compressed)
		if !errors.Is(err, xerial.ErrDstTooSmall) {
			return out, err
		}
		release(room)
		if size == MaxInflated {
			return nil, errTooLarge
		}
	}
}
