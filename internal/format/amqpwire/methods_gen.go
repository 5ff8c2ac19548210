// Code generated from gen/methods.txt by go generate. DO NOT EDIT.

package amqpwire

import "github.com/usagi-mq/usagi/internal/format/fieldtable"

// The methods.
const (
	IDConnectionStart          MethodID = 10<<16 | 10
	IDConnectionStartOk        MethodID = 10<<16 | 11
	IDConnectionSecure         MethodID = 10<<16 | 20
	IDConnectionSecureOk       MethodID = 10<<16 | 21
	IDConnectionTune           MethodID = 10<<16 | 30
	IDConnectionTuneOk         MethodID = 10<<16 | 31
	IDConnectionOpen           MethodID = 10<<16 | 40
	IDConnectionOpenOk         MethodID = 10<<16 | 41
	IDConnectionClose          MethodID = 10<<16 | 50
	IDConnectionCloseOk        MethodID = 10<<16 | 51
	IDConnectionBlocked        MethodID = 10<<16 | 60
	IDConnectionUnblocked      MethodID = 10<<16 | 61
	IDConnectionUpdateSecret   MethodID = 10<<16 | 70
	IDConnectionUpdateSecretOk MethodID = 10<<16 | 71
	IDChannelOpen              MethodID = 20<<16 | 10
	IDChannelOpenOk            MethodID = 20<<16 | 11
	IDChannelFlow              MethodID = 20<<16 | 20
	IDChannelFlowOk            MethodID = 20<<16 | 21
	IDChannelClose             MethodID = 20<<16 | 40
	IDChannelCloseOk           MethodID = 20<<16 | 41
	IDAccessRequest            MethodID = 30<<16 | 10
	IDAccessRequestOk          MethodID = 30<<16 | 11
	IDExchangeDeclare          MethodID = 40<<16 | 10
	IDExchangeDeclareOk        MethodID = 40<<16 | 11
	IDExchangeDelete           MethodID = 40<<16 | 20
	IDExchangeDeleteOk         MethodID = 40<<16 | 21
	IDExchangeBind             MethodID = 40<<16 | 30
	IDExchangeBindOk           MethodID = 40<<16 | 31
	IDExchangeUnbind           MethodID = 40<<16 | 40
	IDExchangeUnbindOk         MethodID = 40<<16 | 51
	IDQueueDeclare             MethodID = 50<<16 | 10
	IDQueueDeclareOk           MethodID = 50<<16 | 11
	IDQueueBind                MethodID = 50<<16 | 20
	IDQueueBindOk              MethodID = 50<<16 | 21
	IDQueuePurge               MethodID = 50<<16 | 30
	IDQueuePurgeOk             MethodID = 50<<16 | 31
	IDQueueDelete              MethodID = 50<<16 | 40
	IDQueueDeleteOk            MethodID = 50<<16 | 41
	IDQueueUnbind              MethodID = 50<<16 | 50
	IDQueueUnbindOk            MethodID = 50<<16 | 51
	IDBasicQos                 MethodID = 60<<16 | 10
	IDBasicQosOk               MethodID = 60<<16 | 11
	IDBasicConsume             MethodID = 60<<16 | 20
	IDBasicConsumeOk           MethodID = 60<<16 | 21
	IDBasicCancel              MethodID = 60<<16 | 30
	IDBasicCancelOk            MethodID = 60<<16 | 31
	IDBasicPublish             MethodID = 60<<16 | 40
	IDBasicReturn              MethodID = 60<<16 | 50
	IDBasicDeliver             MethodID = 60<<16 | 60
	IDBasicGet                 MethodID = 60<<16 | 70
	IDBasicGetOk               MethodID = 60<<16 | 71
	IDBasicGetEmpty            MethodID = 60<<16 | 72
	IDBasicAck                 MethodID = 60<<16 | 80
	IDBasicReject              MethodID = 60<<16 | 90
	IDBasicRecoverAsync        MethodID = 60<<16 | 100
	IDBasicRecover             MethodID = 60<<16 | 110
	IDBasicRecoverOk           MethodID = 60<<16 | 111
	IDBasicNack                MethodID = 60<<16 | 120
	IDConfirmSelect            MethodID = 85<<16 | 10
	IDConfirmSelectOk          MethodID = 85<<16 | 11
	IDTxSelect                 MethodID = 90<<16 | 10
	IDTxSelectOk               MethodID = 90<<16 | 11
	IDTxCommit                 MethodID = 90<<16 | 20
	IDTxCommitOk               MethodID = 90<<16 | 21
	IDTxRollback               MethodID = 90<<16 | 30
	IDTxRollbackOk             MethodID = 90<<16 | 31
)

var methodNames = map[MethodID]string{
	IDConnectionStart:          "connection.start",
	IDConnectionStartOk:        "connection.start-ok",
	IDConnectionSecure:         "connection.secure",
	IDConnectionSecureOk:       "connection.secure-ok",
	IDConnectionTune:           "connection.tune",
	IDConnectionTuneOk:         "connection.tune-ok",
	IDConnectionOpen:           "connection.open",
	IDConnectionOpenOk:         "connection.open-ok",
	IDConnectionClose:          "connection.close",
	IDConnectionCloseOk:        "connection.close-ok",
	IDConnectionBlocked:        "connection.blocked",
	IDConnectionUnblocked:      "connection.unblocked",
	IDConnectionUpdateSecret:   "connection.update-secret",
	IDConnectionUpdateSecretOk: "connection.update-secret-ok",
	IDChannelOpen:              "channel.open",
	IDChannelOpenOk:            "channel.open-ok",
	IDChannelFlow:              "channel.flow",
	IDChannelFlowOk:            "channel.flow-ok",
	IDChannelClose:             "channel.close",
	IDChannelCloseOk:           "channel.close-ok",
	IDAccessRequest:            "access.request",
	IDAccessRequestOk:          "access.request-ok",
	IDExchangeDeclare:          "exchange.declare",
	IDExchangeDeclareOk:        "exchange.declare-ok",
	IDExchangeDelete:           "exchange.delete",
	IDExchangeDeleteOk:         "exchange.delete-ok",
	IDExchangeBind:             "exchange.bind",
	IDExchangeBindOk:           "exchange.bind-ok",
	IDExchangeUnbind:           "exchange.unbind",
	IDExchangeUnbindOk:         "exchange.unbind-ok",
	IDQueueDeclare:             "queue.declare",
	IDQueueDeclareOk:           "queue.declare-ok",
	IDQueueBind:                "queue.bind",
	IDQueueBindOk:              "queue.bind-ok",
	IDQueuePurge:               "queue.purge",
	IDQueuePurgeOk:             "queue.purge-ok",
	IDQueueDelete:              "queue.delete",
	IDQueueDeleteOk:            "queue.delete-ok",
	IDQueueUnbind:              "queue.unbind",
	IDQueueUnbindOk:            "queue.unbind-ok",
	IDBasicQos:                 "basic.qos",
	IDBasicQosOk:               "basic.qos-ok",
	IDBasicConsume:             "basic.consume",
	IDBasicConsumeOk:           "basic.consume-ok",
	IDBasicCancel:              "basic.cancel",
	IDBasicCancelOk:            "basic.cancel-ok",
	IDBasicPublish:             "basic.publish",
	IDBasicReturn:              "basic.return",
	IDBasicDeliver:             "basic.deliver",
	IDBasicGet:                 "basic.get",
	IDBasicGetOk:               "basic.get-ok",
	IDBasicGetEmpty:            "basic.get-empty",
	IDBasicAck:                 "basic.ack",
	IDBasicReject:              "basic.reject",
	IDBasicRecoverAsync:        "basic.recover-async",
	IDBasicRecover:             "basic.recover",
	IDBasicRecoverOk:           "basic.recover-ok",
	IDBasicNack:                "basic.nack",
	IDConfirmSelect:            "confirm.select",
	IDConfirmSelectOk:          "confirm.select-ok",
	IDTxSelect:                 "tx.select",
	IDTxSelectOk:               "tx.select-ok",
	IDTxCommit:                 "tx.commit",
	IDTxCommitOk:               "tx.commit-ok",
	IDTxRollback:               "tx.rollback",
	IDTxRollbackOk:             "tx.rollback-ok",
}

