//go:build chaos || bench

package main

import (
	"cmp"
	"os"
	"strconv"
	"testing"
)

func setting(t *testing.T, name string, fallback int) int {
	value, err := strconv.Atoi(cmp.Or(os.Getenv(name), strconv.Itoa(fallback)))
	if err != nil || value < 0 {
		t.Fatalf("%s is %q, and must be a whole number", name, os.Getenv(name))
	}
	return value
}
