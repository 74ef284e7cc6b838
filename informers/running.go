package informers

import (
	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	"github.com/kvcache-operator/kvcache-operator/render/base"
	"github.com/kvcache-operator/kvcache-operator/render/running"
)

// Running returns what a backend's store runs.
func (c *Caches) Running(backend *v1alpha1.KVCacheBackend) running.Store {
	objects := c.leaderObjects(backend.Name)
	objects.DaemonSets = c.DaemonSets.OfBackend(backend.Name)
	return running.Of(backend, objects)
}

// RunningLeader is the leader's part of Running.
func (c *Caches) RunningLeader(backend *v1alpha1.KVCacheBackend) running.Leader {
	return running.LeaderOf(backend, c.leaderObjects(backend.Name))
}

func (c *Caches) leaderObjects(backend string) running.Objects {
	objects := running.Objects{Pods: c.Pods.OfBackend(backend), ReplicaSets: c.ReplicaSets.OfBackend(backend)}
	objects.Deployment, _ = c.Deployments.Get(base.LeaderName(backend))
	objects.Lease, _ = c.Leases.Get(base.LeaderName(backend))
	objects.Revisions = c.Records.OfBackend(backend)
	return objects
}