func newMethod(id MethodID) Method {
	switch id {
	case IDConnectionStart:
		return new(ConnectionStart)
	case IDConnectionStartOk:
		return new(ConnectionStartOk)
	case IDConnectionSecure:
		return new(ConnectionSecure)
	case IDConnectionSecureOk:
		return new(ConnectionSecureOk)
	case IDConnectionTune:
		return new(ConnectionTune)
	case IDConnectionTuneOk:
		return new(ConnectionTuneOk)
	case IDConnectionOpen:
		return new(ConnectionOpen)
	case IDConnectionOpenOk:
		return new(ConnectionOpenOk)
	case IDConnectionClose:
		return new(ConnectionClose)
	case IDConnectionCloseOk:
		return new(ConnectionCloseOk)
	case IDConnectionBlocked:
		return new(ConnectionBlocked)
	case IDConnectionUnblocked:
		return new(ConnectionUnblocked)
	case IDConnectionUpdateSecret:
		return new(ConnectionUpdateSecret)
	case IDConnectionUpdateSecretOk:
		return new(ConnectionUpdateSecretOk)
	case IDChannelOpen:
		return new(ChannelOpen)
	case IDChannelOpenOk:
		return new(ChannelOpenOk)
	case IDChannelFlow:
		return new(ChannelFlow)
	case IDChannelFlowOk:
		return new(ChannelFlowOk)
	case IDChannelClose:
		return new(ChannelClose)
	case IDChannelCloseOk:
		return new(ChannelCloseOk)
	case IDAccessRequest:
		return new(AccessRequest)
	case IDAccessRequestOk:
		return new(AccessRequestOk)
	case IDExchangeDeclare:
		return new(ExchangeDeclare)
	case IDExchangeDeclareOk:
		return new(ExchangeDeclareOk)
	case IDExchangeDelete:
		return new(ExchangeDelete)
	case IDExchangeDeleteOk:
		return new(ExchangeDeleteOk)
	case IDExchangeBind:
		return new(ExchangeBind)
	case IDExchangeBindOk:
		return new(ExchangeBindOk)
	case IDExchangeUnbind:
		return new(ExchangeUnbind)
	case IDExchangeUnbindOk:
		return new(ExchangeUnbindOk)
	case IDQueueDeclare:
		return new(QueueDeclare)
	case IDQueueDeclareOk:
		return new(QueueDeclareOk)
	case IDQueueBind:
		return new(QueueBind)
	case IDQueueBindOk:
		return new(QueueBindOk)
	case IDQueuePurge:
		return new(QueuePurge)
	case IDQueuePurgeOk:
		return new(QueuePurgeOk)
	case IDQueueDelete:
		return new(QueueDelete)
	case IDQueueDeleteOk:
		return new(QueueDeleteOk)
	case IDQueueUnbind:
		return new(QueueUnbind)
	case IDQueueUnbindOk:
		return new(QueueUnbindOk)
	case IDBasicQos:
		return new(BasicQos)
	case IDBasicQosOk:
		return new(BasicQosOk)
	case IDBasicConsume:
		return new(BasicConsume)
	case IDBasicConsumeOk:
		return new(BasicConsumeOk)
	case IDBasicCancel:
		return new(BasicCancel)
	case IDBasicCancelOk:
		return new(BasicCancelOk)
	case IDBasicPublish:
		return new(BasicPublish)
	case IDBasicReturn:
		return new(BasicReturn)
	case IDBasicDeliver:
		return new(BasicDeliver)
	case IDBasicGet:
		return new(BasicGet)
	case IDBasicGetOk:
		return new(BasicGetOk)
	case IDBasicGetEmpty:
		return new(BasicGetEmpty)
	case IDBasicAck:
		return new(BasicAck)
	case IDBasicReject:
		return new(BasicReject)
	case IDBasicRecoverAsync:
		return new(BasicRecoverAsync)
	case IDBasicRecover:
		return new(BasicRecover)
	case IDBasicRecoverOk:
		return new(BasicRecoverOk)
	case IDBasicNack:
		return new(BasicNack)
	case IDConfirmSelect:
		return new(ConfirmSelect)
	case IDConfirmSelectOk:
		return new(ConfirmSelectOk)
	case IDTxSelect:
		return new(TxSelect)
	case IDTxSelectOk:
		return new(TxSelectOk)
	case IDTxCommit:
		return new(TxCommit)
	case IDTxCommitOk:
		return new(TxCommitOk)
	case IDTxRollback:
		return new(TxRollback)
	case IDTxRollbackOk:
		return new(TxRollbackOk)
	}
	return nil
}

// ConnectionStart is connection.start.
type ConnectionStart struct {
	VersionMajor     uint8
	VersionMinor     uint8
	ServerProperties fieldtable.Table
	Mechanisms       string
	Locales          string
}

// ID implements Method.
func (*ConnectionStart) ID() MethodID { return IDConnectionStart }

// Decode implements Method.
func (m *ConnectionStart) Decode(payload []byte) error {
	d := decoder{rest: payload}
	d.begin(IDConnectionStart)
	m.VersionMajor = d.u8()
	m.VersionMinor = d.u8()
	m.ServerProperties = d.table()
	m.Mechanisms = d.longstr()
	m.Locales = d.longstr()
	return d.end(IDConnectionStart)
}

// Append implements Method.
func (m *ConnectionStart) Append(buf []byte, channel uint16) []byte {
	start := len(buf)
	buf = beginMethod(buf, channel, IDConnectionStart)
	buf = appendU8(buf, m.VersionMajor)
	buf = appendU8(buf, m.VersionMinor)
	buf = appendSized(buf, m.ServerProperties)
	buf = appendSized(buf, m.Mechanisms)
	buf = appendSized(buf, m.Locales)
	return endMethod(buf, start)
}

// ConnectionStartOk is connection.start-ok.
type ConnectionStartOk struct {
	ClientProperties fieldtable.Table
	Mechanism        string
	Response         string
	Locale           string
}

// ID implements Method.
func (*ConnectionStartOk) ID() MethodID { return IDConnectionStartOk }

// Decode implements Method.
func (m *ConnectionStartOk) Decode(payload []byte) error {
	d := decoder{rest: payload}
	d.begin(IDConnectionStartOk)
	m.ClientProperties = d.table()
	m.Mechanism = d.shortstr()
	m.Response = d.longstr()
	m.Locale = d.shortstr()
	return d.end(IDConnectionStartOk)
}

// Append implements Method.
func (m *ConnectionStartOk) Append(buf []byte, channel uint16) []byte {
	start := len(buf)
	buf = beginMethod(buf, channel, IDConnectionStartOk)
	buf = appendSized(buf, m.ClientProperties)
	buf = fieldtable.AppendShortstr(buf, m.Mechanism)
	buf = appendSized(buf, m.Response)
	buf = fieldtable.AppendShortstr(buf, m.Locale)
	return endMethod(buf, start)
}

// ConnectionSecure is connection.secure.
type ConnectionSecure struct {
	Challenge string
}

// ID implements Method.
func (*ConnectionSecure) ID() MethodID { return IDConnectionSecure }

// Decode implements Method.
func (m *ConnectionSecure) Decode(payload []byte) error {
	d := decoder{rest: payload}
	d.begin(IDConnectionSecure)
	m.Challenge = d.longstr()
	return d.end(IDConnectionSecure)
}

// Append implements Method.
func (m *ConnectionSecure) Append(buf []byte, channel uint16) []byte {
	start := len(buf)
	buf = beginMethod(buf, channel, IDConnectionSecure)
	buf = appendSized(buf, m.Challenge)
	return endMethod(buf, start)
}

// ConnectionSecureOk is connection.secure-ok.
type ConnectionSecureOk struct {
	Response string
}

// ID implements Method.
func (*ConnectionSecureOk) ID() MethodID { return IDConnectionSecureOk }

// Decode implements Method.
func (m *ConnectionSecureOk) Decode(payload []byte) error {
	d := decoder{rest: payload}
	d.begin(IDConnectionSecureOk)
	m.Response = d.longstr()
	return d.end(IDConnectionSecureOk)
}

// Append implements Method.
func (m *ConnectionSecureOk) Append(buf []byte, channel uint16) []byte {
	start := len(buf)
	buf = beginMethod(buf, channel, IDConnectionSecureOk)
	buf = appendSized(buf, m.Response)
	return endMethod(buf, start)
}

// ConnectionTune is connection.tune.
type ConnectionTune struct {
	ChannelMax uint16
	FrameMax   uint32
	Heartbeat  uint16
}

// ID implements Method.
func (*ConnectionTune) ID() MethodID { return IDConnectionTune }

// Decode implements Method.
func (m *ConnectionTune) Decode(payload []byte) error {
	d := decoder{rest: payload}
	d.begin(IDConnectionTune)
	m.ChannelMax = d.u16()
	m.FrameMax = d.u32()
	m.Heartbeat = d.u16()
	return d.end(IDConnectionTune)
}

// Append implements Method.
func (m *ConnectionTune) Append(buf []byte, channel uint16) []byte {
	start := len(buf)
	buf = beginMethod(buf, channel, IDConnectionTune)
	buf = appendU16(buf, m.ChannelMax)
	buf = appendU32(buf, m.FrameMax)
	buf = appendU16(buf, m.Heartbeat)
	return endMethod(buf, start)
}

// ConnectionTuneOk is connection.tune-ok.
type ConnectionTuneOk struct {
	ChannelMax uint16
	FrameMax   uint32
	Heartbeat  uint16
}

// ID implements Method.
func (*ConnectionTuneOk) ID() MethodID { return IDConnectionTuneOk }

