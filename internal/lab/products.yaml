# The registries that the lab plays, each as a list of habits. `play` names the code in
# habits.go that acts a habit out. An `optional` habit is a setting or a passing state,
# which a test turns on by that name. A path under `source` is in the product's own repository.

Harbor:
  - does: hands out tokens, and answers a lapsed one with a Basic challenge
    play: tokens
    values: [basicWhenLapsed]
    source: goharbor/harbor c50c7dd, src/server/middleware/v2auth/auth.go
  - does: has the referrers API
    play: referrers
    source: goharbor/harbor c50c7dd, src/server/middleware/subject/subject.go
  - does: deletes no tag alone
    play: deleteOfTag
    answer: {status: 400, code: UNSUPPORTED, message: unsupported digest}
    source: goharbor/harbor c50c7dd, src/server/registry/manifest.go
  - does: deletes no manifest that an index names
    play: deleteOfChild
    answer: {status: 412, code: VIOLATE_FOREIGN_KEY_CONSTRAINT, message: the deleting artifact is referenced by others}
    source: goharbor/harbor c50c7dd, src/controller/artifact/controller.go
  - does: serves only signatures, and manifests that have one
    optional: signed only
    play: readOfUnsigned
    answer: {status: 412, code: PROJECTPOLICYVIOLATION, message: The image is not signed by cosign.}
    source: goharbor/harbor c50c7dd, src/server/middleware/contenttrust and util/util.go
  - does: refuses a blob that would pass the project's quota
    optional: over quota
    play: endOfUpload
    answer: {status: 403, code: DENIED, message: adding 4 KiB of storage resource will exceed the configured upper limit of 10 GiB.}
    source: goharbor/harbor c50c7dd, src/pkg/quota/errors.go
  - does: refuses every write while it is read-only
    optional: read-only
    play: anyWrite
    answer: {status: 403, code: DENIED, message: The system is in read only mode. Any modification is prohibited.}
    source: goharbor/harbor c50c7dd, src/server/middleware/readonly/readonly.go

Quay:
  - does: hands out tokens
    play: tokens
    source: quay/quay ffba0c7, endpoints/v2/errors.py
  - does: refuses to list the referrers of a digest that it lacks
    play: referrersOfMissing
    answer: {status: 400, code: MANIFEST_INVALID, message: manifest invalid}
    source: quay/quay ffba0c7, endpoints/v2/referrers.py
  - does: keeps a list of referrers for 60 seconds; played as if no push cleared it, and the time never passed
    play: referrers
    values: [cached]
    source: quay/quay ffba0c7, data/cache/cache_key.py
  - does: lists tags in pages; played with 5 a page, in place of 100
    play: tagPages
    limit: 5
    source: quay/quay ffba0c7, endpoints/v2/__init__.py
  - does: refuses a blob that would pass the quota
    optional: over quota
    play: endOfUpload
    answer: {status: 403, code: DENIED, message: Quota has been exceeded on namespace}
    source: quay/quay ffba0c7, endpoints/v2/errors.py
  - does: refuses every write while it is read-only
    optional: read-only
    play: anyWrite
    answer: {status: 405, code: DENIED, message: System is currently read-only.}
    source: quay/quay ffba0c7, endpoints/v2/errors.py

GitLab:
  - does: hands out tokens
    play: tokens
    source: https://github.com/docker/build-push-action/pull/1593
  - does: takes only artifact and config types that are on its list, of which these are a part
    play: unknownType
    values:
      - application/vnd.oci.image.config.v1+json
      - application/vnd.docker.container.image.v1+json
      - application/vnd.oci.empty.v1+json
      - application/vnd.cncf.helm.config.v1+json
      - application/vnd.cncf.flux.config.v1+json
      - application/vnd.dev.sigstore.bundle.v0.3+json
    answer: {status: 400, code: MANIFEST_INVALID, message: manifest invalid, detail: "unknown media type: {}"}
    source: https://github.com/ocx-sh/ocx/issues/480
  - does: refuses a referrer whose subject has not arrived, even within an index
    play: missingSubject
    answer: {status: 400, code: MANIFEST_BLOB_UNKNOWN, message: blob unknown to registry, detail: "{}"}
    source: https://github.com/moby/buildkit/issues/7007
  - does: takes a repository at most two levels below its project, which is played as the path's first part
    play: deepPath
    limit: 3
    answer: {status: 401, code: UNAUTHORIZED, message: authentication required}
    source: gitlabhq/gitlabhq, doc/user/packages/container_registry/_index.md

