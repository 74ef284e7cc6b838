package v1alpha1

import (
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// DefaultMoveTimeoutSeconds holds where scaleIn sets none.
const DefaultMoveTimeoutSeconds = 300

// MaxListedMoves bounds status.moves.
const MaxListedMoves = 64

// MoveStatus is the progress of one member that moves its keys to the others.
type MoveStatus struct {
	// Pod is the member's, in the store namespace.
	// +required
	// +k8s:validation:maxLength=253
	Pod string `json:"pod"`
	// NodeName is where it runs.
	// +required
	// +k8s:validation:maxLength=253
	NodeName string `json:"nodeName"`
	// Total is what the member held when the move began.
	// +required
	Total resource.Quantity `json:"total"`
	// Moved is how much of that the others have taken.
	// +required
	Moved resource.Quantity `json:"moved"`
	// MovedKeys counts the same in keys.
	// +optional
	MovedKeys int64 `json:"movedKeys"`
	// DroppedKeys counts those for which there was no room.
	// +optional
	DroppedKeys int64 `json:"droppedKeys"`
	// Deadline is when the member stops, whatever is left.
	// +required
	Deadline metav1.Time `json:"deadline"`
}
