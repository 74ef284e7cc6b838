package v1alpha1

import (
	"math"
	"strconv"

	"k8s.io/apimachinery/pkg/api/resource"
)

// Size returns an exact number of bytes as a quantity.
func Size(bytes int64) resource.Quantity { return *resource.NewQuantity(bytes, resource.BinarySI) }

// SizeText rounds a number of bytes for display, such as 512Mi or 1.5Gi.
func SizeText(bytes int64) string {
	value, unit := float64(bytes), ""
	for _, next := range []string{"Ki", "Mi", "Gi", "Ti", "Pi", "Ei"} {
		if math.Round(value) < 1024 {
			break
		}
		value, unit = value/1024, next
	}
	if value >= 100 {
		return strconv.FormatFloat(value, 'f', 0, 64) + unit
	}
	return strconv.FormatFloat(math.Round(value*10)/10, 'f', -1, 64) + unit
}
