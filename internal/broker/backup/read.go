package backup

import (
	"bufio"
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"

	"github.com/usagi-mq/usagi/internal/format/record"
	"github.com/usagi-mq/usagi/internal/state/shard"
)

// Verify reads a backup to its end, and describes it. name is for error messages. begun, unless it is nil, is called
// with the description before that has been verified.
func Verify(in io.Reader, name string, begun func(About)) (About, error) {
	r := reader{name: name, begun: begun}
	err := r.read(in)
	return r.about, err
}

// A reader with no packs keeps nothing but the description.
type reader struct {
	name  string
	begun func(About)
	packs func(id uint64) (io.WriteCloser, error)

	about   About
	catalog []byte
	parts   []shard.Part

	offset   int64
	lastPack uint64
	section  *[]byte // takes the pieces while there is no pack
	pack     io.WriteCloser
}

func (r *reader) read(from io.Reader) (err error) {
	defer func() { err = errors.Join(err, r.closePack()) }()
	raw, sum := bufio.NewReader(from), sha256.New()
	in, buffer := io.TeeReader(raw, sum), make([]byte, pieceSize)
	if err := r.readHeader(in, buffer[:record.FileHeaderSize]); err != nil {
		return err
	}
	for {
		if err := r.fill(in, buffer[:record.HeaderSize]); err != nil {
			return err
		}
		kind, length := record.Kind(buffer[0]), binary.LittleEndian.Uint32(buffer[1:])
		if length > pieceSize {
			return r.altered("a record is too long")
		}
		var expected []byte
		if kind == kindEnd {
			expected = sum.Sum(nil)
		}
		err = r.fill(in, buffer[:length])
		if err == nil && kind == kindEnd {
			return r.finish(raw, bytes.Equal(buffer[:length], expected))
		} else if err == nil {
			err = r.take(kind, buffer[:length])
		}
		if err != nil {
			return err
		}
	}
}

func (r *reader) readHeader(in io.Reader, head []byte) error {
	n, err := io.ReadFull(in, head)
	r.offset = int64(n)
	if err != nil && !errors.Is(err, io.EOF) && !errors.Is(err, io.ErrUnexpectedEOF) {
		return err
	}
	if !bytes.HasPrefix(head[:n], []byte(format.Magic)) {
		return fmt.Errorf("%s is not a backup of usagi's; if it is compressed or encrypted, undo that first", r.name)
	}
	return format.CheckHeader(r.name, head[:n])
}

func (r *reader) fill(in io.Reader, b []byte) error {
	n, err := io.ReadFull(in, b)
	r.offset += int64(n)
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return fmt.Errorf("%s is cut short, after %d bytes", r.name, r.offset)
	}
	return err
}

func (r *reader) altered(how string) error {
	return fmt.Errorf("%s has been altered or damaged, within its first %d bytes: %s", r.name, r.offset, how)
}

func (r *reader) finish(raw *bufio.Reader, intact bool) error {
	if !intact {
		return fmt.Errorf("%s has been altered or damaged: it fails its checksum", r.name)
	}
	_, err := raw.ReadByte()
	if err == nil {
		return fmt.Errorf("%s has been altered: something follows its end", r.name)
	} else if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}

func (r *reader) take(kind record.Kind, payload []byte) (err error) {
	fields := record.NewReader(payload)
	switch kind {
	case kindPiece:
		return r.addPiece(payload)
	case kindFailure:
		return fmt.Errorf("%s was not finished: %s", r.name, payload)
	case kindAbout:
		if json.Unmarshal(payload, &r.about) != nil {
			return r.altered("its description is not JSON")
		} else if r.begun != nil {
			r.begun(r.about)
		}
		return nil
	case kindCatalog:
		r.section = &r.catalog
	case kindState:
		r.parts = append(r.parts, shard.Part{Number: uint32(fields.UpTo(math.MaxUint32)), Recoveries: fields.Uint()})
		r.section = &r.parts[len(r.parts)-1].State
	case kindPack:
		if id := fields.Uint(); id > r.lastPack {
			r.lastPack = id
		} else {
			fields.Fail()
		}
	default:
		fields.Fail()
	}
	if fields.Done() != nil {
		return r.altered("a record makes no sense")
	}
	err = r.closePack()
	if err == nil && kind == kindPack && r.packs != nil {
		r.pack, err = r.packs(r.lastPack)
	}
	return err
}

func (r *reader) addPiece(piece []byte) (err error) {
	switch {
	case r.packs == nil:
	case r.pack != nil:
		_, err = r.pack.Write(piece)
	case r.section == nil || len(*r.section)+len(piece) > maxSection:
		err = r.altered("a section has no beginning, or no end")
	default:
		*r.section = append(*r.section, piece...)
	}
	return err
}

func (r *reader) closePack() (err error) {
	if r.pack != nil {
		err, r.pack = r.pack.Close(), nil
	}
	return err
}
