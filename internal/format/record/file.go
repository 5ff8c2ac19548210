package record

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
)

// Every file begins with:
//
//	+----------------+-------------+------------------------------+
//	| magic, 8 bytes | version u32 | CRC-32C of the 12 bytes, u32 |
//	+----------------+-------------+------------------------------+
//
// The checksum tells a newer version from a flipped bit.

// FileHeaderSize is the length of a file's header.
const FileHeaderSize = 16

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// Checksum extends a CRC-32C, which starts at zero, over data.
func Checksum(sum uint32, data []byte) uint32 { return crc32.Update(sum, castagnoli, data) }

// RepairByte repairs data in place if changing a single byte gives it the right checksum, and says whether it did. Worse damage
// passes that test by chance about once in 2^24 bytes of data, so the result is only a guess.
func RepairByte(data []byte, right uint32) bool {
	var byTop [256]byte
	for i, entry := range castagnoli {
		byTop[entry>>24] = byte(i)
	}
	// A checksum is linear, so the difference can be wound back to where it began.
	difference := Checksum(0, data) ^ right
	for i := len(data) - 1; i >= 0 && difference != 0; i-- {
		in := byTop[difference>>24]
		difference = (difference^castagnoli[in])<<8 | uint32(in)
		if difference <= 0xff {
			data[i] ^= byte(difference)
			return true
		}
	}
	return false
}

// Format names a kind of file, and the newest version of it that this release knows.
type Format struct {
	Magic   string // eight bytes
	Version uint32
}

// AppendHeader appends the header of a new file.
func (f Format) AppendHeader(b []byte) []byte {
	start := len(b)
	b = binary.LittleEndian.AppendUint32(append(b, f.Magic...), f.Version)
	return binary.LittleEndian.AppendUint32(b, Checksum(0, b[start:]))
}

// CheckHeader verifies the first bytes of the file at path.
func (f Format) CheckHeader(path string, head []byte) error {
	if len(head) < FileHeaderSize || string(head[:8]) != f.Magic ||
		binary.LittleEndian.Uint32(head[12:]) != Checksum(0, head[:12]) {
		return &DamageError{Path: path, Cause: "it does not begin with a valid " + f.Magic + " header"}
	}
	if version := binary.LittleEndian.Uint32(head[8:]); version > f.Version {
		return &NewerFormatError{Path: path, Version: version, Known: f.Version}
	}
	return nil
}

// Seal ends a file that is read whole, and begins with the format's header, with a checksum.
func (Format) Seal(file []byte) []byte {
	return binary.LittleEndian.AppendUint32(file, Checksum(0, file))
}

// Unseal verifies such a file, and returns what lies between its header and its checksum.
func (f Format) Unseal(path string, file []byte) ([]byte, error) {
	if err := f.CheckHeader(path, file); err != nil {
		return nil, err
	}
	end := len(file) - 4
	if end < FileHeaderSize || binary.LittleEndian.Uint32(file[end:]) != Checksum(0, file[:end]) {
		return nil, &DamageError{Path: path, Offset: FileHeaderSize, Cause: "it fails its checksum"}
	}
	return file[FileHeaderSize:end], nil
}

// ErrMissing says that something which was written and synced is not there.
var ErrMissing = errors.New("missing")

// IsDamage says whether an error is a [DamageError] or [ErrMissing].
func IsDamage(err error) bool {
	_, damaged := errors.AsType[*DamageError](err)
	return damaged || errors.Is(err, ErrMissing)
}

// DamageError says that a file no longer holds what was written and synced.
type DamageError struct {
	Path   string
	Offset int64
	Cause  string
}

func (e *DamageError) Error() string {
	return fmt.Sprintf("%s is damaged at offset %d: %s", e.Path, e.Offset, e.Cause)
}

// NewerFormatError says that a file was written by a later release.
type NewerFormatError struct {
	Path           string
	Version, Known uint32
}

func (e *NewerFormatError) Error() string {
	return fmt.Sprintf("%s has format version %d, but this usagi reads up to version %d: run the newer usagi that wrote it",
		e.Path, e.Version, e.Known)
}
