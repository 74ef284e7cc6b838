package handover

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/kvcache-operator/kvcache-operator/cmd/kvcache-supervisor/internal/master"
)

const (
	// A log is given up when more than maxCrashes masters in a row have died on it, each within crashMemory of its start.
	maxCrashes  = 3
	crashMemory = 5 * time.Minute

	willFile = "will.json"
)

// will lies beside a log while its master runs, so that the next container of this Pod can offer that log.
type will struct {
	Manifest manifest `json:"manifest"`
	// Boot names the kernel's run. The log is never synced, so after a reboot it may lack its end.
	Boot string `json:"boot"`
	// Began is when the master started.
	Began time.Time `json:"began"`
}

func bootID() (string, error) {
	id, err := os.ReadFile("/proc/sys/kernel/random/boot_id")
	return string(id), err
}

func (o *offer) writeWill() error {
	boot, err := bootID()
	if err != nil {
		return err
	}
	encoded, _ := json.Marshal(will{manifest{Term: o.term, Settings: o.settings, Crashes: o.inherited}, boot, o.began}) // It holds only text, numbers and the present time.
	return master.ReplaceFile(filepath.Join(o.dir, willFile), encoded)
}

func (o *offer) revokeWill() { _ = os.Remove(filepath.Join(o.dir, willFile)) }

// crashes counts those in a row before this term's master.
func (o *offer) crashes() int {
	if time.Since(o.began) > crashMemory {
		return 0
	}
	return o.inherited
}

// inherit offers what the last container of this Pod left, and reports whether there was anything.
func (k *Keeper) inherit() bool {
	paths, _ := filepath.Glob(filepath.Join(k.Dir, "*", willFile))
	if len(paths) != 1 {
		return false
	}
	var w will
	content, err := os.ReadFile(paths[0])
	boot, bootErr := bootID()
	if errors.Join(err, bootErr, json.Unmarshal(content, &w)) != nil {
		return false
	}
	k.Log.Info("Found the log of the last container")
	o := newOffer(w.Manifest.Term, w.Manifest.Settings, filepath.Dir(paths[0]))
	o.manifest, o.began, o.inherited, o.fenced = w.Manifest, w.Began, w.Manifest.Crashes, time.Now()
	o.manifest.Crashes, o.manifest.Cause = o.crashes()+1, "the leader's container ended"
	k.offer.Store(o)
	entries, _ := os.ReadDir(k.Dir)
	for _, entry := range entries {
		if path := filepath.Join(k.Dir, entry.Name()); path != o.dir {
			_ = os.RemoveAll(path)
		}
	}
	if w.Boot != boot {
		o.settle(&problem{reasonSnapshotInvalid, "the last leader's node has restarted, so its log may lack its end"})
	} else {
		go k.leave(o, o.index(), nil)
	}
	return true
}

func crashLoop(m manifest) *problem {
	if m.Crashes <= maxCrashes {
		return nil
	}
	return &problem{reasonCrashLoop, fmt.Sprintf("%d masters in a row died soon after they started, so their index was given up; the last time, %s", m.Crashes, m.Cause)}
}
