name: alloc-flame
description: Shows which tests of a pull request allocate more, and on which line

inputs:
  args:
    description: More arguments for `alloc-flame test`, such as `--workspace --all-features`. They are split at white space.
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
      run: |
        # In the action's folder, where the project's own toolchain file does not apply.
        cd "$GITHUB_ACTION_PATH/../.." || exit
        command -v alloc-flame || cargo install --locked --path collector

    - name: Compare with the base
      id: test
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        ARGS: ${{ inputs.args }}
      run: |
        reports=$(mktemp -d "$RUNNER_TEMP/alloc-flame.XXXXXX")
        read -ra words <<<"${ARGS//$'\n'/ }"
        status=0
        base=$(alloc-flame github base) && alloc-flame test --base "$base" --out-dir "$reports" "${words[@]}" || status=$?
        printf 'reports=%s\nstatus=%s\n' "$reports" "$status" >>"$GITHUB_OUTPUT"

    - name: Upload the flamegraphs
      id: upload
      uses: actions/upload-artifact@v4
      continue-on-error: true
      with:
        name: ${{ inputs.name }}
        path: ${{ steps.test.outputs.reports }}
        if-no-files-found: ignore
        overwrite: true

    - name: Publish the report
      shell: bash
      env:
        GITHUB_TOKEN: ${{ inputs.token }}
        REPORTS: ${{ steps.test.outputs.reports }}
        STATUS: ${{ steps.test.outputs.status }}
        GRAPHS_URL: ${{ steps.upload.outputs.artifact-url }}
        NAME: ${{ inputs.name }}
        COMMENT: ${{ inputs.comment }}
      run: |
        options=(--name="$NAME" --graphs-url="$GRAPHS_URL")
        [ "$COMMENT" = true ] || options+=(--no-comment)
        alloc-flame github report "$REPORTS" "${options[@]}"
        exit "$STATUS"
