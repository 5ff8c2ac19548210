package containers

import (
	"net"
	"net/netip"
	"strings"
	"sync"
	"testing"

	"golang.org/x/net/dns/dnsmessage"
)

// A zone has the addresses of some names.
type zone map[string][]netip.Addr

// zones has one for each test, by its name, so that a test which is repeated does not find the addresses of its last run.
var zones sync.Map

// serveDNS answers the containers' questions, and denies any name that no zone has.
func serveDNS(t *testing.T) {
	conn, err := net.ListenPacket("udp", gateway+":53")
	must(t, err)
	go func() {
		buffer := make([]byte, 4096)
		for {
			var m dnsmessage.Message
			n, from, err := conn.ReadFrom(buffer)
			if err != nil || m.Unpack(buffer[:n]) != nil || len(m.Questions) != 1 {
				continue
			}
			q := m.Questions[0]
			m.Response, m.Authoritative, m.RCode, m.Additionals = true, true, dnsmessage.RCodeNameError, nil
			for _, z := range zones.Range {
				for _, ip := range z.(zone)[strings.TrimSuffix(q.Name.String(), ".")] {
					m.RCode = dnsmessage.RCodeSuccess
					if q.Type == dnsmessage.TypeA {
						m.Answers = append(m.Answers, dnsmessage.Resource{Header: dnsmessage.ResourceHeader{Name: q.Name, Class: q.Class}, Body: &dnsmessage.AResource{A: ip.As4()}})
					}
				}
			}
			answer, _ := m.Pack()
			_, _ = conn.WriteTo(answer, from) // the resolver asks again
		}
	}()
}
