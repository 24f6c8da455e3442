package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/opencontainers/go-digest"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/bundle/bundle/internal/lab"
	"github.com/bundle/bundle/internal/lab/cluster"
	"github.com/bundle/bundle/internal/nodes"
	"github.com/bundle/bundle/pkg/oci"
	"github.com/bundle/bundle/pkg/release"
)

const (
	redisImage = "docker.io/library/redis:8"
	toolsImage = "docker.io/shop/tools:latest"
	portImage  = "registry.example.test:5000/team/app:1"
)

func blueprintOfImages(t *testing.T, images string) string {
	t.Helper()
	return lab.WriteFiles(t, map[string]string{
		"blueprint.yaml": "apiVersion: bundle/v1\nkind: Blueprint\nmetadata: {name: shop, version: 1.0.0+B7}\nkustomize: [{name: apps, path: ./apps}]\n" +
			"images: {include: [" + images + "]}\n",
		"apps/namespace.yaml": "{apiVersion: v1, kind: Namespace, metadata: {name: shop}}\n",
	})
}

// packNodeImages gives an archive of three images, whose upstream is gone, and their digests.
func packNodeImages(t *testing.T, u *user) (archive string, digests map[string]string) {
	t.Helper()
	upstream := lab.NewRegistry(t, lab.RegistryOptions{})
	digests = map[string]string{}
	for _, image := range []string{redisImage, toolsImage, portImage} {
		digests[image] = upstream.PushImage(t, strings.Replace(image, ":5000", "_5000", 1), lab.ImageOptions{}).Digest
	}
	archive, _ = u.pack(t, blueprintOfImages(t, "redis:8, shop/tools, "+portImage), "--via", upstream.Via())
	upstream.Stop()
	return archive, digests
}