// Decode implements Method.
func (m *ConnectionTuneOk) Decode(payload []byte) error {
	d := decoder{rest: payload}
	d.begin(IDConnectionTuneOk)
	m.ChannelMax = d.u16()
	m.FrameMax = d.u32()
	m.Heartbeat = d.u16()
	return d.end(IDConnectionTuneOk)
}

// Append implements Method.
func (m *ConnectionTuneOk) Append(buf []byte, channel uint16) []byte {
	start := len(buf)
	buf = beginMethod(buf, channel, IDConnectionTuneOk)
	buf = appendU16(buf, m.ChannelMax)
	buf = appendU32(buf, m.FrameMax)
	buf = appendU16(buf, m.Heartbeat)
	return endMethod(buf, start)
}

// ConnectionOpen is connection.open.
type ConnectionOpen struct {
	VirtualHost string
}

// ID implements Method.
func (*ConnectionOpen) ID() MethodID { return IDConnectionOpen }

// Decode implements Method.
func (m *ConnectionOpen) Decode(payload []byte) error {
	d := decoder{rest: payload}
	d.begin(IDConnectionOpen)
	m.VirtualHost = d.shortstr()
	d.shortstr()
	d.u8()
	return d.end(IDConnectionOpen)
}

// Append implements Method.
func (m *ConnectionOpen) Append(buf []byte, channel uint16) []byte {
	start := len(buf)
	buf = beginMethod(buf, channel, IDConnectionOpen)
	buf = fieldtable.AppendShortstr(buf, m.VirtualHost)
	buf = fieldtable.AppendShortstr(buf, "")
	buf = appendU8(buf, 0)
	return endMethod(buf, start)
}

// ConnectionOpenOk is connection.open-ok.
type ConnectionOpenOk struct{}

// ID implements Method.
func (*ConnectionOpenOk) ID() MethodID { return IDConnectionOpenOk }

// Decode implements Method.
func (m *ConnectionOpenOk) Decode(payload []byte) error {
	d := decoder{rest: payload}
	d.begin(IDConnectionOpenOk)
	d.shortstr()
	return d.end(IDConnectionOpenOk)
}

// Append implements Method.
func (m *ConnectionOpenOk) Append(buf []byte, channel uint16) []byte {
	start := len(buf)
	buf = beginMethod(buf, channel, IDConnectionOpenOk)
	buf = fieldtable.AppendShortstr(buf, "")
	return endMethod(buf, start)
}

// ConnectionClose is connection.close.
type ConnectionClose struct {
	ReplyCode Code
	ReplyText string
	ClassID   uint16
	MethodID  uint16
}

// ID implements Method.
func (*ConnectionClose) ID() MethodID { return IDConnectionClose }

// Decode implements Method.
func (m *ConnectionClose) Decode(payload []byte) error {
	d := decoder{rest: payload}
	d.begin(IDConnectionClose)
	m.ReplyCode = d.code()
	m.ReplyText = d.shortstr()
	m.ClassID = d.u16()
	m.MethodID = d.u16()
	return d.end(IDConnectionClose)
}

// Append implements Method.
func (m *ConnectionClose) Append(buf []byte, channel uint16) []byte {
	start := len(buf)
	buf = beginMethod(buf, channel, IDConnectionClose)
	buf = appendCode(buf, m.ReplyCode)
	buf = fieldtable.AppendShortstr(buf, m.ReplyText)
	buf = appendU16(buf, m.ClassID)
	buf = appendU16(buf, m.MethodID)
	return endMethod(buf, start)
}

// ConnectionCloseOk is connection.close-ok.
type ConnectionCloseOk struct{}

// ID implements Method.
func (*ConnectionCloseOk) ID() MethodID { return IDConnectionCloseOk }

// Decode implements Method.
func (m *ConnectionCloseOk) Decode(payload []byte) error {
	d := decoder{rest: payload}
	d.begin(IDConnectionCloseOk)
	return d.end(IDConnectionCloseOk)
}

// Append implements Method.
func (m *ConnectionCloseOk) Append(buf []byte, channel uint16) []byte {
	start := len(buf)
	buf = beginMethod(buf, channel, IDConnectionCloseOk)
	return endMethod(buf, start)
}

// ConnectionBlocked is connection.blocked.
type ConnectionBlocked struct {
	Reason string
}

// ID implements Method.
func (*ConnectionBlocked) ID() MethodID { return IDConnectionBlocked }

// Decode implements Method.
func (m *ConnectionBlocked) Decode(payload []byte) error {
	d := decoder{rest: payload}
	d.begin(IDConnectionBlocked)
	m.Reason = d.shortstr()
	return d.end(IDConnectionBlocked)
}

// Append implements Method.
func (m *ConnectionBlocked) Append(buf []byte, channel uint16) []byte {
	start := len(buf)
	buf = beginMethod(buf, channel, IDConnectionBlocked)
	buf = fieldtable.AppendShortstr(buf, m.Reason)
	return endMethod(buf, start)
}

// ConnectionUnblocked is connection.unblocked.
type ConnectionUnblocked struct{}

// ID implements Method.
func (*ConnectionUnblocked) ID() MethodID { return IDConnectionUnblocked }

// Decode implements Method.
func (m *ConnectionUnblocked) Decode(payload []byte) error {
	d := decoder{rest: payload}
	d.begin(IDConnectionUnblocked)
	return d.end(IDConnectionUnblocked)
}

// Append implements Method.
func (m *ConnectionUnblocked) Append(buf []byte, channel uint16) []byte {
	start := len(buf)
	buf = beginMethod(buf, channel, IDConnectionUnblocked)
	return endMethod(buf, start)
}

// ConnectionUpdateSecret is connection.update-secret.
type ConnectionUpdateSecret struct {
	NewSecret string
	Reason    string
}

// ID implements Method.
func (*ConnectionUpdateSecret) ID() MethodID { return IDConnectionUpdateSecret }

// Decode implements Method.
func (m *ConnectionUpdateSecret) Decode(payload []byte) error {
	d := decoder{rest: payload}
	d.begin(IDConnectionUpdateSecret)
	m.NewSecret = d.longstr()
	m.Reason = d.shortstr()
	return d.end(IDConnectionUpdateSecret)
}

// Append implements Method.
func (m *ConnectionUpdateSecret) Append(buf []byte, channel uint16) []byte {
	start := len(buf)
	buf = beginMethod(buf, channel, IDConnectionUpdateSecret)
	buf = appendSized(buf, m.NewSecret)
	buf = fieldtable.AppendShortstr(buf, m.Reason)
	return endMethod(buf, start)
}

// ConnectionUpdateSecretOk is connection.update-secret-ok.
type ConnectionUpdateSecretOk struct{}

// ID implements Method.
func (*ConnectionUpdateSecretOk) ID() MethodID { return IDConnectionUpdateSecretOk }

// Decode implements Method.
func (m *ConnectionUpdateSecretOk) Decode(payload []byte) error {
	d := decoder{rest: payload}
	d.begin(IDConnectionUpdateSecretOk)
	return d.end(IDConnectionUpdateSecretOk)
}

// Append implements Method.
func (m *ConnectionUpdateSecretOk) Append(buf []byte, channel uint16) []byte {
	start := len(buf)
	buf = beginMethod(buf, channel, IDConnectionUpdateSecretOk)
	return endMethod(buf, start)
}

// ChannelOpen is channel.open.
type ChannelOpen struct{}

// ID implements Method.
func (*ChannelOpen) ID() MethodID { return IDChannelOpen }

// Decode implements Method.
func (m *ChannelOpen) Decode(payload []byte) error {
	d := decoder{rest: payload}
	d.begin(IDChannelOpen)
	d.shortstr()
	return d.end(IDChannelOpen)
}

// Append implements Method.
func (m *ChannelOpen) Append(buf []byte, channel uint16) []byte {
	start := len(buf)
	buf = beginMethod(buf, channel, IDChannelOpen)
	buf = fieldtable.AppendShortstr(buf, "")
	return endMethod(buf, start)
}

// ChannelOpenOk is channel.open-ok.
type ChannelOpenOk struct{}

// ID implements Method.
func (*ChannelOpenOk) ID() MethodID { return IDChannelOpenOk }

// Decode implements Method.
func (m *ChannelOpenOk) Decode(payload []byte) error {
	d := decoder{rest: payload}
	d.begin(IDChannelOpenOk)
	d.longstr()
	return d.end(IDChannelOpenOk)
}

// Append implements Method.
func (m *ChannelOpenOk) Append(buf []byte, channel uint16) []byte {
	start := len(buf)
	buf = beginMethod(buf, channel, IDChannelOpenOk)
	buf = appendSized(buf, "")
	return endMethod(buf, start)
}

// ChannelFlow is channel.flow.
type ChannelFlow struct {
	Active bool
}

// ID implements Method.
func (*ChannelFlow) ID() MethodID { return IDChannelFlow }

