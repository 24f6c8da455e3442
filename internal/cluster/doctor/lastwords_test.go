package doctor

import (
	"errors"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/bundle/bundle/internal/cluster/pods"
	"github.com/bundle/bundle/internal/object"
)

func TestLastWordsHoldNoSecret(t *testing.T) {
	const password, withheld = "the-first-password", "exit code 3: (not shown"
	secret := func(value, written string) *object.Object {
		return parse(t, "{apiVersion: v1, kind: Secret, stringData: {password: "+value+"}, "+
			"metadata: {name: db, namespace: shop, managedFields: [{manager: kubectl, time: '"+written+"-01-01T00:00:00Z'}]}}")[object.NewID(object.Secret, "shop", "db")]
	}
	mounted := corev1.VolumeSource{Secret: &corev1.SecretVolumeSource{SecretName: "db"}}
	lastRun := corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{StartedAt: metav1.Date(2021, 1, 1, 0, 0, 0, 0, time.UTC)}}
	for _, c := range []struct {
		name   string
		volume corev1.VolumeSource
		secret *object.Object
		err    error
		want   string
	}{
		{"the Secret is as it was", mounted, secret(password, "2020"), nil, "exit code 3: no login with ***"},
		{"it has changed since", mounted, secret("another-one", "2022"), nil, withheld},
		{"it is deleted", mounted, nil, nil, withheld},
		{"it may not be read", mounted, nil, errors.New("forbidden"), withheld},
		{"the value is from a vault", corev1.VolumeSource{CSI: &corev1.CSIVolumeSource{Driver: "secrets-store.csi.k8s.io"}}, nil, nil, withheld},
	} {
		pod := &corev1.Pod{
			Spec:   corev1.PodSpec{Volumes: []corev1.Volume{{VolumeSource: c.volume}}},
			Status: corev1.PodStatus{ContainerStatuses: []corev1.ContainerStatus{{Name: "web", LastTerminationState: lastRun}}},
		}
		failure := pods.Finding{Pod: pod, Container: "web", Message: "Error, exit code 3: no login with " + password}
		got := hideSecrets(failure, func(object.ID) (*object.Object, error) { return c.secret, c.err })
		if !strings.Contains(got, c.want) || strings.Contains(got, password) {
			t.Errorf("%s: got %q", c.name, got)
		}
	}
	if !mayQuoteSecrets(pods.Finding{Problem: pods.CannotStart, Reason: "RunContainerError"}) {
		t.Error("the runtime's words are shown as they are")
	}
}
