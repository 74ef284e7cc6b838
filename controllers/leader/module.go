package leader

import "go.uber.org/fx"

// Module runs the leader's handlers.
var Module = fx.Module("leader", fx.Invoke(registerWorkload, registerFailover, registerStatus))