// Decode implements Method.
func (m *ChannelFlow) Decode(payload []byte) error {
	d := decoder{rest: payload}
	d.begin(IDChannelFlow)
	bits := d.u8()
	m.Active = bits&1 != 0
	return d.end(IDChannelFlow)
}

// Append implements Method.
func (m *ChannelFlow) Append(buf []byte, channel uint16) []byte {
	start := len(buf)
	buf = beginMethod(buf, channel, IDChannelFlow)
	buf = append(buf, bit(m.Active))
	return endMethod(buf, start)
}

// ChannelFlowOk is channel.flow-ok.
type ChannelFlowOk struct {
	Active bool
}

// ID implements Method.
func (*ChannelFlowOk) ID() MethodID { return IDChannelFlowOk }

// Decode implements Method.
func (m *ChannelFlowOk) Decode(payload []byte) error {
	d := decoder{rest: payload}
	d.begin(IDChannelFlowOk)
	bits := d.u8()
	m.Active = bits&1 != 0
	return d.end(IDChannelFlowOk)
}

// Append implements Method.
func (m *ChannelFlowOk) Append(buf []byte, channel uint16) []byte {
	start := len(buf)
	buf = beginMethod(buf, channel, IDChannelFlowOk)
	buf = append(buf, bit(m.Active))
	return endMethod(buf, start)
}

// ChannelClose is channel.close.
type ChannelClose struct {
	ReplyCode Code
	ReplyText string
	ClassID   uint16
	MethodID  uint16
}

// ID implements Method.
func (*ChannelClose) ID() MethodID { return IDChannelClose }

// Decode implements Method.
func (m *ChannelClose) Decode(payload []byte) error {
	d := decoder{rest: payload}
	d.begin(IDChannelClose)
	m.ReplyCode = d.code()
	m.ReplyText = d.shortstr()
	m.ClassID = d.u16()
	m.MethodID = d.u16()
	return d.end(IDChannelClose)
}

// Append implements Method.
func (m *ChannelClose) Append(buf []byte, channel uint16) []byte {
	start := len(buf)
	buf = beginMethod(buf, channel, IDChannelClose)
	buf = appendCode(buf, m.ReplyCode)
	buf = fieldtable.AppendShortstr(buf, m.ReplyText)
	buf = appendU16(buf, m.ClassID)
	buf = appendU16(buf, m.MethodID)
	return endMethod(buf, start)
}

// ChannelCloseOk is channel.close-ok.
type ChannelCloseOk struct{}

// ID implements Method.
func (*ChannelCloseOk) ID() MethodID { return IDChannelCloseOk }

// Decode implements Method.
func (m *ChannelCloseOk) Decode(payload []byte) error {
	d := decoder{rest: payload}
	d.begin(IDChannelCloseOk)
	return d.end(IDChannelCloseOk)
}

// Append implements Method.
func (m *ChannelCloseOk) Append(buf []byte, channel uint16) []byte {
	start := len(buf)
	buf = beginMethod(buf, channel, IDChannelCloseOk)
	return endMethod(buf, start)
}

// AccessRequest is access.request.
type AccessRequest struct {
	Realm     string
	Exclusive bool
	Passive   bool
	Active    bool
	Write     bool
	Read      bool
}

// ID implements Method.
func (*AccessRequest) ID() MethodID { return IDAccessRequest }

// Decode implements Method.
func (m *AccessRequest) Decode(payload []byte) error {
	d := decoder{rest: payload}
	d.begin(IDAccessRequest)
	m.Realm = d.shortstr()
	bits := d.u8()
	m.Exclusive = bits&1 != 0
	m.Passive = bits&2 != 0
	m.Active = bits&4 != 0
	m.Write = bits&8 != 0
	m.Read = bits&16 != 0
	return d.end(IDAccessRequest)
}

// Append implements Method.
func (m *AccessRequest) Append(buf []byte, channel uint16) []byte {
	start := len(buf)
	buf = beginMethod(buf, channel, IDAccessRequest)
	buf = fieldtable.AppendShortstr(buf, m.Realm)
	buf = append(buf, bit(m.Exclusive)|bit(m.Passive)<<1|bit(m.Active)<<2|bit(m.Write)<<3|bit(m.Read)<<4)
	return endMethod(buf, start)
}

// AccessRequestOk is access.request-ok.
type AccessRequestOk struct {
	Ticket uint16
}

// ID implements Method.
func (*AccessRequestOk) ID() MethodID { return IDAccessRequestOk }

// Decode implements Method.
func (m *AccessRequestOk) Decode(payload []byte) error {
	d := decoder{rest: payload}
	d.begin(IDAccessRequestOk)
	m.Ticket = d.u16()
	return d.end(IDAccessRequestOk)
}

// Append implements Method.
func (m *AccessRequestOk) Append(buf []byte, channel uint16) []byte {
	start := len(buf)
	buf = beginMethod(buf, channel, IDAccessRequestOk)
	buf = appendU16(buf, m.Ticket)
	return endMethod(buf, start)
}

// ExchangeDeclare is exchange.declare.
type ExchangeDeclare struct {
	Exchange   string
	Type       string
	Passive    bool
	Durable    bool
	AutoDelete bool
	Internal   bool
	NoWait     bool
	Arguments  fieldtable.Table
}

// ID implements Method.
func (*ExchangeDeclare) ID() MethodID { return IDExchangeDeclare }

// Decode implements Method.
func (m *ExchangeDeclare) Decode(payload []byte) error {
	d := decoder{rest: payload}
	d.begin(IDExchangeDeclare)
	d.u16()
	m.Exchange = d.shortstr()
	m.Type = d.shortstr()
	bits := d.u8()
	m.Passive = bits&1 != 0
	m.Durable = bits&2 != 0
	m.AutoDelete = bits&4 != 0
	m.Internal = bits&8 != 0
	m.NoWait = bits&16 != 0
	m.Arguments = d.table()
	return d.end(IDExchangeDeclare)
}

// Append implements Method.
func (m *ExchangeDeclare) Append(buf []byte, channel uint16) []byte {
	start := len(buf)
	buf = beginMethod(buf, channel, IDExchangeDeclare)
	buf = appendU16(buf, 0)
	buf = fieldtable.AppendShortstr(buf, m.Exchange)
	buf = fieldtable.AppendShortstr(buf, m.Type)
	buf = append(buf, bit(m.Passive)|bit(m.Durable)<<1|bit(m.AutoDelete)<<2|bit(m.Internal)<<3|bit(m.NoWait)<<4)
	buf = appendSized(buf, m.Arguments)
	return endMethod(buf, start)
}

// ExchangeDeclareOk is exchange.declare-ok.
type ExchangeDeclareOk struct{}

// ID implements Method.
func (*ExchangeDeclareOk) ID() MethodID { return IDExchangeDeclareOk }

// Decode implements Method.
func (m *ExchangeDeclareOk) Decode(payload []byte) error {
	d := decoder{rest: payload}
	d.begin(IDExchangeDeclareOk)
	return d.end(IDExchangeDeclareOk)
}

// Append implements Method.
func (m *ExchangeDeclareOk) Append(buf []byte, channel uint16) []byte {
	start := len(buf)
	buf = beginMethod(buf, channel, IDExchangeDeclareOk)
	return endMethod(buf, start)
}

// ExchangeDelete is exchange.delete.
type ExchangeDelete struct {
	Exchange string
	IfUnused bool
	NoWait   bool
}

// ID implements Method.
func (*ExchangeDelete) ID() MethodID { return IDExchangeDelete }

// Decode implements Method.
func (m *ExchangeDelete) Decode(payload []byte) error {
	d := decoder{rest: payload}
	d.begin(IDExchangeDelete)
	d.u16()
	m.Exchange = d.shortstr()
	bits := d.u8()
	m.IfUnused = bits&1 != 0
	m.NoWait = bits&2 != 0
	return d.end(IDExchangeDelete)
}

// Append implements Method.
func (m *ExchangeDelete) Append(buf []byte, channel uint16) []byte {
	start := len(buf)
	buf = beginMethod(buf, channel, IDExchangeDelete)
	buf = appendU16(buf, 0)
	buf = fieldtable.AppendShortstr(buf, m.Exchange)
	buf = append(buf, bit(m.IfUnused)|bit(m.NoWait)<<1)
	return endMethod(buf, start)
}

// ExchangeDeleteOk is exchange.delete-ok.
type ExchangeDeleteOk struct{}

// ID implements Method.
func (*ExchangeDeleteOk) ID() MethodID { return IDExchangeDeleteOk }

// Decode implements Method.
func (m *ExchangeDeleteOk) Decode(payload []byte) error {
	d := decoder{rest: payload}
	d.begin(IDExchangeDeleteOk)
	return d.end(IDExchangeDeleteOk)
}

// Append implements Method.
func (m *ExchangeDeleteOk) Append(buf []byte, channel uint16) []byte {
	start := len(buf)
	buf = beginMethod(buf, channel, IDExchangeDeleteOk)
	return endMethod(buf, start)
}

