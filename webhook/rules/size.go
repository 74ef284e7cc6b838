package rules

import (
	"fmt"
	"math"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
)

const mebibyte = 1 << 20

// checkSize wants a whole number of bytes from least to 2^63-1, and reports whether it found one.
func checkSize(r *Result, path *field.Path, size resource.Quantity, least int64) bool {
	problem := sizeProblem(size, least)
	if problem != "" {
		r.refuse(field.Invalid(path, size.String(), problem))
	}
	return problem == ""
}

func sizeProblem(size resource.Quantity, least int64) string {
	// Parsing turns every binary size from 8Ei up into exactly 2^63-1.
	if above := size.CmpInt64(math.MaxInt64); above > 0 || above == 0 && size.Format == resource.BinarySI {
		return "must be below 8Ei (2^63 bytes)"
	}
	if size.CmpInt64(least) < 0 {
		problem := "must be at least " + v1alpha1.SizeText(least)
		if number, milli := strings.CutSuffix(size.String(), "m"); milli && size.Sign() > 0 {
			return fmt.Sprintf("%s, and m means thousandths of a byte; did you mean %sMi?", problem, number)
		}
		return problem + "; write a size with its unit, such as 512Mi or 4Gi"
	}
	if size.CmpInt64(size.Value()) != 0 {
		return fmt.Sprintf("is not a whole number of bytes; use a smaller unit, such as %dMi", size.Value()/mebibyte)
	}
	return ""
}
