// Command upstream fills a registry with what examples/shop pulls, so that the
// demo needs no internet. Its images hold random bytes, and can't be run.
package main

import (
	"context"
	"embed"
	"log"
	"os"

	"github.com/google/go-containerregistry/pkg/crane"
	"github.com/google/go-containerregistry/pkg/v1/random"

	"github.com/bundle/bundle/internal/chart"
	"github.com/bundle/bundle/pkg/oci"
)

//go:embed chart
var files embed.FS

func main() {
	if len(os.Args) != 2 {
		log.Fatal("usage: upstream HOST")
	}
	if err := fill(context.Background(), os.Args[1]); err != nil {
		log.Fatal(err)
	}
}

// fill keeps each thing under its upstream's host, as `--via '*=HOST'` expects.
func fill(ctx context.Context, host string) error {
	for _, name := range []string{"docker.io/library/redis:8", "registry.example.test/shop/web:2.1.0", "registry.example.test/shop/worker:2.1.0"} {
		image, err := random.Image(4<<20, 2)
		if err != nil {
			return err
		}
		if err := crane.Push(image, host+"/"+name); err != nil {
			return err
		}
	}
	web, err := chart.FromPath(ctx, files, "chart", chart.PathOptions{})
	if err != nil {
		return err
	}
	client, err := oci.NewClient(oci.ClientOptions{})
	if err != nil {
		return err
	}
	to := oci.Reference{Registry: host, Repository: "registry.example.test/charts/web", Tag: web.Version}
	graph, err := oci.Walk(ctx, []oci.Item{{Artifact: web.Artifact, Name: "chart web", To: to}})
	if err != nil {
		return err
	}
	_, err = client.Push(ctx, graph, oci.PushOptions{})
	return err
}
