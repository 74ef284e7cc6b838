// Package version holds the version that the programs report.
package version

// Version is set by the linker.
var Version = "dev"
