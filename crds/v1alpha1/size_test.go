package v1alpha1

import (
	"math"
	"testing"
)

func TestSizesReadAsPeopleWriteThem(t *testing.T) {
	for bytes, want := range map[int64]string{
		0: "0", 1: "1", 1023: "1023", 1024: "1Ki", 1536: "1.5Ki", 123456789: "118Mi", 4e9: "3.7Gi",
		1<<30 - 1: "1Gi", 16 << 30: "16Gi", math.MaxInt64: "8Ei",
	} {
		if got := SizeText(bytes); got != want {
			t.Errorf("SizeText(%d) = %s, want %s", bytes, got, want)
		}
	}
}
