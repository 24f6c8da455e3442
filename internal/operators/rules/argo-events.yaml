# Argo Events runs its own image for sources and sensors. Its settings have a table of images for each version of a bus.
source:
  repository: github.com/argoproj/argo-helm
  version: af0a9310
  files: [charts/argo-events/templates/argo-events-controller/config.yaml, charts/argo-events/templates/argo-events-controller/deployment.yaml]
operator: argo-events
rules:
  - for: {group: argoproj.io, kinds: [EventSource, Sensor]}
    images:
      - operator.env.?ARGO_EVENTS_IMAGE.orValue(operator.image)
  - for: {group: argoproj.io, kind: EventBus}
    images:
      - |
        cel.bind(buses, yaml(operator.config['controller-config.yaml']).eventBus,
          ((has(resource.spec.jetstream) ? some(buses.jetstream.versions.filter(v, string(v.version) == resource.spec.jetstream.version)) : [])
            + (resource.spec.?nats.?native.hasValue() ? buses.nats.versions : [])
          ).map(v, v.transformList(key, image, key.endsWith('Image'), image)))
---
tests:
  - name: a bus takes the images of its version
    operator: &operator
      image: &self quay.io/argoproj/argo-events:v1.9.10
      config:
        controller-config.yaml: |
          eventBus:
            jetstream:
              versions:
                - {version: 2.9.1, natsImage: 'nats:2.9.1', configReloaderImage: 'example.com/reloader:1', startCommand: /nats-server}
                - {version: 2.10.10, natsImage: 'nats:2.10.10'}
    resource: {apiVersion: argoproj.io/v1alpha1, kind: EventBus, spec: {jetstream: {version: 2.9.1}}}
    images: ['docker.io/library/nats:2.9.1', 'example.com/reloader:1']
  - name: a sensor
    operator: *operator
    resource: {apiVersion: argoproj.io/v1alpha1, kind: Sensor}
    images: [*self]
