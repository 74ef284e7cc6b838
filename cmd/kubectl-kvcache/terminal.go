package main

import (
	"encoding/json"
	"fmt"
	"io"

	"github.com/kvcache-operator/kvcache-operator/cmd/kubectl-kvcache/internal/terminal"
)

// Limits on what goes to standard error.
const (
	maxMessages     = 200
	maxMessageRunes = 2000
)

// printMessages writes each message on a line of its own.
func printMessages(out io.Writer, firstPrefix, prefix string, messages []string) {
	for i, message := range messages[:min(len(messages), maxMessages)] {
		line := terminal.Escape(fmt.Sprintf("%.*s", maxMessageRunes, message))
		if i == 0 {
			_, _ = fmt.Fprintln(out, firstPrefix+line)
		} else {
			_, _ = fmt.Fprintln(out, prefix+line)
		}
	}
	if more := len(messages) - maxMessages; more > 0 {
		_, _ = fmt.Fprintf(out, "%sand %d more\n", prefix, more)
	}
}

func printJSON[T any](out io.Writer, value T) error {
	encoder := json.NewEncoder(out)
	encoder.SetIndent("", "    ")
	return encoder.Encode(value)
}

func checkJSONOutput(output string) error {
	if output != "" && output != "json" {
		return fmt.Errorf("--output is %q; use json, or leave it out", output)
	}
	return nil
}
