package message

import "encoding/binary"

// ID reads the message-id property from raw, which Parse has accepted. It is nil if absent.
func ID(raw []byte) []byte { return lookUp(raw, messageID) }

// CorrelationID reads that property from raw, which Parse has accepted. It is nil if absent.
func CorrelationID(raw []byte) []byte { return lookUp(raw, correlationID) }

// Timestamp gives that property's eight bytes in raw, which Parse has accepted. It is nil if absent.
func Timestamp(raw []byte) []byte { return lookUp(raw, timestamp) }

// HasSoundTimestamp says that Timestamp is safe on properties that nobody has checked.
func HasSoundTimestamp(raw []byte) bool {
	return len(raw) < flagsSize || binary.BigEndian.Uint16(raw)&(firstFlag>>timestamp) == 0 || new(Properties).Parse(raw) == nil
}

func lookUp(raw []byte, property int) []byte {
	if len(raw) < flagsSize {
		return nil
	}
	flags, rest := binary.BigEndian.Uint16(raw), raw[flagsSize:]
	if flags&(firstFlag>>property) == 0 {
		return nil
	}
	for earlier := range property {
		if flags&(firstFlag>>earlier) != 0 {
			rest = rest[encodedSize(earlier, rest):]
		}
	}
	return rest[layouts[property].prefix:encodedSize(property, rest)]
}
