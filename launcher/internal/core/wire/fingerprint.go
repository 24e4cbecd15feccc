package wire

import (
	"crypto/rand"
	"crypto/sha256"
)

// A Fingerprint lets the guest find a value without being told it.
type Fingerprint struct {
	Name    string
	Length  int
	Rolling uint16 // rules out most places quickly
	Salt    string
	Sum     [sha256.Size]byte
}

const rollingBase = 0x9e37

// FingerprintOf takes a value that is not empty.
func FingerprintOf(name, value string) Fingerprint {
	f := Fingerprint{Name: name, Length: len(value), Salt: rand.Text()}
	for _, c := range []byte(value) {
		f.Rolling = f.Rolling*rollingBase + uint16(c)
	}
	f.Sum = sha256.Sum256([]byte(f.Salt + value))
	return f
}

// IsIn reports whether text holds the value.
func (f Fingerprint) IsIn(text []byte) bool {
	var rolling, oldest uint16 = 0, 1
	for range f.Length {
		oldest *= rollingBase
	}
	for i, c := range text {
		rolling = rolling*rollingBase + uint16(c)
		if i >= f.Length {
			rolling -= oldest * uint16(text[i-f.Length])
		}
		if rolling == f.Rolling && i+1 >= f.Length && sha256.Sum256(append([]byte(f.Salt), text[i+1-f.Length:i+1]...)) == f.Sum {
			return true
		}
	}
	return false
}
