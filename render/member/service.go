package member

import _ "embed"

var (
	//go:embed service.py
	serviceScript string
	//go:embed relay.py
	relayScript string
)

// RelayRevision is the first revision whose members run behind the relay.
const RelayRevision = 4

func command() []string { return []string{"python3", "-c", serviceScript, relayScript} }
