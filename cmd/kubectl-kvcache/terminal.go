package main

import (
	"fmt"
	"io"
	"strconv"
	"strings"
	"unicode"
)

// Limits on what goes to standard error.
const (
	maxMessages     = 200
	maxMessageRunes = 2000
)

// printMessages writes each message on a line of its own. They quote names from files and clusters, so
// whatever a terminal would act on is escaped.
func printMessages(out io.Writer, firstPrefix, prefix string, messages []string) {
	for i, message := range messages[:min(len(messages), maxMessages)] {
		var line strings.Builder
		for _, r := range fmt.Sprintf("%.*s", maxMessageRunes, message) {
			if unicode.IsGraphic(r) {
				line.WriteRune(r)
			} else {
				line.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
			}
		}
		if i == 0 {
			_, _ = fmt.Fprintln(out, firstPrefix+line.String())
		} else {
			_, _ = fmt.Fprintln(out, prefix+line.String())
		}
	}
	if more := len(messages) - maxMessages; more > 0 {
		_, _ = fmt.Fprintf(out, "%sand %d more\n", prefix, more)
	}
}
