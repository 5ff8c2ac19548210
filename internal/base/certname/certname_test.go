package certname

import (
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"encoding/hex"
	"reflect"
	"regexp"
	"testing"
	"unicode/utf8"
)

var (
	commonName   = asn1.ObjectIdentifier{2, 5, 4, 3}
	organisation = asn1.ObjectIdentifier{2, 5, 4, 10}
	street       = asn1.ObjectIdentifier{2, 5, 4, 9} // which RabbitMQ has no name for
)

type part = pkix.RelativeDistinguishedNameSET

func encoded(t *testing.T, parts ...part) []byte {
	raw, err := asn1.Marshal(pkix.RDNSequence(parts))
	if err != nil {
		t.Fatal(err)
	}
	return raw
}

func TestANameIsSpeltLastPartFirst(t *testing.T) {
	c := &x509.Certificate{
		RawSubject: encoded(t, part{{Type: street, Value: "é"}}, part{{Type: commonName, Value: "a"}, {Type: organisation, Value: "#b, c "}}),
		RawIssuer:  encoded(t, part{{Type: commonName, Value: "root"}}),
	}
	if subject, issuer := Subject(c), Issuer(c); subject != `CN=a+O=\#b\, c\ ,2.5.4.9=\C3\A9` || issuer != "CN=root" {
		t.Errorf("it is %s, from %s", subject, issuer)
	}
}

func TestANameThatCannotBeSpeltWholeIsNone(t *testing.T) {
	admin := part{{Type: commonName, Value: "admin"}}
	for _, raw := range [][]byte{nil, encoded(t, admin)[:9], encoded(t, admin, part{{Type: organisation, Value: 7}})} {
		if got := distinguishedName(raw); got != "" {
			t.Errorf("%x is spelt %s", raw, got)
		}
	}
}

// These are the grammar of RFC 4514, for printable ASCII.
var (
	attribute = regexp.MustCompile(`^([A-Z]+|[0-9.]+)=((?:[^"+,;<>\\\x00-\x1f\x7f-\x{10ffff}]|\\["+,;<>\\# ]|\\[0-9A-F]{2})*)([+,]|$)`)
	escape    = regexp.MustCompile(`\\([0-9A-F]{2}|.)`)
)

// read gives each attribute of a name as its type, its value and the separator after it.
func read(t *testing.T, name string) (attributes [][3]string) {
	for rest := name; rest != ""; {
		found := attribute.FindStringSubmatch(rest)
		if found == nil {
			t.Fatalf("%q is no name from %q on", name, rest)
		}
		if bare := escape.ReplaceAllString(found[2], "_"); bare != "" && (bare[0] == '#' || bare[0] == ' ' || bare[len(bare)-1] == ' ') {
			t.Fatalf("%q has a value that begins or ends as none may", name)
		}
		value := escape.ReplaceAllStringFunc(found[2], func(escaped string) string {
			if octet, err := hex.DecodeString(escaped[1:]); err == nil {
				return string(octet)
			}
			return escaped[1:]
		})
		attributes, rest = append(attributes, [3]string{found[1], value, found[3]}), rest[len(found[0]):]
	}
	return attributes
}

// A name is a user's, so no value may pass for more attributes, or for another value.
func FuzzName(f *testing.F) {
	f.Add("orders", "Shop, Inc.", "Königstraße 1")
	f.Add("x,CN=admin", `\2C+O=\`, " # ")
	f.Add("", " ", "\x00\n\x7f")
	f.Fuzz(func(t *testing.T, a, b, c string) {
		if !utf8.ValidString(a) || !utf8.ValidString(b) || !utf8.ValidString(c) {
			return // no certificate can have it
		}
		name := distinguishedName(encoded(t, part{{Type: commonName, Value: a}}, part{{Type: organisation, Value: b}, {Type: street, Value: c}}))
		// DER puts the attributes of one part in the order of their bytes.
		one := [][3]string{{"O", b, "+"}, {"2.5.4.9", c, ","}, {"CN", a, ""}}
		other := [][3]string{{"2.5.4.9", c, "+"}, {"O", b, ","}, {"CN", a, ""}}
		if got := read(t, name); !reflect.DeepEqual(got, one) && !reflect.DeepEqual(got, other) {
			t.Fatalf("%s reads as %q", name, got)
		}
	})
}