// ExchangeBind is exchange.bind.
type ExchangeBind struct {
	Destination string
	Source      string
	RoutingKey  string
	NoWait      bool
	Arguments   fieldtable.Table
}

// ID implements Method.
func (*ExchangeBind) ID() MethodID { return IDExchangeBind }

// Decode implements Method.
func (m *ExchangeBind) Decode(payload []byte) error {
	d := decoder{rest: payload}
	d.begin(IDExchangeBind)
	d.u16()
	m.Destination = d.shortstr()
	m.Source = d.shortstr()
	m.RoutingKey = d.shortstr()
	bits := d.u8()
	m.NoWait = bits&1 != 0
	m.Arguments = d.table()
	return d.end(IDExchangeBind)
}

// Append implements Method.
func (m *ExchangeBind) Append(buf []byte, channel uint16) []byte {
	start := len(buf)
	buf = beginMethod(buf, channel, IDExchangeBind)
	buf = appendU16(buf, 0)
	buf = fieldtable.AppendShortstr(buf, m.Destination)
	buf = fieldtable.AppendShortstr(buf, m.Source)
	buf = fieldtable.AppendShortstr(buf, m.RoutingKey)
	buf = append(buf, bit(m.NoWait))
	buf = appendSized(buf, m.Arguments)
	return endMethod(buf, start)
}

// ExchangeBindOk is exchange.bind-ok.
type ExchangeBindOk struct{}

// ID implements Method.
func (*ExchangeBindOk) ID() MethodID { return IDExchangeBindOk }

// Decode implements Method.
func (m *ExchangeBindOk) Decode(payload []byte) error {
	d := decoder{rest: payload}
	d.begin(IDExchangeBindOk)
	return d.end(IDExchangeBindOk)
}

// Append implements Method.
func (m *ExchangeBindOk) Append(buf []byte, channel uint16) []byte {
	start := len(buf)
	buf = beginMethod(buf, channel, IDExchangeBindOk)
	return endMethod(buf, start)
}

// ExchangeUnbind is exchange.unbind.
type ExchangeUnbind struct {
	Destination string
	Source      string
	RoutingKey  string
	NoWait      bool
	Arguments   fieldtable.Table
}

// ID implements Method.
func (*ExchangeUnbind) ID() MethodID { return IDExchangeUnbind }

// Decode implements Method.
func (m *ExchangeUnbind) Decode(payload []byte) error {
	d := decoder{rest: payload}
	d.begin(IDExchangeUnbind)
	d.u16()
	m.Destination = d.shortstr()
	m.Source = d.shortstr()
	m.RoutingKey = d.shortstr()
	bits := d.u8()
	m.NoWait = bits&1 != 0
	m.Arguments = d.table()
	return d.end(IDExchangeUnbind)
}

// Append implements Method.
func (m *ExchangeUnbind) Append(buf []byte, channel uint16) []byte {
	start := len(buf)
	buf = beginMethod(buf, channel, IDExchangeUnbind)
	buf = appendU16(buf, 0)
	buf = fieldtable.AppendShortstr(buf, m.Destination)
	buf = fieldtable.AppendShortstr(buf, m.Source)
	buf = fieldtable.AppendShortstr(buf, m.RoutingKey)
	buf = append(buf, bit(m.NoWait))
	buf = appendSized(buf, m.Arguments)
	return endMethod(buf, start)
}

// ExchangeUnbindOk is exchange.unbind-ok.
type ExchangeUnbindOk struct{}

// ID implements Method.
func (*ExchangeUnbindOk) ID() MethodID { return IDExchangeUnbindOk }

// Decode implements Method.
func (m *ExchangeUnbindOk) Decode(payload []byte) error {
	d := decoder{rest: payload}
	d.begin(IDExchangeUnbindOk)
	return d.end(IDExchangeUnbindOk)
}

// Append implements Method.
func (m *ExchangeUnbindOk) Append(buf []byte, channel uint16) []byte {
	start := len(buf)
	buf = beginMethod(buf, channel, IDExchangeUnbindOk)
	return endMethod(buf, start)
}

// QueueDeclare is queue.declare.
type QueueDeclare struct {
	Queue      string
	Passive    bool
	Durable    bool
	Exclusive  bool
	AutoDelete bool
	NoWait     bool
	Arguments  fieldtable.Table
}

// ID implements Method.
func (*QueueDeclare) ID() MethodID { return IDQueueDeclare }

// Decode implements Method.
func (m *QueueDeclare) Decode(payload []byte) error {
	d := decoder{rest: payload}
	d.begin(IDQueueDeclare)
	d.u16()
	m.Queue = d.shortstr()
	bits := d.u8()
	m.Passive = bits&1 != 0
	m.Durable = bits&2 != 0
	m.Exclusive = bits&4 != 0
	m.AutoDelete = bits&8 != 0
	m.NoWait = bits&16 != 0
	m.Arguments = d.table()
	return d.end(IDQueueDeclare)
}

// Append implements Method.
func (m *QueueDeclare) Append(buf []byte, channel uint16) []byte {
	start := len(buf)
	buf = beginMethod(buf, channel, IDQueueDeclare)
	buf = appendU16(buf, 0)
	buf = fieldtable.AppendShortstr(buf, m.Queue)
	buf = append(buf, bit(m.Passive)|bit(m.Durable)<<1|bit(m.Exclusive)<<2|bit(m.AutoDelete)<<3|bit(m.NoWait)<<4)
	buf = appendSized(buf, m.Arguments)
	return endMethod(buf, start)
}

// QueueDeclareOk is queue.declare-ok.
type QueueDeclareOk struct {
	Queue         string
	MessageCount  uint32
	ConsumerCount uint32
}

// ID implements Method.
func (*QueueDeclareOk) ID() MethodID { return IDQueueDeclareOk }

// Decode implements Method.
func (m *QueueDeclareOk) Decode(payload []byte) error {
	d := decoder{rest: payload}
	d.begin(IDQueueDeclareOk)
	m.Queue = d.shortstr()
	m.MessageCount = d.u32()
	m.ConsumerCount = d.u32()
	return d.end(IDQueueDeclareOk)
}

// Append implements Method.
func (m *QueueDeclareOk) Append(buf []byte, channel uint16) []byte {
	start := len(buf)
	buf = beginMethod(buf, channel, IDQueueDeclareOk)
	buf = fieldtable.AppendShortstr(buf, m.Queue)
	buf = appendU32(buf, m.MessageCount)
	buf = appendU32(buf, m.ConsumerCount)
	return endMethod(buf, start)
}

// QueueBind is queue.bind.
type QueueBind struct {
	Queue      string
	Exchange   string
	RoutingKey string
	NoWait     bool
	Arguments  fieldtable.Table
}

// ID implements Method.
func (*QueueBind) ID() MethodID { return IDQueueBind }

// Decode implements Method.
func (m *QueueBind) Decode(payload []byte) error {
	d := decoder{rest: payload}
	d.begin(IDQueueBind)
	d.u16()
	m.Queue = d.shortstr()
	m.Exchange = d.shortstr()
	m.RoutingKey = d.shortstr()
	bits := d.u8()
	m.NoWait = bits&1 != 0
	m.Arguments = d.table()
	return d.end(IDQueueBind)
}

// Append implements Method.
func (m *QueueBind) Append(buf []byte, channel uint16) []byte {
	start := len(buf)
	buf = beginMethod(buf, channel, IDQueueBind)
	buf = appendU16(buf, 0)
	buf = fieldtable.AppendShortstr(buf, m.Queue)
	buf = fieldtable.AppendShortstr(buf, m.Exchange)
	buf = fieldtable.AppendShortstr(buf, m.RoutingKey)
	buf = append(buf, bit(m.NoWait))
	buf = appendSized(buf, m.Arguments)
	return endMethod(buf, start)
}

// QueueBindOk is queue.bind-ok.
type QueueBindOk struct{}

// ID implements Method.
func (*QueueBindOk) ID() MethodID { return IDQueueBindOk }

// Decode implements Method.
func (m *QueueBindOk) Decode(payload []byte) error {
	d := decoder{rest: payload}
	d.begin(IDQueueBindOk)
	return d.end(IDQueueBindOk)
}

// Append implements Method.
func (m *QueueBindOk) Append(buf []byte, channel uint16) []byte {
	start := len(buf)
	buf = beginMethod(buf, channel, IDQueueBindOk)
	return endMethod(buf, start)
}

// QueuePurge is queue.purge.
type QueuePurge struct {
	Queue  string
	NoWait bool
}

// ID implements Method.
func (*QueuePurge) ID() MethodID { return IDQueuePurge }

// Decode implements Method.
func (m *QueuePurge) Decode(payload []byte) error {
	d := decoder{rest: payload}
	d.begin(IDQueuePurge)
	d.u16()
	m.Queue = d.shortstr()
	bits := d.u8()
	m.NoWait = bits&1 != 0
	return d.end(IDQueuePurge)
}

