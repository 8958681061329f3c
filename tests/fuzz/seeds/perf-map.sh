# shellcheck shell=bash
printf '7f00 40 JS:*f a.js:1\n7f10 8 g\n7ef0 100 h\n7f20 1' >overlapping
printf '\xef\xbb\xbf0xA0 0x1F f\r\nfffffffffffffff0 f top\r\n' >dressed-up
