# A GitHub Actions workflow that comments on a pull request with what it changes,
# runs it as a preview, and clears that away when the pull request is merged or closed.
# Put it in .github/workflows/. docs/previews.md lists the secrets that it needs.
#
# Only the pull request's number reaches a command. Its title and branch are anyone's
# to choose, so never write those into a script or pass them to --set.
name: pull-request
on:
  pull_request:
    types: [opened, synchronize, reopened]
  # pull_request does not fire while there is a merge conflict, which would leave the preview for good.
  # This event has the secrets even for a fork, so its job must never check anything out.
  pull_request_target:
    types: [closed]
permissions: {contents: read}
# One run at a time, so that no preview starts after it was cleared away.
concurrency: pull-request-${{ github.event.pull_request.number }}
defaults:
  run: {shell: bash}
env:
  NUMBER: ${{ github.event.pull_request.number }}
  NAME: shop-pr-${{ github.event.pull_request.number }}
  PREFIX: oci://registry.example.com/previews
jobs:
  diff:
    if: github.event_name == 'pull_request'
    runs-on: ubuntu-latest
    permissions: {contents: read, pull-requests: write}
    steps:
      # This is the pull request merged into its base, which is the first parent.
      - uses: actions/checkout@v4
        with: {fetch-depth: 2, persist-credentials: false}
      - uses: actions/setup-go@v5
        with: {go-version: "1.26", cache: false}
      - run: go install github.com/bundle/bundle/cmd/bundle@latest
      - name: Compare
        run: |
          git worktree add --detach ../base HEAD^1
          bundle diff ../base . --markdown | tee "$RUNNER_TEMP/diff.md" >> "$GITHUB_STEP_SUMMARY"
      # A fork's token can't comment. Its reviewers have the job's summary.
      - name: Comment, or update the earlier comment
        if: ${{ !cancelled() && github.event.pull_request.head.repo.full_name == github.repository }}
        env:
          TOKEN: ${{ secrets.GITHUB_TOKEN }}
          MARKER: <!-- bundle diff -->
        run: |
          [ -s "$RUNNER_TEMP/diff.md" ] || exit 0
          api() { curl --fail --silent --show-error --header "Authorization: Bearer $TOKEN" "$@"; }
          issues=$GITHUB_API_URL/repos/$GITHUB_REPOSITORY/issues
          id=$(api "$issues/$NUMBER/comments?per_page=100" |
            jq 'first(.[] | select(.user.login == "github-actions[bot]" and (.body | startswith(env.MARKER))) | .id)')
          method=POST url=$issues/$NUMBER/comments
          [ -z "$id" ] || method=PATCH url=$issues/comments/$id
          jq --raw-input --slurp '{body: (env.MARKER + "\n" + .)}' "$RUNNER_TEMP/diff.md" |
            api --request "$method" "$url" --header 'Content-Type: application/json' --data-binary @- --output /dev/null

  # A fork and Dependabot get no secrets, and so no preview.
  preview:
    if: >-
      github.event_name == 'pull_request' && github.actor != 'dependabot[bot]'
      && github.event.pull_request.head.repo.full_name == github.repository
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
        with: {persist-credentials: false}
      - uses: actions/setup-go@v5
        with: {go-version: "1.26", cache: false}
      - run: go install github.com/bundle/bundle/cmd/bundle@latest
      - name: Push and apply
        env:
          VERSION: 0.${{ github.run_number }}.${{ github.run_attempt }}
          BUNDLE_USERNAME: ${{ secrets.PREVIEW_USERNAME }}
          BUNDLE_PASSWORD: ${{ secrets.PREVIEW_PASSWORD }}
          PREVIEW_KEY: ${{ secrets.PREVIEW_KEY }}
          COSIGN_PASSWORD: ${{ secrets.PREVIEW_KEY_PASSWORD }}
          PULL_SECRET: ${{ secrets.PREVIEW_PULL_SECRET }}
          CLUSTER: ${{ secrets.PREVIEW_KUBECONFIG }}
          KUBECONFIG: ${{ runner.temp }}/kubeconfig
        run: |
          (umask 077 && printenv CLUSTER > "$KUBECONFIG")
          ref=$(bundle push . "$PREFIX" --key env://PREVIEW_KEY --version "$VERSION" --name "$NAME" --set "namespace=$NAME")
          bundle apply "$ref" --key preview.pub --pull-secret <(printenv PULL_SECRET)

  clear:
    if: github.event_name == 'pull_request_target' && github.event.pull_request.head.repo.full_name == github.repository
    runs-on: ubuntu-latest
    steps:
      - uses: actions/setup-go@v5
        with: {go-version: "1.26", cache: false}
      - run: go install github.com/bundle/bundle/cmd/bundle@latest
      - name: Destroy and prune
        env:
          BUNDLE_USERNAME: ${{ secrets.PREVIEW_USERNAME }}
          BUNDLE_PASSWORD: ${{ secrets.PREVIEW_PASSWORD }}
          CLUSTER: ${{ secrets.PREVIEW_KUBECONFIG }}
          KUBECONFIG: ${{ runner.temp }}/kubeconfig
        run: |
          (umask 077 && printenv CLUSTER > "$KUBECONFIG")
          bundle destroy "$NAME" --yes
          bundle prune "$PREFIX/$NAME" --keep 0 --yes