// Append implements Method.
func (m *QueuePurge) Append(buf []byte, channel uint16) []byte {
	start := len(buf)
	buf = beginMethod(buf, channel, IDQueuePurge)
	buf = appendU16(buf, 0)
	buf = fieldtable.AppendShortstr(buf, m.Queue)
	buf = append(buf, bit(m.NoWait))
	return endMethod(buf, start)
}

// QueuePurgeOk is queue.purge-ok.
type QueuePurgeOk struct {
	MessageCount uint32
}

// ID implements Method.
func (*QueuePurgeOk) ID() MethodID { return IDQueuePurgeOk }

// Decode implements Method.
func (m *QueuePurgeOk) Decode(payload []byte) error {
	d := decoder{rest: payload}
	d.begin(IDQueuePurgeOk)
	m.MessageCount = d.u32()
	return d.end(IDQueuePurgeOk)
}

// Append implements Method.
func (m *QueuePurgeOk) Append(buf []byte, channel uint16) []byte {
	start := len(buf)
	buf = beginMethod(buf, channel, IDQueuePurgeOk)
	buf = appendU32(buf, m.MessageCount)
	return endMethod(buf, start)
}

// QueueDelete is queue.delete.
type QueueDelete struct {
	Queue    string
	IfUnused bool
	IfEmpty  bool
	NoWait   bool
}

// ID implements Method.
func (*QueueDelete) ID() MethodID { return IDQueueDelete }

// Decode implements Method.
func (m *QueueDelete) Decode(payload []byte) error {
	d := decoder{rest: payload}
	d.begin(IDQueueDelete)
	d.u16()
	m.Queue = d.shortstr()
	bits := d.u8()
	m.IfUnused = bits&1 != 0
	m.IfEmpty = bits&2 != 0
	m.NoWait = bits&4 != 0
	return d.end(IDQueueDelete)
}

// Append implements Method.
func (m *QueueDelete) Append(buf []byte, channel uint16) []byte {
	start := len(buf)
	buf = beginMethod(buf, channel, IDQueueDelete)
	buf = appendU16(buf, 0)
	buf = fieldtable.AppendShortstr(buf, m.Queue)
	buf = append(buf, bit(m.IfUnused)|bit(m.IfEmpty)<<1|bit(m.NoWait)<<2)
	return endMethod(buf, start)
}

// QueueDeleteOk is queue.delete-ok.
type QueueDeleteOk struct {
	MessageCount uint32
}

// ID implements Method.
func (*QueueDeleteOk) ID() MethodID { return IDQueueDeleteOk }

// Decode implements Method.
func (m *QueueDeleteOk) Decode(payload []byte) error {
	d := decoder{rest: payload}
	d.begin(IDQueueDeleteOk)
	m.MessageCount = d.u32()
	return d.end(IDQueueDeleteOk)
}

// Append implements Method.
func (m *QueueDeleteOk) Append(buf []byte, channel uint16) []byte {
	start := len(buf)
	buf = beginMethod(buf, channel, IDQueueDeleteOk)
	buf = appendU32(buf, m.MessageCount)
	return endMethod(buf, start)
}

// QueueUnbind is queue.unbind.
type QueueUnbind struct {
	Queue      string
	Exchange   string
	RoutingKey string
	Arguments  fieldtable.Table
}

// ID implements Method.
func (*QueueUnbind) ID() MethodID { return IDQueueUnbind }

// Decode implements Method.
func (m *QueueUnbind) Decode(payload []byte) error {
	d := decoder{rest: payload}
	d.begin(IDQueueUnbind)
	d.u16()
	m.Queue = d.shortstr()
	m.Exchange = d.shortstr()
	m.RoutingKey = d.shortstr()
	m.Arguments = d.table()
	return d.end(IDQueueUnbind)
}

// Append implements Method.
func (m *QueueUnbind) Append(buf []byte, channel uint16) []byte {
	start := len(buf)
	buf = beginMethod(buf, channel, IDQueueUnbind)
	buf = appendU16(buf, 0)
	buf = fieldtable.AppendShortstr(buf, m.Queue)
	buf = fieldtable.AppendShortstr(buf, m.Exchange)
	buf = fieldtable.AppendShortstr(buf, m.RoutingKey)
	buf = appendSized(buf, m.Arguments)
	return endMethod(buf, start)
}

// QueueUnbindOk is queue.unbind-ok.
type QueueUnbindOk struct{}

// ID implements Method.
func (*QueueUnbindOk) ID() MethodID { return IDQueueUnbindOk }

// Decode implements Method.
func (m *QueueUnbindOk) Decode(payload []byte) error {
	d := decoder{rest: payload}
	d.begin(IDQueueUnbindOk)
	return d.end(IDQueueUnbindOk)
}

// Append implements Method.
func (m *QueueUnbindOk) Append(buf []byte, channel uint16) []byte {
	start := len(buf)
	buf = beginMethod(buf, channel, IDQueueUnbindOk)
	return endMethod(buf, start)
}

// BasicQos is basic.qos.
type BasicQos struct {
	PrefetchSize  uint32
	PrefetchCount uint16
	Global        bool
}

// ID implements Method.
func (*BasicQos) ID() MethodID { return IDBasicQos }

// Decode implements Method.
func (m *BasicQos) Decode(payload []byte) error {
	d := decoder{rest: payload}
	d.begin(IDBasicQos)
	m.PrefetchSize = d.u32()
	m.PrefetchCount = d.u16()
	bits := d.u8()
	m.Global = bits&1 != 0
	return d.end(IDBasicQos)
}

// Append implements Method.
func (m *BasicQos) Append(buf []byte, channel uint16) []byte {
	start := len(buf)
	buf = beginMethod(buf, channel, IDBasicQos)
	buf = appendU32(buf, m.PrefetchSize)
	buf = appendU16(buf, m.PrefetchCount)
	buf = append(buf, bit(m.Global))
	return endMethod(buf, start)
}

// BasicQosOk is basic.qos-ok.
type BasicQosOk struct{}

// ID implements Method.
func (*BasicQosOk) ID() MethodID { return IDBasicQosOk }

// Decode implements Method.
func (m *BasicQosOk) Decode(payload []byte) error {
	d := decoder{rest: payload}
	d.begin(IDBasicQosOk)
	return d.end(IDBasicQosOk)
}

// Append implements Method.
func (m *BasicQosOk) Append(buf []byte, channel uint16) []byte {
	start := len(buf)
	buf = beginMethod(buf, channel, IDBasicQosOk)
	return endMethod(buf, start)
}

// BasicConsume is basic.consume.
type BasicConsume struct {
	Queue       string
	ConsumerTag string
	NoLocal     bool
	NoAck       bool
	Exclusive   bool
	NoWait      bool
	Arguments   fieldtable.Table
}

// ID implements Method.
func (*BasicConsume) ID() MethodID { return IDBasicConsume }

// Decode implements Method.
func (m *BasicConsume) Decode(payload []byte) error {
	d := decoder{rest: payload}
	d.begin(IDBasicConsume)
	d.u16()
	m.Queue = d.shortstr()
	m.ConsumerTag = d.shortstr()
	bits := d.u8()
	m.NoLocal = bits&1 != 0
	m.NoAck = bits&2 != 0
	m.Exclusive = bits&4 != 0
	m.NoWait = bits&8 != 0
	m.Arguments = d.table()
	return d.end(IDBasicConsume)
}

// Append implements Method.
func (m *BasicConsume) Append(buf []byte, channel uint16) []byte {
	start := len(buf)
	buf = beginMethod(buf, channel, IDBasicConsume)
	buf = appendU16(buf, 0)
	buf = fieldtable.AppendShortstr(buf, m.Queue)
	buf = fieldtable.AppendShortstr(buf, m.ConsumerTag)
	buf = append(buf, bit(m.NoLocal)|bit(m.NoAck)<<1|bit(m.Exclusive)<<2|bit(m.NoWait)<<3)
	buf = appendSized(buf, m.Arguments)
	return endMethod(buf, start)
}

// BasicConsumeOk is basic.consume-ok.
type BasicConsumeOk struct {
	ConsumerTag string
}

// ID implements Method.
func (*BasicConsumeOk) ID() MethodID { return IDBasicConsumeOk }

// Decode implements Method.
func (m *BasicConsumeOk) Decode(payload []byte) error {
	d := decoder{rest: payload}
	d.begin(IDBasicConsumeOk)
	m.ConsumerTag = d.shortstr()
	return d.end(IDBasicConsumeOk)
}

// Append implements Method.
func (m *BasicConsumeOk) Append(buf []byte, channel uint16) []byte {
	start := len(buf)
	buf = beginMethod(buf, channel, IDBasicConsumeOk)
	buf = fieldtable.AppendShortstr(buf, m.ConsumerTag)
	return endMethod(buf, start)
}

// BasicCancel is basic.cancel.
type BasicCancel struct {
	ConsumerTag string
	NoWait      bool
}

