#!/bin/bash
# Runs a suite on kind. It takes the arguments and variables of run.sh.
E2E_CLUSTER=kind exec "$(dirname "$0")/run.sh" "$@"
