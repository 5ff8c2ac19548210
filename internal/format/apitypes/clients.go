package apitypes

import (
	"fmt"
	"strings"
)

// PeerOf is the client's end of a connection's name.
func PeerOf(connection string) string {
	peer, _, _ := strings.Cut(connection, " -> ")
	return peer
}

// ChannelName is that of a connection's channel, as in RabbitMQ.
func ChannelName(connection string, number int) string {
	return fmt.Sprintf("%s (%d)", connection, number)
}