// ID implements Method.
func (*BasicCancel) ID() MethodID { return IDBasicCancel }

// Decode implements Method.
func (m *BasicCancel) Decode(payload []byte) error {
	d := decoder{rest: payload}
	d.begin(IDBasicCancel)
	m.ConsumerTag = d.shortstr()
	bits := d.u8()
	m.NoWait = bits&1 != 0
	return d.end(IDBasicCancel)
}

// Append implements Method.
func (m *BasicCancel) Append(buf []byte, channel uint16) []byte {
	start := len(buf)
	buf = beginMethod(buf, channel, IDBasicCancel)
	buf = fieldtable.AppendShortstr(buf, m.ConsumerTag)
	buf = append(buf, bit(m.NoWait))
	return endMethod(buf, start)
}

// BasicCancelOk is basic.cancel-ok.
type BasicCancelOk struct {
	ConsumerTag string
}

// ID implements Method.
func (*BasicCancelOk) ID() MethodID { return IDBasicCancelOk }

// Decode implements Method.
func (m *BasicCancelOk) Decode(payload []byte) error {
	d := decoder{rest: payload}
	d.begin(IDBasicCancelOk)
	m.ConsumerTag = d.shortstr()
	return d.end(IDBasicCancelOk)
}

// Append implements Method.
func (m *BasicCancelOk) Append(buf []byte, channel uint16) []byte {
	start := len(buf)
	buf = beginMethod(buf, channel, IDBasicCancelOk)
	buf = fieldtable.AppendShortstr(buf, m.ConsumerTag)
	return endMethod(buf, start)
}

// BasicPublish is basic.publish.
type BasicPublish struct {
	Exchange   string
	RoutingKey string
	Mandatory  bool
	Immediate  bool
}

// ID implements Method.
func (*BasicPublish) ID() MethodID { return IDBasicPublish }

// Decode implements Method.
func (m *BasicPublish) Decode(payload []byte) error {
	d := decoder{rest: payload}
	d.begin(IDBasicPublish)
	d.u16()
	m.Exchange = d.rawstr()
	m.RoutingKey = d.rawstr()
	bits := d.u8()
	m.Mandatory = bits&1 != 0
	m.Immediate = bits&2 != 0
	return d.end(IDBasicPublish)
}

// Append implements Method.
func (m *BasicPublish) Append(buf []byte, channel uint16) []byte {
	start := len(buf)
	buf = beginMethod(buf, channel, IDBasicPublish)
	buf = appendU16(buf, 0)
	buf = fieldtable.AppendShortstr(buf, m.Exchange)
	buf = fieldtable.AppendShortstr(buf, m.RoutingKey)
	buf = append(buf, bit(m.Mandatory)|bit(m.Immediate)<<1)
	return endMethod(buf, start)
}

// BasicReturn is basic.return.
type BasicReturn struct {
	ReplyCode  Code
	ReplyText  string
	Exchange   string
	RoutingKey string
}

// ID implements Method.
func (*BasicReturn) ID() MethodID { return IDBasicReturn }

// Decode implements Method.
func (m *BasicReturn) Decode(payload []byte) error {
	d := decoder{rest: payload}
	d.begin(IDBasicReturn)
	m.ReplyCode = d.code()
	m.ReplyText = d.rawstr()
	m.Exchange = d.rawstr()
	m.RoutingKey = d.rawstr()
	return d.end(IDBasicReturn)
}

// Append implements Method.
func (m *BasicReturn) Append(buf []byte, channel uint16) []byte {
	start := len(buf)
	buf = beginMethod(buf, channel, IDBasicReturn)
	buf = appendCode(buf, m.ReplyCode)
	buf = fieldtable.AppendShortstr(buf, m.ReplyText)
	buf = fieldtable.AppendShortstr(buf, m.Exchange)
	buf = fieldtable.AppendShortstr(buf, m.RoutingKey)
	return endMethod(buf, start)
}

// BasicDeliver is basic.deliver.
type BasicDeliver struct {
	ConsumerTag string
	DeliveryTag uint64
	Redelivered bool
	Exchange    string
	RoutingKey  string
}

// ID implements Method.
func (*BasicDeliver) ID() MethodID { return IDBasicDeliver }

// Decode implements Method.
func (m *BasicDeliver) Decode(payload []byte) error {
	d := decoder{rest: payload}
	d.begin(IDBasicDeliver)
	m.ConsumerTag = d.rawstr()
	m.DeliveryTag = d.u64()
	bits := d.u8()
	m.Redelivered = bits&1 != 0
	m.Exchange = d.rawstr()
	m.RoutingKey = d.rawstr()
	return d.end(IDBasicDeliver)
}

// Append implements Method.
func (m *BasicDeliver) Append(buf []byte, channel uint16) []byte {
	start := len(buf)
	buf = beginMethod(buf, channel, IDBasicDeliver)
	buf = fieldtable.AppendShortstr(buf, m.ConsumerTag)
	buf = appendU64(buf, m.DeliveryTag)
	buf = append(buf, bit(m.Redelivered))
	buf = fieldtable.AppendShortstr(buf, m.Exchange)
	buf = fieldtable.AppendShortstr(buf, m.RoutingKey)
	return endMethod(buf, start)
}

// BasicGet is basic.get.
type BasicGet struct {
	Queue string
	NoAck bool
}

// ID implements Method.
func (*BasicGet) ID() MethodID { return IDBasicGet }

// Decode implements Method.
func (m *BasicGet) Decode(payload []byte) error {
	d := decoder{rest: payload}
	d.begin(IDBasicGet)
	d.u16()
	m.Queue = d.shortstr()
	bits := d.u8()
	m.NoAck = bits&1 != 0
	return d.end(IDBasicGet)
}

// Append implements Method.
func (m *BasicGet) Append(buf []byte, channel uint16) []byte {
	start := len(buf)
	buf = beginMethod(buf, channel, IDBasicGet)
	buf = appendU16(buf, 0)
	buf = fieldtable.AppendShortstr(buf, m.Queue)
	buf = append(buf, bit(m.NoAck))
	return endMethod(buf, start)
}

// BasicGetOk is basic.get-ok.
type BasicGetOk struct {
	DeliveryTag  uint64
	Redelivered  bool
	Exchange     string
	RoutingKey   string
	MessageCount uint32
}

// ID implements Method.
func (*BasicGetOk) ID() MethodID { return IDBasicGetOk }

// Decode implements Method.
func (m *BasicGetOk) Decode(payload []byte) error {
	d := decoder{rest: payload}
	d.begin(IDBasicGetOk)
	m.DeliveryTag = d.u64()
	bits := d.u8()
	m.Redelivered = bits&1 != 0
	m.Exchange = d.rawstr()
	m.RoutingKey = d.rawstr()
	m.MessageCount = d.u32()
	return d.end(IDBasicGetOk)
}

// Append implements Method.
func (m *BasicGetOk) Append(buf []byte, channel uint16) []byte {
	start := len(buf)
	buf = beginMethod(buf, channel, IDBasicGetOk)
	buf = appendU64(buf, m.DeliveryTag)
	buf = append(buf, bit(m.Redelivered))
	buf = fieldtable.AppendShortstr(buf, m.Exchange)
	buf = fieldtable.AppendShortstr(buf, m.RoutingKey)
	buf = appendU32(buf, m.MessageCount)
	return endMethod(buf, start)
}

// BasicGetEmpty is basic.get-empty.
type BasicGetEmpty struct{}

// ID implements Method.
func (*BasicGetEmpty) ID() MethodID { return IDBasicGetEmpty }

// Decode implements Method.
func (m *BasicGetEmpty) Decode(payload []byte) error {
	d := decoder{rest: payload}
	d.begin(IDBasicGetEmpty)
	d.shortstr()
	return d.end(IDBasicGetEmpty)
}

// Append implements Method.
func (m *BasicGetEmpty) Append(buf []byte, channel uint16) []byte {
	start := len(buf)
	buf = beginMethod(buf, channel, IDBasicGetEmpty)
	buf = fieldtable.AppendShortstr(buf, "")
	return endMethod(buf, start)
}

// BasicAck is basic.ack.
type BasicAck struct {
	DeliveryTag uint64
	Multiple    bool
}

// ID implements Method.
func (*BasicAck) ID() MethodID { return IDBasicAck }

// Decode implements Method.
func (m *BasicAck) Decode(payload []byte) error {
	d := decoder{rest: payload}
	d.begin(IDBasicAck)
	m.DeliveryTag = d.u64()
	bits := d.u8()
	m.Multiple = bits&1 != 0
	return d.end(IDBasicAck)
}

// Append implements Method.
func (m *BasicAck) Append(buf []byte, channel uint16) []byte {
	start := len(buf)
	buf = beginMethod(buf, channel, IDBasicAck)
	buf = appendU64(buf, m.DeliveryTag)
	buf = append(buf, bit(m.Multiple))
	return endMethod(buf, start)
}

