package mqtt

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/eclipse/paho.golang/packets"
	packets311 "github.com/eclipse/paho.mqtt.golang/packets"
)

// version is a protocol level. The rest of the connector speaks in the packets of MQTT 5, and this file translates
// them for a broker that knows only 3.1.1.
type version byte

const (
	mqtt311 version = 4
	mqtt5   version = 5
)

var errVersion = errors.New("the broker speaks neither MQTT 5 nor 3.1.1")

func (v version) write(w io.Writer, packet packets.Packet) error {
	if v == mqtt5 {
		_, err := packet.WriteTo(w)
		return err
	}
	header := func(kind, qos byte) packets311.FixedHeader {
		return packets311.FixedHeader{MessageType: kind, Qos: qos}
	}
	var old packets311.ControlPacket
	switch p := packet.(type) {
	case *packets.Connect:
		old = &packets311.ConnectPacket{
			FixedHeader: header(packets311.Connect, 0), ProtocolName: p.ProtocolName, ProtocolVersion: byte(v),
			ClientIdentifier: p.ClientID, CleanSession: p.CleanStart, Keepalive: p.KeepAlive,
			UsernameFlag: p.UsernameFlag, Username: p.Username, PasswordFlag: p.PasswordFlag, Password: p.Password,
		}
	case *packets.Publish:
		publish := &packets311.PublishPacket{FixedHeader: header(packets311.Publish, p.QoS), TopicName: p.Topic, MessageID: p.PacketID, Payload: p.Payload}
		publish.Retain = p.Retain
		old = publish
	case *packets.Subscribe:
		only := p.Subscriptions[0]
		old = &packets311.SubscribePacket{FixedHeader: header(packets311.Subscribe, 1), MessageID: p.PacketID, Topics: []string{only.Topic}, Qoss: []byte{only.QoS}}
	case *packets.Unsubscribe:
		old = &packets311.UnsubscribePacket{FixedHeader: header(packets311.Unsubscribe, 1), MessageID: p.PacketID, Topics: p.Topics}
	case *packets.Puback:
		old = &packets311.PubackPacket{FixedHeader: header(packets311.Puback, 0), MessageID: p.PacketID}
	case *packets.Pubrec:
		old = &packets311.PubrecPacket{FixedHeader: header(packets311.Pubrec, 0), MessageID: p.PacketID}
	case *packets.Pubcomp:
		old = &packets311.PubcompPacket{FixedHeader: header(packets311.Pubcomp, 0), MessageID: p.PacketID}
	case *packets.Pingreq:
		old = packets311.NewControlPacket(packets311.Pingreq)
	case *packets.Disconnect:
		old = packets311.NewControlPacket(packets311.Disconnect)
	default:
		return fmt.Errorf("%T cannot be sent in MQTT 3.1.1", packet)
	}
	return old.Write(w)
}

func (v version) read(r io.Reader) (packets.Packet, error) {
	if v == mqtt5 {
		p, err := packets.ReadPacket(r)
		if err != nil {
			return nil, err
		}
		return p.Content, nil
	}
	old, err := packets311.ReadPacket(r)
	if err != nil {
		return nil, err
	}
	switch p := old.(type) {
	case *packets311.ConnackPacket:
		code := map[byte]byte{
			packets311.ErrRefusedBadProtocolVersion:    packets.ConnackUnsupportedProtocolVersion,
			packets311.ErrRefusedIDRejected:            packets.ConnackInvalidClientID,
			packets311.ErrRefusedServerUnavailable:     packets.ConnackServerUnavailable,
			packets311.ErrRefusedBadUsernameOrPassword: packets.ConnackBadUsernameOrPassword,
			packets311.ErrRefusedNotAuthorised:         packets.ConnackNotAuthorized,
		}[p.ReturnCode]
		return &packets.Connack{SessionPresent: p.SessionPresent, ReasonCode: cmp.Or(code, p.ReturnCode), Properties: &packets.Properties{}}, nil
	case *packets311.PublishPacket:
		return &packets.Publish{Topic: p.TopicName, PacketID: p.MessageID, QoS: p.Qos, Retain: p.Retain, Payload: p.Payload}, nil
	case *packets311.PubackPacket:
		return &packets.Puback{PacketID: p.MessageID}, nil
	case *packets311.PubrelPacket:
		return &packets.Pubrel{PacketID: p.MessageID}, nil
	case *packets311.SubackPacket:
		return &packets.Suback{PacketID: p.MessageID, Reasons: p.ReturnCodes}, nil
	case *packets311.UnsubackPacket:
		return &packets.Unsuback{PacketID: p.MessageID}, nil
	case *packets311.PingrespPacket:
		return &packets.Pingresp{}, nil
	default:
		return nil, fmt.Errorf("the broker has sent a %T", old)
	}
}

// readConnack reads the answer to CONNECT. It returns errVersion if the broker does not speak this version.
func (v version) readConnack(r *bufio.Reader) (*packets.Connack, error) {
	// The answer of MQTT 5 is longer than two bytes.
	if head, err := r.Peek(2); err != nil {
		return nil, err
	} else if head[0] != packets.CONNACK<<4 || v == mqtt5 && head[1] == 2 {
		return nil, errVersion
	}
	packet, err := v.read(r)
	if err != nil {
		return nil, err
	}
	switch answer := packet.(*packets.Connack); answer.ReasonCode {
	case packets.ConnackSuccess:
		return answer, nil
	case packets.ConnackUnsupportedProtocolVersion:
		return nil, errVersion
	default:
		return nil, fmt.Errorf("the broker refuses the connection: %s", reason(answer.ReasonCode, answer.Properties))
	}
}

// refuses reports whether a reason code is a failure.
func refuses(code byte) bool { return code >= packets.PubackUnspecifiedError }

// reason names a reason code, which means the same in every packet, and adds the broker's own words.
func reason(code byte, properties *packets.Properties) string {
	name, _, _ := strings.Cut(cmp.Or((&packets.Disconnect{ReasonCode: code}).Reason(), (&packets.Connack{ReasonCode: code}).Reason(), "Reason"), " - ")
	text := fmt.Sprintf("%s (code %#02x)", strings.ToLower(name[:1])+name[1:], code)
	if properties != nil && properties.ReasonString != "" {
		text += fmt.Sprintf(": %.200q", properties.ReasonString)
	}
	return text
}
