package rules

import (
	"fmt"

	"k8s.io/apimachinery/pkg/util/validation/field"
)

// Limits on an answer, which a person reads.
const (
	maxFindings   = 20
	maxTextLength = 500
)

// Brief returns the first findings, each cut to a few lines, and says how many more there are.
func (r Result) Brief() Result {
	var brief Result
	for _, fault := range r.Faults[:min(len(r.Faults), maxFindings)] {
		short := *fault
		short.Field, short.Detail = cut(short.Field), cut(short.Detail)
		if text, isText := short.BadValue.(string); isText {
			short.BadValue = cut(text)
		}
		brief.refuse(&short)
	}
	if more := len(r.Faults) - maxFindings; more > 0 {
		brief.refuse(field.Forbidden(specPath, fmt.Sprintf("there are %d more faults", more)))
	}
	for _, warning := range r.Warnings[:min(len(r.Warnings), maxFindings)] {
		brief.Warnings = append(brief.Warnings, cut(warning))
	}
	if more := len(r.Warnings) - maxFindings; more > 0 {
		brief.Warnings = append(brief.Warnings, fmt.Sprintf("there are %d more warnings", more))
	}
	return brief
}

func cut(text string) string {
	if len(text) <= maxTextLength {
		return text
	}
	return fmt.Sprintf("%.*s...", maxTextLength, text)
}
