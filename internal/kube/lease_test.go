package kube

import (
	"fmt"
	"os"
	"testing"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestWhenALeaseIsAbandoned(t *testing.T) {
	// Each reading comes some time after the one before, and finds a resourceVersion.
	type reading struct {
		after   time.Duration
		version string
	}
	everySecond := func(count int, version string) (readings []reading) {
		for range count {
			readings = append(readings, reading{time.Second, version})
		}
		return readings
	}
	for name, test := range map[string]struct {
		readings []reading
		want     bool
	}{
		"at first sight, however old its renewTime": {everySecond(1, "1"), false},
		"unchanged for less than its duration":      {everySecond(15, "1"), false},
		"unchanged for its duration":                {everySecond(16, "1"), true},
		"renewed in between":                        {append(everySecond(15, "1"), everySecond(15, "2")...), false},
		"unchanged across an outage":                {append(everySecond(3, "1"), reading{time.Hour, "1"}), false},
	} {
		lease := &coordinationv1.Lease{Spec: coordinationv1.LeaseSpec{
			HolderIdentity: new("elsewhere"), LeaseDurationSeconds: new(int32(15)), RenewTime: new(metav1.NewMicroTime(time.Unix(0, 0))),
		}}
		var watch leaseWatch
		var got bool
		now := time.Now()
		for _, reading := range test.readings {
			now = now.Add(reading.after)
			lease.ResourceVersion = reading.version
			got = watch.isAbandoned(lease, now)
		}
		if got != test.want {
			t.Errorf("%s: abandoned is %v, want %v", name, got, test.want)
		}
	}
}

func TestOnlyAProcessOfThisMachineIsKnownToHaveExited(t *testing.T) {
	if processTable() == "" {
		t.Skip("only Linux says which processes are visible")
	}
	const noSuchProcess = 1<<22 + 1 // above Linux's highest limit
	for annotation, want := range map[string]bool{
		fmt.Sprintf("%s/%d", processTable(), noSuchProcess): true,
		fmt.Sprintf("%s/%d", processTable(), os.Getpid()):   false,
		fmt.Sprintf("another-machine/%d", noSuchProcess):    false,
		fmt.Sprintf("/%d", noSuchProcess):                   false,
		"":                                                  false,
	} {
		lease := &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Annotations: map[string]string{processAnnotation: annotation}}}
		if got := holderHasExited(lease); got != want {
			t.Errorf("%q: exited is %v, want %v", annotation, got, want)
		}
	}
}