Artifactory:
  - does: names a scope without the repository's key, which is the path's first part
    play: tokens
    values: [scopeWithoutKey]
    source: https://github.com/earthly/earthly/issues/1017
  - does: in some set-ups, answers 403 for a manifest that it lacks
    play: readOfMissing
    answer: {status: 403, code: UNAUTHORIZED, message: The client does not have permission for manifest}
    source: https://github.com/sigstore/cosign/issues/2973

ECR:
  - does: takes a login with each request
    play: basicLogin
    source: awsdocs/amazon-ecr-user-guide, doc_source/registry_auth.md
  - does: may hang up on an upload to a repository that was not created
    optional: hangs up
    play: uploadToUncreated
    answer: {hangUp: true}
    source: https://github.com/aws/containers-roadmap/issues/1970
  - does: has only the repositories that were created
    play: uncreated
    answer: {status: 404, code: NAME_UNKNOWN, message: "The repository with name '{}' does not exist in the registry with id '000000000000'"}
    source: https://github.com/moby/moby/issues/24473

Google Artifact Registry:
  - does: hands out tokens
    play: tokens
    source: https://github.com/oras-project/oras/issues/157
  - does: takes a blob only in one piece; the status of its refusal is not documented
    play: laterChunk
    answer: {status: 405, code: UNSUPPORTED, message: chunked uploads are not supported}
    source: its "Docker Registry API" page, as quoted in https://github.com/dotnet/sdk-container-builds/pull/287

Docker Hub:
  - does: refuses all requests with a bare 429 while there are too many; played for the first 3
    optional: throttled
    play: firstRequests
    limit: 3
    answer: {status: 429}
    source: docker/docs, content/manuals/docker-hub/usage/_index.md
  - does: hands out tokens
    play: tokens
    source: docker/docs, content/manuals/docker-hub/usage/pulls.md
  - does: counts a pull for each GET of one platform's manifest, and none for a HEAD; played with an allowance of 10
    optional: allowance
    play: pullPastAllowance
    limit: 10
    answer: {status: 429, code: TOOMANYREQUESTS, message: You have reached your pull rate limit.}
    source: docker/docs, content/manuals/docker-hub/usage/pulls.md

registry.k8s.io:
  - does: redirects signature tags to a central registry, and all else to a regional one that lacks them
    play: regionalRedirects
    source: kubernetes/registry.k8s.io, cmd/archeio/docs/request-handling.md

zot:
  - does: has the referrers API
    play: referrers
    source: project-zot/zot 6d19b44, pkg/api/routes.go
  - does: refuses Docker's manifests, unless `compat` has `docker2s2`
    optional: default settings
    play: dockerManifest
    answer: {status: 415, code: MANIFEST_INVALID, message: manifest invalid, detail: {mediaType: "{}"}}
    source: project-zot/zot 6d19b44, pkg/api/routes.go and pkg/compat/compat.go
  - does: does not say that a missing blob is why it refuses a manifest
    play: missingBlob
    answer: {status: 400, code: MANIFEST_INVALID, message: manifest invalid}
    source: project-zot/zot 6d19b44, pkg/api/routes.go
  - does: removes a blob that no manifest names after an hour; played with an hour for each 6 MiB uploaded
    optional: slow link
    play: collectBlobs
    limit: 6291456
    source: project-zot/zot 6d19b44, pkg/storage/constants/constants.go
