#!/bin/bash
# Runs the metadata's startup-script, as Google's google_metadata_script_runner does.
set -u
script=$(mktemp)
url=http://metadata.google.internal/computeMetadata/v1/instance/attributes/$1-script
if curl -fs --retry 30 --retry-delay 1 --connect-timeout 5 -H 'Metadata-Flavor: Google' -o "$script" "$url"; then
  /bin/bash "$script" 2>&1 < /dev/null | sed -u "s/^/$1-script: /"
  echo "$1-script exit status ${PIPESTATUS[0]}"
fi
rm -f "$script"
echo "Finished running $1 scripts."
