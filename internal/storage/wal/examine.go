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
	// Payload is the damaged payload, if exactly one record is lost. It must not be applied, although with Guessed it
	// has been repaired and is very likely what was written.
	Payload []byte
	Guessed bool
	// Harmless says that no record is lost.
	Harmless bool
}

// Examine visits every intact record of a log, and reports each damaged stretch between them. It changes nothing. found
// is false if there is no log.
func Examine(files vfs.FS, dir string, visit func(payload []byte) error, report func(Damage)) (found bool, _ error) {
	names, err := files.List(dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return false, err
	}
	numbers := fileNumbers(names, segmentSuffix)
	for i, number := range numbers {
		if i > 0 && number != numbers[i-1]+1 {
			report(Damage{Cause: missingSegment(dir, numbers[i-1]+1)})
		}
		if err := examineSegment(files, dir, number, visit, report); vfs.IsUnreadable(err) {
			report(Damage{Cause: err})
		} else if err != nil {
			return true, err
		}
	}
	if reached := highest(fileNumbers(names, reachedSuffix)); reached > highest(numbers) {
		report(Damage{Cause: missingSegment(dir, reached)})
	}
	return len(numbers) > 0, nil
}

func examineSegment(files vfs.FS, dir string, number uint64, visit func([]byte) error, report func(Damage)) error {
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
		report(Damage{Cause: fault, Harmless: s.begun()})
		if !s.begun() {
			return nil
		}
	case !s.begun() && err == nil:
		report(Damage{Cause: s.damage(record.FileHeaderSize, "it was never begun, yet another segment follows it")})
		return nil
	case !s.begun():
		return nil
	}
	// Frames past the end that its successor records were never synced.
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
		b := s.assessDamage(t, rest)
		report(b)
		if b.Harmless {
			err = visit(rest[frameSize:])
		}
		t.end += int64(len(rest))
		if t.end >= s.size || err != nil {
			return err
		}
	}
}

// assessDamage describes the bytes between a tail and the next valid frame. Damage to a frame's head loses no record,
// if either checksum in the head still matches.
func (s storedSegment) assessDamage(t tail, damaged []byte) Damage {
	b := Damage{Cause: s.missingRecords(t)}
	if len(damaged) <= frameSize {
		return b
	}
	head, payload := bytes.Clone(damaged[:frameSize]), damaged[frameSize:]
	if f, sound := decodeFrame(head, s.salt, t.end); sound {
		if int(f.length) == len(payload) {
			b.Payload, b.Guessed = payload, record.RepairByte(payload, f.checksum)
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

// nextFrame returns the index in data, which lies at offset in the file, at which a later valid frame begins, or
// len(data) if there is none.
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
