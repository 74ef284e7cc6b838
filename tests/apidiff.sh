#!/usr/bin/env bash
# Fails if code that builds against the last release's crds/v1alpha1 and crds/client would not build against this checkout's.
set -euo pipefail
# shellcheck source=tests/cluster/shell.sh
. "$(dirname "$0")/cluster/shell.sh"

apidiff=$("$ROOT/tests/tools.sh" apidiff)/apidiff
release=$("$ROOT/tests/release.sh")
cd "$ROOT"
module=$(go list -m)
[[ -s $release.api ]] || (cd "$release" && "$apidiff" -m -w "$release.api" "$module")
report=$("$apidiff" -m -incompatible "$release.api" "$module" 2>&1) || die "$report"
# The changelog has this one, which came with a list.
report=$(sed -E '/\.BindingSpec(ApplyConfiguration)?: old is comparable, new is not$/d' <<<"$report")
if grep -E "^- (\\./|package $module/)crds/(v1alpha1|client)" <<<"$report"; then die "the changes above break code that uses the release"; fi
