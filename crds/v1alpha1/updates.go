package v1alpha1

// ReasonUpdateHeld is the reason of a False RolloutComplete or MembersUpdated while Updates holds an
// edit back. It is no fault, and leaves the backend Ready.
const ReasonUpdateHeld = "UpdateHeld"

// Updates holds back the edits that restart or stop a store's Pods. Repairs, scaling and quota edits never wait.
type Updates struct {
	// Paused holds such edits until it is set to false, whatever the window.
	// +optional
	Paused bool `json:"paused,omitempty"`
	// Window holds them while it is closed.
	// +optional
	Window *UpdateWindow `json:"window,omitempty"`
}

// UpdateWindow is a recurring period in which Pods may be restarted.
type UpdateWindow struct {
	// Schedule says when it opens, in cron's five fields, such as "0 2 * * SAT".
	// +required
	// +k8s:validation:minLength=1
	// +k8s:validation:maxLength=256
	Schedule string `json:"schedule"`
	// Duration is how long it stays open, such as 4h. It is at least one minute.
	// +required
	// +k8s:validation:maxLength=32
	// +k8s:validation:pattern="^([0-9]{1,5}h)?([0-9]{1,6}m)?([0-9]{1,8}s)?$"
	Duration string `json:"duration"`
	// TimeZone is the schedule's, by its IANA name, such as Europe/Berlin. Left out, it is UTC.
	// +optional
	// +k8s:validation:maxLength=64
	TimeZone string `json:"timeZone,omitempty"`
}
