# The Knative operator applies manifests that are files in its image: one folder a release, and one for each ingress
# and event source of a minor version. spec.registry renames only some of their images, so both names are carried.
source:
  repository: github.com/knative/operator
  version: knative-v1.23.0
  files:
    - pkg/reconciler/common/releases.go
    - pkg/reconciler/common/images.go
    - pkg/reconciler/knativeserving/ingress/ingress.go
    - pkg/reconciler/knativeserving/security/security.go
    - pkg/reconciler/knativeeventing/source/source.go
operator: knative\.dev/operator/cmd/operator
rules:
  - for: {group: operator.knative.dev, kinds: [KnativeServing, KnativeEventing]}
    images:
      - resource.spec.?registry.?override.orValue({}).transformList(container, image, image)
      - |
        cel.bind(serving, resource.kind == 'KnativeServing',
        cel.bind(core, serving ? 'knative-serving' : 'knative-eventing',
        cel.bind(wanted, resource.spec.?version.orValue('latest').replace('v', ''),
        cel.bind(releases, operator.fileImages('.*/' + core + r'/\d[^/]*/[^/]+').map(path, path.split('/').reverse()[1])
            .filter(v, wanted == 'latest' || (v + '.').startsWith(wanted + '.')),
        cel.bind(version, size(releases) > 0 ? newest(releases) : unknown("the operator's image has no manifests for version " + wanted),
        cel.bind(parts, serving ? resource.spec.?ingress.orValue({'istio': {'enabled': true}}) : resource.spec.?source.orValue({}),
        cel.bind(folders, [core + '/' + version]
            + parts.filter(name, parts[name].?enabled.orValue(false))
                .map(name, (serving ? 'ingress/' : 'eventing-source/') + regex.replace(version, r'\.\d+$', '') + '/' + name)
            + (resource.spec.?security.?securityGuard.?enabled.orValue(false) ? ['security-guard/[^/]+'] : []),
        cel.bind(images, folders.map(f, some(operator.fileImages('.*/' + f + '/[^/]+').transformList(path, names, names).flatten())).flatten(),
          has(resource.spec.manifests) || has(resource.spec.additionalManifests) ? unknown('the resource downloads manifests from a URL')
          : images + resource.spec.?registry.?default.optMap(pattern,
              registry.existing(images.map(i, pattern.replace('${NAME}', repositoryOf(i).split('/').reverse()[0])))).orValue([])
        ))))))))
  # The operator installs the CRDs of these groups itself. Their kinds run the images above, or spell out their own.
  - {for: {group: serving.knative.dev, kinds: [Service, Configuration, Revision]}, images: [imagesIn(resource)]}
  - {for: {group: sources.knative.dev, kind: ContainerSource}, images: [imagesIn(resource)]}
  - {for: {group: sinks.knative.dev, kind: JobSink}, images: [imagesIn(resource)]}
  - {for: {group: eventing.knative.dev, kinds: [Broker, Trigger]}, images: []}
  - {for: {group: flows.knative.dev, kinds: [Parallel, Sequence]}, images: []}
  - {for: {group: messaging.knative.dev, kinds: [Channel, Subscription]}, images: []}
---
tests:
  - name: Serving runs the newest release, with Istio
    operator: &operator
      image: gcr.io/knative-releases/knative.dev/operator/cmd/operator:v1.23.0
      files:
        /var/run/ko/knative-serving/1.9.4/core.yaml: 'image: example.com/activator:1.9.4'
        /var/run/ko/knative-serving/1.22.0/core.yaml: 'image: example.com/activator:1.22.0'
        /var/run/ko/knative-serving/1.22.1/core.yaml: 'image: example.com/activator:1.22.1'
        /var/run/ko/knative-serving/1.23.0/core.yaml: 'image: example.com/activator:1.23.0'
        /var/run/ko/ingress/1.22/contour/net.yaml: 'image: example.com/net-contour:1.22.0'
        /var/run/ko/ingress/1.23/istio/net.yaml: 'image: example.com/net-istio:1.23.0'
        /var/run/ko/knative-eventing/1.23.0/core.yaml: 'image: example.com/broker:1.23.0'
        /var/run/ko/eventing-source/1.23/redis/source.yaml: 'image: example.com/redis-source:1.23.0'
    resource: {apiVersion: operator.knative.dev/v1beta1, kind: KnativeServing}
    images: ['example.com/activator:1.23.0', 'example.com/net-istio:1.23.0']
  - name: a minor version means its newest patch
    operator: *operator
    resource: {apiVersion: operator.knative.dev/v1beta1, kind: KnativeServing, spec: {version: '1.22', ingress: {contour: {enabled: true}}}}
    images: ['example.com/activator:1.22.1', 'example.com/net-contour:1.22.0']
  - name: Eventing adds its sources, and the names in another registry
    operator: *operator
    registry: ['mirror.example.com/broker:v1']
    resource:
      apiVersion: operator.knative.dev/v1beta1
      kind: KnativeEventing
      spec: {source: {redis: {enabled: true}, kafka: {enabled: false}}, registry: {default: 'mirror.example.com/${NAME}:v1'}}
    images: ['example.com/broker:1.23.0', 'example.com/redis-source:1.23.0', 'mirror.example.com/broker:v1']
  - name: a version that the image lacks is a question
    operator: *operator
    resource: {apiVersion: operator.knative.dev/v1beta1, kind: KnativeServing, spec: {version: '1.2'}}
    question: no manifests for version 1.2
  - name: a Service names its image
    operator: *operator
    resource: {apiVersion: serving.knative.dev/v1, kind: Service, spec: &pods {template: {spec: {containers: [{image: &app 'example.com/app:1'}]}}}}
    images: [*app]
  - name: so does a source
    operator: *operator
    resource: {apiVersion: sources.knative.dev/v1, kind: ContainerSource, spec: *pods}
    images: [*app]
  - name: and a sink
    operator: *operator
    resource: {apiVersion: sinks.knative.dev/v1alpha1, kind: JobSink, spec: {job: {spec: *pods}}}
    images: [*app]
