# CloudNativePG. An image comes from the resource, a catalog, the operator's settings or its program, in that order.
# Every pod also runs the operator's own image, to copy the instance manager in.
source:
  repository: github.com/cloudnative-pg/cloudnative-pg
  version: v1.30.0
  files: [pkg/versions/versions.go, internal/configuration/configuration.go, api/v1/imagecatalog_types.go, internal/controller/pooler_image.go]
operator: cloudnative-pg/cloudnative-pg
rules:
  - for: {group: postgresql.cnpg.io, kinds: [Cluster, Pooler]}
    images:
      - operator.config.?OPERATOR_IMAGE_NAME.or(operator.env.?OPERATOR_IMAGE_NAME).orValue(operator.image)
  - for: {group: postgresql.cnpg.io, kind: Cluster}
    when: '!has(resource.spec.imageCatalogRef)'
    images:
      - |
        resource.spec.?imageName.or(operator.config.?POSTGRES_IMAGE_NAME).or(operator.env.?POSTGRES_IMAGE_NAME)
          .orValue(one(operator.strings(r'\S+/postgresql:\d\S*')))
  - for: {group: postgresql.cnpg.io, kind: Cluster}
    when: has(resource.spec.imageCatalogRef)
    images:
      - |
        cel.bind(ref, resource.spec.imageCatalogRef,
        cel.bind(catalogs, cluster.objects('postgresql.cnpg.io', ref.kind).filter(c, c.metadata.name == ref.name),
          size(catalogs) == 0 ? unknown(ref.kind + '/' + ref.name + ' is not in the manifests')
          : some(catalogs.map(c, c.spec.images).flatten().filter(i, i.major == ref.major))
              .map(i, [i.image, i.?extensions.orValue([]).map(e, e.?image.?reference)])))
  - for: {group: postgresql.cnpg.io, kind: Pooler}
    images:
      - |
        cel.bind(named, resource.spec.?template.?spec.?containers.orValue([]).filter(c, c.name == 'pgbouncer' && has(c.image)),
        cel.bind(ref, resource.spec.?pgbouncer.?imageCatalogRef.orValue({}),
          size(named) > 0 ? named[0].image
          : resource.spec.?pgbouncer.?image.orValue(has(ref.name)
              ? some(cluster.objects('postgresql.cnpg.io', ref.kind).filter(c, c.metadata.name == ref.name)
                  .map(c, c.spec.componentImages).flatten().filter(i, i.key == ref.key).map(i, i.image))
              : operator.config.?PGBOUNCER_IMAGE_NAME.or(operator.env.?PGBOUNCER_IMAGE_NAME)
                  .orValue(one(operator.strings(r'\S+/pgbouncer:\d\S*'))))))
  - for: {group: postgresql.cnpg.io, kinds: [ImageCatalog, ClusterImageCatalog]}
    images: []
---
tests:
  - name: a Cluster with no image runs the program's default
    operator: &operator
      image: &self ghcr.io/cloudnative-pg/cloudnative-pg:1.30.0
      strings: ['ghcr.io/cloudnative-pg/postgresql:18.4-system-trixie', 'ghcr.io/cloudnative-pg/pgbouncer:1.25.1', 'postgresql://%s']
    resource: {apiVersion: postgresql.cnpg.io/v1, kind: Cluster}
    images: [*self, 'ghcr.io/cloudnative-pg/postgresql:18.4-system-trixie']
  - name: the operator's ConfigMap replaces the default
    operator: {image: *self, config: {POSTGRES_IMAGE_NAME: 'example.com/postgres:17'}}
    resource: {apiVersion: postgresql.cnpg.io/v1, kind: Cluster}
    images: [*self, 'example.com/postgres:17']
  - name: a catalog gives the image of a major version
    operator: *operator
    objects:
      - apiVersion: postgresql.cnpg.io/v1
        kind: ClusterImageCatalog
        metadata: {name: stable}
        spec: {images: [{major: 16, image: 'example.com/postgres:16'}, {major: 17, image: 'example.com/postgres:17'}]}
    resource: &fromCatalog
      {apiVersion: postgresql.cnpg.io/v1, kind: Cluster, spec: {imageCatalogRef: {kind: ClusterImageCatalog, name: stable, major: 17}}}
    images: [*self, 'example.com/postgres:17']
  - name: a catalog that is elsewhere is a question
    operator: *operator
    resource: *fromCatalog
    question: ClusterImageCatalog/stable is not in the manifests
  - name: a Pooler runs PgBouncer
    operator: *operator
    resource: {apiVersion: postgresql.cnpg.io/v1, kind: Pooler, spec: {pgbouncer: {poolMode: session}}}
    images: [*self, 'ghcr.io/cloudnative-pg/pgbouncer:1.25.1']
