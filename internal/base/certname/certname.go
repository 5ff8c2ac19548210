// Package certname spells the names in a certificate as RabbitMQ does. It has no state.
package certname

import (
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"fmt"
	"slices"
	"strings"
)

// attributeNames are RabbitMQ's. A user's name is compared as text, so any other spelling, Go's
// included, would lock out the users of an imported node.
var attributeNames = map[string]string{
	"2.5.4.3": "CN", "2.5.4.4": "SN", "2.5.4.5": "SERIALNUMBER", "2.5.4.6": "C", "2.5.4.7": "L", "2.5.4.8": "ST",
	"2.5.4.10": "O", "2.5.4.11": "OU", "2.5.4.12": "TITLE", "2.5.4.42": "GIVENNAME", "2.5.4.43": "INITIALS",
	"2.5.4.44": "GENERATIONQUALIFIER", "2.5.4.65": "PSEUDONYM", "1.2.840.113549.1.9.1": "EMAILADDRESS",
	"0.9.2342.19200300.100.1.1": "UID", "0.9.2342.19200300.100.1.25": "DC",
}

// Subject is the certificate's distinguished name, after RFC 4514: last part first.
func Subject(certificate *x509.Certificate) string { return distinguishedName(certificate.RawSubject) }

// Issuer is the distinguished name of whoever signed it.
func Issuer(certificate *x509.Certificate) string { return distinguishedName(certificate.RawIssuer) }

func distinguishedName(raw []byte) string {
	var subject pkix.RDNSequence // a pkix.Name would put the parts in an order of its own
	if _, err := asn1.Unmarshal(raw, &subject); err != nil {
		return ""
	}
	var parts []string
	for _, part := range slices.Backward(subject) {
		var attributes []string
		for _, attribute := range part {
			name := attribute.Type.String()
			if short, known := attributeNames[name]; known {
				name = short
			}
			value, isText := attribute.Value.(string)
			if !isText {
				return ""
			}
			attributes = append(attributes, name+"="+escapeAttribute(value))
		}
		parts = append(parts, strings.Join(attributes, "+"))
	}
	return strings.Join(parts, ",")
}

func escapeAttribute(value string) string {
	var escaped []byte
	for i, b := range []byte(value) {
		switch {
		case b < ' ' || b > '~':
			escaped = fmt.Appendf(escaped, `\%02X`, b)
		case strings.IndexByte(`"+,;<>\`, b) >= 0, i == 0 && (b == '#' || b == ' '), i == len(value)-1 && b == ' ':
			escaped = append(escaped, '\\', b)
		default:
			escaped = append(escaped, b)
		}
	}
	return string(escaped)
}

// CommonName is all of a certificate's common names, with commas between.
func CommonName(certificate *x509.Certificate) string {
	var names []string
	for _, attribute := range certificate.Subject.Names {
		if name, isText := attribute.Value.(string); isText && attributeNames[attribute.Type.String()] == "CN" {
			names = append(names, name)
		}
	}
	return strings.Join(names, ",")
}
