package v1alpha1

// Labels on the objects that the operator makes.
const (
	// LabelBackend names the backend, shortened with a hash where a label cannot hold the name.
	LabelBackend = GroupName + "/backend"
	// LabelComponent tells leaders, members and the other parts of a backend apart.
	LabelComponent = GroupName + "/component"
	// LabelGroup names a member's group.
	LabelGroup = GroupName + "/group"
)

// Annotations on the objects that the operator makes.
const (
	// AnnotationBackend holds the backend's full name.
	AnnotationBackend = GroupName + "/backend"
	// AnnotationRenderedHash identifies what was last applied to a child.
	AnnotationRenderedHash = GroupName + "/rendered-hash"
)

// AnnotationRestartedAt is what kubectl kvcache restart sets in a leader's or a group's podMetadata.
const AnnotationRestartedAt = "restart." + GroupName + "/at"

// What a Pod sets to have an engine pointed at a cache.
const (
	LabelInject         = GroupName + "/inject"
	AnnotationBinding   = GroupName + "/binding"
	AnnotationEngine    = GroupName + "/engine"
	AnnotationContainer = GroupName + "/container"
	AnnotationRole      = GroupName + "/role"
	// AnnotationArguments is Auto, or Skip to leave the command line alone.
	AnnotationArguments = GroupName + "/arguments"
	// AnnotationModelRevision names the weights, in any words. Pods that differ in it share no keys.
	AnnotationModelRevision = GroupName + "/model-revision"
)

const (
	// Finalizer holds an object of any of the three kinds until what depends on it is released.
	Finalizer = GroupName + "/release"
	// FinalizerDiskCleanup holds a backend until its cleanAfterDelete directories are emptied.
	FinalizerDiskCleanup = GroupName + "/disk-cleanup"
)
