package probe

import "testing"

func FuzzParseSocket(f *testing.F) {
	f.Add("0: 0100007F:1F90 00000000:0000 0A 00000000:00000000 00:00000000 00000000 0 0 4242 1")
	f.Add("0: 00000000000000000000000001000000:1F90 0:0 01 0:0 0:0 0 0 0 7")
	f.Fuzz(func(t *testing.T, row string) {
		if s, ok := parseSocket(row); ok != s.addr.IsValid() {
			t.Errorf("%q gave %+v, %v", row, s, ok)
		}
	})
}
