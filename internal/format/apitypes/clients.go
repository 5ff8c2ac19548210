package apitypes

import (
	"fmt"
	"strings"
)

// PeerOf returns the client's address from a connection's name.
func PeerOf(connection string) string {
	peer, _, _ := strings.Cut(connection, " -> ")
	return peer
}

// ChannelName returns the name of a connection's channel, as RabbitMQ forms it.
func ChannelName(connection string, number int) string {
	return fmt.Sprintf("%s (%d)", connection, number)
}

// ClientIdentity says whose a connection or a channel is. Two nodes can use the same Name.
type ClientIdentity struct {
	Name string `json:"name"`
	User string `json:"user"`
	Node string `json:"node"`
}

// Peer is the client's end of a connection. The host and the port are null on the owner's socket.
type Peer struct {
	PeerHost NullString `json:"peer_host"`
	PeerPort *int       `json:"peer_port"`
	// Client is the name that the client gave the connection, or else the client's address.
	Client string `json:"client"`
}

// ConnectionDetails name a connection within another object.
type ConnectionDetails struct {
	ClientIdentity
	Peer
}

// ConnectionIdentity is the part of ConnectionInfo that is sent even without statistics.
type ConnectionIdentity struct {
	ClientIdentity
	Vhost string `json:"vhost"`
}

// ConnectionInfo is an item of /api/connections.
type ConnectionInfo struct {
	ConnectionIdentity
	Peer
	ByteStats
	Host        NullString `json:"host"`
	Port        *int       `json:"port"`
	Type        string     `json:"type"`
	State       string     `json:"state"`
	Protocol    string     `json:"protocol"`
	Mechanism   string     `json:"auth_mechanism"`
	ConnectedAt int64      `json:"connected_at"`
	Heartbeat   int        `json:"timeout"` // in seconds
	FrameMax    int        `json:"frame_max"`
	ChannelMax  int        `json:"channel_max"`
	Channels    int        `json:"channels"`
	Properties  Table      `json:"client_properties"`
	// ProvidedName is the property connection_name, of whatever type the client sent.
	ProvidedName any    `json:"user_provided_name,omitzero"`
	ActingUser   string `json:"user_who_performed_action"`

	TLS          bool       `json:"ssl"`
	TLSVersion   NullString `json:"ssl_protocol"`
	Cipher       NullString `json:"ssl_cipher"`
	CertSubject  *string    `json:"peer_cert_subject"`
	CertIssuer   *string    `json:"peer_cert_issuer"`
	CertValidity *string    `json:"peer_cert_validity"`
}

// ChannelDetails name a channel within another object.
type ChannelDetails struct {
	ClientIdentity
	Peer
	Number     int    `json:"number"`
	Connection string `json:"connection_name"`
}

// ChannelInfo is an item of /api/channels.
type ChannelInfo struct {
	ClientIdentity
	Client     string            `json:"client"`
	Number     int               `json:"number"`
	Vhost      string            `json:"vhost"`
	Connection ConnectionDetails `json:"connection_details"`
	ActingUser string            `json:"user_who_performed_action"`
	State      string            `json:"state"`

	Confirms        bool        `json:"confirm"`
	Transactional   bool        `json:"transactional"`
	Prefetch        int         `json:"prefetch_count"`
	GlobalPrefetch  int         `json:"global_prefetch_count"`
	Consumers       int         `json:"consumer_count"`
	Unacked         int         `json:"messages_unacknowledged"`
	Unconfirmed     int         `json:"messages_unconfirmed"`
	Uncommitted     int         `json:"messages_uncommitted"`
	UncommittedAcks int         `json:"acks_uncommitted"`
	Stats           ClientStats `json:"message_stats,omitzero"`
	// ConsumerDetails is left out of a list.
	ConsumerDetails []ConsumerInfo `json:"consumer_details,omitzero"`
}

// ConsumerInfo is an item of /api/consumers.
type ConsumerInfo struct {
	Tag   string `json:"consumer_tag"`
	Queue struct {
		Name  string `json:"name"`
		Vhost string `json:"vhost"`
	} `json:"queue"`
	Channel     ChannelDetails `json:"channel_details"`
	AckRequired bool           `json:"ack_required"`
	Exclusive   bool           `json:"exclusive"`
	Prefetch    int            `json:"prefetch_count"`
	Arguments   Table          `json:"arguments"`
	Active      bool           `json:"active"`
	Activity    string         `json:"activity_status"`
	Timeout     int64          `json:"consumer_timeout,omitzero"` // in milliseconds
}
