package inject

import (
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/kvcache-operator/kvcache-operator/webhook/inject/guard"
)

const (
	filesVolume = "kvcache-operator-config"
	filesDir    = "/etc/kvcache-operator"
)

// addFile gives the container a file. The kubelet makes it from an annotation, which takes neither an image nor another object.
func (in *injection) addFile(name, annotation, text string) {
	in.pod.Annotations[annotation] = text
	in.files = append(in.files, corev1.DownwardAPIVolumeFile{Path: name, FieldRef: &corev1.ObjectFieldSelector{
		APIVersion: "v1", FieldPath: fmt.Sprintf("metadata.annotations['%s']", annotation),
	}})
}

// addGuardFiles replaces those that came with a copy of an injected Pod.
func (in *injection) addGuardFiles() {
	maps.DeleteFunc(in.pod.Annotations, func(key, _ string) bool { return strings.HasPrefix(key, guard.AnnotationPrefix) })
	for _, file := range guard.Files() {
		in.addFile(path.Join(guardFolder, file.Path), file.Annotation, file.Text)
	}
}

func (in *injection) mountFiles() {
	volumes := &in.pod.Spec.Volumes
	if i := slices.IndexFunc(*volumes, func(v corev1.Volume) bool { return v.Name == filesVolume }); i < 0 {
		*volumes = append(*volumes, corev1.Volume{Name: filesVolume, VolumeSource: corev1.VolumeSource{
			DownwardAPI: &corev1.DownwardAPIVolumeSource{Items: in.files},
		}})
	} else if given := (*volumes)[i].DownwardAPI; given != nil && !slices.ContainsFunc(given.Items, isForeignFile) {
		given.Items = in.files
	} else {
		in.refuse(field.Invalid(field.NewPath("spec", "volumes").Index(i).Child("name"), filesVolume, "the injected volume has this name; rename yours"))
	}

	mounts := &in.container.VolumeMounts
	if i := slices.IndexFunc(*mounts, func(m corev1.VolumeMount) bool { return path.Clean(m.MountPath) == filesDir }); i < 0 {
		*mounts = append(*mounts, corev1.VolumeMount{Name: filesVolume, MountPath: filesDir, ReadOnly: true})
	} else if (*mounts)[i].Name != filesVolume {
		in.refuse(field.Invalid(in.path.Child("volumeMounts").Index(i).Child("mountPath"), filesDir, "the injected files go there; mount yours elsewhere"))
	}
}

func isForeignFile(file corev1.DownwardAPIVolumeFile) bool {
	return file.Path != engineConfigFile && path.Dir(file.Path) != guardFolder && path.Dir(path.Dir(file.Path)) != guardFolder
}
