package message

import "fmt"

// A LocalID names a message for as long as it is in one queue. It says where the message first lay there, so one that
// has stayed in its place need not store it. It has the time of arrival because a position is used again: by a new
// queue of the same name, or after a restart has lost transient messages.
type LocalID struct {
	Arrived        int64
	Lane, Position uint64
}

const idFormat = "%x-%x-%x"

func (id LocalID) String() string { return fmt.Sprintf(idFormat, id.Arrived, id.Lane, id.Position) }

// ParseID undoes String.
func ParseID(text string) (id LocalID, valid bool) {
	_, err := fmt.Sscanf(text, idFormat, &id.Arrived, &id.Lane, &id.Position)
	return id, err == nil && id.String() == text
}

// IDAt is the id of a message that now lies at a position of a lane.
func (s Stored) IDAt(lane, position uint64) LocalID {
	if id := s.Extras().ID; id != (LocalID{}) {
		return id
	}
	return LocalID{s.Time(), lane, position}
}

// AppendWithID appends a copy of the message that has an id in its extras.
func (s Stored) AppendWithID(buf []byte, id LocalID) Stored {
	m, extras := s.Message(), s.Extras()
	extras.ID, m.Extras = id, &extras
	return m.Append(buf)
}
