package member

import (
	"path"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
)

// The parts of a member Pod that belong to its disk tier.
const (
	DiskVolume         = "disk"
	DiskCheckContainer = "disk-check"
)

// The termination messages of DiskCheckContainer.
const (
	DiskEmpty      = "empty"
	DiskHasContent = "has content"
	// DiskUnwritable starts the message of a failed check.
	DiskUnwritable = "not writable"
	// DiskInUse is also the member's own, if it finds the directory locked.
	DiskInUse = "in use by another member"
)

const (
	// memberDiskPath is fixed, so that the user's path reaches no command and no variable.
	memberDiskPath = "/var/lib/kvcache-disk"

	// expirySeconds comes on top of the leader's -client_ttl, since the leader looks for expired clients once a second.
	expirySeconds      = 2
	maxDiskBufferBytes = 1280 << 20
	maxBucketBytes     = 256 << 20
)

var diskCheckScript, diskLockScript = script("disk_check.py"), script("disk_lock.py")

const (
	envDiskEnabled       = "MOONCAKE_OFFLOAD_ENABLED"
	envDiskPath          = "MOONCAKE_OFFLOAD_FILE_STORAGE_PATH"
	envDiskBackend       = "MOONCAKE_OFFLOAD_STORAGE_BACKEND_DESCRIPTOR"
	envDiskBucketKeys    = "MOONCAKE_OFFLOAD_BUCKET_KEYS_LIMIT"
	envDiskBucketBytes   = "MOONCAKE_OFFLOAD_BUCKET_SIZE_LIMIT_BYTES"
	envDiskHeartbeat     = "MOONCAKE_OFFLOAD_HEARTBEAT_INTERVAL_SECONDS"
	envDiskBuffer        = "MOONCAKE_OFFLOAD_LOCAL_BUFFER_SIZE_BYTES"
	envDiskReportedBytes = "MOONCAKE_OFFLOAD_TOTAL_SIZE_LIMIT_BYTES"
	envDiskEvictAtBytes  = "MOONCAKE_OFFLOAD_BUCKET_MAX_TOTAL_SIZE"
	envDiskKeyLimit      = "MOONCAKE_OFFLOAD_TOTAL_KEYS_LIMIT"
	envDiskPolicy        = "MOONCAKE_OFFLOAD_BUCKET_EVICTION_POLICY"
	envDiskWatermarks    = "MOONCAKE_OFFLOAD_ENABLE_DISK_WATERMARK_EVICTION"
	envDiskHigh          = "MOONCAKE_OFFLOAD_DISK_EVICTION_HIGH_WATERMARK_RATIO"
	envDiskLow           = "MOONCAKE_OFFLOAD_DISK_EVICTION_LOW_WATERMARK_RATIO"
)

func diskEnvNames() []string {
	return []string{
		envDiskEnabled, envDiskPath, envDiskBackend, envDiskBucketKeys, envDiskBucketBytes, envDiskHeartbeat, envDiskBuffer,
		envDiskReportedBytes, envDiskEvictAtBytes, envDiskKeyLimit, envDiskPolicy, envDiskWatermarks, envDiskHigh, envDiskLow,
	}
}

// diskEnv selects the bucket backend, as the file-per-key one outgrows its capacity, with one key
// to a bucket, as a bucket that does not fill is never written.
func diskEnv(disk *v1alpha1.LocalDisk) []corev1.EnvVar {
	env := []corev1.EnvVar{
		{Name: envDiskEnabled, Value: "true"},
		{Name: envDiskPath, Value: memberDiskPath},
		{Name: envDiskBackend, Value: "bucket_storage_backend"},
		numberEnv(envDiskBucketKeys, 1),
		// Values move to disk only at a heartbeat, and a full member refuses writes until they have.
		numberEnv(envDiskHeartbeat, 1),
		numberEnv(envDiskBuffer, diskBufferBytes(disk)),
	}
	if disk.Capacity != nil {
		capacity := disk.Capacity.Value()
		env = append(env,
			numberEnv(envDiskReportedBytes, capacity),
			numberEnv(envDiskEvictAtBytes, capacity),
			// Without eviction, the store writes only while a bucket of the largest size would still fit.
			numberEnv(envDiskBucketBytes, min(maxBucketBytes, capacity/4)))
	}
	if disk.KeyLimit != nil {
		env = append(env, numberEnv(envDiskKeyLimit, *disk.KeyLimit))
	}
	return append(env, diskEvictionEnv(disk.Eviction)...)
}

