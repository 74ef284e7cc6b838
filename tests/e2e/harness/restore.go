package harness

import (
	"context"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Lose removes an object without a word to the operator and leaves its children running, as a lost etcd
// would. It returns the function that brings the object back, as from a backup that has no status.
func (o *Object[T]) Lose(t testing.TB) (restore func()) {
	t.Helper()
	var backup T
	Eventually(t, "the loss of "+o.Name, func() (err error) {
		backup = o.Get(t)
		backup.SetFinalizers(nil)
		if backup, err = o.client.Update(context.Background(), backup, metav1.UpdateOptions{}); err != nil {
			return err
		}
		options := metav1.NewRVDeletionPrecondition(backup.GetResourceVersion())
		options.PropagationPolicy = new(metav1.DeletePropagationOrphan)
		return o.client.Delete(context.Background(), o.Name, *options)
	})
	o.WaitGone(t)
	backup.SetUID("")
	backup.SetResourceVersion("")
	backup.SetManagedFields(nil)
	return func() {
		t.Helper()
		Eventually(t, "the return of "+o.Name, func() error {
			_, err := o.client.Create(context.Background(), backup, metav1.CreateOptions{})
			return err
		})
	}
}