// BasicReject is basic.reject.
type BasicReject struct {
	DeliveryTag uint64
	Requeue     bool
}

// ID implements Method.
func (*BasicReject) ID() MethodID { return IDBasicReject }

// Decode implements Method.
func (m *BasicReject) Decode(payload []byte) error {
	d := decoder{rest: payload}
	d.begin(IDBasicReject)
	m.DeliveryTag = d.u64()
	bits := d.u8()
	m.Requeue = bits&1 != 0
	return d.end(IDBasicReject)
}

// Append implements Method.
func (m *BasicReject) Append(buf []byte, channel uint16) []byte {
	start := len(buf)
	buf = beginMethod(buf, channel, IDBasicReject)
	buf = appendU64(buf, m.DeliveryTag)
	buf = append(buf, bit(m.Requeue))
	return endMethod(buf, start)
}

// BasicRecoverAsync is basic.recover-async.
type BasicRecoverAsync struct {
	Requeue bool
}

// ID implements Method.
func (*BasicRecoverAsync) ID() MethodID { return IDBasicRecoverAsync }

// Decode implements Method.
func (m *BasicRecoverAsync) Decode(payload []byte) error {
	d := decoder{rest: payload}
	d.begin(IDBasicRecoverAsync)
	bits := d.u8()
	m.Requeue = bits&1 != 0
	return d.end(IDBasicRecoverAsync)
}

// Append implements Method.
func (m *BasicRecoverAsync) Append(buf []byte, channel uint16) []byte {
	start := len(buf)
	buf = beginMethod(buf, channel, IDBasicRecoverAsync)
	buf = append(buf, bit(m.Requeue))
	return endMethod(buf, start)
}

// BasicRecover is basic.recover.
type BasicRecover struct {
	Requeue bool
}

// ID implements Method.
func (*BasicRecover) ID() MethodID { return IDBasicRecover }

// Decode implements Method.
func (m *BasicRecover) Decode(payload []byte) error {
	d := decoder{rest: payload}
	d.begin(IDBasicRecover)
	bits := d.u8()
	m.Requeue = bits&1 != 0
	return d.end(IDBasicRecover)
}

// Append implements Method.
func (m *BasicRecover) Append(buf []byte, channel uint16) []byte {
	start := len(buf)
	buf = beginMethod(buf, channel, IDBasicRecover)
	buf = append(buf, bit(m.Requeue))
	return endMethod(buf, start)
}

// BasicRecoverOk is basic.recover-ok.
type BasicRecoverOk struct{}

// ID implements Method.
func (*BasicRecoverOk) ID() MethodID { return IDBasicRecoverOk }

// Decode implements Method.
func (m *BasicRecoverOk) Decode(payload []byte) error {
	d := decoder{rest: payload}
	d.begin(IDBasicRecoverOk)
	return d.end(IDBasicRecoverOk)
}

// Append implements Method.
func (m *BasicRecoverOk) Append(buf []byte, channel uint16) []byte {
	start := len(buf)
	buf = beginMethod(buf, channel, IDBasicRecoverOk)
	return endMethod(buf, start)
}

// BasicNack is basic.nack.
type BasicNack struct {
	DeliveryTag uint64
	Multiple    bool
	Requeue     bool
}

// ID implements Method.
func (*BasicNack) ID() MethodID { return IDBasicNack }

// Decode implements Method.
func (m *BasicNack) Decode(payload []byte) error {
	d := decoder{rest: payload}
	d.begin(IDBasicNack)
	m.DeliveryTag = d.u64()
	bits := d.u8()
	m.Multiple = bits&1 != 0
	m.Requeue = bits&2 != 0
	return d.end(IDBasicNack)
}

// Append implements Method.
func (m *BasicNack) Append(buf []byte, channel uint16) []byte {
	start := len(buf)
	buf = beginMethod(buf, channel, IDBasicNack)
	buf = appendU64(buf, m.DeliveryTag)
	buf = append(buf, bit(m.Multiple)|bit(m.Requeue)<<1)
	return endMethod(buf, start)
}

// ConfirmSelect is confirm.select.
type ConfirmSelect struct {
	NoWait bool
}

// ID implements Method.
func (*ConfirmSelect) ID() MethodID { return IDConfirmSelect }

// Decode implements Method.
func (m *ConfirmSelect) Decode(payload []byte) error {
	d := decoder{rest: payload}
	d.begin(IDConfirmSelect)
	bits := d.u8()
	m.NoWait = bits&1 != 0
	return d.end(IDConfirmSelect)
}

// Append implements Method.
func (m *ConfirmSelect) Append(buf []byte, channel uint16) []byte {
	start := len(buf)
	buf = beginMethod(buf, channel, IDConfirmSelect)
	buf = append(buf, bit(m.NoWait))
	return endMethod(buf, start)
}

// ConfirmSelectOk is confirm.select-ok.
type ConfirmSelectOk struct{}

// ID implements Method.
func (*ConfirmSelectOk) ID() MethodID { return IDConfirmSelectOk }

// Decode implements Method.
func (m *ConfirmSelectOk) Decode(payload []byte) error {
	d := decoder{rest: payload}
	d.begin(IDConfirmSelectOk)
	return d.end(IDConfirmSelectOk)
}

// Append implements Method.
func (m *ConfirmSelectOk) Append(buf []byte, channel uint16) []byte {
	start := len(buf)
	buf = beginMethod(buf, channel, IDConfirmSelectOk)
	return endMethod(buf, start)
}

// TxSelect is tx.select.
type TxSelect struct{}

// ID implements Method.
func (*TxSelect) ID() MethodID { return IDTxSelect }

// Decode implements Method.
func (m *TxSelect) Decode(payload []byte) error {
	d := decoder{rest: payload}
	d.begin(IDTxSelect)
	return d.end(IDTxSelect)
}

// Append implements Method.
func (m *TxSelect) Append(buf []byte, channel uint16) []byte {
	start := len(buf)
	buf = beginMethod(buf, channel, IDTxSelect)
	return endMethod(buf, start)
}

// TxSelectOk is tx.select-ok.
type TxSelectOk struct{}

// ID implements Method.
func (*TxSelectOk) ID() MethodID { return IDTxSelectOk }

// Decode implements Method.
func (m *TxSelectOk) Decode(payload []byte) error {
	d := decoder{rest: payload}
	d.begin(IDTxSelectOk)
	return d.end(IDTxSelectOk)
}

// Append implements Method.
func (m *TxSelectOk) Append(buf []byte, channel uint16) []byte {
	start := len(buf)
	buf = beginMethod(buf, channel, IDTxSelectOk)
	return endMethod(buf, start)
}

// TxCommit is tx.commit.
type TxCommit struct{}

// ID implements Method.
func (*TxCommit) ID() MethodID { return IDTxCommit }

// Decode implements Method.
func (m *TxCommit) Decode(payload []byte) error {
	d := decoder{rest: payload}
	d.begin(IDTxCommit)
	return d.end(IDTxCommit)
}

// Append implements Method.
func (m *TxCommit) Append(buf []byte, channel uint16) []byte {
	start := len(buf)
	buf = beginMethod(buf, channel, IDTxCommit)
	return endMethod(buf, start)
}

// TxCommitOk is tx.commit-ok.
type TxCommitOk struct{}

// ID implements Method.
func (*TxCommitOk) ID() MethodID { return IDTxCommitOk }

// Decode implements Method.
func (m *TxCommitOk) Decode(payload []byte) error {
	d := decoder{rest: payload}
	d.begin(IDTxCommitOk)
	return d.end(IDTxCommitOk)
}

// Append implements Method.
func (m *TxCommitOk) Append(buf []byte, channel uint16) []byte {
	start := len(buf)
	buf = beginMethod(buf, channel, IDTxCommitOk)
	return endMethod(buf, start)
}

// TxRollback is tx.rollback.
type TxRollback struct{}

// ID implements Method.
func (*TxRollback) ID() MethodID { return IDTxRollback }

// Decode implements Method.
func (m *TxRollback) Decode(payload []byte) error {
	d := decoder{rest: payload}
	d.begin(IDTxRollback)
	return d.end(IDTxRollback)
}

// Append implements Method.
func (m *TxRollback) Append(buf []byte, channel uint16) []byte {
	start := len(buf)
	buf = beginMethod(buf, channel, IDTxRollback)
	return endMethod(buf, start)
}

// TxRollbackOk is tx.rollback-ok.
type TxRollbackOk struct{}

// ID implements Method.
func (*TxRollbackOk) ID() MethodID { return IDTxRollbackOk }

// Decode implements Method.
func (m *TxRollbackOk) Decode(payload []byte) error {
	d := decoder{rest: payload}
	d.begin(IDTxRollbackOk)
	return d.end(IDTxRollbackOk)
}

// Append implements Method.
func (m *TxRollbackOk) Append(buf []byte, channel uint16) []byte {
	start := len(buf)
	buf = beginMethod(buf, channel, IDTxRollbackOk)
	return endMethod(buf, start)
}
