#!/bin/bash
# Usage: embed.sh PAGE.html STYLE.css SCRIPT.js...
# Prints C for page_template: the page with its style and its scripts inside, and with a
# Content-Security-Policy that names their hashes, so that a browser runs and applies nothing else.
set -euo pipefail

page=$(<"$1")
style=$(<"$2")
script=$(echo "'use strict';" && cat "${@:3}")

hash_of() {
    printf %s "$1" | sha256sum | cut -d ' ' -f 1 | tr a-f A-F | basenc --decode --base16 | base64
}

if [[ $style$script == *'<!--'* || $style$script == *'</'[sS]* ]]; then
    echo "The page's style and scripts may not hold what would end their elements." >&2
    exit 1
fi

page=${page/@STYLE_HASH@/"$(hash_of "$style")"}
page=${page/@SCRIPT_HASH@/"$(hash_of "$script")"}
page=${page/@STYLE@/"$style"}
page=${page/@SCRIPT@/"$script"}

echo 'extern const char page_template[];'
echo 'const char page_template[] ='
printf '%s\n' "$page" | od -An -v -tx1 | sed 's/ /\\x/g; s/.*/"&"/'
echo ';'
