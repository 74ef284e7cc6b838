package election

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"maps"
	"sync"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	coordinationclient "k8s.io/client-go/kubernetes/typed/coordination/v1"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
)

// annotationTerm holds a stamp as JSON.
const annotationTerm = v1alpha1.GroupName + "/term"

// headStart is how long a standby whose own requests have failed leaves the Lease to its last holder, and one that is unfit to the others.
const headStart = 2 * time.Second

var errHeadStart = errors.New("giving a head start to a replica that can keep the cache")

// Term identifies one acquisition of one Lease. The count of transitions cannot, since a Lease that is
// made again can repeat it. ID is empty if the holder wrote none.
type Term struct {
	ID    string    `json:"id"`
	Lease types.UID `json:"lease,omitempty"`
	// Address is where the holder's supervisor listens.
	Address string `json:"address"`
	// Offered means that the holder has given the Lease up, and waits to be asked for its snapshot.
	Offered bool `json:"offered,omitempty"`
	// Logged means that the holder's index outlives its container.
	Logged bool `json:"logged,omitempty"`
}

// stamp ties a term to one write. A holder that knows nothing of terms leaves the annotation in
// place, but changes the time.
type stamp struct {
	Term

	Renewed *metav1.MicroTime `json:"renewed"`
}

func termOf(lease *coordinationv1.Lease) Term {
	var s stamp
	if lease == nil || json.Unmarshal([]byte(lease.Annotations[annotationTerm]), &s) != nil || !s.Renewed.Equal(lease.Spec.RenewTime) {
		return Term{}
	}
	s.Lease = lease.UID
	return s.Term
}

// Record writes a replica's terms on the Lease, and remembers which term each one replaced.
type Record struct {
	// Address goes into each term.
	Address string
	// Annotate edits the annotations of each write. The first of a term is its acquisition.
	Annotate func(annotations map[string]string, acquiring bool)
	// Offers reports whether the last term has left a snapshot, Unfit whether this replica could restore none, and Logs whether it keeps a log. Each may be nil.
	Offers, Unfit, Logs func() bool

	mu sync.Mutex
	// seen is the Lease that the next write will replace, or nil.
	seen   *coordinationv1.Lease
	looked bool
	failed time.Time
	// yielded is the last term whose snapshot this replica has left to the others.
	yielded string
	// won is false from Begin until a write has succeeded.
	won               bool
	current, replaced Term
}

// Begin starts a campaign: the next write through the returned client acquires the Lease, under a new ID.
func (r *Record) Begin(leases coordinationclient.LeaseInterface) coordinationclient.LeasesGetter {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.won, r.current, r.replaced = false, Term{}, Term{}
	return recordingClient{leases, r}
}

// Won returns this replica's latest term, and the one that its winning write replaced. Both are zero during a campaign.
func (r *Record) Won() (current, replaced Term) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !r.won {
		return Term{}, Term{}
	}
	return r.current, r.replaced
}

// Seen returns the term that the Lease was last seen with.
func (r *Record) Seen() Term {
	r.mu.Lock()
	defer r.mu.Unlock()
	return termOf(r.seen)
}

// HasLooked reports whether the API server has ever said what became of the Lease.
func (r *Record) HasLooked() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.looked
}

// Annotation returns one of the annotations that the Lease was last seen with.
func (r *Record) Annotation(key string) string {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.seen == nil {
		return ""
	}
	return r.seen.Annotations[key]
}

// stamp returns the Lease to write.
func (r *Record) stamp(lease *coordinationv1.Lease) (*coordinationv1.Lease, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !r.won {
		var found Term
		if r.seen != nil && r.seen.UID == lease.UID && r.seen.ResourceVersion == lease.ResourceVersion {
			found = termOf(r.seen)
		}
		if found.Offered && found.ID != r.yielded && r.Unfit != nil && r.Unfit() {
			r.yielded, r.failed = found.ID, time.Now()
		}
		if found.ID != "" && found.Address != r.Address && time.Since(r.failed) < headStart {
			return nil, errHeadStart
		}
		// The last attempt may have succeeded without an answer. No master served under it, so it does not count.
		if found.ID != r.current.ID || found.ID == "" {
			r.current, r.replaced = Term{ID: rand.Text(), Address: r.Address}, found
		} else if found.Lease != r.replaced.Lease {
			r.replaced = Term{}
		}
	}
	encoded, err := json.Marshal(stamp{Term{ID: r.current.ID, Address: r.Address, Logged: r.Logs != nil && r.Logs()}, lease.Spec.RenewTime})
	lease = lease.DeepCopy()
	annotations := map[string]string{}
	maps.Copy(annotations, lease.Annotations)
	annotations[annotationTerm] = string(encoded)
	r.Annotate(annotations, !r.won)
	lease.Annotations = annotations
	return lease, err
}

// markOffer says on a Lease that is being released whether its term's snapshot can be had.
func (r *Record) markOffer(lease *coordinationv1.Lease) {
	if term := termOf(lease); term.ID != "" && term.Address == r.Address && r.Offers != nil && r.Offers() {
		encoded, _ := json.Marshal(stamp{Term{ID: term.ID, Address: term.Address, Offered: true}, lease.Spec.RenewTime}) // It was just decoded.
		lease.Annotations[annotationTerm] = string(encoded)
	}
}

// saw takes note of the API server's answer.
func (r *Record) saw(lease *coordinationv1.Lease, err error, wrote bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	switch {
	case err == nil:
		r.seen, r.looked = lease.DeepCopy(), true
		if wrote {
			r.won, r.current.Lease = true, lease.UID
		}
	case apierrors.IsNotFound(err):
		r.seen, r.looked = nil, true
	case !apierrors.IsConflict(err) && !apierrors.IsAlreadyExists(err) && !errors.Is(err, errHeadStart):
		r.failed = time.Now()
	}
}

// recordingClient shows a Record the requests of client-go's Lease lock, which hides the Lease itself.
type recordingClient struct {
	coordinationclient.LeaseInterface

	record *Record
}

// Leases makes the client its own LeasesGetter.
func (c recordingClient) Leases(string) coordinationclient.LeaseInterface { return c }

func (c recordingClient) Get(ctx context.Context, name string, options metav1.GetOptions) (*coordinationv1.Lease, error) {
	lease, err := c.LeaseInterface.Get(ctx, name, options)
	c.record.saw(lease, err, false)
	return lease, err
}

func (c recordingClient) Create(ctx context.Context, lease *coordinationv1.Lease, options metav1.CreateOptions) (*coordinationv1.Lease, error) {
	lease, err := c.record.stamp(lease)
	if err == nil {
		lease, err = c.LeaseInterface.Create(ctx, lease, options)
	}
	c.record.saw(lease, err, true)
	return lease, err
}

func (c recordingClient) Update(ctx context.Context, lease *coordinationv1.Lease, options metav1.UpdateOptions) (*coordinationv1.Lease, error) {
	lease, err := c.record.stamp(lease)
	if err == nil {
		lease, err = c.LeaseInterface.Update(ctx, lease, options)
	}
	c.record.saw(lease, err, true)
	return lease, err
}
