package config

import (
	"log/slog"
	"math"
	"net/http"
	"time"

	"github.com/usagi-mq/usagi/internal/base/listener"
)

// Config is a node's settings. A zero field leaves the node its default, so the zero Config is a
// node with no listeners.
type Config struct {
	Name, ClusterName string
	DataDir           string
	Listeners         []Listener // by protocol, those without TLS first
	// TCP and ProxyProtocol are for the listeners of AMQP.
	TCP           listener.TCPOptions
	ProxyProtocol bool

	// PIDFile is for the process's id, if that has been asked for. UsualPIDFile is where RabbitMQ would put it unasked, if
	// this machine has such a place.
	PIDFile, UsualPIDFile string

	Seed Seed
	// Definitions is a file, or a directory of them, to import at every start or, with
	// SkipUnchanged, only when it has changed.
	Definitions   string
	SkipUnchanged bool
	// KeepSeed has them imported beside the Seed, and not in its place.
	KeepSeed bool

	LoopbackUsers   []string // nil is the default; an empty list, nobody
	Mechanisms      []string
	CertificateUser CertificateUser
	Hashing         string

	Heartbeat                   *int // seconds
	FrameMax, ChannelMax        int
	HandshakeTimeout            time.Duration
	ConsumerMax, Prefetch       int
	GlobalPrefetch              bool
	MaxConnections, MaxChannels int
	MaxMessageSize              int
	ConsumerTimeout             time.Duration
	QueueType                   string

	VhostDefaults VhostDefaults
	ClusterLimits ClusterLimits
	TopicCreation TopicCreation
	// MaxTransactionTimeout is for Kafka's producers. Zero stands for the default.
	MaxTransactionTimeout time.Duration
	// ConsumerSessionMillis is for the members of Kafka's consumer protocol. Zero stands for the default.
	ConsumerSessionMillis int
	Interceptors          Interceptors

	TotalMemory                    int64
	MemoryWatermark, DiskFreeLimit *Amount

	HTTP    HTTP
	Kafka   KafkaSettings
	Cluster Cluster
	Standby Standby
	Log     Log
	Audit   Audit

	Files   []string // those that were read, in order
	Notices []Notice
}

// Listener is an address to listen on.
type Listener struct {
	Protocol *Protocol
	Addr     string
	TLS      *TLS // shared by the listeners of one protocol
	// Name is the last part of the key of a Kafka listener, in lower case, or the name that a flag gives. It may be empty.
	Name string
	// Advertised is the host and port that Kafka's clients are told to connect to. Either part may be empty.
	Advertised string
}

// Seed is the vhost, the user and the permissions that a new node starts with.
type Seed struct {
	Vhost, User, Password string
	Tags                  []string // nil is the default; an empty list, none
	// An empty pattern permits nothing, so here the default is nil.
	Configure, Write, Read *string
}

// CertificateUser says which part of a client's certificate names its user.
type CertificateUser struct {
	From  string // one of the parts below; the distinguished name if empty
	Index int    // among the alternative names of that type
}

// The parts of a certificate.
const (
	CommonName = "common_name"
	DNSName    = "dns"
	IPAddress  = "ip"
	Email      = "email"
	URI        = "uri"
)

// Amount is a number of bytes, or else a multiple of the machine's memory.
type Amount struct {
	Bytes    int64
	Relative float64
}

// Of returns the bytes on a machine that has the given memory.
func (a Amount) Of(memory int64) int64 {
	return a.Bytes + int64(min(a.Relative*float64(memory), math.MaxInt64/2))
}

// HTTP is the settings of the management API and the console.
type HTTP struct {
	PathPrefix  string
	CORSOrigins []string
	CORSMaxAge  time.Duration
	Headers     http.Header // for every reply
	MaxBody     int64
	// SessionTimeout is how long a login to the console lasts.
	SessionTimeout time.Duration

	MetricsPerObject bool
}

// Log says where the log goes. The zero Log is text on standard error, from the level info up.
type Log struct {
	Console, File Sink
	Stdout        bool       // the console is standard output
	Path          string     // of the file, if there is one
	RotateAt      int64      // the file's size; zero for never
	Keep          int        // the number of rotated files; zero for all
	Connections   slog.Level // the lowest level that is logged about connections
}

// Sink is the level and the format of one destination of the log.
type Sink struct {
	Level slog.Level
	JSON  bool
}

// Silent is the level at which nothing is logged.
const Silent = slog.Level(math.MaxInt8)

// Notice reports a setting that does less than it does in RabbitMQ.
type Notice struct{ Where, Setting, Text string }
