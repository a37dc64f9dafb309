package quantity

import (
	"math/big"
	"strings"
	"testing"
)

// FuzzParse checks amounts against exact arithmetic, and that they print back.
func FuzzParse(f *testing.F) {
	for _, seed := range []string{"0", "500m", "1.5Gi", "8Pi", "9Pi", "12e-3", "1e99", "+.5k", "1000000n", "Gi", "-0"} {
		f.Add(seed)
	}
	scales := map[string]string{
		"n": "1e-9", "u": "1e-6", "m": "1e-3", "": "1", "k": "1e3", "M": "1e6", "G": "1e9", "T": "1e12", "P": "1e15", "E": "1e18",
		"Ki": "0x1p10", "Mi": "0x1p20", "Gi": "0x1p30", "Ti": "0x1p40", "Pi": "0x1p50", "Ei": "0x1p60",
	}
	f.Fuzz(func(t *testing.T, text string) {
		amount, err := Parse(text)
		if err != nil {
			return
		}
		number := strings.TrimRight(text, "numkKMGTPEi")
		want, isNumber := new(big.Rat).SetString(number)
		scale, isSuffix := new(big.Rat).SetString(scales[text[len(number):]])
		if !isNumber || !isSuffix || want.Mul(want, scale).Cmp(big.NewRat(int64(amount), int64(One))) != 0 {
			t.Errorf("%q is read as %d thousandths", text, amount)
		}
		if again, err := Parse(amount.String()); err != nil || again != amount {
			t.Errorf("%q prints as %s, which reads back as %d, %v", text, amount, again, err)
		}
	})
}
