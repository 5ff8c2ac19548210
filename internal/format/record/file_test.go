package record

import (
	"errors"
	"testing"
)

var testFormat = Format{Magic: "usagitst", Version: 2}

func TestChecksumIsCRC32C(t *testing.T) {
	// The check value that the catalogues of CRCs give.
	if got := Checksum(Checksum(0, []byte("1234")), []byte("56789")); got != 0xE3069283 {
		t.Errorf("got %#x", got)
	}
}

func TestFileHeaderNeverChanges(t *testing.T) {
	if got := testFormat.AppendHeader([]byte("kept")); string(got) != "kept"+"usagitst"+"\x02\x00\x00\x00"+"\x20\x2e\xe8\x4c" {
		t.Errorf("written as %q", got)
	}
}

func TestOnlyANewerVersionIsRefused(t *testing.T) {
	check := func(version uint32) error {
		return testFormat.CheckHeader("a.log", Format{testFormat.Magic, version}.AppendHeader(nil))
	}
	if err := errors.Join(check(1), check(2)); err != nil {
		t.Error(err)
	}
	const want = "a.log has format version 3, but this usagi reads up to version 2: run the newer usagi that wrote it"
	if err, ok := errors.AsType[*NewerFormatError](check(3)); !ok || err.Error() != want {
		t.Errorf("error is %v", check(3))
	}
}

func TestAnyOtherHeaderIsDamage(t *testing.T) {
	heads := [][]byte{Format{"usagiabc", 2}.AppendHeader(nil)}
	for n := range FileHeaderSize {
		heads = append(heads, testFormat.AppendHeader(nil)[:n])
	}
	for bit := range FileHeaderSize * 8 {
		head := testFormat.AppendHeader(nil)
		head[bit/8] ^= 1 << (bit % 8)
		heads = append(heads, head)
	}
	const want = "a.log is damaged at offset 0: it does not begin with a valid usagitst header"
	for _, head := range heads {
		err := testFormat.CheckHeader("a.log", head)
		if damage, ok := errors.AsType[*DamageError](err); !ok || damage.Error() != want {
			t.Errorf("%q: error is %v", head, err)
		}
	}
}
