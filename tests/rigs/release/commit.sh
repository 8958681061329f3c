# shellcheck shell=bash
# shellcheck disable=SC2034 # For the scripts that source this.
release_commit=513809d
