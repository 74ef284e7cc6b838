// Package terminal keeps text from files and clusters from acting on a terminal.
package terminal

import (
	"strconv"
	"strings"
	"unicode"
)

// Escape spells out whatever is not a visible character or a space.
func Escape(text string) string {
	var escaped strings.Builder
	for _, r := range text {
		if unicode.IsGraphic(r) {
			escaped.WriteRune(r)
		} else {
			escaped.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		}
	}
	return escaped.String()
}
