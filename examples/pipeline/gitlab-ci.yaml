# A GitLab CI pipeline that comments on a merge request with what it changes, runs it as
# a preview, clears that away when the merge request is merged or closed, and publishes
# a signed release for each version tag. Save it as .gitlab-ci.yml. docs/previews.md
# lists the variables that it needs.
#
# Only the merge request's number reaches a command. Its title and branch are anyone's
# to choose, so never write those into a script or pass them to --set.
default:
  image: golang:1.26
  before_script:
    - apt-get update -qq && apt-get install -qq --yes jq
    - go install github.com/bundle/bundle/cmd/bundle@latest

variables:
  NAME: shop-pr-$CI_MERGE_REQUEST_IID
  PREFIX: oci://registry.example.com/previews

diff:
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
  variables:
    GIT_DEPTH: "0"
    MARKER: <!-- bundle diff -->
  script:
    - |
      work=$(mktemp -d)
      # Only a merged results pipeline has the target's commit. It checks out the merge with that.
      git worktree add --detach "$work/base" "${CI_MERGE_REQUEST_TARGET_BRANCH_SHA:-$CI_MERGE_REQUEST_DIFF_BASE_SHA}"
      status=0
      bundle diff "$work/base" . --markdown > "$work/diff.md" || status=$?
      cat "$work/diff.md"
      # A fork's pipeline has no token. Its reviewers have the job's log.
      [ -s "$work/diff.md" ] && [ -n "${COMMENT_TOKEN:-}" ] || exit "$status"
    - |
      api() { curl --fail --silent --show-error --header "PRIVATE-TOKEN: $COMMENT_TOKEN" "$@"; }
      notes=$CI_API_V4_URL/projects/$CI_MERGE_REQUEST_PROJECT_ID/merge_requests/$CI_MERGE_REQUEST_IID/notes
      me=$(api "$CI_API_V4_URL/user" | jq .id)
      id=$(api "$notes?sort=asc&per_page=100" |
        jq --argjson me "$me" 'first(.[] | select(.author.id == $me and (.body | startswith(env.MARKER))) | .id)')
      method=POST url=$notes
      [ -z "$id" ] || method=PUT url=$notes/$id
      jq --raw-input --slurp '{body: (env.MARKER + "\n" + .)}' "$work/diff.md" |
        api --request "$method" "$url" --header 'Content-Type: application/json' --data-binary @- --output /dev/null
      exit "$status"

preview:
  stage: deploy
  needs: []
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event" && $CI_MERGE_REQUEST_SOURCE_PROJECT_ID == $CI_MERGE_REQUEST_PROJECT_ID
  resource_group: preview-$CI_MERGE_REQUEST_IID
  environment: {name: preview/$CI_MERGE_REQUEST_IID, on_stop: clear}
  script:
    - export BUNDLE_USERNAME="$PREVIEW_USERNAME" BUNDLE_PASSWORD="$PREVIEW_PASSWORD" KUBECONFIG="$PREVIEW_KUBECONFIG"
    - export COSIGN_PASSWORD="$PREVIEW_KEY_PASSWORD"
    - ref=$(bundle push . "$PREFIX" --key "$PREVIEW_KEY" --version "0.$CI_PIPELINE_IID.$CI_JOB_ID" --name "$NAME" --set "namespace=$NAME")
    - bundle apply "$ref" --key preview.pub --pull-secret "$PREVIEW_PULL_SECRET"

# GitLab runs this when it stops the environment. The branch may be gone by then.
clear:
  stage: deploy
  needs: []
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event" && $CI_MERGE_REQUEST_SOURCE_PROJECT_ID == $CI_MERGE_REQUEST_PROJECT_ID
      when: manual
      allow_failure: true
  resource_group: preview-$CI_MERGE_REQUEST_IID
  environment: {name: preview/$CI_MERGE_REQUEST_IID, action: stop}
  variables: {GIT_STRATEGY: none}
  script:
    - export BUNDLE_USERNAME="$PREVIEW_USERNAME" BUNDLE_PASSWORD="$PREVIEW_PASSWORD" KUBECONFIG="$PREVIEW_KUBECONFIG"
    - bundle destroy "$NAME" --yes
    - bundle prune "$PREFIX/$NAME" --keep 0 --yes

release:
  rules:
    - if: $CI_COMMIT_TAG =~ /^v/
  script:
    - export BUNDLE_USERNAME="$CI_REGISTRY_USER" BUNDLE_PASSWORD="$CI_REGISTRY_PASSWORD" COSIGN_PASSWORD="$SIGNING_KEY_PASSWORD"
    - ref=$(bundle push . "oci://$CI_REGISTRY_IMAGE" --flat --key "$SIGNING_KEY" --version "$CI_COMMIT_TAG" --locked)
    - bundle export "$ref" --key vendor.pub -o release.tar
    - bundle inspect release.tar --key vendor.pub --sbom > release.cdx.json
  artifacts:
    paths: [release.tar, release.cdx.json]