func diskEvictionEnv(eviction *v1alpha1.DiskEviction) []corev1.EnvVar {
	if !*eviction.Enabled {
		return []corev1.EnvVar{{Name: envDiskPolicy, Value: "none"}, {Name: envDiskWatermarks, Value: "false"}}
	}
	env := []corev1.EnvVar{{Name: envDiskPolicy, Value: strings.ToLower(string(eviction.Policy))}}
	if watermark := eviction.Watermark; watermark != nil {
		ratio := func(percent int32) string { return strconv.FormatFloat(float64(percent)/100, 'f', 2, 64) }
		env = append(env, corev1.EnvVar{Name: envDiskHigh, Value: ratio(watermark.High)}, corev1.EnvVar{Name: envDiskLow, Value: ratio(watermark.Low)})
	}
	return env
}

// diskBufferBytes is the memory through which a member serves reads from its disk. A batch must fit
// in it, so it keeps the store's default size unless the whole disk is smaller.
func diskBufferBytes(disk *v1alpha1.LocalDisk) int64 {
	if disk.Capacity == nil {
		return maxDiskBufferBytes
	}
	// The store aligns the buffer for direct I/O.
	const mebibyte = 1 << 20
	return max(MinCapacity, min(maxDiskBufferBytes, disk.Capacity.Value())/mebibyte*mebibyte)
}

// addDiskTier mounts and locks the directory, and keeps a member's successor from losing its keys: the leader
// drops them when the old registration expires, even if the successor has registered them again.
func (in Inputs) addDiskTier(pod *corev1.PodSpec) {
	group := &in.Group
	mount := corev1.VolumeMount{Name: DiskVolume, MountPath: memberDiskPath}
	mountInMember(pod, mount, hostPathVolume(group.Disk().Path, corev1.HostPathDirectory))
	member := &pod.Containers[0]
	member.Command = slices.Concat(pythonCommand(diskLockScript, memberDiskPath), member.Command)
	pod.InitContainers = []corev1.Container{{
		Name:                     DiskCheckContainer,
		Image:                    member.Image,
		ImagePullPolicy:          member.ImagePullPolicy,
		Command:                  pythonCommand(diskCheckScript, memberDiskPath, corev1.TerminationMessagePathDefault, strconv.Itoa(in.ClientTTLSeconds+expirySeconds)),
		Resources:                *member.Resources.DeepCopy(),
		SecurityContext:          member.SecurityContext.DeepCopy(),
		VolumeMounts:             []corev1.VolumeMount{mount},
		TerminationMessagePolicy: corev1.TerminationMessageFallbackToLogsOnError,
	}}
}

// Directory returns the node's directory in which a member Pod keeps its disk tier, or "".
func Directory(pod *corev1.PodSpec) string {
	for _, volume := range pod.Volumes {
		if volume.Name == DiskVolume && volume.HostPath != nil {
			return volume.HostPath.Path
		}
	}
	return ""
}

// Overlap reports whether two paths are the same or one lies in the other.
func Overlap(a, b string) bool {
	a, b = strings.TrimSuffix(path.Clean(a), "/")+"/", strings.TrimSuffix(path.Clean(b), "/")+"/"
	return strings.HasPrefix(a, b) || strings.HasPrefix(b, a)
}