func TestRuntimesPullByTheOriginalName(t *testing.T) {
	parallel(t)
	vendor := newUser(t)
	archive, digests := packNodeImages(t, vendor)

	for name, tls := range map[string]bool{"TLS": true, "plain HTTP": false} {
		t.Run(name, func(t *testing.T) {
			u := *vendor
			site := lab.NewRegistry(t, lab.RegistryOptions{TLS: tls, Username: "node", Password: "a \"pass\\word\"\n[x]: #é"})
			dir := lab.WriteFiles(t, map[string]string{"pull.json": site.DockerConfig(), "certs/ca.crt": string(site.CAPEM)})
			authFile, command := filepath.Join(dir, "pull.json"), []string{"nodes", u.deliver(t, archive, site), "--key", u.pub}
			if tls {
				command = append(command, "--ca", site.CAFile)
			}
			// The admission policy writes this name.
			atSite := site.Host + "/site/" + redisImage + "@" + digests[redisImage]
			wire := lab.NewTripwire(t)
			pull := func(cmd *exec.Cmd) error {
				cmd.Env = append(cmd.Env, wire.Env()...)
				_, err := lab.Output(cmd)
				return err
			}

			t.Run("containerd", func(t *testing.T) {
				containerd, hosts := lab.StartContainerd(t), filepath.Join(dir, "certs.d")
				fetch := func(image string) error {
					return pull(containerd.Ctr(t, "content", "fetch", "--hosts-dir", hosts, "--platform", "linux/amd64", image))
				}
				_, said := u.exits(t, 0, append(command, "--format", "containerd", "-o", hosts)...)
				mentions(t, said, "needs a login", "--auth")
				if fetch(redisImage) == nil {
					t.Fatal("the operator's own login reached the node")
				}

				if _, said = u.exits(t, 0, append(command, "--format", "containerd", "-o", hosts, "--auth", authFile)...); strings.Contains(said, "warning") {
					t.Errorf("a login that works drew a warning:\n%s", said)
				}
				if info, err := os.Stat(filepath.Join(hosts, "docker.io", "hosts.toml")); err != nil || info.Mode().Perm() != 0o600 {
					t.Errorf("the file with the login: %v, %v", info.Mode(), err)
				}
				for _, image := range []string{redisImage, portImage} {
					if err := fetch(image); err != nil {
						t.Fatal(err)
					}
					listed, _ := lab.Output(containerd.Ctr(t, "images", "list", "name=="+fmt.Sprintf("%q", image)))
					mentions(t, listed, digests[image])
				}
				if err := fetch(atSite); err != nil {
					t.Error(err)
				}
				if fetch("docker.io/library/absent:1") == nil {
					t.Error("an image that the release lacks was pulled")
				}
			})

			t.Run("skopeo", func(t *testing.T) {
				conf := filepath.Join(dir, "registries.conf")
				u.run(t, append(command, "--format", "crio", "-o", conf, "--auth", authFile)...)
				fetch := func(image, to string) error {
					return pull(lab.Command(t, "skopeo", "--registries-conf", conf, "--insecure-policy", "copy",
						"--src-authfile", authFile, "--src-cert-dir", filepath.Join(dir, "certs"), "docker://"+image, "dir:"+to))
				}
				for _, image := range []string{redisImage, portImage} {
					to := t.TempDir()
					if err := fetch(image, to); err != nil {
						t.Fatal(err)
					}
					if got := digest.FromString(lab.ReadFiles(t, to)["manifest.json"]); got.String() != digests[image] {
						t.Errorf("%s came as %s, want %s", image, got, digests[image])
					}
				}
				if err := fetch(strings.Replace(atSite, ":8@", "@", 1), t.TempDir()); err != nil {
					t.Error(err)
				}
				if fetch("docker.io/library/absent:1", t.TempDir()) == nil {
					t.Error("an image that the release lacks was pulled")
				}
			})

			if hosts := wire.Dialled(); len(hosts) > 0 {
				t.Errorf("a runtime fell back to %v", hosts)
			}
		})
	}

	t.Run("a flat layout, with an image from the site itself", func(t *testing.T) {
		u, site := *vendor, lab.NewRegistry(t, lab.RegistryOptions{})
		own := site.PushImage(t, "team/app:1", lab.ImageOptions{})
		archive, _ := u.pack(t, blueprintOfImages(t, own.Ref))
		site.PushImage(t, "team/app:1", lab.ImageOptions{Seed: "moved on"})
		for prefix, flags := range map[string][]string{"/nested": nil, "/flat": {"--flat"}} {
			ref := strings.TrimSpace(u.run(t, append([]string{"import", archive, "oci://" + site.Host + prefix, "--key", u.pub}, flags...)...))
			conf, to := filepath.Join(t.TempDir(), "registries.conf"), t.TempDir()
			u.run(t, "nodes", ref, "--key", u.pub, "--format", "crio", "-o", conf)
			lab.Run(t, "skopeo", "--registries-conf", conf, "--insecure-policy", "copy", "docker://"+own.Ref, "dir:"+to)
			if got := digest.FromString(lab.ReadFiles(t, to)["manifest.json"]); got.String() != own.Digest {
				t.Errorf("%s: got %s, want %s", prefix, got, own.Digest)
			}
			if flags != nil {
				_, said := u.exits(t, 2, "nodes", ref, "--key", u.pub, "--format", "talos")
				mentions(t, said, "--format admission-policy")
			}
		}
	})

	t.Run("faults", func(t *testing.T) {
		u := *vendor
		site := lab.NewRegistry(t, lab.RegistryOptions{Username: "node", Password: "right"})
		ref := u.deliver(t, archive, site)
		if stdout, _ := u.exits(t, 3, "nodes", ref, "--key", newUser(t).pub, "--format", "k3s"); stdout != "" {
			t.Errorf("an unverified release gave:\n%s", stdout)
		}
		_, said := u.exits(t, 2, "nodes", ref, "--key", u.pub, "--format", "containerd")
		mentions(t, said, "-o DIR")
		dir := lab.WriteFiles(t, map[string]string{"wrong.json": fmt.Sprintf(`{"auths": {%q: {"username": "node", "password": "wrong"}}}`, site.Host)})
		_, said = u.exits(t, 0, "nodes", ref, "--key", u.pub, "--format", "k3s", "--auth", filepath.Join(dir, "wrong.json"))
		mentions(t, said, "refuses the login")
		mentions(t, u.run(t, "nodes", ref, "--key", u.pub, "--format", "talos", "--registry", "oci://registry.internal/seen"), "://registry.internal/v2/seen/docker.io")
	})
}

