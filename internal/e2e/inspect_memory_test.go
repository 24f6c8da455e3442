//go:build linux

package e2e

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"fmt"
	"strings"
	"testing"

	"github.com/bundle/bundle/internal/lab"
	"github.com/bundle/bundle/pkg/oci"
	"github.com/bundle/bundle/pkg/release"
)

// Each file of this tree is within the format's limits, and so is their sum.
func TestInspectWithoutAKeyGivesUpAtItsMemoryCap(t *testing.T) {
	var tree bytes.Buffer
	zipped := sure(gzip.NewWriterLevel(&tree, gzip.BestSpeed))
	files, zeros := tar.NewWriter(zipped), make([]byte, 8<<20)
	for i := range 80 {
		sure(0, files.WriteHeader(&tar.Header{Name: fmt.Sprint("file", i), Size: int64(len(zeros))}))
		sure(files.Write(zeros))
	}
	sure(0, files.Close())
	sure(0, zipped.Close())
	record := `{"format":1,"name":"shop","version":"1.0.0","clusters":[{"kustomizations":[{"name":"apps","spec":{"path":"./"}}]}]}`
	item := oci.Item{
		Artifact: sure(oci.NewArtifact(oci.Blob{MediaType: release.ConfigMediaType, Data: []byte(record)}, []oci.Blob{{MediaType: release.LayerMediaType, Data: tree.Bytes()}}, nil)),
		To:       oci.Reference{Registry: lab.NewRegistry(t, lab.RegistryOptions{}).Host, Repository: "site/shop", Tag: "1.0.0"},
	}
	sure(sure(oci.NewClient(oci.ClientOptions{})).Push(t.Context(), sure(oci.Walk(t.Context(), []oci.Item{item})), oci.PushOptions{}))

	inspect := lab.Command(t, lab.Binary(t), "inspect", "oci://"+item.To.String(), "--graph")
	said, _ := inspect.CombinedOutput()
	if inspect.ProcessState.ExitCode() != 2 || !strings.Contains(string(said), "add --key PUB") {
		t.Errorf("inspect exited %d: %s", inspect.ProcessState.ExitCode(), said)
	}
}
