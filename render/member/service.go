package member

import _ "embed"

var (
	//go:embed service.py
	serviceScript string
	//go:embed relay.py
	relayScript string
)

// These tell the script how to mount its segments.
const (
	segmentsWithProtocol    = "with-protocol"
	segmentsWithoutProtocol = "no-protocol"
)

// serviceModule is the store's member, which templates before revision 4 run directly unless it is remountable.
const serviceModule = "mooncake.mooncake_store_service"

func (in Inputs) command() []string {
	segments := segmentsWithProtocol
	if in.Remountable {
		segments = segmentsWithoutProtocol
	}
	return []string{"python3", "-c", serviceScript, relayScript, segments}
}
