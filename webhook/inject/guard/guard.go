// Package guard holds the Python package that runs inside an engine, around Mooncake's client. It knows
// what admission cannot: which weights were loaded, and whether a transfer has ended.
package guard

import (
	"embed"
	"encoding/json"
	"io/fs"
	"path"
	"strings"
	"sync"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
)

const (
	// AnnotationPrefix starts the keys of the annotations that carry the files into a Pod.
	AnnotationPrefix = "guard." + v1alpha1.GroupName + "/"
	// EnvSettings holds the Settings, as JSON.
	EnvSettings = "KVCACHE_GUARD"
	// Lock goes in front of the leader's address. Mooncake refuses the result and prints it, and only the guard takes it off.
	Lock = "kvcache-guard-is-not-loaded--check-PYTHONPATH://"
	// KeysOwn leaves a client's keys as they are, whatever the Binding's scope.
	KeysOwn v1alpha1.KeyScope = "Own"
)

// Settings is what the guard is told. Its twin is in settings.py.
type Settings struct {
	Keys     v1alpha1.KeyScope `json:"keys"`
	Revision string            `json:"revision,omitempty"`
	// StallSeconds is how long a transfer waits for a silent member.
	StallSeconds int `json:"stallSeconds"`
	// Connector is added to vLLM's own as it starts.
	Connector json.RawMessage `json:"connector,omitempty"`
	// Tenant is given to a client whose engine names none.
	Tenant string `json:"tenant,omitempty"`
	// HidesPath means that the injected PYTHONPATH replaces any that the image has.
	HidesPath bool `json:"hidesPath,omitempty"`
}

// File is one of the guard's sources.
type File struct {
	// Path starts at the folder that belongs on PYTHONPATH.
	Path, Annotation, Text string
}

//go:embed python/sitecustomize.py python/kvcache_guard/*.py
var sources embed.FS

// Files returns the sources, in the order of their paths.
var Files = sync.OnceValue(func() (files []File) {
	// Reading what is embedded cannot fail.
	_ = fs.WalkDir(sources, "python", func(name string, entry fs.DirEntry, _ error) error {
		if text, _ := sources.ReadFile(name); !entry.IsDir() {
			files = append(files, File{strings.TrimPrefix(name, "python/"), AnnotationPrefix + strings.ReplaceAll(path.Base(name), "_", ""), string(text)})
		}
		return nil
	})
	return files
})
