# Crossplane installs a package and, unless told not to, every package that it depends on.
source:
  repository: github.com/crossplane/crossplane
  version: v2.3.4
  files: [internal/controller/pkg/manager/reconciler.go, internal/controller/pkg/revision/reconciler.go]
operator: crossplane/crossplane
rules:
  - for: {group: pkg.crossplane.io, kinds: [Configuration, Function, Provider]}
    images:
      - |
        cel.bind(name, resource.spec['package'].matches('^[^/]+[.:][^/]*/') ? resource.spec['package']
            : operator.flags.?registry.orValue(unknown('the package names no registry, and the default differs between releases'))
                + '/' + resource.spec['package'],
          resource.spec.?skipDependencyResolution.orValue(false) ? [name] : registry.packages(name))
  - for: {group: pkg.crossplane.io, kinds: [ConfigurationRevision, FunctionRevision, ProviderRevision]}
    images: [resource.spec.image]
  - for: {group: pkg.crossplane.io, kinds: [DeploymentRuntimeConfig, ControllerConfig, ImageConfig, Lock]}
    images: []
  # Crossplane installs the CRDs of these groups itself.
  - {for: {group: apiextensions.crossplane.io, kinds: [CompositeResourceDefinition, Composition, EnvironmentConfig]}, images: []}
  - {for: {group: ops.crossplane.io, kinds: [CronOperation, Operation, WatchOperation]}, images: []}
  - {for: {group: protection.crossplane.io, kinds: [ClusterUsage, Usage]}, images: []}
---
tests:
  - name: a package brings its dependencies
    operator: &operator {image: 'xpkg.crossplane.io/crossplane/crossplane:v2.3.4'}
    registry: ['xpkg.example.com/acme/family:v1.0.0', 'xpkg.example.com/acme/family:v1.4.0', 'xpkg.example.com/acme/family:v2.0.0']
    packages:
      xpkg.example.com/acme/dns:v1.0.0: |
        {apiVersion: meta.pkg.crossplane.io/v1, kind: Provider, spec: {dependsOn: [{provider: xpkg.example.com/acme/family, version: '<v2.0.0'}]}}
      xpkg.example.com/acme/family:v1.4.0: '{apiVersion: meta.pkg.crossplane.io/v1, kind: Provider}'
    resource: {apiVersion: pkg.crossplane.io/v1, kind: Provider, spec: {package: 'xpkg.example.com/acme/dns:v1.0.0'}}
    images: ['xpkg.example.com/acme/dns:v1.0.0', 'xpkg.example.com/acme/family:v1.4.0']
  - name: a short name takes the operator's registry, and dependencies can be skipped
    operator: {image: 'xpkg.crossplane.io/crossplane/crossplane:v1.20.0', args: [--registry=xpkg.example.com]}
    resource: {apiVersion: pkg.crossplane.io/v1, kind: Function, spec: {package: 'acme/render:v1.0.0', skipDependencyResolution: true}}
    images: ['xpkg.example.com/acme/render:v1.0.0']
  - name: a short name with no registry is a question
    operator: *operator
    resource: {apiVersion: pkg.crossplane.io/v1, kind: Provider, spec: {package: 'acme/dns:v1.0.0'}}
    question: names no registry
  - name: a revision names its image
    operator: *operator
    resource: {apiVersion: pkg.crossplane.io/v1, kind: ProviderRevision, spec: {image: 'xpkg.example.com/acme/dns:v1.0.0'}}
    images: ['xpkg.example.com/acme/dns:v1.0.0']
