package kafkabatch

import (
	"bytes"
	"fmt"
	"testing"
)

func BenchmarkConform(b *testing.B) {
	var made builder
	var plain []byte
	for n := range 1000 {
		plain = made.add(plain, 0, &record{key: fmt.Append(nil, "key", n), value: bytes.Repeat(fmt.Append(nil, n), 33)})
	}
	made.finish(plain)
	for name, rules := range map[string]Rules{
		"size": {}, "keys": {Keyed: true}, "time": {AppendTime: true},
		"gzip": {Compression: "gzip"}, "snappy": {Compression: "snappy"}, "lz4": {Compression: "lz4"}, "zstd": {Compression: "zstd"},
	} {
		rules.MaxBytes, rules.MaxBehind, rules.MaxAhead = MaxSize, -1, -1
		b.Run(name, func(b *testing.B) {
			batch := Batch(bytes.Clone(plain))
			b.SetBytes(int64(len(batch)))
			for b.Loop() {
				if _, err := rules.Conform(batch, 1); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
