package e2e

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/opencontainers/go-digest"

	"github.com/bundle/bundle/internal/lab"
)

// hostile is an unsigned archive, put together by hand.
type hostile struct{ entries [][2]string }

func (h *hostile) blob(mediaType, data string) string {
	h.entries = append(h.entries, [2]string{"blobs/sha256/" + digest.FromString(data).Encoded(), data})
	return fmt.Sprintf(`{"mediaType":%q,"digest":%q,"size":%d}`, mediaType, digest.FromString(data), len(data))
}

func hostileRelease(fields, layer string) [][2]string {
	var h hostile
	manifest := `{"schemaVersion":2,"config":` + h.blob("application/vnd.cncf.flux.config.v1+json", `{"format":1,"name":"shop","version":"1.0.0"`+fields+`}`) +
		`,"layers":[` + h.blob("application/vnd.cncf.flux.content.v1.tar+gzip", layer) + `]}`
	index := `{"manifests":[` + h.blob("application/vnd.oci.image.manifest.v1+json", manifest) + `]}`
	return append([][2]string{{"index.json", index}}, h.entries...)
}

// bomb is a tar.gz whose one file has 2 GiB of zeros.
func bomb() string {
	zipped := func(data []byte) string {
		var out bytes.Buffer
		zipper := gzip.NewWriter(&out)
		_, _ = zipper.Write(data)
		_ = zipper.Close()
		return out.String()
	}
	var header bytes.Buffer
	_ = tar.NewWriter(&header).WriteHeader(&tar.Header{Name: "a.yaml", Size: 2 << 30})
	return zipped(header.Bytes()) + strings.Repeat(zipped(make([]byte, 1<<20)), 2<<10)
}

func TestLimitsHoldUnderACapOnMemoryAndTime(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("only Linux caps a program's data")
	}
	parallel(t)
	const cluster = `,"clusters":[{"kustomizations":[{"name":"a","spec":{"interval":"1h"}}]}]`
	for want, entries := range map[string]func() [][2]string{
		"index.json: damaged: it is larger than 32 MiB": func() [][2]string { return [][2]string{{"index.json", strings.Repeat(" ", 33<<20)}} },
		"it has more than 500000 entries": func() [][2]string {
			return [][2]string{{"index.json", `{"manifests":[` + strings.Repeat("{},", 10<<20) + `{}]}`}}
		},
		"record is larger than the limit of 64 MiB": func() [][2]string { return hostileRelease(strings.Repeat(" ", 64<<20), "") },
		"it has more than 100000 images":            func() [][2]string { return hostileRelease(`,"images":[`+strings.Repeat("{},", 10<<20)+`{}]`, "") },
		"nest deeper than 32": func() [][2]string {
			return hostileRelease(`,"redirects":{"k":`+strings.Repeat(`[{"children":`, 4000)+`[]`+strings.Repeat(`}]`, 4000)+`}`, "")
		},
		"more than 1024 MiB": func() [][2]string { return hostileRelease(cluster, bomb()) },
	} {
		t.Run(want, func(t *testing.T) {
			path := writeHostile(t, entries())
			// 512 MiB of data and 20 seconds of CPU. render reads the most of an unverified release.
			_, err := lab.Try(t, "sh", "-c", `ulimit -d 524288 && ulimit -t 20 && exec "$0" render "$1"`, lab.Binary(t), path)
			mentions(t, fmt.Sprintf("%.2000v", err), "error: ", want)
		})
	}
}

func writeHostile(t *testing.T, entries [][2]string) string {
	t.Helper()
	var data bytes.Buffer
	files := tar.NewWriter(&data)
	var errs []error
	for _, entry := range append([][2]string{{"oci-layout", "{}"}}, entries...) {
		errs = append(errs, files.WriteHeader(&tar.Header{Name: entry[0], Size: int64(len(entry[1]))}))
		_, err := files.Write([]byte(entry[1]))
		errs = append(errs, err)
	}
	path := filepath.Join(t.TempDir(), "hostile.tar")
	if err := errors.Join(errors.Join(errs...), files.Close(), os.WriteFile(path, data.Bytes(), 0o600)); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestAnUnverifiedReleaseHasACapOnMemory(t *testing.T) {
	parallel(t)
	// Each file is within the limits, and so is the whole tree.
	var layer bytes.Buffer
	zipper, _ := gzip.NewWriterLevel(&layer, gzip.BestSpeed)
	files := tar.NewWriter(zipper)
	zeros := make([]byte, 1<<20)
	for i := range 600 {
		_ = files.WriteHeader(&tar.Header{Name: fmt.Sprint(i, ".txt"), Size: int64(len(zeros))})
		_, _ = files.Write(zeros)
	}
	if err := errors.Join(files.Close(), zipper.Close()); err != nil {
		t.Fatal(err)
	}
	path := writeHostile(t, hostileRelease(`,"clusters":[{"kustomizations":[{"name":"a","spec":{"interval":"1h"}}]}]`, layer.String()))
	for _, args := range [][]string{{"render", path}, {"diff", path, path}} {
		_, err := lab.Try(t, lab.Binary(t), args...)
		mentions(t, fmt.Sprintf("%.2000v", err), "takes more memory than an unverified release may", "--key")
	}
}
