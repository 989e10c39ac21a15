name: alloc-flame
description: Shows which tests of a pull request allocate more, and on which line

inputs:
  args:
    description: More arguments for `alloc-flame test`, such as `--workspace --all-features`. They are split at white space.
    default: ""
  command:
    description: Either `test` or `nextest`. The default is `nextest` if the workspace has a configuration for it and it is installed.
    default: ""
  working-directory:
    description: The folder of the crate or workspace.
    default: "."
  name:
    description: The name of the artifact and of the comment. Give each job of a matrix its own.
    default: alloc-flame
  comment:
    description: Whether to keep a comment on the pull request.
    default: "true"
  token:
    description: The token that writes the comment.
    default: ${{ github.token }}
  archive:
    description: The path or address of a release archive, to use in place of a build from source.
    default: ""
  sha256:
    description: The checksum that the archive must have.
    default: ""

outputs:
  status:
    description: The exit status of `alloc-flame test`.
    value: ${{ steps.test.outputs.status }}
  reports:
    description: The folder that holds the profiles and the reports.
    value: ${{ steps.test.outputs.reports }}

runs:
  using: composite
  steps:
    - name: Install alloc-flame
      shell: bash
      env:
        ARCHIVE: ${{ inputs.archive }}
        SHA256: ${{ inputs.sha256 }}
      run: |
        bash "$GITHUB_ACTION_PATH/install.sh"

    - name: Compare with the base
      id: test
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        ARGS: ${{ inputs.args }}
        COMMAND: ${{ inputs.command }}
      run: |
        # In a container the workspace is another user's, and actions/checkout trusts it only for itself.
        [ -O "$GITHUB_WORKSPACE" ] || git config --global --add safe.directory "$GITHUB_WORKSPACE"
        reports=$(mktemp -d "$RUNNER_TEMP/alloc-flame.XXXXXX")
        read -ra words <<<"${ARGS//$'\n'/ }"
        manifest=$(cargo locate-project --workspace --message-format plain 2>/dev/null) || true
        if [ -z "$COMMAND" ] && [ -e "${manifest%Cargo.toml}.config/nextest.toml" ] && cargo nextest --version >/dev/null 2>&1; then
          COMMAND=nextest
        fi
        status=0
        base=$(alloc-flame github base) || status=$?
        needs_report=true
        if [ "$status" = 0 ]; then
          [ -n "$base" ] || needs_report=false
          alloc-flame "${COMMAND:-test}" ${base:+--base "$base"} --out-dir "$reports" "${words[@]}" || status=$?
        fi
        printf 'reports=%s\nstatus=%s\nneeds-report=%s\n' "$reports" "$status" "$needs_report" >>"$GITHUB_OUTPUT"

    - name: Upload the flamegraphs
      id: upload
      uses: actions/upload-artifact@v7
      continue-on-error: true
      with:
        name: ${{ inputs.name }}
        path: ${{ steps.test.outputs.reports }}
        if-no-files-found: ignore
        overwrite: true

    - name: Warn of a failed upload
      if: steps.upload.outcome == 'failure'
      shell: bash
      run: |
        message="The flamegraphs could not be uploaded, so the report has no link to them. The log of the upload says why."
        echo "::warning title=alloc-flame::$message"
        echo "$message" >>"$GITHUB_STEP_SUMMARY"

    - name: Publish the report
      shell: bash
      env:
        GITHUB_TOKEN: ${{ inputs.token }}
        REPORTS: ${{ steps.test.outputs.reports }}
        STATUS: ${{ steps.test.outputs.status }}
        NEEDS_REPORT: ${{ steps.test.outputs.needs-report }}
        GRAPHS_URL: ${{ steps.upload.outputs.artifact-url }}
        NAME: ${{ inputs.name }}
        COMMENT: ${{ inputs.comment }}
      run: |
        options=(--name="$NAME" --graphs-url="$GRAPHS_URL")
        [ "$COMMENT" = true ] || options+=(--no-comment)
        if [ "$NEEDS_REPORT" = true ]; then
          alloc-flame github report "$REPORTS" "${options[@]}"
        else
          printf '### Allocations\n\n%s\n' "This push has no earlier commit to compare with, so growth was not judged. The job's log has the figures." >>"$GITHUB_STEP_SUMMARY"
        fi
        exit "$STATUS"
