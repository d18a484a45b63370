# Says what a pull request will do to each cluster, in the job summary and in one comment.
# It works as it is, by comparing stack files. For previews against live state, set the repository
# variable PULUMI_BACKEND_URL or PULUMI_ORGANIZATION; see docs/pull-requests.md in kubeup.
name: Preview

on:
  # Never pull_request_target: this runs the pull request's code.
  pull_request:
    types: [opened, reopened, synchronize, labeled, unlabeled]

permissions: {}

concurrency:
  group: preview-${{ github.event.pull_request.number }}
  cancel-in-progress: true

jobs:
  report:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    # Forks and Dependabot get no environment, and so no secret. Require reviewers on this one to
    # decide whose code may read the state.
    environment: >-
      ${{ github.event.pull_request.head.repo.full_name == github.repository
      && github.actor != 'dependabot[bot]'
      && (vars.PULUMI_BACKEND_URL || vars.PULUMI_ORGANIZATION) && 'preview' || '' }}
    permissions:
      contents: read
      id-token: write  # workload identity; GitHub withholds it from forks
    env:
      LIVE: >-
        ${{ github.event.pull_request.head.repo.full_name == github.repository
        && github.actor != 'dependabot[bot]'
        && (vars.PULUMI_BACKEND_URL || vars.PULUMI_ORGANIZATION) && 'yes' || '' }}
    steps:
      - uses: actions/checkout@v7
        with:
          fetch-depth: 2  # the merge commit, and the base as its first parent
          persist-credentials: false
      - uses: actions/setup-python@v7
        with:
          python-version: "3.15"
          cache: pip
      - name: Install kubeup
        run: python -m venv venv && venv/bin/pip install --quiet -r requirements.txt
      - name: Install talosctl, for Talos stacks
        env:
          RELEASE: https://github.com/siderolabs/talos/releases/download/${{ vars.TALOSCTL_VERSION || 'v1.12.6' }}
        run: |
          grep -rqiE 'topology.*talos' stacks || exit 0
          mkdir "$RUNNER_TEMP/bin" && cd "$RUNNER_TEMP/bin"
          curl -fsSL --retry 3 --remote-name-all "$RELEASE/talosctl-linux-amd64" "$RELEASE/sha256sum.txt"
          sha256sum --check --ignore-missing sha256sum.txt
          install talosctl-linux-amd64 talosctl
          pwd >> "$GITHUB_PATH"
      - name: Install Pulumi
        if: env.LIVE
        uses: pulumi/actions@v7
      - name: Log in to Google Cloud
        if: env.LIVE && vars.GCP_WORKLOAD_IDENTITY_PROVIDER
        uses: google-github-actions/auth@v3
        with:
          workload_identity_provider: ${{ vars.GCP_WORKLOAD_IDENTITY_PROVIDER }}
          service_account: ${{ vars.GCP_SERVICE_ACCOUNT }}
      - name: Log in to Pulumi Cloud
        if: env.LIVE && vars.PULUMI_ORGANIZATION
        uses: pulumi/auth-actions@v2
        with:
          organization: ${{ vars.PULUMI_ORGANIZATION }}
          requested-token-type: urn:pulumi:token-type:access_token:organization
      - name: Report
        env:
          BACKEND: ${{ vars.PULUMI_BACKEND_URL }}
          PULUMI_CONFIG_PASSPHRASE: ${{ env.LIVE && secrets.PULUMI_CONFIG_PASSPHRASE || '' }}
          DATA_LOSS: ${{ contains(github.event.pull_request.labels.*.name, 'allow-data-loss') }}
          EXPOSURE: ${{ contains(github.event.pull_request.labels.*.name, 'allow-exposure') }}
          ORPHAN: ${{ contains(github.event.pull_request.labels.*.name, 'allow-orphan') }}
        run: |
          flags=(--base HEAD^1 --format markdown)
          if [[ $LIVE ]]; then flags+=(--live); else flags+=(--offline); fi
          if [[ $BACKEND ]]; then export PULUMI_BACKEND_URL=$BACKEND; fi
          if [[ $DATA_LOSS == true ]]; then flags+=(--allow data-loss); fi
          if [[ $EXPOSURE == true ]]; then flags+=(--allow exposure); fi
          if [[ $ORPHAN == true ]]; then flags+=(--allow orphan); fi
          set -o pipefail
          venv/bin/kubeup report "${flags[@]}" | tee -a "$GITHUB_STEP_SUMMARY" > "$RUNNER_TEMP/report.md"
      - uses: actions/upload-artifact@v7
        if: ${{ !cancelled() }}
        with:
          name: report
          path: ${{ runner.temp }}/report.md
          retention-days: 1
          overwrite: true

  # A job of its own, so that the pull request's code never meets a token that can write.
  comment:
    needs: report
    if: ${{ !cancelled() && github.event.pull_request.head.repo.full_name == github.repository }}
    runs-on: ubuntu-24.04
    timeout-minutes: 5
    permissions:
      pull-requests: write
    steps:
      - uses: actions/download-artifact@v8
        continue-on-error: true
        with:
          name: report
      - name: Keep one comment up to date
        env:
          GH_TOKEN: ${{ github.token }}
          NUMBER: ${{ github.event.pull_request.number }}
          MARKER: <!-- kubeup-report -->
        run: |
          if [[ ! -s report.md ]]; then
            printf '%s\n%s\n' "$MARKER" '## kubeup: no report for this commit; see the failed check' > report.md
          fi
          issues=repos/$GITHUB_REPOSITORY/issues
          ours='.[] | select(.user.login == "github-actions[bot]" and (.body | startswith(env.MARKER))) | .id'
          found=$(gh api --paginate "$issues/$NUMBER/comments" --jq "$ours")
          if [[ $found ]]; then
            gh api --silent --method PATCH "$issues/comments/${found%%$'\n'*}" --field body=@report.md
          else
            gh api --silent "$issues/$NUMBER/comments" --field body=@report.md
          fi
