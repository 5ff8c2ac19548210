package message

// A Buffer collects a body that arrives in pieces. It leaves room before the body, so that the first to store the message
// can write the rest of its record there, and need not copy the body.
type Buffer struct {
	bytes  []byte
	bodyAt int
	taken  bool
}

// Grow makes room for a body of size bytes, with front bytes before it and back bytes after.
func (b *Buffer) Grow(front, size, back int) {
	*b = Buffer{bytes: append(make([]byte, front, front+size+back), b.Body()...), bodyAt: front}
}

// Append adds a piece of the body.
func (b *Buffer) Append(piece []byte) { b.bytes = append(b.bytes, piece...) }

// Body returns what has been appended.
func (b *Buffer) Body() []byte { return b.bytes[b.bodyAt:len(b.bytes):len(b.bytes)] }

// TakeBuffer returns all of the message's Buffer, which ends with its body. The caller may change the bytes before that, and
// append. It returns nil if there is none, or another caller has had it.
func (m *Message) TakeBuffer() []byte {
	b := m.Buffer
	if b == nil || b.taken || len(m.Body) == 0 || len(m.Body) != len(b.Body()) || &m.Body[0] != &b.Body()[0] {
		return nil
	}
	b.taken = true
	return b.bytes
}
