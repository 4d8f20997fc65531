package status_test

import (
	"context"
	"fmt"
	"log"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/internal/testfixture"
	"github.com/reconcilekit/reconcilekit/status"
)

// Widget stands for your API type.
type Widget = testfixture.Widget

func ExampleSave() {
	var (
		ctx context.Context
		c   client.Client
		w   *Widget // as read from the cache
	)
	before := w.DeepCopy()
	w.Status.ID = "vol-123"
	status.Set(w, status.Ready, metav1.ConditionTrue, "Provisioned", "the volume exists")
	if err := status.Save(ctx, c, before, w); err != nil {
		log.Print(err)
	}
}

func ExampleSummarize() {
	w := &Widget{}
	status.Set(w, "Deployed", metav1.ConditionTrue, "RolledOut", "")
	status.Set(w, "Degraded", metav1.ConditionTrue, "DiskFull", "2% is free")
	status.Summarize(w, status.Dependent{Type: "Deployed"}, status.Dependent{Type: "Degraded", Negative: true})

	ready := w.Status.Conditions[2]
	fmt.Println(ready.Type, ready.Status, ready.Reason, ready.Message)
	// Output: Ready False DiskFull 2% is free
}
