# Turns the --help of one program, or of several commands in a row, into scdoc. An option that
# commands share is described under the first of them.

function escaped(text) {
    gsub(/[\\*_]/, "\\\\&", text)
    return (text ~ /^[-.#;|\[\]:`]/ ? "\\" : "") text
}

function add_option(form, help,    name) {
    match(form, /--[a-z-]+/)
    name = substr(form, RSTART, RLENGTH)
    if ((form, help) in described) {
        if (name != "--help" && name != "--version")
            shared = shared (shared ? ", " : "") "*" name "*"
        return
    }
    described[form, help] = 1
    printf "*%s*\n\t%s.\n\n", form, escaped(help)
}

/^Usage: / {
    sub(/^Usage: /, "")
    if ($2 ~ /^[a-z]/)
        printf "\n## %s\n\n", $2
    printf "*%s*\n", $0
    part = "summary"
    next
}

/^Options:$/ {
    part = "options"
    shared = ""
    next
}

/^Examples?:$/ {
    if (shared)
        printf "As above: %s.\n\n", shared
    print $0 "\n"
    part = "example"
    next
}

part == "options" && NF {
    sub(/^ +/, "")
    form = help = $0
    # After a long option, its help has the next line.
    if (sub(/  .*/, "", form))
        help = substr(help, length(form) + 1)
    else
        getline help
    sub(/ +$/, "", form)
    sub(/^ +/, "", help)
    add_option(form, help)
    next
}

part == "example" && NF {
    sub(/^ +/, "")
    gsub(/\\/, "&&")
    printf "\t```\n\t%s\n\t```\n", $0
    next
}

part == "summary" {
    sub(/^ +/, "")
    print escaped($0)
}
