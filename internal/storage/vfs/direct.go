package vfs

import (
	"sync"
	"unsafe"
)

const (
	// sector is what a direct write must be aligned to, in the file and in memory, on any common disk.
	sector = 4096
	// chunk is large enough that a write which waits for the disk spends most of its time transferring.
	chunk = 2 << 20
)

var chunks = sync.Pool{New: func() any {
	room := make([]byte, chunk+sector)
	start := -int(uintptr(unsafe.Pointer(&room[0]))) & (sector - 1)
	return (*[chunk]byte)(room[start:])
}}

// A DirectWriter fills a file from CreateDirect, from its start. Like a bufio.Writer it keeps its first error.
type DirectWriter struct {
	file    File
	buffer  *[chunk]byte
	used    int
	written int64
	err     error
}

// NewDirectWriter returns a writer at the start of a file.
func NewDirectWriter(file File) *DirectWriter {
	return &DirectWriter{file: file, buffer: chunks.Get().(*[chunk]byte)}
}

func (w *DirectWriter) Write(data []byte) (n int, _ error) {
	for n < len(data) && w.err == nil {
		copied := copy(w.buffer[w.used:], data[n:])
		n, w.used = n+copied, w.used+copied
		if w.used == chunk {
			w.writeOut()
		}
	}
	return n, w.err
}

func (w *DirectWriter) writeOut() {
	_, w.err = w.file.WriteAt(w.buffer[:w.used], w.written)
	w.written, w.used = w.written+int64(w.used), 0
}

// Flush pads the file with zeros to a whole sector. Nothing may be written afterwards.
func (w *DirectWriter) Flush() error {
	padding := -w.used & (sector - 1)
	clear(w.buffer[w.used:][:padding])
	w.used += padding
	if w.err == nil && w.used > 0 {
		w.writeOut()
	}
	chunks.Put(w.buffer)
	w.buffer = nil
	return w.err
}