func TestTheAPIServerRewritesPods(t *testing.T) {
	parallel(t)
	u := newUser(t)
	archive, digests := packNodeImages(t, u)
	site := lab.NewRegistry(t, lab.RegistryOptions{})
	policy, said := u.exits(t, 0, "nodes", u.deliver(t, archive, site), "--key", u.pub, "--format", "admission-policy", "--secret-ref", "site-pull")
	if strings.Contains(said, "warning") {
		t.Errorf("an open registry drew a warning:\n%s", said)
	}
	atSite := func(image string) string {
		return site.Host + "/site/" + strings.Replace(image, ":5000", "_5000", 1) + "@" + digests[image]
	}

	c := cluster.Start(t, cluster.Options{NoFlux: true})
	create := func(t *testing.T, pod *corev1.Pod, options ...client.CreateOption) *corev1.Pod {
		t.Helper()
		if err := c.Client.Create(t.Context(), pod, options...); err != nil {
			t.Fatal(err)
		}
		return pod
	}
	older := podOf("redis:8")
	older.Spec.Volumes = imageVolume("redis:8")
	create(t, older)

	// A second release, with more images than one expression holds, 600 of them in one repository.
	fleet := release.Record{Name: "fleet", Version: "2.0.0", Clusters: []release.Cluster{{}}}
	for i := range 1500 {
		sum := digest.FromString(fmt.Sprint(i))
		ref := oci.Reference{Registry: "quay.io", Repository: fmt.Sprint("fleet/service-", i), Tag: "1"}
		if i < 600 {
			ref = oci.Reference{Registry: "quay.io", Repository: "fleet/payload", Digest: sum}
		}
		fleet.Images = append(fleet.Images, release.Image{Ref: ref, Manifest: release.Manifest{Digest: sum}})
	}
	layout := release.Layout{Prefix: oci.Prefix{Registry: "registry.internal", Path: "site"}, Name: fleet.Name, Flat: true}
	settings, err := nodes.Generate(fleet, nodes.AdmissionPolicy, nodes.Site{Layout: layout})
	if err != nil {
		t.Fatal(err)
	}
	c.Kubectl(t, policy+"---\n"+settings.Files[0].Content, "apply", "--server-side", "-f", "-")
	c.Eventually(t, func() error {
		pod := podOf("redis:8", "quay.io/fleet/service-700:1")
		if err := c.Client.Create(t.Context(), pod, client.DryRunAll); err != nil && !strings.Contains(err.Error(), "not found") && !strings.Contains(err.Error(), "unavailable") {
			t.Fatal(err)
		}
		if images := pod.Spec.Containers; images[0].Image == "redis:8" || strings.HasPrefix(images[1].Image, "quay.io") {
			return fmt.Errorf("the policies are not in force yet: %v", images)
		}
		return nil
	})

	t.Run("every spelling, and nothing else", func(t *testing.T) {
		var written, want []string
		add := func(to string, spellings ...string) {
			for _, spelling := range spellings {
				written, want = append(written, spelling), append(want, to)
			}
		}
		pin := "@" + digests[redisImage]
		add(atSite(redisImage), "redis:8", "library/redis:8", "docker.io/redis:8", redisImage, "index.docker.io/redis:8", "redis"+pin, "redis:8"+pin, "docker.io/library/redis:other"+pin)
		add(atSite(toolsImage), "shop/tools", "docker.io/shop/tools", "shop/tools:latest")
		add(atSite(portImage), portImage, "Registry.Example.Test:5000/team/app:1", "registry.example.test:5000/team/app@"+digests[portImage])
		for _, other := range []string{
			"redis", "redis:80", "redis:8-alpine", "quay.io/redis:8", "localhost/redis:8", "shop/redis:8", "redis:8@" + digests[toolsImage], "redis" + pin[:20],
			"registry.example.test:5000/team/app", "registry.example.test/team/app:1", atSite(redisImage), `"] + ["`, "@", ":", "/", "docker.io/",
		} {
			add(other, other)
		}
		for i := 0; i < len(fleet.Images); i += 25 {
			add(layout.Image(fleet.Images[i]).String(), fleet.Images[i].Ref.String())
		}
		last := fleet.Images[len(fleet.Images)-1]
		add(layout.Image(last).String(), last.Ref.String())
		for i, container := range create(t, podOf(written...), client.DryRunAll).Spec.Containers {
			if container.Image != want[i] {
				t.Errorf("%s became %s, want %s", written[i], container.Image, want[i])
			}
		}
	})

	t.Run("every place in a Pod", func(t *testing.T) {
		pod := podOf("busybox")
		pod.Spec.InitContainers = []corev1.Container{{Name: "init", Image: "redis:8"}}
		pod.Spec.Volumes = imageVolume("shop/tools")
		pod.Spec.ImagePullSecrets = []corev1.LocalObjectReference{{Name: "own"}}
		create(t, pod)
		pod.Spec.Containers[0].Image = portImage
		if err := c.Client.Update(t.Context(), pod); err != nil {
			t.Fatal(err)
		}
		pod.Spec.EphemeralContainers = []corev1.EphemeralContainer{{EphemeralContainerCommon: corev1.EphemeralContainerCommon{Name: "debug", Image: "redis:8"}}}
		if err := c.Client.SubResource("ephemeralcontainers").Update(t.Context(), pod); err != nil {
			t.Fatal(err)
		}
		assertEqual(t, "images",
			[]string{pod.Spec.Containers[0].Image, pod.Spec.InitContainers[0].Image, pod.Spec.EphemeralContainers[0].Image, pod.Spec.Volumes[1].Image.Reference},
			[]string{atSite(portImage), atSite(redisImage), atSite(redisImage), atSite(toolsImage)})
		assertEqual(t, "pull secrets", pod.Spec.ImagePullSecrets, []corev1.LocalObjectReference{{Name: "own"}, {Name: "site-pull"}})
		assertEqual(t, "pull secrets", create(t, podOf("redis:8"), client.DryRunAll).Spec.ImagePullSecrets, []corev1.LocalObjectReference{{Name: "site-pull"}})
		assertEqual(t, "another Pod's pull secrets", create(t, podOf("busybox"), client.DryRunAll).Spec.ImagePullSecrets, nil)
	})

	t.Run("a Pod from before the policy, or a static one, keeps its images", func(t *testing.T) {
		older.Labels = map[string]string{"changed": "yes"}
		if err := c.Client.Update(t.Context(), older); err != nil {
			t.Fatal(err)
		}
		static := podOf("redis:8")
		static.Annotations, static.Spec.NodeName = map[string]string{corev1.MirrorPodAnnotationKey: "x"}, "node"
		create(t, static, client.DryRunAll)
		assertEqual(t, "images", []string{older.Spec.Containers[0].Image, static.Spec.Containers[0].Image}, []string{"redis:8", "redis:8"})
	})

	t.Run("each release's Pods get its own digest", func(t *testing.T) { policiesShareATag(t, c) })
}

func podOf(images ...string) *corev1.Pod {
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{GenerateName: "pod-", Namespace: "default"}}
	for i, image := range images {
		pod.Spec.Containers = append(pod.Spec.Containers, corev1.Container{Name: fmt.Sprint("c", i), Image: image})
	}
	return pod
}

func imageVolume(reference string) []corev1.Volume {
	return []corev1.Volume{{Name: "scratch"}, {Name: "data", VolumeSource: corev1.VolumeSource{Image: &corev1.ImageVolumeSource{Reference: reference}}}}
}
