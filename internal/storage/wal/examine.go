package wal

import (
	"bytes"
	"errors"
	"io/fs"

	"github.com/usagi-mq/usagi/internal/format/record"
	"github.com/usagi-mq/usagi/internal/storage/vfs"
)

// Damage is a stretch of a log that was synced, and is no longer intact.
type Damage struct {
	Cause error
	// Payload is that of the one record that is lost, if no more is. It must not be acted on, although with Guessed
	// it is very likely what was written.
	Payload []byte
	Guessed bool
	// Harmless says that no record is lost.
	Harmless bool
}

// Examine visits every intact record of a log, and tells of each breach between them. It changes nothing, and
// says whether there is any log.
func Examine(files vfs.FS, dir string, visit func(payload []byte) error, breached func(Damage)) (found bool, _ error) {
	names, err := files.List(dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return false, err
	}
	numbers := fileNumbers(names, segmentSuffix)
	for i, number := range numbers {
		if i > 0 && number != numbers[i-1]+1 {
			breached(Damage{Cause: missingSegment(dir, numbers[i-1]+1)})
		}
		if err := examineSegment(files, dir, number, visit, breached); vfs.IsUnreadable(err) {
			breached(Damage{Cause: err})
		} else if err != nil {
			return true, err
		}
	}
	if reached := highest(fileNumbers(names, reachedSuffix)); reached > highest(numbers) {
		breached(Damage{Cause: missingSegment(dir, reached)})
	}
	return len(numbers) > 0, nil
}

func examineSegment(files vfs.FS, dir string, number uint64, visit func([]byte) error, breached func(Damage)) error {
	s, fault := readHeader(files, dir, number)
	if fault != nil && !record.IsDamage(fault) {
		return fault
	}
	data, err := vfs.ReadFile(files, s.path)
	if err != nil {
		return err
	}
	successor, err := readHeader(files, dir, number+1)
	switch {
	case fault != nil:
		s.header = header{salt: saltOf(data)}
		breached(Damage{Cause: fault, Harmless: s.begun()})
		if !s.begun() {
			return nil
		}
	case !s.begun() && err == nil:
		breached(Damage{Cause: s.damage(record.FileHeaderSize, "it was never begun, yet another segment follows it")})
		return nil
	case !s.begun():
		return nil
	}
	// Frames past the end that its successor gives were never synced.
	file, limit, t := bytes.NewReader(data), s.size, tail{end: headerSize, synced: s.synced}
	if err == nil && successor.begun() {
		limit, t.synced = successor.previousEnd, successor.previousEnd
	} else {
		t, err = s.searchTail(file, t)
		if err != nil {
			return err
		}
	}
	for {
		t, err = s.replay(file, t, limit, visit)
		if err != nil || t.end >= t.synced {
			return err
		}
		rest := data[min(t.end, s.size):min(t.synced, s.size)]
		rest = rest[:s.nextFrame(rest, t.end)]
		b := s.breach(t, rest)
		breached(b)
		if b.Harmless {
			err = visit(rest[frameSize:])
		}
		t.end += int64(len(rest))
		if t.end >= s.size || err != nil {
			return err
		}
	}
}

// breach judges the bytes between a tail and the next sound frame. A record is not lost for a fault in its frame's
// head, if either checksum there still bears it out.
func (s storedSegment) breach(t tail, damaged []byte) Damage {
	b := Damage{Cause: s.lacks(t)}
	if len(damaged) <= frameSize {
		return b
	}
	head, payload := bytes.Clone(damaged[:frameSize]), damaged[frameSize:]
	if f, sound := decodeFrame(head, s.salt, t.end); sound {
		if int(f.length) == len(payload) {
			b.Payload, b.Guessed = payload, record.Guess(payload, f.checksum)
		}
		return b
	}
	sum, given := record.Checksum(0, payload), le.Uint32(head[20:])
	le.PutUint32(head[20:], sum)
	_, sound := decodeFrame(head, s.salt, t.end)
	b.Harmless = sound || given == sum
	return b
}

// saltOf finds the salt of a segment whose header is damaged, in its first frame.
func saltOf(data []byte) uint64 {
	if len(data) >= headerSize+frameSize {
		if _, sound := decodeFrame(data[headerSize:], le.Uint64(data[headerSize:]), headerSize); sound {
			return le.Uint64(data[headerSize:])
		}
	}
	return 0
}

// nextFrame is how far into some bytes, which lie at an offset, a later sound frame begins. Without one it is
// their length.
func (s storedSegment) nextFrame(data []byte, offset int64) int {
	salt := le.AppendUint64(nil, s.salt)
	for at := 1; at < len(data); at++ {
		skip := bytes.Index(data[at:], salt)
		if skip < 0 {
			break
		}
		at += skip
		if _, sound := decodeFrame(data[at:], s.salt, offset+int64(at)); sound {
			return at
		}
	}
	return len(data)
}
