# shellcheck shell=bash
printf 'ffffffff81000000 T _text\nffffffff81000000 t startup_64\nffffffff82000000 D jiffies\n' >kernel
printf '0000000000000000 A percpu\r\nffffffffc0001000 t e1000_open\t[e1000]\r\n' >module
